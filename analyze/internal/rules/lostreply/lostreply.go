// Package lostreply is the rule lost-reply: a connection ends while a request is unanswered.
package lostreply

import (
	"fmt"
	"slices"

	"github.com/mongosleuth/mongosleuth/analyze/captured"
	"github.com/mongosleuth/mongosleuth/analyze/finding"
	"github.com/mongosleuth/mongosleuth/analyze/internal/rule"
	"github.com/mongosleuth/mongosleuth/decode/wire"
	"github.com/mongosleuth/mongosleuth/history"
	"github.com/mongosleuth/mongosleuth/internal/bounded"
	"github.com/mongosleuth/mongosleuth/internal/bsonx"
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
		"session, or a read that was repeated.",
	Silent: "Writes with w:0, heartbeats and logins, an awaited getMore, the end of the capture, and replies that only the capture lost.",
	Fix: "Find what ends the connections: a restart or failover, a proxy, or a socket timeout shorter than the operation. " +
		"Turn on retryable writes (retryWrites=true), so that the driver can find out what became of a write.",
	Thresholds: []*rule.Threshold{lostRetry},
	Input:      rule.Input{Closes: true},
	Start:      start,
}

func start(p *rule.Pass) rule.Checker {
	c := &checker{
		Pass: p, groups: rule.NewGroups[figures](p), open: rule.NewTable[*history.Conn, *loss](p, maxLosses), waiting: map[uint64][]*loss{},
	}
	rule.Settle(p, c.open, func(l *loss) bool { return p.Since(l.at.Conn.Close().At.Time) >= p.Duration(lostRetry) }, c.settle)
	rule.On(p, rule.Ended, c.ended)
	rule.On(p, rule.Closing, c.closing)
	return c
}

// mayGoUnanswered are the commands that end connections themselves, and those with which members keep in touch.
var mayGoUnanswered = []string{
	wire.UnknownCommand, "shutdown", "replSetStepDown",
	"replSetHeartbeat", "replSetUpdatePosition", "replSetRequestVotes", "replSetProgress", "appendEntries", "requestVote",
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
}

type loss struct {
	at      history.Sighting
	command string
	ns      mongo.Namespace
	// unheard is set once the request has ended without a reply that the client could read.
	unheard bool
	id      captured.Value
	key     uint64
	writes  bool
	retried wire.Position
}

type figures struct{ writes, byServer, byClient int64 }

func (f figures) sides() string {
	switch {
	case f.byClient == 0:
		return "the server's side"
	case f.byServer == 0:
		return "the client's side"
	}
	return fmt.Sprintf("the server's side (%d) or the client's (%d)", f.byServer, f.byClient)
}

// closing starts to watch for a retry, which can come before the other side has closed too.
func (c *checker) closing(conn *history.Conn) {
	if call := conn.InFlight(); call != nil {
		c.watch(call)
	}
}

func (c *checker) watch(call *history.Call) *loss {
	conn, command := call.Conn(), call.Command()
	if call.Request().NoReply || call.Awaited() || command.Has(mongo.Housekeeping) || slices.Contains(mayGoUnanswered, command.Name) {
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
	c.open.Put(conn, l)
	if l.key != 0 {
		c.waiting[l.key] = append(c.waiting[l.key], l)
	}
	return l
}

// safeRetryKey is the same for a request and a retry that cannot do harm. It is 0 where there can be none.
func safeRetryKey(call *history.Call) uint64 {
	switch session, name := uint64(call.Session().ID()), call.Command().Name; {
	case call.InTransaction() && name != "commitTransaction":
		return session // The transaction is aborted or run again.
	case call.TxnNumber() != 0:
		return bsonx.Mix(session, uint64(call.TxnNumber()))
	case call.Command().Has(mongo.Queries) || name == "listIndexes" || name == "listCollections" || name == "ping":
		return bsonx.Mix(bsonx.HashText(call.Conn().Client().Application()), mongo.HashRequest(call.Request().Body))
	}
	return 0
}

func (c *checker) ended(op *history.Op) {
	if op.Unheard() {
		c.confirm(op)
		return
	}
	if len(c.waiting) == 0 || op.Ending() != wire.Answered || !op.Reply().OK || op.Command().Has(mongo.Housekeeping) {
		return
	}
	key := safeRetryKey(op.Call)
	for _, l := range c.waiting[key] {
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
	f := into.AddIn(l.ns, rule.From(conn).To(conn).With(words.When(retried, safelyRetried)), l.at, func() rule.Note {
		return rule.Note{
			Text: fmt.Sprintf("%s on %s was unanswered when %s, %s later in frame %d%s", l.command, l.ns, closer(conn.Close()),
				words.Duration(max(0, conn.Close().At.Time.Sub(l.at.Time))), conn.Close().At.Frame, words.When(retried, "; frame %d retried it", l.retried.Frame)),
			Values: rule.Named("_id", l.id), Related: []wire.Position{conn.Close().At, l.retried},
		}
	})
	if l.writes {
		f.writes++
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
		f := g.Figures
		v := rule.Verdict{Severity: finding.Warning, Metrics: rule.Metrics{"writes": float64(f.writes)}}
		v.Summary = fmt.Sprintf("%s got no reply, because the connection was closed from %s.", words.Counted(g.Count, "request"), f.sides())
		if g.Detail == safelyRetried {
			v.Severity = finding.Info
			v.Summary += fmt.Sprintf(" %s safely retried, so nothing was lost or done twice.", words.Verb(g.Count, "It was", "All were"))
			v.Advice = "Nothing to repair. If it happens often, find what ends the connections."
		} else if f.writes > 0 {
			v.Summary += fmt.Sprintf(" For %s the client cannot know whether the server applied %s.", words.Counted(f.writes, "write"), words.Verb(f.writes, "it", "them"))
		}
		s.Add(g.Where, &g.Tally, v)
	}
}
