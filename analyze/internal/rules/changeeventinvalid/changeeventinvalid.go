// Package changeeventinvalid is the rule change-event-invalid: a server sends change events that official drivers reject.
package changeeventinvalid

import (
	"github.com/mongosleuth/mongosleuth/analyze/captured"
	"github.com/mongosleuth/mongosleuth/analyze/finding"
	"github.com/mongosleuth/mongosleuth/analyze/internal/facts/streams"
	"github.com/mongosleuth/mongosleuth/analyze/internal/rule"
	"github.com/mongosleuth/mongosleuth/history"
	"github.com/mongosleuth/mongosleuth/internal/bsonx"
	"github.com/mongosleuth/mongosleuth/internal/words"
)

// Rule is change-event-invalid.
var Rule = &rule.Rule{
	Name: "change-event-invalid", Unit: "events",
	Title: "A server sends change events that official drivers reject",
	Doc: "A change event has no _id, which is its resume token, or a clusterTime that is not a Timestamp. Drivers stop the " +
		"stream at the first, and typed ones fail to decode the second. Each delivery counts.",
	Silent:   "Events from which the client's own pipeline removed or changed clusterTime, and other tailable cursors.",
	Fix:      "The server is at fault: update it, or use only clients that tolerate its events.",
	Requires: rule.Facts{streams.Fact},
	Start:    start,
}

func start(p *rule.Pass) rule.Checker {
	c := &checker{streams: streams.Fact.Of(p), groups: rule.NewGroups[figures](p)}
	rule.On(p, rule.Ended, c.ended)
	return c
}

type checker struct {
	streams *streams.Streams
	groups  rule.Groups[figures]
}

type figures struct{ withoutID, wrongTime int64 }

func (c *checker) ended(op *history.Op) {
	stream := c.streams.Of(op.Cursor())
	// A stream older than the capture is known by its waiting and by the look of its events.
	older := op.Cursor() == nil && op.Command().Name == "getMore" && op.Awaited()
	if stream == nil && !older || op.Conn().Internal() {
		return
	}
	for _, item := range bsonx.Fields(op.Batch().Documents) {
		event := bsonx.Nested(item)
		if older && (bsonx.Text(bsonx.Get(event, "operationType")) == "" || bsonx.Path(event, "ns.db").Type != bsonx.TypeString) {
			continue
		}
		withoutID, timeType := bsonx.Get(event, "_id").Type == bsonx.TypeMissing, bsonx.Get(event, "clusterTime").Type
		// Only MongoDB itself sends a postBatchResumeToken. On MongoDB, a wrong type can only come from the client's pipeline.
		ownDoing := stream != nil && stream.Reshaped() || older && bsonx.Path(op.Reply().Body, "cursor.postBatchResumeToken").Type != bsonx.TypeMissing
		wrongTime := timeType != bsonx.TypeTimestamp && timeType != bsonx.TypeMissing && !ownDoing
		if withoutID || wrongTime {
			c.count(op, event, withoutID, wrongTime)
		}
	}
}

func (c *checker) count(op *history.Op, event bsonx.Doc, withoutID, wrongTime bool) {
	ns := op.Namespace()
	if op.Cursor() != nil {
		ns = op.Cursor().Namespace()
	}
	f := c.groups.Add(rule.Where{}.To(op.Conn()).In(ns), op.Replied(), func() rule.Note {
		return rule.Note{
			Text: "an event with " + words.Join(" and ", words.When(withoutID, "no _id"),
				words.When(wrongTime, "a clusterTime of type %s", bsonx.TypeName(bsonx.Get(event, "clusterTime").Type))),
			Values: rule.Named("operationType", captured.Of(bsonx.Get(event, "operationType"))),
		}
	})
	if withoutID {
		f.withoutID++
	}
	if wrongTime {
		f.wrongTime++
	}
}

func (c *checker) Report(s *rule.Sheet) {
	for g := range c.groups.All {
		f := g.Figures
		v := rule.Verdict{Severity: finding.Warning, Metrics: rule.Metrics{"without_id": float64(f.withoutID), "wrong_cluster_time": float64(f.wrongTime)}}
		if f.withoutID > 0 {
			v.Severity = finding.Error
		}
		v.Summary = words.Sentences(
			words.When(f.withoutID > 0, "%s %s no _id, at which official drivers abort the stream.",
				words.Counted(f.withoutID, "event"), words.Verb(f.withoutID, "has", "have")),
			words.When(f.wrongTime > 0, "%s %s a clusterTime that is not a Timestamp, which typed drivers cannot decode.",
				words.Counted(f.wrongTime, "event"), words.Verb(f.wrongTime, "has", "have")))
		s.Add(g.Where, &g.Tally, v)
	}
}
