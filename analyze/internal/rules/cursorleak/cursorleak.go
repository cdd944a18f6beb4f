// Package cursorleak is the rule cursor-leak: cursors pile up, neither read to the end nor killed.
package cursorleak

import (
	"fmt"
	"time"

	"github.com/mongosleuth/mongosleuth/analyze/finding"
	"github.com/mongosleuth/mongosleuth/analyze/internal/facts/coverage"
	"github.com/mongosleuth/mongosleuth/analyze/internal/rule"
	"github.com/mongosleuth/mongosleuth/decode/wire"
	"github.com/mongosleuth/mongosleuth/history"
	"github.com/mongosleuth/mongosleuth/internal/bounded"
	"github.com/mongosleuth/mongosleuth/internal/words"
)

var (
	leakCursors = rule.NewThreshold("cursors", 10, "how many of a client's cursors on one collection must lie unread at once")
	leakIdle    = rule.NewThreshold("idle_seconds", 30, "how long a cursor must lie unread, and twice as long as the client has been seen to pause")
)

// Rule is cursor-leak.
var Rule = &rule.Rule{
	Name: "cursor-leak", Unit: "cursors",
	Title: "Cursors pile up, neither read to the end nor killed",
	Doc: "A client leaves many cursors open on one collection. Each holds memory on the server for ten minutes, or for as long " +
		"as its session lives if it was opened with noCursorTimeout.",
	Silent:     "Tailable cursors in use, cursors of sessions that were ended, a client that reads slowly, cursors that a failover cut off, and a few stray cursors.",
	Fix:        "Close each cursor, with defer, finally or a with block. Where only the first documents are wanted, give the query a limit.",
	Thresholds: []*rule.Threshold{leakCursors, leakIdle},
	Causes:     []rule.Cause{{Rule: "change-stream-restart", Key: rule.SameClientAndNamespace}},
	Requires:   rule.Facts{coverage.Fact},
	Start:      start,
}

func start(p *rule.Pass) rule.Checker {
	c := &checker{
		Pass: p, coverage: coverage.Fact.Of(p), groups: rule.NewGroups[figures](p),
		open:   rule.NewTable[*history.Cursor, *history.Cursor](p, maxCursors),
		pauses: bounded.NewRecent[rule.Where, time.Duration](rule.MaxFindings),
	}
	rule.Settle(p, c.open, c.timedOut, func(cursor *history.Cursor) { c.count(c.groups, cursor) })
	rule.On(p, rule.Began, c.began)
	rule.On(p, rule.Ended, c.ended)
	rule.On(p, rule.CursorClosed, c.open.Delete)
	return c
}

const (
	maxCursors = 20_000
	// cursorTimeout is how long MongoDB keeps an unread cursor by default.
	cursorTimeout = 10 * time.Minute
)

type checker struct {
	*rule.Pass
	coverage *coverage.Coverage
	groups   rule.Groups[figures]
	// open holds the cursors that the server still keeps, in order of last use.
	open *bounded.Table[*history.Cursor, *history.Cursor]
	// pauses holds the longest that each client has left a cursor before reading on.
	pauses *bounded.Recent[rule.Where, time.Duration]
}

type figures struct {
	noTimeout int64
	// piled counts the cursors opened since pileStart, all of which the server held at once. peak is the highest that piled has been.
	piled, peak int64
	pileStart   time.Time
}

func (c *checker) began(call *history.Call) {
	cursor := call.Cursor()
	if cursor == nil || c.open.Get(cursor) == nil || cursor.Pause() < c.Duration(leakIdle)/2 {
		return
	}
	w := rule.From(cursor.Opened().Conn).In(cursor.Namespace())
	longest, _ := c.pauses.Get(w)
	c.pauses.Put(w, max(longest, cursor.Pause()))
}

func (c *checker) ended(op *history.Op) {
	switch cursor := op.Cursor(); {
	case cursor == nil || op.Conn().Internal():
	case op.OpensCursor():
		c.open.Put(cursor, cursor)
	case op.Answer() != nil && !op.Ran():
		c.open.Delete(cursor) // A client gives up a cursor whose getMore failed.
	default:
		c.open.Get(cursor)
	}
}

func (c *checker) timedOut(cursor *history.Cursor) bool {
	return c.Since(cursor.LastUsed()) >= cursorTimeout
}

func (c *checker) count(into rule.Groups[figures], cursor *history.Cursor) {
	idle, opened := c.Since(cursor.LastUsed()), cursor.Opened()
	if idle < c.Duration(leakIdle) || cursor.Reading() || cursor.Killed() || c.cutOff(cursor) ||
		c.coverage.HiddenSince(cursor.LastUsed()) || c.coverage.EncryptedSince(opened.Conn.Server(), cursor.LastUsed()) {
		return
	}
	w := rule.From(opened.Conn).In(cursor.Namespace())
	if pause, _ := c.pauses.Get(w); idle < 2*pause {
		return
	}
	var freed time.Time
	if !cursor.Query().NoTimeout {
		freed = cursor.LastUsed().Add(cursorTimeout)
	}
	f := into.AddUntil(w, opened, freed, func() rule.Note {
		return rule.Note{Text: fmt.Sprintf("opens a cursor that, after %s, is neither read on nor killed", words.Counted(cursor.Reads(), "getMore"))}
	})
	if cursor.Query().NoTimeout {
		f.noTimeout++
	}
	if cursor.LastUsed().Sub(f.pileStart) > cursorTimeout && !cursor.Query().NoTimeout {
		f.piled, f.pileStart = 0, cursor.LastUsed()
	}
	f.piled++
	f.peak = max(f.peak, f.piled)
}

// cutOff reports whether the server's side hung up while a cursor was in use, as in a restart or a failover.
func (c *checker) cutOff(cursor *history.Cursor) bool {
	end := cursor.Opened().Conn.Close()
	return end.By == wire.Server && end.At.Time.Sub(cursor.LastUsed()).Abs() < c.Duration(leakIdle)
}

func (c *checker) Report(s *rule.Sheet) {
	draft := c.groups.Draft()
	for _, cursor := range c.open.All() {
		c.count(draft, cursor)
	}
	for g := range draft.All {
		if f := g.Figures; c.Reached(f.peak, leakCursors) {
			s.Add(g.Where, &g.Tally, rule.Verdict{
				Severity: finding.Warning,
				Summary: words.Sentences(
					fmt.Sprintf("%s were neither read to the end nor killed, and the server held %s of them at once.",
						words.Counted(g.Count, "cursor"), words.Whole(float64(f.peak))),
					words.When(f.noTimeout > 0, "%s have noCursorTimeout, so the server will not clean up after ten minutes.", words.Whole(float64(f.noTimeout)))),
				Metrics: rule.Metrics{"peak_open": float64(f.peak), "no_timeout": float64(f.noTimeout)},
			})
		}
	}
}
