package staleread_test

import (
	"cmp"
	"fmt"
	"testing"
	"time"

	"github.com/mongosleuth/mongosleuth/analyze"
	"github.com/mongosleuth/mongosleuth/analyze/internal/ruletest"
	"github.com/mongosleuth/mongosleuth/internal/testutil/wiretest"
)

const (
	set      = `{"update": "orders", "updates": [{"q": {"_id": 7}, "u": {"$set": {"n": 2}}}]}`
	inc      = `{"update": "orders", "updates": [{"q": {"_id": 7}, "u": {"$inc": {"n": 1}}}], "$clusterTime": {"clusterTime": {"$timestamp": {"t": 100, "i": 1}}}}`
	find     = `"find": "orders", "filter": {"_id": 7}`
	prefer   = `, "$readPreference": {"mode": "secondaryPreferred"}`
	old      = `{"_id": 7, "n": 1, "ref": "A"}`
	modified = `"n": 1, "nModified": 1`
	// The operation times: the write is at written, and untimed stands for a reply without one.
	behind, written, ahead, untimed = 1, 2, 3, -1
)

var (
	primary, secondary = ruletest.Member("10.0.0.1:1", "primary"), ruletest.Member("10.0.0.2:1", "secondary")
	router             = wiretest.Client{Application: "shop", Hello: `{"isWritablePrimary": true, "msg": "isdbgrid"}`}
)

func reply(c *wiretest.Conn, fields string, at int) {
	if at != untimed {
		fields += fmt.Sprintf(`, "operationTime": {"$timestamp": {"t": 100, "i": %d}}`, at)
	}
	c.Reply("{%s}", fields)
}

func read(c *wiretest.Conn, request, documents string, at int) {
	reply(c.Send("{%s}", request), `"cursor": {"id": 0, "firstBatch": [`+documents+`]}`, at)
}

// pair is a write and, two seconds later, a read. Its zero value sets a field, and reads from a secondary that is behind.
type pair struct {
	write, read, found string
	at                 int
	writer, reader     wiretest.Client
	// before is what a read ahead of the write found, and between a request that another client sends after the write.
	before, between string
}

func (p pair) play(s *wiretest.Script) {
	w, r := s.Connect(cmp.Or(p.writer, primary)), s.Connect(cmp.Or(p.reader, secondary))
	at := written
	if p.at == untimed {
		at = untimed
	}
	if p.before != "" {
		reply(w.Send(ruletest.Order), `"n": 1`, min(at, behind))
		read(r, find+prefer, p.before, min(at, behind))
	}
	reply(w.Send("%s", cmp.Or(p.write, set)), modified, at)
	if p.between != "" {
		other := cmp.Or(p.writer, primary)
		other.Address = "10.0.0.9"
		reply(s.Connect(other).Send("%s", p.between), modified, p.at)
	}
	s.Wait(2 * time.Second)
	read(r, cmp.Or(p.read, find+prefer), p.found, cmp.Or(p.at, behind))
}

// rounds writes a hundred times, and reads at once. The first few reads are stale.
func rounds(stale int) func(*wiretest.Script) {
	return func(s *wiretest.Script) {
		w, r := s.Connect(primary), s.Connect(secondary)
		for i := range 100 {
			reply(w.Send(inc), modified, 2*i+10)
			if i < stale {
				read(r, find+prefer, old, 2*i+9)
			} else {
				read(r, find+prefer, old, 2*i+10)
			}
		}
	}
}

func transaction(end string) func(*wiretest.Script) {
	const session = `"lsid": {"id": 1}, "txnNumber": 4, "autocommit": false`
	return func(s *wiretest.Script) {
		w, r := s.Connect(primary), s.Connect(secondary)
		reply(w.Send(`{"insert": "orders", "documents": [{"_id": 7}], %s}`, session), `"n": 1`, behind)
		read(r, find+prefer, "", behind)
		reply(w.Send(`{%q: 1, %s, "$db": "admin"}`, end, session), `"ok": 1`, written)
		s.Wait(2 * time.Second)
		read(r, find+prefer, "", behind)
	}
}

func TestStaleRead(t *testing.T) {
	const (
		one     = "warning 1 secondary"
		remove  = `{"delete": "orders", "deletes": [{"q": {"_id": 7}, "limit": 1}]}`
		replace = `{"update": "orders", "updates": [{"q": {"_id": 7}, "u": {"ref": "B"}}]}`
		unset   = `{"update": "orders", "updates": [{"q": {"_id": 7}, "u": {"$unset": {"ref": 1}}}]}`
		many    = `{"update": "orders", "updates": [{"q": {}, "u": {"$set": {"n": 1}}, "multi": true}]}`
	)
	stranger := secondary
	stranger.Address = "10.0.0.9"
	recorded := router
	recorded.Untimed = true
	ruletest.Check(t, "stale-read", []ruletest.Scenario{
		{Name: "a read that may have begun before the write", Play: pair{write: inc, found: old, writer: recorded, reader: recorded}.play, Status: analyze.Unchecked},
		{Name: "$set", Play: pair{found: old}.play, Want: one, Says: "whose lag reached 2.0 s"},
		{Name: "$inc", Play: pair{write: inc, found: old}.play, Want: one},
		{Name: "$unset", Play: pair{write: unset, found: old}.play, Want: one},
		{Name: "insert", Play: pair{write: ruletest.Order}.play, Want: one, Says: "{_id 7}"},
		{Name: "replace", Play: pair{write: replace, found: old}.play, Want: one},
		{Name: "delete", Play: pair{write: remove, found: old}.play, Want: one},
		{Name: "aggregate", Play: pair{read: `"aggregate": "orders", "pipeline": [{"$match": {"_id": 7}}]` + prefer, found: old}.play, Want: one},
		{Name: "found by another field", Play: pair{read: `"find": "orders", "filter": {"ref": "A"}` + prefer, found: old}.play, Want: one},
		{Name: "projection", Play: pair{read: find + prefer + `, "projection": {"n": 1, "_id": 0}`, found: `{"n": 1}`}.play, Want: one},
		{Name: "caught up during the read", Play: pair{found: old, at: written}.play, Want: one},
		{Name: "another client wrote too", Play: pair{found: old, between: set}.play, Want: one},
		{Name: "router", Play: pair{write: inc, found: old, writer: router, reader: router}.play, Want: one, Says: "a secondary behind"},
		{Name: "router, a field that is not there yet", Want: one, Play: pair{
			write: `{"update": "orders", "updates": [{"q": {"_id": 7}, "u": {"$push": {"log": 1}}}]}`, found: old, writer: router, reader: router,
		}.play},
		{Name: "router with a shard that is ahead", Play: pair{before: old, found: old, at: ahead, writer: router, reader: router}.play, Want: one},
		{Name: "no times, the version from before", Play: pair{write: inc, before: old, found: old, at: untimed}.play, Want: one},
		{Name: "no times, another value", Play: pair{found: old, at: untimed}.play, Want: "info 1 secondary", Says: "could explain it too"},
		{Name: "majority", Play: pair{read: find + `, "readConcern": {"level": "majority"}`, found: old, reader: primary}.play, Want: "warning 1 majority-read"},
		{Name: "committed", Play: transaction("commitTransaction"), Want: one},
		{Name: "often", Play: rounds(20), Want: "warning 20 secondary"},
		{Name: "seldom", Play: rounds(2), Want: "info 2 secondary"},
		{Name: "locked", Want: one, Says: "under an fsync lock from 10.0.0.9", Play: func(s *wiretest.Script) {
			s.Connect(stranger).Send(`{"fsync": 1, "lock": true, "$db": "admin"}`).Reply(`{}`)
			pair{found: old}.play(s)
		}},

		{Name: "fresh", Play: pair{found: `{"_id": 7, "n": 2.0}`, at: written}.play, Status: analyze.Checked},
		{Name: "overwritten unseen", Play: pair{found: old, at: ahead}.play},
		{Name: "overwritten unseen behind a router", Play: pair{found: old, at: ahead, writer: router, reader: router}.play},
		{Name: "no times, overwritten", Play: pair{found: old, at: untimed, between: many}.play},
		{Name: "aborted", Play: transaction("abortTransaction")},
		{Name: "causal", Play: pair{read: find + prefer + `, "readConcern": {"afterClusterTime": {"$timestamp": {"t": 1, "i": 1}}}`, found: old}.play},
		{Name: "snapshot", Play: pair{read: find + prefer + `, "readConcern": {"level": "snapshot"}`, found: old}.play},
		{Name: "projected away", Play: pair{read: find + prefer + `, "projection": {"ref": 1}`, found: `{"_id": 7, "ref": "A"}`}.play},
		{Name: "another condition", Play: pair{write: ruletest.Order, read: `"find": "orders", "filter": {"_id": 7, "n": 5}` + prefer}.play},
		{Name: "another client", Play: pair{found: old, reader: stranger}.play},
		{Name: "another deployment", Play: pair{found: old, reader: router}.play},
		{Name: "overlap", Play: func(s *wiretest.Script) {
			w, r := s.Connect(primary), s.Connect(secondary)
			w.Send(set)
			r.Send("{%s}", find+prefer)
			reply(w, modified, written)
			reply(r, `"cursor": {"id": 0, "firstBatch": [`+old+`]}`, behind)
		}},
		{Name: "more writes than it remembers", Status: analyze.Partial, Play: func(s *wiretest.Script) {
			w := s.Connect(primary)
			for i := range 14_001 {
				reply(w.Send(`{"insert": "orders", "documents": [{"_id": %d}]}`, i), `"n": 1`, i+written)
			}
			read(s.Connect(secondary), find+prefer, "", behind)
		}},
	})
}
