package rules

import (
	"fmt"
	"slices"

	"github.com/mongosleuth/mongosleuth/analyze/captured"
	"github.com/mongosleuth/mongosleuth/analyze/finding"
	"github.com/mongosleuth/mongosleuth/analyze/internal/state"
	"github.com/mongosleuth/mongosleuth/decode/wire"
	"github.com/mongosleuth/mongosleuth/internal/bounded"
	"github.com/mongosleuth/mongosleuth/internal/bsonx"
	"github.com/mongosleuth/mongosleuth/internal/plain"
)

var lostRetry = &Threshold{"retry_seconds", 30, "how long a retry may take to come"}

var lostReply = &Rule{
	Name: "lost-reply", Unit: "requests",
	Title: "A connection ends while a request is unanswered",
	Doc: "A connection is closed or reset while an application's request awaits its reply, so the client cannot know what the " +
		"server did. It is only info when the request was safely retried: a retryable write or a transaction sent again in its " +
		"session, or a read that was repeated.",
	Silent: "Writes with w:0, heartbeats and logins, an awaited getMore, the end of the capture, and replies that only the capture lost.",
	Fix: "Find what ends the connections: a restart or failover, a proxy, or a socket timeout shorter than the operation. " +
		"Turn on retryable writes (retryWrites=true), so that the driver can find out what became of a write.",
	Thresholds: []*Threshold{lostRetry},
	needs:      needs{closes: true},
	start: func(e *env) checker {
		c := &lostChecker{
			env: e, groups: newGroups[lostFigures](e),
			open:    newTable[uint64, *loss](e, maxLosses),
			waiting: map[uint64][]*loss{},
		}
		c.open.Evicted = c.settle
		return c
	},
}

// mayGoUnanswered are the commands that end connections themselves, and those with which members keep in touch.
var mayGoUnanswered = []string{
	wire.UnknownCommand, "shutdown", "replSetStepDown",
	"replSetHeartbeat", "replSetUpdatePosition", "replSetRequestVotes", "replSetProgress", "appendEntries", "requestVote",
}

// maxLosses bounds the lost requests that wait for their retry. Past it, the oldest count as not retried.
const maxLosses = 20_000

type lostChecker struct {
	quiet
	*env
	groups groups[lostFigures]
	// open holds, by connection, the requests that were under way when it began to close.
	open *bounded.Table[uint64, *loss]
	// waiting holds those not yet retried, by what a retry would have in common with them.
	waiting map[uint64][]*loss
}

type loss struct {
	at      state.Sighting
	command string
	// ns is nil until the exchange has ended without a reply that the client could read.
	ns      *state.Namespace
	id      captured.Value
	key     uint64
	writes  bool
	retried wire.Position
}

type lostFigures struct{ writes, byServer, byClient int64 }

func (f lostFigures) sides() string {
	switch {
	case f.byClient == 0:
		return "the server's side"
	case f.byServer == 0:
		return "the client's side"
	}
	return fmt.Sprintf("the server's side (%d) or the client's (%d)", f.byServer, f.byClient)
}

// Closing starts to watch for a retry, which can come before the other side has closed too.
func (c *lostChecker) Closing(conn *state.Conn) {
	if conn.InFlight != nil {
		c.watch(conn, &conn.InFlight.Request)
	}
}

func (c *lostChecker) watch(conn *state.Conn, request *wire.Request) *loss {
	kind := state.KindOf(request.Command)
	if request.NoReply || request.Awaited || kind.Housekeeping() || slices.Contains(mayGoUnanswered, request.Command) {
		return nil
	}
	if kind == state.GetMore {
		// Only the command that opened a cursor tells for certain whether it waits for data.
		if cursor := c.CursorOf(conn, request); cursor == nil || cursor.Tailable {
			return nil
		}
	}
	l := &loss{at: conn.Seen(request.At), command: state.Clip(request.Command), key: safeRetryKey(conn, request)}
	l.writes = kind.Writes() || request.Command == "commitTransaction"
	if earlier := c.open.Peek(conn.ID); earlier != nil {
		c.settle(earlier)
	}
	c.open.Put(conn.ID, l)
	if l.key != 0 {
		c.waiting[l.key] = append(c.waiting[l.key], l)
	}
	return l
}

// safeRetryKey is the same for a request and a retry that cannot do harm. It is 0 where there can be none.
func safeRetryKey(conn *state.Conn, request *wire.Request) uint64 {
	body, kind := request.Body, state.KindOf(request.Command)
	session, number := state.SessionOf(body)
	switch {
	case bsonx.Get(body, "autocommit").Type != bsonx.TypeMissing && request.Command != "commitTransaction":
		return session // the transaction is aborted or run again
	case number != 0:
		return state.Mix(session, uint64(number))
	case kind.Reads() || kind == state.ListIndexes || request.Command == "ping" || request.Command == "listCollections":
		return state.Mix(state.HashText(conn.Owner.Application), state.HashRequest(body))
	}
	return 0
}

func (c *lostChecker) Exchange(op *state.Op) {
	if op.Unheard() {
		c.confirm(op)
		return
	}
	if len(c.waiting) == 0 || op.Ending != wire.Answered || !op.Reply.OK || op.Kind.Housekeeping() {
		return
	}
	key := safeRetryKey(op.Conn, &op.Request)
	for _, l := range c.waiting[key] {
		l.retried = op.Request.At
	}
	delete(c.waiting, key)
}

func (c *lostChecker) confirm(op *state.Op) {
	if op.Conn.Close == nil || op.Continuation || op.Reply.Tailing {
		return
	}
	l := c.open.Peek(op.Conn.ID)
	if l == nil || l.at.Position != op.Request.At {
		if l = c.watch(op.Conn, &op.Request); l == nil {
			return
		}
	}
	l.ns = op.NS
	if len(op.Statements) == 1 {
		l.id = keep(op.Statements[0].ID)
	}
}

func (c *lostChecker) Tick() {
	c.open.Expire(func(l *loss) bool {
		if c.since(l.at.Conn.Close.At.Time) < c.duration(lostRetry) {
			return false
		}
		c.settle(l)
		return true
	})
}

func (c *lostChecker) settle(l *loss) {
	c.count(c.groups, l)
	if waiting := c.waiting[l.key]; len(waiting) > 1 && waiting[0] == l {
		c.waiting[l.key] = waiting[1:]
	} else if len(waiting) == 1 && waiting[0] == l {
		delete(c.waiting, l.key)
	}
}

const safelyRetried = "safely retried"

func (c *lostChecker) count(into groups[lostFigures], l *loss) {
	if l.ns == nil {
		return
	}
	conn, retried := l.at.Conn, !l.retried.Time.IsZero()
	figures := into.add(from(conn).to(conn).with(when(retried, safelyRetried)), l.at, l.ns, func() note {
		return note{
			text: fmt.Sprintf("%s on %s was unanswered when %s, %s later in frame %d%s", l.command, l.ns.Name, closer(conn.Close),
				plain.Duration(max(0, conn.Close.At.Time.Sub(l.at.Time))), conn.Close.At.Frame, when(retried, "; frame %d retried it", l.retried.Frame)),
			values: named("_id", l.id), related: []wire.Position{conn.Close.At, l.retried},
		}
	})
	if l.writes {
		figures.writes++
	}
	switch conn.Close.By {
	case wire.Server:
		figures.byServer++
	case wire.Client:
		figures.byClient++
	}
}

func closer(end *state.Close) string {
	side, action := "the client", "closed"
	if end.By == wire.Server {
		side = "the server"
	}
	if end.Reset {
		action = "reset"
	}
	return side + " " + action + " the connection"
}

func (c *lostChecker) report(s *sheet) {
	draft := c.groups.draft()
	for _, l := range c.open.All() {
		if !s.settled || l.key == 0 || !l.retried.Time.IsZero() {
			c.count(draft, l)
		}
	}
	for g := range draft.all {
		f := g.figures
		v := verdict{severity: finding.Warning, metrics: metrics{"writes": float64(f.writes)}}
		v.summary = fmt.Sprintf("%s got no reply, because the connection was closed from %s.", counted(g.count, "request"), f.sides())
		if g.detail == safelyRetried {
			v.severity = finding.Info
			v.summary += fmt.Sprintf(" %s safely retried, so nothing was lost or done twice.", verb(g.count, "It was", "All were"))
			v.advice = "Nothing to repair. If it happens often, find what ends the connections."
		} else if f.writes > 0 {
			v.summary += fmt.Sprintf(" For %s the client cannot know whether the server applied %s.", counted(f.writes, "write"), verb(f.writes, "it", "them"))
		}
		s.add(g.where, &g.tally, v)
	}
}
