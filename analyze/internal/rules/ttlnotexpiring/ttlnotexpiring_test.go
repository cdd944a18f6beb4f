package ttlnotexpiring_test

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/mongosleuth/mongosleuth/analyze"
	"github.com/mongosleuth/mongosleuth/analyze/internal/ruletest"
	"github.com/mongosleuth/mongosleuth/decode/wire"
	"github.com/mongosleuth/mongosleuth/history"
	"github.com/mongosleuth/mongosleuth/internal/testutil/dumptest"
	"github.com/mongosleuth/mongosleuth/internal/testutil/wiretest"
)

var longAgo = wiretest.Epoch.Add(-24 * time.Hour)

// serve returns the same documents every ten seconds, for a while.
func serve(s *wiretest.Script, c *wiretest.Conn, during time.Duration, format string, args ...any) {
	for end := s.Now().Add(during); !s.Now().After(end); s.Wait(10 * time.Second) {
		c.Send(`{"find": "orders", "filter": {"open": true}}`).Batch(0, format, args...)
	}
}

func TestTTLNotExpiring(t *testing.T) {
	const (
		one      = `{"_id": 1, "at": %s}`
		partial  = `{"name": "at_1", "key": {"at": 1}, "expireAfterSeconds": 60, "partialFilterExpression": {"done": true}}`
		collated = `{"name": "at_1", "key": {"at": 1}, "expireAfterSeconds": 60, "partialFilterExpression": {"state": {"$lt": "a"}},
			"collation": {"locale": "en", "strength": 2}}`
	)
	indexed := func(index string, during time.Duration, format string, args ...any) func(*wiretest.Script) {
		return func(s *wiretest.Script) {
			serve(s, ruletest.Create(s.Connect(ruletest.App), index), during, format, args...)
		}
	}
	clockSet := func(servedFor time.Duration) func(*wiretest.Script) {
		return func(s *wiretest.Script) {
			c := ruletest.Create(s.Connect(ruletest.App), ruletest.TTLIndex)
			for _, skew := range []time.Duration{0, 5 * time.Minute} {
				s.Wait(10 * time.Minute)
				c.Send(`{"hello": 1}`).Reply(`{"isWritablePrimary": true, "localTime": %s}`, s.Now().Add(skew))
			}
			serve(s, c, servedFor, one, s.Now())
		}
	}
	ruletest.Check(t, "ttl-not-expiring", []ruletest.Scenario{
		{Name: "index does not remove them", Play: indexed(ruletest.TTLIndex, 4*time.Minute, one, wiretest.Epoch), Want: "error 1 not-removed", Says: "up to 170 s"},
		{Name: "older than the index", Play: indexed(ruletest.TTLIndex, 3*time.Minute, one, longAgo), Want: "error 1 not-removed"},
		{Name: "earliest date of an array", Play: indexed(ruletest.TTLIndex, 3*time.Minute, `{"_id": 1, "at": [%s, %s]}`, longAgo.AddDate(1, 0, 0), longAgo), Want: "error 1 not-removed"},
		{Name: "inside a partial index", Play: indexed(partial, 3*time.Minute, `{"_id": 1, "at": %s, "done": true}`, longAgo), Want: "error 1 not-removed"},
		{Name: "inside a partial index by its collation", Play: indexed(strings.Replace(collated, "$lt", "$eq", 1), 3*time.Minute, `{"_id": 1, "at": %s, "state": "A"}`, longAgo), Want: "error 1 not-removed"},
		{Name: "served only once", Want: "error 1 not-removed", Play: func(s *wiretest.Script) {
			c := ruletest.Create(s.Connect(ruletest.App), ruletest.TTLIndex)
			s.Wait(5 * time.Minute)
			serve(s, c, 0, one, wiretest.Epoch)
		}},
		{Name: "index gone, as a later listing shows", Want: "error 2 index-lost", Play: func(s *wiretest.Script) {
			c := ruletest.Restarted(s, ruletest.TTLIndex)
			serve(s, c, 20*time.Second, one+`, {"_id": 2, "at": %s}`, longAgo, longAgo)
			ruletest.List(c, ruletest.IDIndex)
		}},
		{Name: "restart, and no listing", Want: "error 1 index-unconfirmed", Play: func(s *wiretest.Script) {
			serve(s, ruletest.Restarted(s, ruletest.TTLIndex), 3*time.Minute, one, longAgo)
		}},

		{Name: "the monitor's lag", Play: indexed(ruletest.TTLIndex, 170*time.Second, one, wiretest.Epoch), Status: analyze.Checked},
		{Name: "overdue, but not watched for long", Play: indexed(ruletest.TTLIndex, 50*time.Second, one, longAgo), Status: analyze.Partial},
		{Name: "written with an old date", Play: func(s *wiretest.Script) {
			c := ruletest.Create(s.Connect(ruletest.App), ruletest.TTLIndex)
			s.Wait(time.Hour)
			c.Send(`{"update": "orders", "updates": [{"q": {"_id": 1}, "u": {"$set": {"at": %s}}}]}`, wiretest.Epoch).Reply(ruletest.Stored)
			serve(s, c, time.Minute, one, wiretest.Epoch)
		}},
		{Name: "not dates", Play: indexed(ruletest.TTLIndex, 5*time.Minute, `{"_id": 1, "at": "2001-01-01"}, {"_id": 2, "at": 5}, {"_id": 3, "at": [1]}, {"_id": 4}`)},
		{Name: "outside a partial index", Play: indexed(partial, 5*time.Minute, `{"_id": 1, "at": %s, "done": false}`, longAgo)},
		{Name: "a partial index that orders pseudonyms", Status: analyze.Partial, Play: func(s *wiretest.Script) {
			c := ruletest.Create(s.Connect(wiretest.Client{Redacted: wire.ValuesRedacted}), strings.Replace(partial, "true", `{"$gt": 1}`, 1))
			serve(s, c, 5*time.Minute, `{"_id": 1, "at": %s, "done": 2}`, longAgo)
		}},
		{Name: "outside a partial index by its collation", Play: indexed(collated, 5*time.Minute, `{"_id": 1, "at": %s, "state": "B"}`, longAgo)},
		{Name: "lifetime raised", Play: func(s *wiretest.Script) {
			c := ruletest.Create(s.Connect(ruletest.App), ruletest.TTLIndex).Send(`{"collMod": "orders", "index": {"name": "at_1", "expireAfterSeconds": 999999}}`).Reply(`{}`)
			serve(s, c, 5*time.Minute, one, longAgo)
		}},
		{Name: "dropped on purpose", Play: func(s *wiretest.Script) {
			serve(s, ruletest.Create(s.Connect(ruletest.App), ruletest.TTLIndex).Send(`{"dropIndexes": "orders", "index": "at_1"}`).Reply(`{}`), 5*time.Minute, one, longAgo)
		}},
		{Name: "read before a restore has made the index", Play: func(s *wiretest.Script) {
			c, tool := ruletest.Restarted(s, ruletest.TTLIndex), ruletest.Restore(s)
			serve(s, ruletest.List(c, ruletest.IDIndex), 3*time.Minute, one, longAgo)
			ruletest.Create(tool, ruletest.TTLIndex)
		}},
		{Name: "the capture's clock is ahead", Play: func(s *wiretest.Script) {
			behind := wiretest.Epoch.Add(-time.Hour)
			hello := fmt.Sprintf(`{"isWritablePrimary": true, "localTime": {"$date": %q}}`, behind.Format(time.RFC3339))
			serve(s, ruletest.Create(s.Connect(wiretest.Client{Hello: hello}), ruletest.TTLIndex), 3*time.Minute, one, behind)
		}},
		{Name: "the server's clock is set forwards", Play: clockSet(time.Minute)},
		{Name: "still served long after the clock was set", Play: clockSet(3 * time.Minute), Want: "error 1 not-removed"},
		{Name: "computed by a pipeline", Play: func(s *wiretest.Script) {
			c := ruletest.Create(s.Connect(ruletest.App), ruletest.TTLIndex)
			for range 3 {
				c.Send(`{"aggregate": "orders", "pipeline": [{"$group": {"_id": 1, "at": {"$min": "$created"}}}]}`).Batch(0, one, longAgo)
				s.Wait(2 * time.Minute)
			}
		}},
		{Name: "indexes not known", Status: analyze.Partial, Play: func(s *wiretest.Script) { serve(s, s.Connect(ruletest.App), 5*time.Minute, one, longAgo) }},
	})
}

func TestTTLWithTheDateProjectedOut(t *testing.T) {
	insert := func(c *wiretest.Conn) *wiretest.Conn {
		return c.Send(`{"insert": "orders", "documents": [{"_id": 1, "at": %s}]}`, wiretest.Epoch).Reply(ruletest.Stored)
	}
	lost := func(s *wiretest.Script) *wiretest.Conn {
		return ruletest.List(ruletest.Restarted(s, ruletest.TTLIndex), ruletest.IDIndex)
	}
	update := func(filter, change string) func(*wiretest.Script) {
		return func(s *wiretest.Script) {
			serveID(s, insert(lost(s)).Send(`{"update": "orders", "updates": [{"q": %s, "u": %s}]}`, filter, change).Reply(ruletest.Stored))
		}
	}
	const renew = `{"$currentDate": {"at": true}}`
	ruletest.Check(t, "ttl-not-expiring", []ruletest.Scenario{
		{Name: "date from its insert", Want: "error 1 index-lost", Says: "by its date in frame", Play: func(s *wiretest.Script) { serveID(s, insert(lost(s))) }},
		{Name: "date from a reply", Want: "error 1 index-lost", Play: func(s *wiretest.Script) {
			c := lost(s)
			serve(s, c, 0, `{"_id": 1, "at": %s}`, wiretest.Epoch)
			serveID(s, c)
		}},
		{Name: "another field updated", Play: update(`{}`, `{"$inc": {"n": 1}}`), Want: "error 1 index-lost"},
		{Name: "another document renewed", Play: update(`{"_id": 2}`, renew), Want: "error 1 index-lost"},
		{Name: "others are overdue with their dates", Want: "error 2 not-removed", Says: "For 1 the replies", Play: func(s *wiretest.Script) {
			c := insert(ruletest.Create(s.Connect(ruletest.App), ruletest.TTLIndex))
			serveID(s, c)
			serve(s, c, 0, `{"_id": 2, "at": %s}`, wiretest.Epoch)
		}},

		{Name: "nothing else proves the fault", Status: analyze.Partial, Play: func(s *wiretest.Script) {
			serveID(s, insert(ruletest.Create(s.Connect(ruletest.App), ruletest.TTLIndex)))
		}},
		{Name: "renewed by _id", Play: update(`{"_id": 1.0}`, renew), Status: analyze.Checked},
		{Name: "renewed unnamed", Play: update(`{"user": 7}`, renew)},
		{Name: "replaced", Play: update(`{"_id": 1}`, `{"n": 1}`)},
		{Name: "merged into", Play: func(s *wiretest.Script) {
			serveID(s, insert(lost(s)).Send(`{"aggregate": "carts", "pipeline": [{"$merge": "orders"}]}`).Batch(0, ""))
		}},
		{Name: "renewed outside the capture, as a reply shows", Play: func(s *wiretest.Script) {
			c := insert(lost(s))
			serveID(s, c)
			serve(s, c, 0, `{"_id": 1, "at": %s}`, s.Now())
		}},
		{Name: "a gap may hide a renewal", Play: func(s *wiretest.Script) {
			c := insert(lost(s))
			c.Gap(wire.Client)
			serveID(s, c)
		}},
		{Name: "no longer has a date", Play: func(s *wiretest.Script) { serve(s, insert(lost(s)), 5*time.Minute, `{"_id": 1}`) }},
	})
}

// serveID returns a document without its date, five minutes on.
func serveID(s *wiretest.Script, c *wiretest.Conn) {
	s.Wait(5 * time.Minute)
	c.Send(`{"find": "orders", "filter": {"_id": 1}, "projection": {"_id": 1}}`).Batch(0, `{"_id": 1}`)
}

func TestTTLTakesDatesFromTheDump(t *testing.T) {
	dir := filepath.Join(t.TempDir(), wiretest.DefaultDB)
	if err := errors.Join(
		os.Mkdir(dir, 0o700),
		os.WriteFile(filepath.Join(dir, "orders.bson"), wiretest.Doc(t, `{"_id": 1, "at": %s}`, longAgo), 0o600),
		os.WriteFile(filepath.Join(dir, "orders.metadata.json"), []byte(`{"indexes": [`+ruletest.TTLIndex+`]}`), 0o600),
	); err != nil {
		t.Fatal(err)
	}
	a, err := analyze.New(analyze.Options{Dump: dumptest.Open(t, filepath.Dir(dir))})
	if err != nil {
		t.Fatal(err)
	}
	s := wiretest.New(t)
	serveID(s, ruletest.List(s.Connect(ruletest.App), ruletest.IDIndex))
	history.New(a.Observe).Feed(s.Finish())
	found := ruletest.FindingsOf(a.Report(analyze.Capture{}, nil), "ttl-not-expiring")
	if ruletest.Outline(found) != "error 1 index-lost" || !strings.Contains(ruletest.Words(found), "by its date in the dump") {
		t.Errorf("found %q:\n%s", ruletest.Outline(found), ruletest.Words(found))
	}
}
