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
	leakCursors = &Threshold{"cursors", 10, "how many of a client's cursors on one collection must lie unread at once"}
	leakIdle    = &Threshold{"idle_seconds", 30, "how long a cursor must lie unread, and twice as long as the client has been seen to pause"}
)

var cursorLeak = &Rule{
	Name: "cursor-leak", Unit: "cursors",
	Title: "Cursors pile up, neither read to the end nor killed",
	Doc: "A client leaves many cursors open on one collection. Each holds memory on the server for ten minutes, or for as long " +
		"as its session lives if it was opened with noCursorTimeout.",
	Silent:     "Tailable cursors in use, cursors of sessions that were ended, a client that reads slowly, cursors that a failover cut off, and a few stray cursors.",
	Fix:        "Close each cursor, with defer, finally or a with block. Where only the first documents are wanted, give the query a limit.",
	Thresholds: []*Threshold{leakCursors, leakIdle},
	causes:     []cause{{"change-stream-restart", sameClientAndNamespace}},
	start: func(e *env) checker {
		e.tables = append(e.tables, e.Cursors)
		c := &leakChecker{env: e, groups: newGroups[leakFigures](e), pauses: bounded.NewRecent[where, time.Duration](maxFindings)}
		e.Cursors.Evicted = c.Abandoned
		return c
	},
}

type leakChecker struct {
	quiet
	*env
	groups groups[leakFigures]
	// pauses holds the longest that each client has left a cursor before reading on.
	pauses *bounded.Recent[where, time.Duration]
}

type leakFigures struct {
	noTimeout int64
	// piled counts the cursors opened since pileStart, all of which the server held at once. peak is its highest.
	piled, peak int64
	pileStart   time.Time
}

func (c *leakChecker) Exchange(op *state.Op) {
	if op.Kind != state.GetMore || op.Cursor == nil || op.Cursor.Pause < c.duration(leakIdle)/2 {
		return
	}
	w := from(op.Cursor.Opened.Conn).in(op.Cursor.NS)
	longest, _ := c.pauses.Get(w)
	c.pauses.Put(w, max(longest, op.Cursor.Pause))
}

func (c *leakChecker) Abandoned(cursor *state.Cursor) { c.count(c.groups, cursor) }

func (c *leakChecker) count(into groups[leakFigures], cursor *state.Cursor) {
	idle, opened := c.since(cursor.LastUsed), cursor.Opened
	if idle < c.duration(leakIdle) || cursor.Reading || cursor.Ended() || c.cutOff(cursor) ||
		c.Coverage.HiddenSince(cursor.LastUsed) || opened.Conn.Peer.EncryptedSince(cursor.LastUsed) {
		return
	}
	w := from(opened.Conn).in(cursor.NS)
	if pause, _ := c.pauses.Get(w); idle < 2*pause {
		return
	}
	f := into.add(w, opened, cursor.NS, func() note {
		return note{text: fmt.Sprintf("opens a cursor that, after %s, is neither read on nor killed", counted(cursor.Reads, "getMore"))}
	})
	if cursor.NoTimeout {
		f.noTimeout++
	}
	if cursor.LastUsed.Sub(f.pileStart) > state.CursorTimeout && !cursor.NoTimeout {
		f.piled, f.pileStart = 0, cursor.LastUsed
	}
	f.piled++
	f.peak = max(f.peak, f.piled)
}

// cutOff reports whether the server's side hung up while a cursor was in use, as in a restart or a failover.
func (c *leakChecker) cutOff(cursor *state.Cursor) bool {
	end := cursor.Opened.Conn.Close
	return end != nil && end.By == wire.Server && end.At.Time.Sub(cursor.LastUsed).Abs() < c.duration(leakIdle)
}

func (c *leakChecker) report(s *sheet) {
	draft := c.groups.draft()
	for _, cursor := range c.Cursors.All() {
		c.count(draft, cursor)
	}
	for g := range draft.all {
		if f := g.figures; c.reached(f.peak, leakCursors) {
			s.add(g.where, &g.tally, verdict{
				severity: finding.Warning,
				summary: sentences(
					fmt.Sprintf("%s were neither read to the end nor killed, and the server held %s of them at once.", counted(g.count, "cursor"), whole(float64(f.peak))),
					when(f.noTimeout > 0, "%s have noCursorTimeout, so the server will not clean up after ten minutes.", whole(float64(f.noTimeout)))),
				metrics: metrics{"peak_open": float64(f.peak), "no_timeout": float64(f.noTimeout)},
			})
		}
	}
}
