// Package lostreply is the rule lost-reply: a connection ends while a request is unanswered.
package lostreply

import (
	"fmt"
	"net/netip"
	"slices"

	"github.com/mongosleuth/mongosleuth/analyze/captured"
	"github.com/mongosleuth/mongosleuth/analyze/internal/rule"
	"github.com/mongosleuth/mongosleuth/decode/wire"
	"github.com/mongosleuth/mongosleuth/history"
	"github.com/mongosleuth/mongosleuth/internal/bounded"
	"github.com/mongosleuth/mongosleuth/internal/mongo"
	"github.com/mongosleuth/mongosleuth/internal/words"
)

var lostRetry = rule.NewThreshold("retry_seconds", 30, "how long a retry may take to come")

// Rule is lost-reply.
var Rule = &rule.Rule{
	Name: "lost-reply", Unit: "requests",
	Title: "A connection ends while a request is unanswered",
	Doc: "A connection is closed or reset while an application's request awaits its reply, so the client cannot know what the " +
		"server did. It is only info when the request was safely retried: a retryable write or a transaction sent again in its " +
		"session, or a read that was repeated as soon as a server could take it.",
	Silent: "Writes with w:0, heartbeats and logins, an awaited getMore, traffic between servers, the end of the capture, and replies that only the capture lost.",
	Fix: "Find what ends the connections: a restart or failover, a proxy, or a socket timeout shorter than the operation. " +
		"Check whether the writes were applied. With retryable writes, a driver finds that out for writes to single documents.",
	Thresholds: []*rule.Threshold{lostRetry},
	Causes: []rule.Cause{
		{Rule: "no-primary", Key: rule.Anywhere},
		{Rule: "dead-connection", Key: rule.SameAddress},
		{Rule: "network-loss", Key: rule.SameAddress},
	},
	Input:  rule.Input{Closes: true},
	Outage: true,
	Start:  start,
}

func start(p *rule.Pass) rule.Checker {
	c := &checker{
		Pass: p, groups: rule.NewGroups[figures](p), open: rule.NewTable[*history.Conn, *loss](p, maxLosses), waiting: map[uint64][]*loss{},
		recovering: map[netip.Addr]*recovery{},
	}
	rule.Settle(p, c.open, func(l *loss) bool { return p.Since(l.at.Conn.Close().At.Time) >= p.Duration(lostRetry) }, c.settle)
	rule.On(p, rule.Ended, c.ended)
	rule.On(p, rule.Closing, c.closing)
	return c
}

// mayGoUnanswered are the commands that end connections themselves, and those with which members keep in touch.
var mayGoUnanswered = []string{
	wire.UnknownCommand, "shutdown", "replSetStepDown",
	"replSetProgress", "appendEntries", "requestVote",
}

// maxLosses bounds the lost requests that wait for their retry. Past it, the oldest count as not retried.
const maxLosses = 20_000

type checker struct {
	*rule.Pass
	groups rule.Groups[figures]
	// open holds, by connection, the requests that were under way when it began to close.
	open *bounded.Table[*history.Conn, *loss]
	// waiting holds those not yet retried, by what a retry would have in common with them.
	waiting map[uint64][]*loss
	// recovering holds the addresses that have lost a read, and not been back to work since.
	recovering map[netip.Addr]*recovery
}

type loss struct {
	at      history.Sighting
	command string
	ns      mongo.Namespace
	// unheard is set once the request has ended without a reply that the client could read.
	unheard  bool
	id       captured.Value
	key      uint64
	writes   bool
	retrying history.Retrying
	retried  wire.Position
	// session and recovery are set for a read.
	session  mongo.SessionID
	recovery *recovery
}

// closing starts to watch for a retry, which can come before the other side has closed too.
func (c *checker) closing(conn *history.Conn) {
	if call := conn.InFlight(); call != nil {
		c.watch(call)
	}
}

func (c *checker) watch(call *history.Call) *loss {
	conn, command := call.Conn(), call.Command()
	if conn.Internal() || call.Request().NoReply || call.Awaited() || command.Has(mongo.Housekeeping) || slices.Contains(mayGoUnanswered, command.Name) {
		return nil
	}
	// Only the command that opened a cursor tells for certain whether its getMores wait for data.
	if cursor := call.Cursor(); command.Name == "getMore" && (cursor == nil || cursor.Query().Tailable) {
		return nil
	}
	l := &loss{at: call.Asked(), command: command.Name, ns: call.Namespace(), key: safeRetryKey(call)}
	l.writes = command.Has(mongo.HasStatements) || command.Name == "commitTransaction"
	if earlier := c.open.Peek(conn); earlier != nil {
		c.settle(earlier)
	}
	l.retrying = call.Retrying()
	if isPlainRead(call) {
		l.session, l.recovery = call.Session().ID(), c.recoveryOf(conn)
	}
	c.open.Put(conn, l)
	if l.key != 0 {
		c.waiting[l.key] = append(c.waiting[l.key], l)
	}
	return l
}

func (c *checker) ended(op *history.Op) {
	if op.Unheard() {
		c.confirm(op)
		return
	}
	if len(c.waiting) == 0 || op.Ending() != wire.Answered || !op.Reply().OK {
		return
	}
	if !op.Command().Has(mongo.Housekeeping) {
		c.retry(op)
	}
	c.followRecovery(op)
}

// retry takes an operation that may be the retry of lost ones. A read is the retry of one at most.
func (c *checker) retry(op *history.Op) {
	key := safeRetryKey(op.Call)
	waiting := c.waiting[key]
	if len(waiting) > 0 && isPlainRead(op.Call) {
		i := slices.IndexFunc(waiting, func(l *loss) bool { return l.session == op.Session().ID() && l.retriedBy(op) })
		if i < 0 {
			i = slices.IndexFunc(waiting, func(l *loss) bool { return l.retriedBy(op) })
		}
		if i >= 0 {
			waiting[i].retried = op.Request().At
			c.stopWaiting(waiting[i])
		}
		return
	}
	for _, l := range waiting {
		l.retried = op.Request().At
	}
	delete(c.waiting, key)
}

func (c *checker) confirm(op *history.Op) {
	if !op.Conn().Closing() || op.Continuation() || op.Reply().Tailing {
		return
	}
	l := c.open.Peek(op.Conn())
	if l == nil || l.at.Position != op.Request().At {
		l = c.watch(op.Call)
	}
	if l == nil {
		return
	}
	l.unheard = true
	if op.NumStatements() == 1 {
		l.id = captured.Of(op.Statement(0).ID)
	}
}

func (c *checker) settle(l *loss) {
	c.count(c.groups, l)
	c.stopWaiting(l)
	if address := l.at.Conn.Client().Address(); c.recovering[address] == l.recovery {
		delete(c.recovering, address)
	}
}

func (c *checker) stopWaiting(l *loss) {
	waiting := c.waiting[l.key]
	switch i := slices.Index(waiting, l); {
	case i < 0:
	case len(waiting) == 1:
		delete(c.waiting, l.key)
	default:
		// It is nearly always the first. The order of the others does not matter.
		waiting[i] = waiting[0]
		c.waiting[l.key] = waiting[1:]
	}
}

const safelyRetried = "safely retried"

func (c *checker) count(into rule.Groups[figures], l *loss) {
	if !l.unheard {
		return
	}
	conn, retried := l.at.Conn, !l.retried.Time.IsZero()
	w := rule.From(conn).To(conn).With(words.When(retried, safelyRetried))
	f := into.AddIn(l.ns, w, l.at, func() rule.Note {
		return rule.Note{
			Text: fmt.Sprintf("%s on %s was unanswered when %s, %s later in frame %d%s", l.command, l.ns, closer(conn.Close()),
				words.Duration(max(0, conn.Close().At.Time.Sub(l.at.Time))), conn.Close().At.Frame, words.When(retried, "; frame %d retried it", l.retried.Frame)),
			Values: rule.Named("_id", l.id), Related: []wire.Position{conn.Close().At, l.retried},
		}
	})
	if c.SelectedAt(l.at, l.ns) {
		into.Again(w, conn.Close().At.Time)
	}
	if l.writes {
		f.writes++
		f.byRetrying[l.retrying]++
	}
	switch conn.Close().By {
	case wire.Server:
		f.byServer++
	case wire.Client:
		f.byClient++
	}
}

func closer(end history.Close) string {
	side, action := "the client", "closed"
	if end.By == wire.Server {
		side = "the server"
	}
	if end.Reset {
		action = "reset"
	}
	return side + " " + action + " the connection"
}

func (c *checker) Report(s *rule.Sheet) {
	draft := c.groups.Draft()
	for _, l := range c.open.All() {
		if !s.Settled || l.key == 0 || !l.retried.Time.IsZero() {
			c.count(draft, l)
		}
	}
	for g := range draft.All {
		s.Add(g.Where, &g.Tally, explain(g))
	}
}
