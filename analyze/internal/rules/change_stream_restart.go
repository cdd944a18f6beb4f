package rules

import (
	"fmt"
	"time"

	"github.com/mongosleuth/mongosleuth/analyze/finding"
	"github.com/mongosleuth/mongosleuth/analyze/internal/state"
	"github.com/mongosleuth/mongosleuth/decode/wire"
	"github.com/mongosleuth/mongosleuth/internal/bounded"
)

var (
	restartGap  = &Threshold{"gap_seconds", 60, "how soon after a stream ends the same one must open to count as a restart"}
	restartIdle = &Threshold{"abandoned_seconds", 15, "how long a stream that was not killed must stay unread to count as given up"}
)

var changeStreamRestart = &Rule{
	Name: "change-stream-restart", Unit: "reopenings",
	Title: "A change stream is reopened without a resume token",
	Doc: "A client gives up a change stream and opens the same one again from the present, so whatever happened in between is " +
		"never delivered. The finding says whether the old stream was healthy, stalled or unknown, and how many matching " +
		"writes fell in the gaps.",
	Silent: "A resume with resumeAfter, startAfter or startAtOperationTime; a second stream beside the first; another pipeline; " +
		"a new stream after an invalidate event; one new process taking over, when no event is missed.",
	Fix: "Keep the latest resume token, and pass it as resumeAfter or startAfter when reopening. If a watchdog does this, note " +
		"that a quiet stream is not a dead one: empty getMore replies show that it is alive.",
	Thresholds: []*Threshold{restartGap, restartIdle},
	causes:     []cause{{"orphaned-answer", sameClientAndNamespace}, {"change-stream-stalled", sameClientAndNamespace}},
	start: func(e *env) checker {
		return &restartChecker{
			streamChecker: streamChecker{env: e}, groups: newGroups[restartFigures](e),
			succeeded: bounded.NewRecent[*state.Stream, struct{}](state.MaxCursors),
			beside:    newTable[*state.Stream, debts](e, maxFindings),
		}
	},
}

// streamChecker is what the rules that need a stream's opening have in common.
type streamChecker struct {
	quiet
	*env
	older bool
}

func (c *streamChecker) noteOlder(op *state.Op) {
	c.older = c.older || op.Kind == state.GetMore && op.Cursor == nil && op.OK && op.Reply.Tailing && !op.Late && op.Selected
}

func (c *streamChecker) gap() Gap {
	switch {
	case c.StreamsDropped():
		return gapOverflow
	case c.older:
		return Gap{false, "A change stream is older than the capture, so what it watches is not known.", "Record while the application starts."}
	}
	return Gap{}
}

// handover is how long after a new stream opens the old one may still be winding up.
const handover = 3 * time.Second

type restartChecker struct {
	streamChecker
	groups groups[restartFigures]
	// succeeded holds the streams that a later one has taken over from.
	succeeded *bounded.Recent[*state.Stream, struct{}]
	// beside holds new streams that run beside an older one, which may turn out to have been given up.
	beside *bounded.Table[*state.Stream, debts]
}

// debts are the events that older streams, unread at that moment, owed when a new one opened.
type debts map[*state.Stream]int64

type health int

const (
	healthUnknown health = iota
	healthy
	stalled
)

type restartFigures struct {
	byHealth [3]int64
	missed   int64
	// deployments counts the cases that a new process, taking over from an old one, would explain.
	deployments int64
}

func (c *restartChecker) Exchange(op *state.Op) {
	c.noteOlder(op)
	if op.Kind != state.Aggregate || op.Cursor == nil || op.Cursor.Stream == nil {
		return
	}
	stream, opened := op.Cursor.Stream, op.Request.At.Time
	old := c.predecessor(stream, func(old *state.Stream) bool {
		return old.End != nil && opened.Sub(old.End.At.Time) <= c.duration(restartGap)
	})
	if old != nil {
		c.succeed(old, stream, old.Owed)
	} else if !stream.Resumed && c.predecessor(stream, func(old *state.Stream) bool { return old.End == nil }) != nil {
		c.beside.Put(stream, c.debtsBeside(stream))
	}
}

func (c *restartChecker) debtsBeside(stream *state.Stream) debts {
	owed := debts{}
	for _, old := range c.Siblings(stream) {
		if _, taken := c.succeeded.Get(old); !taken && old.Owed > 0 && old.Pipeline == stream.Pipeline && !old.Cursor.Reading {
			owed[old] = old.Owed
		}
	}
	return owed
}

// predecessor finds, among the same client's earlier copies of a stream, the one that was read last and fits.
func (c *restartChecker) predecessor(stream *state.Stream, fits func(*state.Stream) bool) *state.Stream {
	var found *state.Stream
	opened := stream.Cursor.Opened
	for _, old := range c.Siblings(stream) {
		if old.Pipeline != stream.Pipeline || !old.Cursor.Opened.Time.Before(opened.Time) || !old.Cursor.Opened.Conn.Owner.Same(opened.Conn.Owner) {
			continue
		}
		if _, taken := c.succeeded.Get(old); !taken && fits(old) && (found == nil || old.Cursor.LastUsed.After(found.Cursor.LastUsed)) {
			found = old
		}
	}
	return found
}

// givenUp finds a stream that was read until a new one opened beside it, and hardly after.
func (c *restartChecker) givenUp(stream *state.Stream, unreadFor time.Duration) *state.Stream {
	opened := stream.Cursor.Opened.Time
	return c.predecessor(stream, func(old *state.Stream) bool {
		cursor := old.Cursor
		switch {
		case cursor.Reads == 0 || opened.Sub(cursor.Opened.Time) < time.Second || !stream.Cursor.LastUsed.After(cursor.LastUsed):
			return false
		case old.End != nil:
			return old.End.At.Time.Sub(opened).Abs() <= handover && (stream.End == nil || stream.End.At.Time.Sub(old.End.At.Time) > time.Second)
		default:
			return !cursor.Reading && cursor.LastUsed.Sub(opened) <= handover && opened.Sub(cursor.LastUsed) <= c.duration(restartGap) &&
				c.since(later(opened, cursor.LastUsed)) >= max(unreadFor, 2*cursor.Pause) && !c.Coverage.HiddenSince(cursor.LastUsed)
		}
	})
}

func (c *restartChecker) Tick() {
	for stream, owed := range c.beside.All() {
		age := c.since(stream.Cursor.Opened.Time)
		if age < handover {
			return
		}
		old := c.givenUp(stream, c.duration(restartIdle))
		if old != nil {
			c.succeed(old, stream, owed[old])
		}
		if old != nil || age > c.duration(restartIdle)+2*handover {
			c.beside.Delete(stream)
		}
	}
}

func (c *restartChecker) succeed(old, stream *state.Stream, owed int64) {
	c.succeeded.Put(old, struct{}{})
	if !stream.Resumed && (old.End == nil || old.End.How != state.Invalidated) {
		c.count(c.groups, old, stream, owed)
	}
}

// count counts a reopening. owed is what the old stream had yet to deliver when the new one opened.
func (c *restartChecker) count(into groups[restartFigures], old, stream *state.Stream, owed int64) {
	opened, ns := stream.Cursor.Opened, old.Cursor.NS
	ending, end := "was left unread", wire.Position{}
	if old.End != nil {
		ending, end = fmt.Sprintf("%s in frame %d", old.End.How, old.End.At.Frame), old.End.At.Position
	}
	overlaps := end.Time.After(opened.Time)
	was, missed := healthUnknown, int64(0)
	if old.Judged && !c.Coverage.HiddenSince(old.Cursor.Opened.Time) {
		if isStalled(old, 1, time.Second) {
			was = stalled
		} else if old.End == nil || old.End.How != state.Errored {
			was = healthy
		}
		if old.End != nil && !overlaps || !old.Cursor.LastUsed.After(opened.Time) {
			missed = owed
		}
	}
	f := into.add(from(opened.Conn).in(ns), opened, ns, func() note {
		return note{
			text: fmt.Sprintf("opened with no resume token, in place of the stream of frame %d, which %s%s", old.Cursor.Opened.Frame, ending,
				when(missed > 0, "; %s undelivered", counted(missed, "matching write"))),
			related: []wire.Position{old.Cursor.Opened.Position, end},
		}
	})
	f.byHealth[was]++
	f.missed += missed
	if overlaps || opened.Conn.Owner.Started.After(old.Cursor.LastUsed) {
		f.deployments++
	}
}

func (c *restartChecker) report(s *sheet) {
	draft := c.groups.draft()
	for stream, owed := range c.beside.All() {
		// The input may end too soon to be sure, but a client that has done it before gets no benefit of the doubt.
		known := c.groups.table.Peek(from(stream.Cursor.Opened.Conn).in(stream.Cursor.NS)) != nil
		if old := c.givenUp(stream, 0); old != nil && known && !s.settled {
			c.count(draft, old, stream, owed[old])
		}
	}
	for g := range draft.all {
		if f := g.figures; g.count > 1 || f.deployments == 0 || f.missed > 0 {
			s.add(g.where, &g.tally, explainRestarts(g.count, f))
		}
	}
}

func explainRestarts(count int64, f restartFigures) verdict {
	v := verdict{severity: finding.Warning, metrics: metrics{
		"missed_events": float64(f.missed), "old_healthy": float64(f.byHealth[healthy]),
		"old_stalled": float64(f.byHealth[stalled]), "old_unknown": float64(f.byHealth[healthUnknown]),
	}}
	loss := when(f.byHealth[healthUnknown] == 0, "No matching write in the capture fell in a gap, but any that does is lost.")
	if f.missed > 0 {
		v.severity = finding.Error
		loss = fmt.Sprintf("At least %s fell in the gaps and %s never delivered.", counted(f.missed, "event"), verb(f.missed, "was", "were"))
	}
	v.summary = sentences(fmt.Sprintf("The same change stream is reopened %s without a resume token.", counted(count, "time")),
		describeHealth(f.byHealth, count), loss)
	return v
}

func describeHealth(byHealth [3]int64, all int64) string {
	words := [3]string{healthUnknown: "of unknown health", healthy: "healthy", stalled: "stalled"}
	var parts []string
	for h, n := range byHealth {
		if n == all {
			return fmt.Sprintf("The old stream was %s%s.", words[h], when(all > 1, " each time"))
		} else if n > 0 {
			parts = append(parts, words[h]+" "+counted(n, "time"))
		}
	}
	return fmt.Sprintf("The old stream was %s.", listed(parts))
}
