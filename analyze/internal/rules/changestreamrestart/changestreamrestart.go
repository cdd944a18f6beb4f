// Package changestreamrestart is the rule change-stream-restart: a change stream is reopened without a resume token.
package changestreamrestart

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
	"github.com/mongosleuth/mongosleuth/internal/words"
)

var (
	restartGap  = rule.NewThreshold("gap_seconds", 60, "how soon after a stream ends the same one must open to count as a restart")
	restartIdle = rule.NewThreshold("abandoned_seconds", 15, "how long a stream that was not killed must stay unread to count as given up")
)

// Rule is change-stream-restart.
var Rule = &rule.Rule{
	Name: "change-stream-restart", Unit: "reopenings",
	Title: "A change stream is reopened without a resume token",
	Doc: "A client gives up a change stream and opens the same one again from the present, so whatever happened in between is " +
		"never delivered. The finding says whether the old stream was healthy, stalled or unknown, and how many matching " +
		"writes fell in the gaps.",
	Silent: "A resume with resumeAfter, startAfter or startAtOperationTime; a second stream beside the first; another pipeline; " +
		"a new stream after an invalidate event; one new process taking over, when no event is missed.",
	Fix: "Keep the latest resume token, and pass it as resumeAfter or startAfter when reopening. If a watchdog does this, note " +
		"that a quiet stream is not a dead one: empty getMore replies show that it is alive.",
	Thresholds: []*rule.Threshold{restartGap, restartIdle},
	Causes: []rule.Cause{
		{Rule: "orphaned-answer", Key: rule.SameClientAndNamespace},
		{Rule: "change-stream-stalled", Key: rule.SameClientAndNamespace},
	},
	Requires: rule.Facts{coverage.Fact, streams.Fact},
	Outage:   true,
	Start:    start,
}

func start(p *rule.Pass) rule.Checker {
	c := &checker{
		Pass: p, coverage: coverage.Fact.Of(p), streams: streams.Fact.Of(p), groups: rule.NewGroups[figures](p),
		succeeded: bounded.NewRecent[*streams.Stream, struct{}](streams.Max),
		beside:    rule.NewTable[*streams.Stream, debts](p, rule.MaxFindings),
	}
	rule.On(p, rule.Ended, c.ended)
	rule.On(p, rule.Tick, c.tick)
	return c
}

// handover is how long after a new stream opens the old one may still be winding up.
const handover = 3 * time.Second

type checker struct {
	*rule.Pass
	coverage *coverage.Coverage
	streams  *streams.Streams
	groups   rule.Groups[figures]
	// succeeded holds the streams that a later one has taken over from.
	succeeded *bounded.Recent[*streams.Stream, struct{}]
	// beside holds new streams that run beside an older one, which may turn out to have been given up.
	beside *bounded.Table[*streams.Stream, debts]
}

// debts counts the events that each older stream had yet to deliver when a new one opened. It leaves out streams with a getMore in flight.
type debts map[*streams.Stream]int64

type health int

const (
	healthUnknown health = iota
	healthy
	stalled
)

type figures struct {
	byHealth [3]int64
	missed   int64
	// takeovers counts the cases that a new process, taking over from an old one, would explain.
	takeovers int64
}

func (c *checker) ended(op *history.Op) {
	if !op.OpensCursor() || !op.Query().ChangeStream || op.Conn().Internal() {
		return
	}
	stream, opened := c.streams.Of(op.Cursor()), op.Request().At.Time
	old := c.predecessor(stream, func(old *streams.Stream) bool {
		return old.Ended() && opened.Sub(old.End().At.Time) <= c.Duration(restartGap)
	})
	if old != nil {
		c.succeed(old, stream, old.Backlog().Writes)
	} else if !stream.Resumed() && c.predecessor(stream, func(old *streams.Stream) bool { return !old.Ended() }) != nil {
		c.beside.Put(stream, c.debtsBeside(stream))
	}
}

func (c *checker) debtsBeside(stream *streams.Stream) debts {
	owed := debts{}
	for old := range c.streams.Siblings(stream) {
		if _, taken := c.succeeded.Get(old); !taken && old.Judged() && old.Backlog().Writes > 0 && old.Pipeline() == stream.Pipeline() && !old.Cursor().Reading() {
			owed[old] = old.Backlog().Writes
		}
	}
	return owed
}

// predecessor finds, among the same client's earlier copies of a stream, the one that was read last and fits.
func (c *checker) predecessor(stream *streams.Stream, fits func(*streams.Stream) bool) *streams.Stream {
	var found *streams.Stream
	opened := stream.Cursor().Opened()
	for old := range c.streams.Siblings(stream) {
		if old.Pipeline() != stream.Pipeline() || !old.Cursor().Opened().Time.Before(opened.Time) || !old.Cursor().Opened().Conn.Client().Same(opened.Conn.Client()) {
			continue
		}
		if _, taken := c.succeeded.Get(old); !taken && fits(old) && (found == nil || old.Cursor().LastUsed().After(found.Cursor().LastUsed())) {
			found = old
		}
	}
	return found
}

// givenUp finds a stream that was read until a new one opened beside it, and hardly after.
func (c *checker) givenUp(stream *streams.Stream, unreadFor time.Duration) *streams.Stream {
	opened := stream.Cursor().Opened().Time
	return c.predecessor(stream, func(old *streams.Stream) bool {
		cursor := old.Cursor()
		switch {
		case cursor.Reads() == 0 || opened.Sub(cursor.Opened().Time) < time.Second || !stream.Cursor().LastUsed().After(cursor.LastUsed()):
			return false
		case old.Ended():
			return old.End().At.Time.Sub(opened).Abs() <= handover && (!stream.Ended() || stream.End().At.Time.Sub(old.End().At.Time) > time.Second)
		default:
			return !cursor.Reading() && cursor.LastUsed().Sub(opened) <= handover && opened.Sub(cursor.LastUsed()) <= c.Duration(restartGap) &&
				c.Since(rule.Later(opened, cursor.LastUsed())) >= max(unreadFor, 2*cursor.Pause()) && !c.coverage.HiddenSince(cursor.LastUsed())
		}
	})
}

func (c *checker) tick(history.Event) {
	for stream, owed := range c.beside.All() {
		age := c.Since(stream.Cursor().Opened().Time)
		if age < handover {
			return
		}
		old := c.givenUp(stream, c.Duration(restartIdle))
		if old != nil {
			c.succeed(old, stream, owed[old])
		}
		if old != nil || age > c.Duration(restartIdle)+2*handover {
			c.beside.Delete(stream)
		}
	}
}

func (c *checker) succeed(old, stream *streams.Stream, owed int64) {
	c.succeeded.Put(old, struct{}{})
	if !stream.Resumed() && old.End().How != streams.Invalidated {
		c.count(c.groups, old, stream, owed)
	}
}

// count counts a reopening. owed is what the old stream had yet to deliver when the new one opened.
func (c *checker) count(into rule.Groups[figures], old, stream *streams.Stream, owed int64) {
	opened, ns := stream.Cursor().Opened(), old.Cursor().Namespace()
	ending, end := "was left unread", wire.Position{}
	if old.Ended() {
		ending, end = fmt.Sprintf("%s in frame %d", old.End().How, old.End().At.Frame), old.End().At.Position
	}
	overlaps := end.Time.After(opened.Time)
	was, missed := healthUnknown, int64(0)
	if old.Judged() && !c.coverage.HiddenSince(old.Cursor().Opened().Time) {
		if old.Stalled(1, time.Second) {
			was = stalled
		} else if old.End().How != streams.Errored {
			was = healthy
		}
		if old.Ended() && !overlaps || !old.Cursor().LastUsed().After(opened.Time) {
			missed = owed
		}
	}
	f := into.Add(rule.From(opened.Conn).In(ns), opened, func() rule.Note {
		return rule.Note{
			Text: fmt.Sprintf("opened with no resume token, in place of the stream of frame %d, which %s%s", old.Cursor().Opened().Frame, ending,
				words.When(missed > 0, "; %s undelivered", words.Counted(missed, "matching write"))),
			Related: []wire.Position{old.Cursor().Opened().Position, end},
		}
	})
	f.byHealth[was]++
	f.missed += missed
	if overlaps || opened.Conn.Client().Started().After(old.Cursor().LastUsed()) {
		f.takeovers++
	}
}

func (c *checker) Report(s *rule.Sheet) {
	draft := c.groups.Draft()
	for stream, owed := range c.beside.All() {
		// The input may end too soon to be sure, so the case counts only for a client that has reopened a stream before.
		known := c.groups.Has(rule.From(stream.Cursor().Opened().Conn).In(stream.Cursor().Namespace()))
		if old := c.givenUp(stream, 0); old != nil && known && !s.Settled {
			c.count(draft, old, stream, owed[old])
		}
	}
	for g := range draft.All {
		if f := g.Figures; g.Count > 1 || f.takeovers == 0 || f.missed > 0 {
			s.Add(g.Where, &g.Tally, explain(g.Count, f))
		}
	}
}

func (c *checker) Gap() rule.Gap { return c.streams.Gap() }

func explain(count int64, f figures) rule.Verdict {
	v := rule.Verdict{Severity: finding.Warning, Metrics: rule.Metrics{
		"missed_events": float64(f.missed), "old_healthy": float64(f.byHealth[healthy]),
		"old_stalled": float64(f.byHealth[stalled]), "old_unknown": float64(f.byHealth[healthUnknown]),
	}}
	loss := words.When(f.byHealth[healthUnknown] == 0, "No matching write in the capture fell in a gap, but any that does is lost.")
	if f.missed > 0 {
		v.Severity = finding.Error
		loss = fmt.Sprintf("At least %s fell in the gaps and %s never delivered.", words.Counted(f.missed, "event"), words.Verb(f.missed, "was", "were"))
	}
	v.Summary = words.Sentences(fmt.Sprintf("The same change stream is reopened %s without a resume token.", words.Counted(count, "time")),
		describeHealth(f.byHealth, count), loss)
	return v
}

func describeHealth(byHealth [3]int64, all int64) string {
	phrases := [3]string{healthUnknown: "of unknown health", healthy: "healthy", stalled: "stalled"}
	var parts []string
	for h, n := range byHealth {
		if n == all {
			return fmt.Sprintf("The old stream was %s%s.", phrases[h], words.When(all > 1, " each time"))
		} else if n > 0 {
			parts = append(parts, phrases[h]+" "+words.Counted(n, "time"))
		}
	}
	return fmt.Sprintf("The old stream was %s.", words.Listed(parts))
}
