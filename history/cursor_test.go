package history_test

import (
	"testing"
	"time"

	"github.com/mongosleuth/mongosleuth/decode/wire"
	"github.com/mongosleuth/mongosleuth/history"
	"github.com/mongosleuth/mongosleuth/internal/testutil/wiretest"
)

const (
	find    = `{"find": "orders", "projection": {"a": 1}, "lsid": {"id": 1}}`
	getMore = `{"getMore": {"$numberLong": "7"}, "collection": "orders"}`
	kill    = `{"killCursors": "orders", "cursors": [{"$numberLong": "7"}]}`
)

func TestACursorSpansConnections(t *testing.T) {
	seen := follow(t, func(s *script) {
		s.Connect(app).Send(find).Batch(7, `{}`)
		s.Wait(time.Hour)
		s.Connect(client{Server: "10.0.0.2:27017"}).Send(getMore).Fail(43, "not found")
		s.Connect(app).Send(getMore).Batch(7, `{}`)
	})
	opener, elsewhere, reader := seen.ops("find")[0], seen.ops("getMore")[0], seen.ops("getMore")[1]
	cursor := opener.Cursor()
	if !opener.OpensCursor() || reader.OpensCursor() || reader.Cursor() != cursor || elsewhere.Cursor() != nil {
		t.Fatal("the getMores do not read the cursor of their own server")
	}
	if !reader.Query().Projected || cursor.Reads() != 1 || cursor.Pause().Truncate(time.Minute) != time.Hour {
		t.Errorf("query %+v, %d reads, a pause of %v", reader.Query(), cursor.Reads(), cursor.Pause())
	}
}

func TestEndOfACursor(t *testing.T) {
	for name, tc := range map[string]struct {
		play                    func(*wiretest.Conn)
		closed, killed, reading bool
	}{
		"read on":            {play: func(c *wiretest.Conn) { c.Send(getMore).Batch(7, `{}`) }},
		"exhausted":          {play: func(c *wiretest.Conn) { c.Send(getMore).Batch(0, `{}`) }, closed: true},
		"failed":             {play: func(c *wiretest.Conn) { c.Send(getMore).Fail(43, "not found") }, closed: true},
		"turned away":        {play: func(c *wiretest.Conn) { c.Send(getMore).Fail(391, "log in again") }},
		"reply lost":         {play: func(c *wiretest.Conn) { c.Send(getMore).Close(wire.Server) }},
		"reply not captured": {play: func(c *wiretest.Conn) { c.Send(getMore).Gap(wire.Server) }, reading: true},
		"kill under way":     {play: func(c *wiretest.Conn) { c.Send(kill) }, killed: true},
		"killed":             {play: func(c *wiretest.Conn) { c.Send(kill).Reply(`{}`) }, closed: true, killed: true},
		"session ended":      {play: func(c *wiretest.Conn) { c.Post(`{"endSessions": [{"id": 1}]}`) }, killed: true},
		"number given again": {play: func(c *wiretest.Conn) { c.Send(find).Batch(7, `{}`) }, closed: true},
	} {
		seen := follow(t, func(s *script) { tc.play(s.Connect(app).Send(find).Batch(7, `{}`)) })
		cursor, closed := seen.ops("find")[0].Cursor(), len(seen.of(history.CursorClosed)) == 1
		if closed != tc.closed || cursor.Killed() != tc.killed || cursor.Reading() != tc.reading {
			t.Errorf("%s: closed %v, killed %v, reading %v", name, closed, cursor.Killed(), cursor.Reading())
		}
	}
}

func TestAWaitForDataIsNoLatency(t *testing.T) {
	for name, tc := range map[string]struct {
		before func(*wiretest.Conn)
		want   bool
	}{
		"an ordinary cursor":      {func(c *wiretest.Conn) { c.Send(find).Batch(7, `{}`) }, false},
		"a tailable cursor":       {func(c *wiretest.Conn) { c.Send(`{"find": "orders", "tailable": true}`).Batch(7, `{}`) }, true},
		"an older cursor":         {func(c *wiretest.Conn) { c.Send(getMore).Batch(7, `{}`) }, false},
		"an older one that tails": {func(c *wiretest.Conn) { c.Send(getMore).Batch(7, ``) }, true},
	} {
		reads := follow(t, func(s *script) {
			c := s.Dial(midLife)
			tc.before(c)
			c.Send(getMore).Batch(7, `{}`)
		}).ops("getMore")
		last := reads[len(reads)-1]
		if _, timed := last.Latency(); last.Call.Awaited() != tc.want || timed == tc.want {
			t.Errorf("%s: awaited %v, timed %v", name, last.Call.Awaited(), timed)
		}
	}
}

func TestAKillThatInterruptsAGetMoreClosesTheCursorOnce(t *testing.T) {
	seen := follow(t, func(s *script) {
		reader := s.Connect(app).Send(find).Batch(7, `{}`).Send(getMore)
		s.Connect(app).Send(kill).Reply(`{}`)
		reader.Fail(237, "killed")
	})
	if n := len(seen.of(history.CursorClosed)); n != 1 || seen.ops("getMore")[0].Cursor() == nil {
		t.Errorf("closed %d times", n)
	}
}

func TestAnExhaustStreamReadsOneCursor(t *testing.T) {
	s := wiretest.New(t)
	c := s.Connect(app).Send(find).Batch(7, `{}`)
	later := *c.Last
	later.Continuation = true
	var seen events
	history.New(func(e history.Event) { seen = append(seen, e) }).
		Feed(append(s.Take(), wire.Event{Kind: wire.Ended, At: later.Reply.At, Conn: c.Conn, Exchange: &later}))
	if ops := seen.ops("find"); ops[1].Cursor() != ops[0].Cursor() || ops[1].OpensCursor() {
		t.Error("the second reply has another cursor than the first")
	}
}

func TestTheIdlestCursorIsForgotten(t *testing.T) {
	seen := follow(t, func(s *script) {
		c := s.Connect(app).Send(find).Batch(7, ``).Send(find).Batch(8, ``).Send(getMore).Batch(7, ``)
		for id := range int64(history.MaxCursors - 1) {
			c.Send(`{"find": "c"}`).Batch(100+id, ``)
		}
	}).of(history.CursorForgotten)
	if len(seen) != 1 || seen[0].Cursor.ID() != 8 {
		t.Errorf("forgot %d cursors", len(seen))
	}
}

func TestACursorUnreadForADayIsClosed(t *testing.T) {
	for idle, want := range map[time.Duration]int{23 * time.Hour: 0, 25 * time.Hour: 1} {
		seen := follow(t, func(s *script) {
			s.Connect(app).Send(find).Batch(7, `{}`)
			s.Wait(idle)
		})
		if got := len(seen.of(history.CursorClosed)); got != want {
			t.Errorf("after %v, %d cursors are closed, want %d", idle, got, want)
		}
	}
}
