package rules_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/mongosleuth/mongosleuth/analyze"
	"github.com/mongosleuth/mongosleuth/decode/wire"
	"github.com/mongosleuth/mongosleuth/history"
	"github.com/mongosleuth/mongosleuth/internal/testutil/wiretest"
	"github.com/mongosleuth/mongosleuth/replay/outcome"
)

const (
	order       = `{"insert": "orders", "documents": [{"_id": 7, "ref": "A", "total": 10}]}`
	upsert      = `{"update": "orders", "updates": [{"q": {"_id": 7, "version": 0}, "u": {"$inc": {"version": 1}}, "upsert": true}]}`
	stored      = `{"n": 1}`
	onID        = `{"index": %d, "code": 11000, "keyPattern": {"_id": 1}}`
	collided    = `{"n": 0, "writeErrors": [{"index": 0, "code": 11000, "keyPattern": {"_id": 1}, "keyValue": {"_id": 7}}]}`
	refCollided = `{"n": 0, "writeErrors": [{"index": 0, "code": 11000, "keyPattern": {"ref": 1}, "keyValue": {"ref": "A"}}]}`
)

// resend loses the reply to one request, and then has another answered.
func resend(first, again, reply string) func(*script) {
	return func(s *script) {
		s.Connect(app).Send("%s", first).Close(wire.Server)
		s.Connect(app).Send("%s", again).Reply("%s", reply)
	}
}

func TestDuplicateKeyOnRetry(t *testing.T) {
	const (
		bulk      = `{"insert": "orders", "ordered": false, "documents": [{"_id": 1}, {"_id": 2}, {"_id": 3}]}`
		bulkWrite = `{"bulkWrite": 1, "ops": [{"insert": 0, "document": {"_id": 7}}], "nsInfo": [{"ns": "shop.orders"}], "$db": "admin"}`
		modify    = `{"findAndModify": "orders", "query": {"_id": 7, "new": true}, "update": {"$set": {"new": false}}, "upsert": true}`
		retryable = `{"insert": "orders", "documents": [{"_id": 7}], "lsid": {"id": 1}, "txnNumber": 4}`
	)
	newID := strings.Replace(order, "7", "8", 1)
	check(t, "duplicate-key-on-retry", []scenario{
		{name: "no reply", play: resend(order, order, collided), want: "error 1", says: "which got no reply [{_id 7}]"},
		{name: "fields in another order", play: resend(order, `{"insert": "orders", "documents": [{"total": 10, "ref": "A", "_id": 7}]}`, collided), want: "error 1"},
		{name: "a new _id for each attempt", play: resend(order, newID, refCollided), want: "error 1"},
		{name: "bulk", play: resend(bulk, bulk, fmt.Sprintf(`{"n": 1, "writeErrors": [`+onID+`,`+onID+`]}`, 0, 1)), want: "error 2"},
		{name: "client-level bulk", play: resend(bulkWrite, bulkWrite, `{"cursor": {"firstBatch": [{"ok": 0, "idx": 0, "code": 11000}]}}`), want: "error 1"},
		{name: "upsert", play: resend(upsert, upsert, collided), want: "error 1"},
		{name: "findAndModify", play: resend(modify, modify, `{"ok": 0, "code": 11000, "keyPattern": {"_id": 1}}`), want: "error 1"},
		{name: "closed right after the reply", want: "error 1", says: "was answered, but its connection closed", play: func(s *script) {
			s.Connect(app).Send(order).Reply(stored).Close(wire.Client)
			s.Connect(app).Send(order).Reply(collided)
		}},
		{name: "on another member", want: "error 1", says: "different members", play: func(s *script) {
			s.Connect(member("10.0.0.1:1", "primary")).Send(order).Close(wire.Server)
			s.Wait(12 * second)
			s.Connect(member("10.0.0.2:1", "primary")).Send(order).Reply(collided)
			s.Wait(10 * minute)
		}},
		{name: "retry seen before the close", want: "error 1", play: func(s *script) {
			first := s.Connect(app).Send(order)
			s.Connect(app).Send(order).Reply(collided)
			first.Close(wire.Client)
		}},
		{name: "two replies lost", want: "error 1", says: "1 more attempt", play: func(s *script) {
			s.Connect(app).Send(order).Close(wire.Server)
			resend(order, order, collided)(s)
		}},
		{name: "after a write concern error", want: "error 1", play: func(s *script) {
			s.Connect(app).Send(order).Reply(`{"n": 1, "writeConcernError": {"code": 189}}`).Send(order).Reply(collided)
		}},
		{name: "key free again after a delete", want: "error 1", play: func(s *script) {
			s.Connect(app).Send(`{"insert": "orders", "documents": [{"_id": 7}]}`).Reply(stored).
				Send(`{"delete": "orders", "deletes": [{"q": {"_id": 7}}]}`).Reply(stored)
			resend(order, order, collided)(s)
		}},

		{name: "retry succeeds", play: resend(order, order, stored)},
		{name: "lock contention", play: resend(order, strings.Replace(order, `"A"`, `"B"`, 1), collided)},
		{name: "racing upserts", play: func(s *script) {
			a, b := s.Connect(app).Send(upsert), s.Connect(app).Send(upsert)
			a.Reply(`{"n": 1, "upserted": [{"index": 0, "_id": 7}]}`)
			b.Reply(collided)
		}},
		{name: "two writers with one id", play: func(s *script) {
			s.Connect(client{Address: "10.0.0.9", Application: "shop"}).Send(order).Reply(stored).Close(wire.Client)
			s.Connect(app).Send(order).Reply(collided)
		}},
		{name: "two applications behind one address", play: func(s *script) {
			s.Connect(client{Application: "import"}).Send(order).Close(wire.Server)
			s.Connect(app).Send(order).Reply(collided)
		}},
		{name: "conflict with an earlier document", play: func(s *script) {
			s.Connect(app).Send(`{"insert": "orders", "documents": [{"_id": 7}]}`).Reply(stored)
			resend(order, order, collided)(s)
		}},
		{name: "conflict with an earlier copy", play: func(s *script) {
			work(s.Connect(app).Send(order).Reply(stored))
			resend(order, order, collided)(s)
		}},
		{name: "conflict on another key, with the _id free", play: resend(order, order, refCollided)},
		{name: "conflict on a known unique key", play: func(s *script) {
			s.Connect(app).Send(`{"createIndexes": "orders", "indexes": [{"name": "r", "key": {"ref": 1}, "unique": true}]}`).Reply(`{}`).
				Send(`{"insert": "orders", "documents": [{"_id": 1, "ref": "A"}]}`).Reply(stored)
			resend(order, newID, refCollided)(s)
		}},
		{name: "retryable write that really conflicts", play: resend(retryable, retryable, collided)},
		{name: "idle connection closed later", play: func(s *script) {
			c := s.Connect(app).Send(order).Reply(stored)
			s.Wait(30 * second)
			c.Close(wire.Client)
			s.Connect(app).Send(order).Reply(collided)
		}},
		{name: "both sides of mongos", play: func(s *script) {
			outer := s.Connect(app).Send(order)
			s.Connect(client{Internal: true, Server: "10.0.0.2:27018"}).Send(order).Reply(collided).Close(wire.Client)
			outer.Reply(collided).Close(wire.Client)
		}},
		{name: "reply lost only by the capture", status: analyze.Partial, play: func(s *script) {
			s.Connect(app).Send(order).Gap(wire.Server)
			s.Connect(app).Send(order).Reply(collided)
		}},
	})
}

func TestSessionsTellWhetherAReplyArrived(t *testing.T) {
	const insert = `{"insert": "orders", "documents": [{"_id": 7}], "lsid": {"id": %d}}`
	// closeAfter has a write of session 1 answered, and its connection closed after a while. It returns another connection.
	closeAfter := func(s *script, wait time.Duration) *conn {
		other, c := s.Connect(app), s.Connect(app).Send(insert, 1).Reply(stored)
		s.Wait(wait)
		c.Close(wire.Client)
		return other
	}
	check(t, "duplicate-key-on-retry", []scenario{
		{name: "session discarded", want: "error 1", play: func(s *script) { closeAfter(s, 0).Send(insert, 2).Reply(collided) }},
		{name: "socket timeout", want: "error 1", says: "closed 30.0 s later", play: func(s *script) { closeAfter(s, 30*second).Send(insert, 2).Reply(collided) }},
		{name: "retried just before the close", want: "error 1", play: func(s *script) {
			c := s.Connect(app).Send(insert, 1).Reply(stored)
			s.Wait(10 * second)
			s.Connect(app).Send(insert, 2).Reply(collided)
			c.Close(wire.Client)
		}},

		{name: "same session", play: func(s *script) { closeAfter(s, 0).Send(insert, 1).Reply(collided) }},
		{name: "session used later", play: func(s *script) {
			closeAfter(s, 0).Send(insert, 2).Reply(collided).Send(`{"find": "orders", "lsid": {"id": 1}}`).Batch(0, `{}`)
		}},
		{name: "session ended", play: func(s *script) {
			c := closeAfter(s, 0)
			c.Post(`{"endSessions": [{"id": 1}]}`)
			c.Send(insert, 2).Reply(collided)
		}},
		{name: "long after an idle close", play: func(s *script) {
			c := closeAfter(s, 30*second)
			s.Wait(10 * second)
			c.Send(insert, 2).Reply(collided)
		}},
		{name: "contenders for a lock whose holder idles", play: func(s *script) {
			holder, contender := s.Connect(app).Send(insert, 1).Reply(stored), s.Connect(app)
			for range 10 {
				s.Wait(second)
				contender.Send(insert, 2).Reply(collided)
			}
			holder.Close(wire.Client)
			contender.Send(insert, 2).Reply(collided)
		}},
		{name: "a process that starts again", play: func(s *script) {
			closeAfter(s, 30*second).Close(wire.Client)
			s.Connect(app).Send(insert, 2).Reply(collided)
		}},
	})
}

func TestReplayTellsWhichAttemptStored(t *testing.T) {
	for _, tc := range []struct {
		name, reply string
		complete    bool
		want, says  string
	}{
		{"the first attempt did", `{"n": 1, "ok": 1}`, true, "error 1", "replay shows that it stored"},
		{"the dump held it already", `{"ok": 1, "writeErrors": [{"index": 0, "code": 11000}]}`, true, "", ""},
		{"replay proves nothing", `{"ok": 1, "writeErrors": [{"index": 0, "code": 11000}]}`, false, "error 1", ""},
	} {
		t.Run(tc.name, func(t *testing.T) {
			a, _ := analyze.New(analyze.Options{})
			s := wiretest.New(t)
			first := s.Connect(app).Send(order)
			first.Close(wire.Server)
			s.Connect(app).Send(order).Reply(collided)
			events := s.Finish()
			a.Feed(events)
			history.New(func(e history.Event) {
				if e.Kind == history.Ended && e.Op.Exchange() == first.Last {
					a.FeedOutcomes([]outcome.Outcome{{Op: e.Op, Reply: wiretest.Doc(t, "%s", tc.reply), Complete: tc.complete}})
				}
			}).Feed(events)
			found := findingsOf(a.Report(analyze.Capture{}, nil), "duplicate-key-on-retry")
			if outline(found) != tc.want || !strings.Contains(words(found), tc.says) {
				t.Errorf("found %q, want %q saying %q\n%s", outline(found), tc.want, tc.says, words(found))
			}
		})
	}
}
