package duplicatekey_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/mongosleuth/mongosleuth/analyze"
	"github.com/mongosleuth/mongosleuth/analyze/internal/ruletest"
	"github.com/mongosleuth/mongosleuth/decode/wire"
	"github.com/mongosleuth/mongosleuth/history"
	"github.com/mongosleuth/mongosleuth/internal/testutil/wiretest"
	"github.com/mongosleuth/mongosleuth/replay/outcome"
)

const upsert = `{"update": "orders", "updates": [{"q": {"_id": 7, "version": 0}, "u": {"$inc": {"version": 1}}, "upsert": true}]}`

const onID = `{"index": %d, "code": 11000, "keyPattern": {"_id": 1}}`

const refCollided = `{"n": 0, "writeErrors": [{"index": 0, "code": 11000, "keyPattern": {"ref": 1}, "keyValue": {"ref": "A"}}]}`

func TestDuplicateKeyOnRetry(t *testing.T) {
	const (
		bulk      = `{"insert": "orders", "ordered": false, "documents": [{"_id": 1}, {"_id": 2}, {"_id": 3}]}`
		bulkWrite = `{"bulkWrite": 1, "ops": [{"insert": 0, "document": {"_id": 7}}], "nsInfo": [{"ns": "shop.orders"}], "$db": "admin"}`
		modify    = `{"findAndModify": "orders", "query": {"_id": 7, "new": true}, "update": {"$set": {"new": false}}, "upsert": true}`
		retryable = `{"insert": "orders", "documents": [{"_id": 7}], "lsid": {"id": 1}, "txnNumber": 4}`
	)
	newID := strings.Replace(ruletest.Order, "7", "8", 1)
	ruletest.Check(t, "duplicate-key-on-retry", []ruletest.Scenario{
		{Name: "no reply", Play: ruletest.Resend(ruletest.Order, ruletest.Order, ruletest.Collided), Want: "error 1", Says: "which got no reply [{_id 7}]"},
		{Name: "fields in another order", Play: ruletest.Resend(ruletest.Order, `{"insert": "orders", "documents": [{"total": 10, "ref": "A", "_id": 7}]}`, ruletest.Collided), Want: "error 1"},
		{Name: "a new _id for each attempt", Play: ruletest.Resend(ruletest.Order, newID, refCollided), Want: "error 1"},
		{Name: "bulk", Play: ruletest.Resend(bulk, bulk, fmt.Sprintf(`{"n": 1, "writeErrors": [`+onID+`,`+onID+`]}`, 0, 1)), Want: "error 2"},
		{Name: "client-level bulk", Play: ruletest.Resend(bulkWrite, bulkWrite, `{"cursor": {"firstBatch": [{"ok": 0, "idx": 0, "code": 11000}]}}`), Want: "error 1"},
		{Name: "upsert", Play: ruletest.Resend(upsert, upsert, ruletest.Collided), Want: "error 1"},
		{Name: "findAndModify", Play: ruletest.Resend(modify, modify, `{"ok": 0, "code": 11000, "keyPattern": {"_id": 1}}`), Want: "error 1"},
		{Name: "closed right after the reply", Want: "error 1", Says: "was answered, but its connection closed", Play: func(s *wiretest.Script) {
			s.Connect(ruletest.App).Send(ruletest.Order).Reply(ruletest.Stored).Close(wire.Client)
			s.Connect(ruletest.App).Send(ruletest.Order).Reply(ruletest.Collided)
		}},
		{Name: "on another member", Want: "error 1", Says: "different members", Play: func(s *wiretest.Script) {
			s.Connect(ruletest.Member("10.0.0.1:1", "primary")).Send(ruletest.Order).Close(wire.Server)
			s.Wait(12 * time.Second)
			s.Connect(ruletest.Member("10.0.0.2:1", "primary")).Send(ruletest.Order).Reply(ruletest.Collided)
			s.Wait(10 * time.Minute)
		}},
		{Name: "retry seen before the close", Want: "error 1", Play: func(s *wiretest.Script) {
			first := s.Connect(ruletest.App).Send(ruletest.Order)
			s.Connect(ruletest.App).Send(ruletest.Order).Reply(ruletest.Collided)
			first.Close(wire.Client)
		}},
		{Name: "two replies lost", Want: "error 1", Says: "1 more attempt", Play: func(s *wiretest.Script) {
			s.Connect(ruletest.App).Send(ruletest.Order).Close(wire.Server)
			ruletest.Resend(ruletest.Order, ruletest.Order, ruletest.Collided)(s)
		}},
		{Name: "after a write concern error", Want: "error 1", Play: func(s *wiretest.Script) {
			s.Connect(ruletest.App).Send(ruletest.Order).Reply(`{"n": 1, "writeConcernError": {"code": 189}}`).Send(ruletest.Order).Reply(ruletest.Collided)
		}},
		{Name: "key free again after a delete", Want: "error 1", Play: func(s *wiretest.Script) {
			s.Connect(ruletest.App).Send(`{"insert": "orders", "documents": [{"_id": 7}]}`).Reply(ruletest.Stored).
				Send(`{"delete": "orders", "deletes": [{"q": {"_id": 7}}]}`).Reply(ruletest.Stored)
			ruletest.Resend(ruletest.Order, ruletest.Order, ruletest.Collided)(s)
		}},

		{Name: "retry succeeds", Play: ruletest.Resend(ruletest.Order, ruletest.Order, ruletest.Stored)},
		{Name: "lock contention", Play: ruletest.Resend(ruletest.Order, strings.Replace(ruletest.Order, `"A"`, `"B"`, 1), ruletest.Collided)},
		{Name: "racing upserts", Play: func(s *wiretest.Script) {
			a, b := s.Connect(ruletest.App).Send(upsert), s.Connect(ruletest.App).Send(upsert)
			a.Reply(`{"n": 1, "upserted": [{"index": 0, "_id": 7}]}`)
			b.Reply(ruletest.Collided)
		}},
		{Name: "two writers with one id", Play: func(s *wiretest.Script) {
			s.Connect(wiretest.Client{Address: "10.0.0.9", Application: "shop"}).Send(ruletest.Order).Reply(ruletest.Stored).Close(wire.Client)
			s.Connect(ruletest.App).Send(ruletest.Order).Reply(ruletest.Collided)
		}},
		{Name: "two applications behind one address", Play: func(s *wiretest.Script) {
			s.Connect(wiretest.Client{Application: "import"}).Send(ruletest.Order).Close(wire.Server)
			s.Connect(ruletest.App).Send(ruletest.Order).Reply(ruletest.Collided)
		}},
		{Name: "conflict with an earlier document", Play: func(s *wiretest.Script) {
			s.Connect(ruletest.App).Send(`{"insert": "orders", "documents": [{"_id": 7}]}`).Reply(ruletest.Stored)
			ruletest.Resend(ruletest.Order, ruletest.Order, ruletest.Collided)(s)
		}},
		{Name: "conflict with an earlier copy", Play: func(s *wiretest.Script) {
			ruletest.Work(s.Connect(ruletest.App).Send(ruletest.Order).Reply(ruletest.Stored))
			ruletest.Resend(ruletest.Order, ruletest.Order, ruletest.Collided)(s)
		}},
		{Name: "conflict on another key, with the _id free", Play: ruletest.Resend(ruletest.Order, ruletest.Order, refCollided)},
		{Name: "conflict on a known unique key", Play: func(s *wiretest.Script) {
			s.Connect(ruletest.App).Send(`{"createIndexes": "orders", "indexes": [{"name": "r", "key": {"ref": 1}, "unique": true}]}`).Reply(`{}`).
				Send(`{"insert": "orders", "documents": [{"_id": 1, "ref": "A"}]}`).Reply(ruletest.Stored)
			ruletest.Resend(ruletest.Order, newID, refCollided)(s)
		}},
		{Name: "retryable write that really conflicts", Play: ruletest.Resend(retryable, retryable, ruletest.Collided)},
		{Name: "idle connection closed later", Play: func(s *wiretest.Script) {
			c := s.Connect(ruletest.App).Send(ruletest.Order).Reply(ruletest.Stored)
			s.Wait(30 * time.Second)
			c.Close(wire.Client)
			s.Connect(ruletest.App).Send(ruletest.Order).Reply(ruletest.Collided)
		}},
		{Name: "both sides of mongos", Play: func(s *wiretest.Script) {
			outer := s.Connect(ruletest.App).Send(ruletest.Order)
			s.Connect(wiretest.Client{Internal: true, Server: "10.0.0.2:27018"}).Send(ruletest.Order).Reply(ruletest.Collided).Close(wire.Client)
			outer.Reply(ruletest.Collided).Close(wire.Client)
		}},
		{Name: "reply lost only by the capture", Status: analyze.Partial, Play: func(s *wiretest.Script) {
			s.Connect(ruletest.App).Send(ruletest.Order).Gap(wire.Server)
			s.Connect(ruletest.App).Send(ruletest.Order).Reply(ruletest.Collided)
		}},
	})
}

func TestSessionsTellWhetherAReplyArrived(t *testing.T) {
	const insert = `{"insert": "orders", "documents": [{"_id": 7}], "lsid": {"id": %d}}`
	// closeAfter has a write of session 1 answered, and its connection closed after a while. It returns another connection.
	closeAfter := func(s *wiretest.Script, wait time.Duration) *wiretest.Conn {
		other, c := s.Connect(ruletest.App), s.Connect(ruletest.App).Send(insert, 1).Reply(ruletest.Stored)
		s.Wait(wait)
		c.Close(wire.Client)
		return other
	}
	ruletest.Check(t, "duplicate-key-on-retry", []ruletest.Scenario{
		{Name: "session discarded", Want: "error 1", Play: func(s *wiretest.Script) { closeAfter(s, 0).Send(insert, 2).Reply(ruletest.Collided) }},
		{Name: "socket timeout", Want: "error 1", Says: "closed 30.0 s later", Play: func(s *wiretest.Script) { closeAfter(s, 30*time.Second).Send(insert, 2).Reply(ruletest.Collided) }},
		{Name: "retried just before the close", Want: "error 1", Play: func(s *wiretest.Script) {
			c := s.Connect(ruletest.App).Send(insert, 1).Reply(ruletest.Stored)
			s.Wait(10 * time.Second)
			s.Connect(ruletest.App).Send(insert, 2).Reply(ruletest.Collided)
			c.Close(wire.Client)
		}},

		{Name: "same session", Play: func(s *wiretest.Script) { closeAfter(s, 0).Send(insert, 1).Reply(ruletest.Collided) }},
		{Name: "session used later", Play: func(s *wiretest.Script) {
			closeAfter(s, 0).Send(insert, 2).Reply(ruletest.Collided).Send(`{"find": "orders", "lsid": {"id": 1}}`).Batch(0, `{}`)
		}},
		{Name: "session ended", Play: func(s *wiretest.Script) {
			c := closeAfter(s, 0)
			c.Post(`{"endSessions": [{"id": 1}]}`)
			c.Send(insert, 2).Reply(ruletest.Collided)
		}},
		{Name: "long after an idle close", Play: func(s *wiretest.Script) {
			c := closeAfter(s, 30*time.Second)
			s.Wait(10 * time.Second)
			c.Send(insert, 2).Reply(ruletest.Collided)
		}},
		{Name: "contenders for a lock whose holder idles", Play: func(s *wiretest.Script) {
			holder, contender := s.Connect(ruletest.App).Send(insert, 1).Reply(ruletest.Stored), s.Connect(ruletest.App)
			for range 10 {
				s.Wait(time.Second)
				contender.Send(insert, 2).Reply(ruletest.Collided)
			}
			holder.Close(wire.Client)
			contender.Send(insert, 2).Reply(ruletest.Collided)
		}},
		{Name: "a process that starts again", Play: func(s *wiretest.Script) {
			closeAfter(s, 30*time.Second).Close(wire.Client)
			s.Connect(ruletest.App).Send(insert, 2).Reply(ruletest.Collided)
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
			first := s.Connect(ruletest.App).Send(ruletest.Order)
			first.Close(wire.Server)
			s.Connect(ruletest.App).Send(ruletest.Order).Reply(ruletest.Collided)
			var lost *history.Op
			history.New(a.Observe, func(e history.Event) {
				if e.Kind == history.Ended && e.Op.Exchange() == first.Last {
					lost = e.Op
				}
			}).Feed(s.Finish())
			a.FeedOutcomes([]outcome.Outcome{{Op: lost, Reply: wiretest.Doc(t, "%s", tc.reply), Complete: tc.complete}})
			found := ruletest.FindingsOf(a.Report(analyze.Capture{}, nil), "duplicate-key-on-retry")
			if ruletest.Outline(found) != tc.want || !strings.Contains(ruletest.Words(found), tc.says) {
				t.Errorf("found %q, want %q saying %q\n%s", ruletest.Outline(found), tc.want, tc.says, ruletest.Words(found))
			}
		})
	}
}
