package destructivewrite_test

import (
	"cmp"
	"strings"
	"testing"
	"time"

	"github.com/mongosleuth/mongosleuth/analyze"
	"github.com/mongosleuth/mongosleuth/analyze/internal/ruletest"
	"github.com/mongosleuth/mongosleuth/decode/wire"
	"github.com/mongosleuth/mongosleuth/internal/testutil/wiretest"
)

var etl = wiretest.Client{Address: "10.0.0.9", Application: "etl"}

// scene has the shop query its orders before and after a request of etl.
type scene struct {
	request, reply string
	// query asks by ref unless it is set. after is how it fares then: "empty", "slow", "failing", or as before.
	query, after string
	times        int
	untimed      bool
}

func (sc scene) ask(s *wiretest.Script, c *wiretest.Conn, fate string) {
	for range 20 {
		c.Send(`{"find": "orders", "filter": %s}`, cmp.Or(sc.query, `{"ref": "A"}`))
		switch fate {
		case "empty":
			c.Batch(0, "")
		case "failing":
			c.Fail(50, "operation exceeded time limit")
		case "slow":
			s.Wait(100 * time.Millisecond)
			fallthrough
		default:
			c.Batch(0, `{"_id": 7}`)
		}
		s.Wait(100 * time.Millisecond)
	}
}

func (sc scene) play(s *wiretest.Script) {
	app := ruletest.App
	app.Untimed = sc.untimed
	shop := s.Connect(app)
	sc.ask(s, shop, "")
	for range max(1, sc.times) {
		s.Connect(etl).Send("%s", sc.request).Reply("%s", cmp.Or(sc.reply, `{"nIndexesWas": 2}`))
	}
	sc.ask(s, shop, sc.after)
}

// alone has etl send requests and get replies, in turn.
func alone(messages ...string) func(*wiretest.Script) {
	return func(s *wiretest.Script) {
		c := s.Connect(etl)
		for i := 0; i < len(messages); i += 2 {
			c.Send("%s", messages[i]).Reply("%s", messages[i+1])
		}
	}
}

func TestDestructiveWrite(t *testing.T) {
	const (
		purge     = `{"delete": "orders", "deletes": [{"q": {"closed": null, "state": "old"}, "limit": 0}]}`
		overwrite = `{"update": "orders", "updates": [{"q": {}, "u": {"$unset": {"ref": 1}}, "multi": true}]}`
		advance   = `{"update": "orders", "updates": [{"q": {"ref": "A"}, "u": {"$set": {"ref": "B"}}, "multi": true}]}`
		bulk      = `{"bulkWrite": 1, "ops": [{"delete": 0, "filter": {"a": 1}, "multi": true}], "nsInfo": [{"ns": "shop.orders"}], "$db": "admin"}`
		swap      = `{"renameCollection": "shop.new", "to": "shop.orders", "dropTarget": true, "$db": "admin"}`
		out       = `{"aggregate": "new", "pipeline": [{"$out": "orders"}]}`
		drop      = `{"drop": "orders"}`
		dropAll   = `{"dropDatabase": 1}`
		dropIndex = `{"dropIndexes": "orders", "index": "ref_1"}`
		hide      = `{"collMod": "orders", "index": {"keyPattern": {"ref": 1}, "hidden": true}}`
		many      = `{"n": 2500, "nModified": 2500}`
		dropped   = `{"nIndexesWas": 2}`
		inTxn     = `, "lsid": {"id": 1}, "txnNumber": 4, "autocommit": false}`
	)
	fill := `{"insert": "orders", "documents": [{}` + strings.Repeat(`, {}`, 199) + `]}`
	ruletest.Check(t, "destructive-write", []ruletest.Scenario{
		{Name: "delete", Play: scene{request: purge, reply: many}.play, Want: "info 2500", Says: "10.0.0.9 (etl) deleted 2,500 documents of shop.orders by {closed: ?, state: ?} (a null"},
		{Name: "missed", Play: scene{request: purge, reply: many, query: `{"_id": 7}`, after: "empty"}.play, Want: "warning 2500 data-missed", Says: "{_id 7}"},
		{Name: "missed, in a recording without latencies", Play: scene{request: purge, reply: many, after: "empty", untimed: true}.play, Want: "warning 2500 data-missed"},
		{Name: "long ago", Want: "warning 2500 data-missed", Play: func(s *wiretest.Script) {
			scene{request: purge, reply: many, after: "empty"}.play(s)
			s.Wait(time.Hour)
			s.Connect(etl)
		}},
		{Name: "in batches", Play: scene{request: purge, reply: many, times: 4}.play, Want: "info 10000", Says: "in 4 commands"},
		{Name: "bulkWrite", Play: scene{request: bulk, reply: `{"nDeleted": 300}`, after: "empty"}.play, Want: "warning 300 data-missed", Says: "by {a: ?}"},
		{Name: "overwrite", Play: scene{request: overwrite, reply: many, after: "empty"}.play, Want: "warning 2500 data-missed", Says: "with an empty filter"},
		{Name: "drop", Play: scene{request: drop, after: "empty"}.play, Want: "warning 1 data-missed"},
		{Name: "drop of an idle collection", Play: alone(drop, dropped), Want: "info 1"},
		{Name: "database", Play: scene{request: dropAll, after: "empty"}.play, Want: "warning 1 data-missed", Says: "the database shop"},
		{Name: "renamed away", Play: scene{request: `{"renameCollection": "shop.orders", "to": "shop.old", "$db": "admin"}`, after: "empty"}.play, Want: "warning 1 data-missed"},
		{Name: "renamed over", Play: scene{request: swap, after: "empty"}.play, Want: "warning 1 data-missed", Says: "by renaming shop.new over it"},
		{Name: "$out", Play: scene{request: out}.play, Want: "info 1", Says: "by $out from shop.new"},
		{Name: "index", Play: scene{request: dropIndex}.play, Want: "info 1", Says: `ref_1 {"ref": 1}`},
		{Name: "scans", Play: scene{request: dropIndex, after: "slow"}.play, Want: "warning 1 scans", Says: "20 queries of 10.0.0.5 (shop) took 100 ms"},
		{Name: "hidden", Play: scene{request: hide, after: "failing"}.play, Want: "warning 1 scans", Says: "MaxTimeMSExpired"},
		{Name: "missed while it runs, and given up", Want: "warning 1 data-missed", Says: "an unknown number", Play: func(s *wiretest.Script) {
			shop := s.Connect(ruletest.App)
			scene{}.ask(s, shop, "")
			c := s.Connect(etl).Send(purge)
			scene{}.ask(s, shop, "empty")
			c.Close(wire.Client)
		}},
		{Name: "other documents are missed", Play: scene{request: purge, reply: many, query: `{"state": "new"}`, after: "empty"}.play, Want: "info 2500"},
		{Name: "a queue moves on", Play: scene{request: advance, reply: many, after: "empty"}.play, Want: "info 2500"},
		{Name: "other queries are slow", Play: scene{request: dropIndex, query: `{"total": 1}`, after: "slow"}.play, Want: "info 1"},
		{Name: "always empty", Want: "info 2500", Play: func(s *wiretest.Script) {
			scene{}.ask(s, s.Connect(ruletest.App), "empty")
			alone(purge, many)(s)
			scene{}.ask(s, s.Connect(ruletest.App), "empty")
		}},

		{Name: "small", Play: scene{request: purge, reply: `{"n": 20}`, after: "empty"}.play, Status: analyze.Checked},
		{Name: "expiry", Play: scene{request: `{"delete": "orders", "deletes": [{"q": {"at": {"$lt": {"$date": "2026-01-01T00:00:00Z"}}}, "limit": 0}]}`, reply: `{"n": 500}`}.play},
		{Name: "refused", Play: scene{request: drop, reply: `{"ok": 0, "code": 13}`}.play},
		{Name: "no such collection", Play: alone(drop, `{}`)},
		{Name: "a counter on many", Play: alone(`{"update": "orders", "updates": [{"q": {}, "u": {"$inc": {"n": 1}}, "multi": true}]}`, many)},
		{Name: "recurring overwrite", Play: scene{request: advance, reply: many, times: 3}.play},
		{Name: "recurring $out", Play: scene{request: out, times: 2}.play},
		{Name: "a test suite", Play: alone(dropAll, `{}`, fill, `{"n": 200}`, purge, `{"n": 200}`, dropIndex, dropped, dropAll, `{}`)},
		{Name: "its own collection", Play: alone(ruletest.Order, ruletest.Stored, drop, dropped)},
		{Name: "index rebuilt", Play: alone(dropIndex, dropped, `{"createIndexes": "orders", "indexes": [`+ruletest.RefIndex+`]}`, `{}`)},
		{Name: "aborted", Play: alone(purge[:len(purge)-1]+inTxn, many, `{"abortTransaction": 1`+inTxn, `{}`)},
		{Name: "from a router", Play: func(s *wiretest.Script) { s.Connect(wiretest.Client{Internal: true}).Send(purge).Reply(many) }},
	})
}

func TestASuiteThatResetsItsDatabaseHarmsNobody(t *testing.T) {
	ruletest.Check(t, "destructive-write", []ruletest.Scenario{{Name: "after another's run", Want: "info 1", Play: func(s *wiretest.Script) {
		scene{}.ask(s, s.Connect(ruletest.App), "")
		scene{}.ask(s, s.Connect(etl).Send(`{"dropDatabase": 1}`).Reply(`{}`), "empty")
	}}})
}

func TestALaterDropTakesTheBlameFromAnEarlier(t *testing.T) {
	const reset = `{"dropDatabase": 1}`
	ruletest.Check(t, "destructive-write", []ruletest.Scenario{{Name: "two runs of a suite", Want: "info 1; info 1", Play: func(s *wiretest.Script) {
		scene{}.ask(s, s.Connect(ruletest.App).Send(reset).Reply(`{}`), "")
		scene{}.ask(s, s.Connect(etl).Send(reset).Reply(`{}`), "empty")
	}}})
}
