package rules_test

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/mongosleuth/mongosleuth/analyze"
	"github.com/mongosleuth/mongosleuth/decode/wire"
	"github.com/mongosleuth/mongosleuth/internal/testutil/wiretest"
)

var longAgo = wiretest.Epoch.Add(-24 * time.Hour)

// serve returns the same documents every ten seconds, for a while.
func serve(s *script, c *conn, during time.Duration, format string, args ...any) {
	for end := s.Now().Add(during); !s.Now().After(end); s.Wait(10 * second) {
		c.Send(`{"find": "orders", "filter": {"open": true}}`).Batch(0, format, args...)
	}
}

func TestTTLNotExpiring(t *testing.T) {
	const (
		one     = `{"_id": 1, "at": %s}`
		partial = `{"name": "at_1", "key": {"at": 1}, "expireAfterSeconds": 60, "partialFilterExpression": {"done": true}}`
	)
	indexed := func(index string, during time.Duration, format string, args ...any) func(*script) {
		return func(s *script) { serve(s, create(s.Connect(app), index), during, format, args...) }
	}
	clockSet := func(servedFor time.Duration) func(*script) {
		return func(s *script) {
			c := create(s.Connect(app), ttlIndex)
			for _, skew := range []time.Duration{0, 5 * minute} {
				s.Wait(10 * minute)
				c.Send(`{"hello": 1}`).Reply(`{"isWritablePrimary": true, "localTime": %s}`, s.Now().Add(skew))
			}
			serve(s, c, servedFor, one, s.Now())
		}
	}
	check(t, "ttl-not-expiring", []scenario{
		{name: "index does not remove them", play: indexed(ttlIndex, 4*minute, one, wiretest.Epoch), want: "error 1 not-removed", says: "up to 170 s"},
		{name: "older than the index", play: indexed(ttlIndex, 3*minute, one, longAgo), want: "error 1 not-removed"},
		{name: "earliest date of an array", play: indexed(ttlIndex, 3*minute, `{"_id": 1, "at": [%s, %s]}`, longAgo.AddDate(1, 0, 0), longAgo), want: "error 1 not-removed"},
		{name: "inside a partial index", play: indexed(partial, 3*minute, `{"_id": 1, "at": %s, "done": true}`, longAgo), want: "error 1 not-removed"},
		{name: "served only once", want: "error 1 not-removed", play: func(s *script) {
			c := create(s.Connect(app), ttlIndex)
			s.Wait(5 * minute)
			serve(s, c, 0, one, wiretest.Epoch)
		}},
		{name: "index gone, as a later listing shows", want: "error 2 index-lost", play: func(s *script) {
			c := restarted(s, ttlIndex)
			serve(s, c, 20*second, one+`, {"_id": 2, "at": %s}`, longAgo, longAgo)
			list(c, idIndex)
		}},
		{name: "restart, and no listing", want: "error 1 index-unconfirmed", play: func(s *script) { serve(s, restarted(s, ttlIndex), 3*minute, one, longAgo) }},

		{name: "the monitor's lag", play: indexed(ttlIndex, 170*second, one, wiretest.Epoch), status: analyze.Checked},
		{name: "overdue, but not watched for long", play: indexed(ttlIndex, 50*second, one, longAgo), status: analyze.Partial},
		{name: "written with an old date", play: func(s *script) {
			c := create(s.Connect(app), ttlIndex)
			s.Wait(time.Hour)
			c.Send(`{"update": "orders", "updates": [{"q": {"_id": 1}, "u": {"$set": {"at": %s}}}]}`, wiretest.Epoch).Reply(stored)
			serve(s, c, minute, one, wiretest.Epoch)
		}},
		{name: "not dates", play: indexed(ttlIndex, 5*minute, `{"_id": 1, "at": "2001-01-01"}, {"_id": 2, "at": 5}, {"_id": 3, "at": [1]}, {"_id": 4}`)},
		{name: "outside a partial index", play: indexed(partial, 5*minute, `{"_id": 1, "at": %s, "done": false}`, longAgo)},
		{name: "lifetime raised", play: func(s *script) {
			c := create(s.Connect(app), ttlIndex).Send(`{"collMod": "orders", "index": {"name": "at_1", "expireAfterSeconds": 999999}}`).Reply(`{}`)
			serve(s, c, 5*minute, one, longAgo)
		}},
		{name: "dropped on purpose", play: func(s *script) {
			serve(s, create(s.Connect(app), ttlIndex).Send(`{"dropIndexes": "orders", "index": "at_1"}`).Reply(`{}`), 5*minute, one, longAgo)
		}},
		{name: "read before a restore has made the index", play: func(s *script) {
			c, tool := restarted(s, ttlIndex), restore(s)
			serve(s, list(c, idIndex), 3*minute, one, longAgo)
			create(tool, ttlIndex)
		}},
		{name: "the capture's clock is ahead", play: func(s *script) {
			behind := wiretest.Epoch.Add(-time.Hour)
			hello := fmt.Sprintf(`{"isWritablePrimary": true, "localTime": {"$date": %q}}`, behind.Format(time.RFC3339))
			serve(s, create(s.Connect(client{Hello: hello}), ttlIndex), 3*minute, one, behind)
		}},
		{name: "the server's clock is set forwards", play: clockSet(minute)},
		{name: "still served long after the clock was set", play: clockSet(3 * minute), want: "error 1 not-removed"},
		{name: "computed by a pipeline", play: func(s *script) {
			c := create(s.Connect(app), ttlIndex)
			for range 3 {
				c.Send(`{"aggregate": "orders", "pipeline": [{"$group": {"_id": 1, "at": {"$min": "$created"}}}]}`).Batch(0, one, longAgo)
				s.Wait(2 * minute)
			}
		}},
		{name: "indexes not known", status: analyze.Partial, play: func(s *script) { serve(s, s.Connect(app), 5*minute, one, longAgo) }},
	})
}

func TestTTLWithTheDateProjectedOut(t *testing.T) {
	insert := func(c *conn) *conn {
		return c.Send(`{"insert": "orders", "documents": [{"_id": 1, "at": %s}]}`, wiretest.Epoch).Reply(stored)
	}
	lost := func(s *script) *conn { return list(restarted(s, ttlIndex), idIndex) }
	update := func(filter, change string) func(*script) {
		return func(s *script) {
			serveID(s, insert(lost(s)).Send(`{"update": "orders", "updates": [{"q": %s, "u": %s}]}`, filter, change).Reply(stored))
		}
	}
	const renew = `{"$currentDate": {"at": true}}`
	check(t, "ttl-not-expiring", []scenario{
		{name: "date from its insert", want: "error 1 index-lost", says: "by its date in frame", play: func(s *script) { serveID(s, insert(lost(s))) }},
		{name: "date from a reply", want: "error 1 index-lost", play: func(s *script) {
			c := lost(s)
			serve(s, c, 0, `{"_id": 1, "at": %s}`, wiretest.Epoch)
			serveID(s, c)
		}},
		{name: "another field updated", play: update(`{}`, `{"$inc": {"n": 1}}`), want: "error 1 index-lost"},
		{name: "another document renewed", play: update(`{"_id": 2}`, renew), want: "error 1 index-lost"},
		{name: "others are overdue with their dates", want: "error 2 not-removed", says: "For 1 the replies", play: func(s *script) {
			c := insert(create(s.Connect(app), ttlIndex))
			serveID(s, c)
			serve(s, c, 0, `{"_id": 2, "at": %s}`, wiretest.Epoch)
		}},

		{name: "nothing else proves the fault", status: analyze.Partial, play: func(s *script) { serveID(s, insert(create(s.Connect(app), ttlIndex))) }},
		{name: "renewed by _id", play: update(`{"_id": 1.0}`, renew), status: analyze.Checked},
		{name: "renewed unnamed", play: update(`{"user": 7}`, renew)},
		{name: "replaced", play: update(`{"_id": 1}`, `{"n": 1}`)},
		{name: "merged into", play: func(s *script) {
			serveID(s, insert(lost(s)).Send(`{"aggregate": "carts", "pipeline": [{"$merge": "orders"}]}`).Batch(0, ""))
		}},
		{name: "renewed outside the capture, as a reply shows", play: func(s *script) {
			c := insert(lost(s))
			serveID(s, c)
			serve(s, c, 0, `{"_id": 1, "at": %s}`, s.Now())
		}},
		{name: "a gap may hide a renewal", play: func(s *script) {
			c := insert(lost(s))
			c.Gap(wire.Client)
			serveID(s, c)
		}},
		{name: "no longer has a date", play: func(s *script) { serve(s, insert(lost(s)), 5*minute, `{"_id": 1}`) }},
	})
}

// serveID returns a document without its date, five minutes on.
func serveID(s *script, c *conn) {
	s.Wait(5 * minute)
	c.Send(`{"find": "orders", "filter": {"_id": 1}, "projection": {"_id": 1}}`).Batch(0, `{"_id": 1}`)
}

func TestTTLTakesDatesFromTheDump(t *testing.T) {
	dir := filepath.Join(t.TempDir(), wiretest.DefaultDB)
	if err := errors.Join(
		os.Mkdir(dir, 0o700),
		os.WriteFile(filepath.Join(dir, "orders.bson"), wiretest.Doc(t, `{"_id": 1, "at": %s}`, longAgo), 0o600),
		os.WriteFile(filepath.Join(dir, "orders.metadata.json"), []byte(`{"indexes": [`+ttlIndex+`]}`), 0o600),
	); err != nil {
		t.Fatal(err)
	}
	a, err := analyze.New(analyze.Options{Dump: filepath.Dir(dir)})
	if err != nil {
		t.Fatal(err)
	}
	s := wiretest.New(t)
	serveID(s, list(s.Connect(app), idIndex))
	a.Feed(s.Finish())
	found := findingsOf(a.Report(analyze.Capture{}, nil), "ttl-not-expiring")
	if outline(found) != "error 1 index-lost" || !strings.Contains(words(found), "by its date in the dump") {
		t.Errorf("found %q:\n%s", outline(found), words(found))
	}
}
