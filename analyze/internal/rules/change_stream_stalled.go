package rules

import (
	"fmt"
	"time"

	"github.com/mongosleuth/mongosleuth/analyze/finding"
	"github.com/mongosleuth/mongosleuth/analyze/internal/state"
	"github.com/mongosleuth/mongosleuth/decode/wire"
	"github.com/mongosleuth/mongosleuth/internal/bounded"
	"github.com/mongosleuth/mongosleuth/internal/plain"
)

var (
	stalledWrites = &Threshold{"writes", 3, "how many matching writes must go undelivered"}
	stalledFor    = &Threshold{"seconds", 10, "for how long after the first of them the stream must come back empty"}
)

var changeStreamStalled = &Rule{
	Name: "change-stream-stalled", Unit: "streams",
	Title: "An open change stream delivers none of the writes that it watches",
	Doc: "Writes that pass a stream's pipeline are acknowledged, and its getMores keep coming back empty. Only writes that are " +
		"certain to cause a matching event are counted.",
	Silent: "A stream that is rightly quiet: the writes are elsewhere, filtered out, change nothing, or are in a transaction. " +
		"A client that is slow to read.",
	Fix: "Check that writes reach a majority of members, since a stream delivers nothing else, and that the member it reads " +
		"from is not lagging. Otherwise the server has lost the stream: reopen it with its resume token.",
	Thresholds: []*Threshold{stalledWrites, stalledFor},
	start: func(e *env) checker {
		return &stalledChecker{
			streamChecker: streamChecker{env: e}, groups: newGroups[stalledFigures](e),
			counted: bounded.NewRecent[*state.Stream, struct{}](state.MaxCursors),
		}
	},
}

type stalledChecker struct {
	streamChecker
	groups   groups[stalledFigures]
	counted  *bounded.Recent[*state.Stream, struct{}]
	unjudged bool
}

type stalledFigures struct {
	owed    int64
	longest time.Duration
}

// isStalled reports whether a stream has kept coming back empty while it owed that many events.
func isStalled(s *state.Stream, writes int64, atLeast time.Duration) bool {
	return s.Owed >= writes && s.EmptyReads >= 2 && s.LastEmpty.Time.Sub(s.FirstOwed.Time) >= atLeast
}

func (c *stalledChecker) Exchange(op *state.Op) {
	c.noteOlder(op)
	if op.Cursor == nil || op.Cursor.Stream == nil {
		return
	}
	stream, ns := op.Cursor.Stream, op.Cursor.NS
	c.unjudged = c.unjudged || !stream.Judged && op.Selected
	if !op.Selected || !isStalled(stream, int64(c.number(stalledWrites)), c.duration(stalledFor)) ||
		c.Coverage.HiddenSince(stream.FirstOwed.Time.Add(-time.Second)) {
		return
	}
	w, stall := from(op.Cursor.Opened.Conn).in(ns), stream.LastEmpty.Time.Sub(stream.FirstOwed.Time)
	if _, known := c.counted.Get(stream); !known {
		c.counted.Put(stream, struct{}{})
		c.groups.add(w, op.Replied(), ns, func() note {
			return note{
				text: fmt.Sprintf("the stream of frame %d is still empty %s after frame %d acknowledged a matching write",
					op.Cursor.Opened.Frame, plain.Duration(stall), stream.FirstOwed.Frame),
				related: []wire.Position{op.Cursor.Opened.Position, stream.FirstOwed.Position},
			}
		})
	}
	if f := c.groups.again(w, op.Reply.At.Time); f != nil {
		f.owed, f.longest = max(f.owed, stream.Owed), max(f.longest, stall)
	}
}

func (c *stalledChecker) report(s *sheet) {
	for g := range c.groups.all {
		f := g.figures
		s.add(g.where, &g.tally, verdict{
			severity: finding.Error,
			summary: fmt.Sprintf("%s kept coming back empty for up to %s, while as many as %s were acknowledged.",
				counted(g.count, "open change stream"), plain.Duration(f.longest), counted(f.owed, "matching write")),
			metrics: metrics{"undelivered": float64(f.owed), "longest_seconds": f.longest.Seconds()},
		})
	}
}

func (c *stalledChecker) gap() Gap {
	if gap := c.streamChecker.gap(); gap != (Gap{}) || !c.unjudged {
		return gap
	}
	return Gap{false, "A change stream's pipeline depends on more than the writes show.", "Replay the capture against a test deployment: mongosleuth replay --target URI"}
}
