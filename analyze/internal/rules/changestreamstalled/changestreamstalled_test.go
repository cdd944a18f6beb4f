package changestreamstalled_test

import (
	"testing"

	"github.com/mongosleuth/mongosleuth/analyze"
	"github.com/mongosleuth/mongosleuth/analyze/internal/ruletest"
	"github.com/mongosleuth/mongosleuth/decode/wire"
	"github.com/mongosleuth/mongosleuth/internal/testutil/wiretest"
)

func TestChangeStreamStalled(t *testing.T) {
	const update = `{"update": "orders", "updates": [{"q": {"_id": 7}, "u": {"$set": {"total": 1}}}]}`
	stream := func(stages, write, reply, events string) func(*wiretest.Script) {
		return func(s *wiretest.Script) {
			ruletest.Starve(s, ruletest.Watch(s.Connect(ruletest.App), 1, ruletest.PlainStream+stages), write, reply, events)
		}
	}
	routed := func(rounds int) func(*wiretest.Script) {
		return func(s *wiretest.Script) {
			c := ruletest.Watch(s.Connect(wiretest.Client{Hello: `{"isWritablePrimary": true, "msg": "isdbgrid"}`}), 1, ruletest.PlainStream)
			for range rounds {
				ruletest.Starve(s, c, ruletest.Order, ruletest.Stored, "")
			}
		}
	}
	ruletest.Check(t, "change-stream-stalled", []ruletest.Scenario{
		{Name: "inserts", Play: stream("", ruletest.Order, ruletest.Stored, ""), Want: "error 1", Says: "15 matching writes"},
		{Name: "inserts that pass its filter", Play: stream(`, {"$match": {"fullDocument.total": {"$gt": 5}}}`, ruletest.Order, ruletest.Stored, ""), Want: "error 1"},
		{Name: "updates", Play: stream(`, {"$match": {"operationType": "update"}}`, update, `{"n": 1, "nModified": 1}`, ""), Want: "error 1"},
		{Name: "longer than an idle shard explains", Play: routed(3), Want: "error 1", Says: "every shard"},

		{Name: "held back by an idle shard", Play: routed(1)},
		{Name: "delivering", Play: stream("", ruletest.Order, ruletest.Stored, ruletest.GoodEvent), Status: analyze.Checked},
		{Name: "filtered by content", Play: stream(`, {"$match": {"fullDocument.total": {"$gt": 50}}}`, ruletest.Order, ruletest.Stored, "")},
		{Name: "filtered by operation", Play: stream(`, {"$match": {"operationType": "delete"}}`, ruletest.Order, ruletest.Stored, "")},
		{Name: "filtered by what an update does not show", Play: stream(`, {"$match": {"fullDocument.hidden": {"$ne": true}}}`, update, `{"n": 1, "nModified": 1}`, "")},
		{Name: "pipeline that cannot be judged", Play: stream(`, {"$redact": "$$PRUNE"}`, ruletest.Order, ruletest.Stored, ""), Status: analyze.Partial},
		{Name: "filtered by the order of pseudonyms", Status: analyze.Partial, Play: func(s *wiretest.Script) {
			c := s.Connect(wiretest.Client{Redacted: wire.ValuesRedacted})
			ruletest.Starve(s, ruletest.Watch(c, 1, ruletest.PlainStream+`, {"$match": {"fullDocument.total": {"$gt": 5}}}`), ruletest.Order, ruletest.Stored, "")
		}},
		{Name: "writes elsewhere", Play: stream("", `{"insert": "other", "documents": [{"_id": 1}]}`, ruletest.Stored, "")},
		{Name: "writes that fail", Play: stream("", ruletest.Order, ruletest.Collided, "")},
		{Name: "writes that change nothing", Play: stream("", update, `{"n": 1, "nModified": 0}`, "")},
		{Name: "writes in a transaction", Play: stream("", `{"insert": "orders", "documents": [{"_id": 1}], "autocommit": false}`, ruletest.Stored, "")},
		{Name: "events that overtake the acknowledgement", Play: func(s *wiretest.Script) {
			reader, writer := ruletest.Watch(s.Connect(ruletest.App), 1, ruletest.PlainStream), s.Connect(ruletest.App)
			for range 5 {
				writer.Send(ruletest.Order)
				ruletest.Next(reader, 1, ruletest.GoodEvent)
				writer.Reply(ruletest.Stored)
			}
			ruletest.Starve(s, reader, `{"ping": 1}`, `{}`, "")
		}},
	})
}
