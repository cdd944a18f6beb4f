package changeeventinvalid_test

import (
	"testing"

	"github.com/mongosleuth/mongosleuth/analyze/internal/ruletest"
	"github.com/mongosleuth/mongosleuth/internal/testutil/wiretest"
)

func TestChangeEventInvalid(t *testing.T) {
	const (
		longTime = `{"_id": {"_data": "01"}, "operationType": "insert", "clusterTime": {"$numberLong": "5"}, "ns": {"db": "shop"}}`
		noID     = `{"operationType": "lock_released", "ns": {"db": "shop"}}`
	)
	deliver := func(pipeline, events string) func(*wiretest.Script) {
		return func(s *wiretest.Script) {
			ruletest.Next(ruletest.Watch(s.Connect(ruletest.App), 1, pipeline), 1, events)
		}
	}
	ruletest.Check(t, "change-event-invalid", []ruletest.Scenario{
		{Name: "clusterTime as int64", Play: deliver(ruletest.PlainStream, longTime+","+ruletest.GoodEvent), Want: "warning 1", Says: "of type long"},
		{Name: "no _id", Play: deliver(ruletest.PlainStream, noID+","+longTime), Want: "error 2"},
		{Name: "stream older than the capture", Play: func(s *wiretest.Script) { ruletest.Next(s.Connect(wiretest.Client{MidStream: true}), 1, noID) }, Want: "error 1"},

		{Name: "valid", Play: deliver(ruletest.PlainStream, ruletest.GoodEvent)},
		{Name: "changed by the pipeline", Play: deliver(ruletest.PlainStream+`, {"$set": {"clusterTime": {"$toLong": "$wallTime"}}}`, longTime)},
		{Name: "stored events", Play: func(s *wiretest.Script) {
			ruletest.Next(s.Connect(ruletest.App).Send(`{"find": "orders", "tailable": true}`).Batch(1, longTime), 1, longTime)
		}},
	})
}
