package lostreply_test

import (
	"testing"
	"time"

	"github.com/mongosleuth/mongosleuth/analyze"
	"github.com/mongosleuth/mongosleuth/analyze/internal/ruletest"
	"github.com/mongosleuth/mongosleuth/decode/wire"
	"github.com/mongosleuth/mongosleuth/internal/testutil/wiretest"
)

func TestLostReply(t *testing.T) {
	const (
		retryable = `{"insert": "orders", "documents": [{"_id": 7}], "lsid": {"id": 1}, "txnNumber": 4}`
		another   = `{"insert": "orders", "documents": [{"_id": 7}], "lsid": {"id": 1}, "txnNumber": 5}`
		inTxn     = `{"insert": "orders", "documents": [{"_id": 7}], "lsid": {"id": 1}, "txnNumber": 4, "autocommit": false}`
		abort     = `{"abortTransaction": 1, "lsid": {"id": 1}, "txnNumber": 4, "autocommit": false}`
		read      = `{"find": "orders", "filter": {"ref": "A"}}`
		getMore   = `{"getMore": {"$numberLong": "5"}, "collection": "orders"}`
	)
	cut := func(request string) func(*wiretest.Script) {
		return func(s *wiretest.Script) { s.Connect(ruletest.App).Send("%s", request).Close(wire.Client) }
	}
	ruletest.Check(t, "lost-reply", []ruletest.Scenario{
		{Name: "write", Play: ruletest.Resend(ruletest.Order, ruletest.Order, ruletest.Stored), Want: "warning 1", Says: "the server closed the connection"},
		{Name: "long ago", Play: func(s *wiretest.Script) { cut(ruletest.Order)(s); s.Wait(10 * time.Minute) }, Want: "warning 1"},
		{Name: "answered after the client gave up", Want: "warning 1", Play: func(s *wiretest.Script) {
			s.Connect(ruletest.App).Send(ruletest.Order).HalfClose(wire.Client).Reply(ruletest.Stored).Close(wire.Client)
		}},
		{Name: "ordinary getMore", Want: "warning 1", Play: func(s *wiretest.Script) {
			s.Connect(ruletest.App).Send(read).Batch(5, `{}`).Send(getMore).Close(wire.Server)
		}},
		{Name: "retryable write", Play: ruletest.Resend(retryable, retryable, ruletest.Stored), Want: "info 1", Says: "safely retried"},
		{Name: "retried before the close is complete", Want: "info 1", Play: func(s *wiretest.Script) {
			first := s.Connect(ruletest.App).Send(retryable).HalfClose(wire.Client)
			s.Connect(ruletest.App).Send(retryable).Reply(ruletest.Stored)
			first.Close(wire.Client)
		}},
		{Name: "sent again as a new write", Play: ruletest.Resend(retryable, another, ruletest.Stored), Want: "warning 1"},
		{Name: "retry refused", Play: ruletest.Resend(retryable, retryable, `{"ok": 0, "code": 10107}`), Want: "warning 1"},
		{Name: "transaction aborted", Play: ruletest.Resend(inTxn, abort, `{}`), Want: "info 1"},
		{Name: "read repeated", Play: ruletest.Resend(read, read, `{}`), Want: "info 1"},

		{Name: "w:0", Play: func(s *wiretest.Script) { c := s.Connect(ruletest.App); c.Post(ruletest.Order); c.Close(wire.Client) }},
		{Name: "awaited hello", Play: cut(`{"hello": 1, "maxAwaitTimeMS": 10000}`)},
		{Name: "awaited getMore", Play: cut(`{"getMore": {"$numberLong": "5"}, "collection": "orders", "maxTimeMS": 1000}`)},
		{Name: "getMore of a cursor older than the capture", Play: cut(getMore)},
		{Name: "a member's heartbeat", Play: func(s *wiretest.Script) {
			s.Connect(wiretest.Client{Internal: true}).Send(`{"replSetHeartbeat": "rs0", "$db": "admin"}`).Close(wire.Server)
		}},
		{Name: "end of the capture", Play: func(s *wiretest.Script) { s.Connect(ruletest.App).Send(ruletest.Order) }, Status: analyze.Checked},
		{Name: "gap", Status: analyze.Partial, Play: func(s *wiretest.Script) {
			c := s.Connect(ruletest.App).Send(ruletest.Order)
			c.Gap(wire.Server)
			c.Close(wire.Client)
		}},
		{Name: "one direction", Status: analyze.Unchecked, Play: func(s *wiretest.Script) {
			c := s.Dial(ruletest.App)
			for range 3 {
				c.Send(ruletest.Order).Gap(wire.Server)
			}
			c.Close(wire.Client)
		}},
		{Name: "server log", Status: analyze.Unchecked, Play: func(s *wiretest.Script) { s.Connect(wiretest.Client{Source: wire.FromLog}) }},
	})
}
