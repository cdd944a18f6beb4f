// Package changestreamstalled is the rule change-stream-stalled: an open change stream delivers none of the writes that it watches.
package changestreamstalled

import (
	"fmt"
	"time"

	"github.com/mongosleuth/mongosleuth/analyze/finding"
	"github.com/mongosleuth/mongosleuth/analyze/internal/facts/coverage"
	"github.com/mongosleuth/mongosleuth/analyze/internal/facts/streams"
	"github.com/mongosleuth/mongosleuth/analyze/internal/rule"
	"github.com/mongosleuth/mongosleuth/decode/wire"
	"github.com/mongosleuth/mongosleuth/history"
	"github.com/mongosleuth/mongosleuth/internal/bounded"
	"github.com/mongosleuth/mongosleuth/internal/mongo"
	"github.com/mongosleuth/mongosleuth/internal/words"
)

var (
	stalledWrites = rule.NewThreshold("writes", 3, "how many matching writes must go undelivered")
	stalledFor    = rule.NewThreshold("seconds", 10, "for how long after the first of them the stream must come back empty")
)

// Rule is change-stream-stalled.
var Rule = &rule.Rule{
	Name: "change-stream-stalled", Unit: "streams",
	Title: "An open change stream delivers none of the writes that it watches",
	Doc: "Writes that pass a stream's pipeline are acknowledged, and its getMores keep coming back empty. Only writes that are " +
		"certain to cause a matching event are counted.",
	Silent: "A stream that is rightly quiet: the writes are elsewhere, filtered out, change nothing, or are in a transaction. " +
		"A client that is slow to read, and the 20 seconds for which an idle shard can hold events back at a mongos.",
	Fix: "Check that writes reach a majority of members, since a stream delivers nothing else, and that the member it reads " +
		"from is not lagging. Otherwise the server has lost the stream: reopen it with its resume token.",
	Thresholds: []*rule.Threshold{stalledWrites, stalledFor},
	Requires:   rule.Facts{coverage.Fact, streams.Fact},
	Start:      start,
}

func start(p *rule.Pass) rule.Checker {
	c := &checker{
		Pass: p, coverage: coverage.Fact.Of(p), streams: streams.Fact.Of(p), groups: rule.NewGroups[figures](p),
		reported: bounded.NewRecent[*streams.Stream, struct{}](streams.Max),
	}
	rule.On(p, rule.Ended, c.ended)
	return c
}

type checker struct {
	*rule.Pass
	coverage *coverage.Coverage
	streams  *streams.Streams
	groups   rule.Groups[figures]
	reported *bounded.Recent[*streams.Stream, struct{}]
	unjudged bool
	// suspected is set once a loose stream would have stalled, had its filter passed every write.
	suspected bool
}

type figures struct {
	owed    int64
	longest time.Duration
	routed  bool
}

func (c *checker) ended(op *history.Op) {
	stream := c.streams.Of(op.Cursor())
	if stream == nil || !c.Selected(op) {
		return
	}
	c.unjudged = c.unjudged || !stream.Judged() && !stream.Loose()
	backlog, opened := stream.Backlog(), op.Cursor().Opened()
	if !stream.Stalled(int64(c.Number(stalledWrites)), c.Duration(stalledFor)) || c.coverage.HiddenSince(backlog.First.Time.Add(-time.Second)) {
		return
	}
	if stream.Loose() {
		c.suspected = true
		return
	}
	w, stall := rule.From(opened.Conn).In(op.Cursor().Namespace()), backlog.Stall()
	if _, known := c.reported.Get(stream); !known {
		c.reported.Put(stream, struct{}{})
		c.groups.Add(w, op.Replied(), func() rule.Note {
			return rule.Note{
				Text: fmt.Sprintf("the stream of frame %d is still empty %s after frame %d acknowledged a matching write",
					opened.Frame, words.Duration(stall), backlog.First.Frame),
				Related: []wire.Position{opened.Position, backlog.First.Position},
			}
		})
	}
	if f := c.groups.Again(w, op.Reply().At.Time); f != nil {
		f.owed, f.longest = max(f.owed, backlog.Writes), max(f.longest, stall)
		f.routed = op.Conn().Server().Role() == mongo.Router
	}
}

func (c *checker) Report(s *rule.Sheet) {
	for g := range c.groups.All {
		f := g.Figures
		s.Add(g.Where, &g.Tally, rule.Verdict{
			Severity: finding.Error,
			Summary: fmt.Sprintf("%s kept coming back empty for up to %s, while as many as %s were acknowledged.",
				words.Counted(g.Count, "open change stream"), words.Duration(f.longest), words.Counted(f.owed, "matching write")),
			Advice:  words.When(f.routed, "Check that every shard has a primary and a majority, since a mongos delivers an event only once all have passed its time."),
			Metrics: rule.Metrics{"undelivered": float64(f.owed), "longest_seconds": f.longest.Seconds()},
		})
	}
}

func (c *checker) Gap() rule.Gap {
	switch gap := c.streams.Gap(); {
	case gap == rule.Gap{} && c.suspected:
		return rule.Partial("A change stream stays empty, and pseudonyms do not show whether its filter passes the writes.", coverage.RemedyOriginal)
	case gap != rule.Gap{} || !c.unjudged:
		return gap
	}
	return rule.Partial("A change stream's pipeline depends on more than the writes show.",
		"Replay the capture against a test deployment: mongosleuth replay --target URI")
}
