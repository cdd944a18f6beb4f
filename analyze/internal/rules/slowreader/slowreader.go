// Package slowreader is the rule slow-reader: a client does not take its replies.
package slowreader

import (
	"fmt"
	"net/netip"
	"time"

	"github.com/mongosleuth/mongosleuth/analyze/finding"
	"github.com/mongosleuth/mongosleuth/analyze/internal/facts/transport"
	"github.com/mongosleuth/mongosleuth/analyze/internal/rule"
	"github.com/mongosleuth/mongosleuth/decode/wire"
	"github.com/mongosleuth/mongosleuth/history"
	"github.com/mongosleuth/mongosleuth/internal/bounded"
	"github.com/mongosleuth/mongosleuth/internal/words"
)

var stall = rule.NewThreshold("seconds", 0.5, "how long a client must hold up one reply")

// Rule is slow-reader.
var Rule = &rule.Rule{
	Name: "slow-reader", Unit: "replies",
	Title: "A client does not take its replies",
	Doc: "A client's receive buffer is full (a TCP zero window), so the server cannot send the rest of a reply. " +
		"It is a warning from three such replies, or two seconds in all. It needs no TLS keys.",
	Silent: "A large reply that is read at speed, and one that fits the client's buffer.",
	Fix: "Look in the client for what keeps it from reading: a blocked event loop, garbage collection or a CPU limit. " +
		"A smaller batchSize or a projection makes the replies smaller.",
	Thresholds: []*rule.Threshold{stall},
	Input:      rule.Input{ConnectionsOnly: true},
	Requires:   rule.Facts{transport.Fact},
	Start:      start,
}

const (
	maxHeld = 2048
	// The replies, or the time in all, that make a warning.
	manyReplies = 3
	longInAll   = 2 * time.Second
)

type checker struct {
	*transport.Transport
	pass *rule.Pass
	// held has the replies that have met a zero window, by their client's address and port.
	held   *bounded.Table[netip.AddrPort, *reply]
	groups rule.Groups[figures]
}

type reply struct {
	began  history.Sighting
	waited time.Duration
	// figures is set once the reply is counted, in the group of where.
	figures *figures
	where   rule.Where
}

type figures struct {
	waited, longest time.Duration
	first           history.Sighting
}

func start(p *rule.Pass) rule.Checker {
	c := &checker{transport.Fact.Of(p), p, rule.NewTable[netip.AddrPort, *reply](p, maxHeld), rule.NewGroups[figures](p)}
	rule.On(p, rule.Troubled, c.troubled)
	rule.On(p, rule.Began, func(call *history.Call) { c.next(call.Conn()) })
	rule.On(p, rule.Turned, func(e history.Event) { c.next(e.Conn) })
	rule.On(p, rule.Closed, c.next)
	rule.On(p, rule.Ended, func(op *history.Op) {
		if op.Reply().Flags&wire.MoreToCome != 0 {
			c.next(op.Conn())
		}
	})
	return c
}

// next notes that a connection is done with its reply.
func (c *checker) next(conn *history.Conn) {
	if c.held.Len() > 0 {
		c.held.Delete(conn.Wire().Client)
	}
}

func (c *checker) troubled(e history.Event) {
	t := e.Trouble
	if t.Kind != wire.ZeroWindow || t.Side != wire.Client || c.Internal(e.Conn) {
		return
	}
	r := c.held.Ensure(e.Conn.Wire().Client, func() *reply { return &reply{began: e.Conn.Seen(t.Began)} })
	r.waited += t.Lasted
	switch {
	case r.figures != nil:
		r.figures.waited += t.Lasted
	case r.waited >= c.pass.Duration(stall):
		c.count(r, e)
	default:
		return
	}
	r.figures.longest = max(r.figures.longest, r.waited)
	c.groups.Again(r.where, t.Began.Time.Add(t.Lasted))
}

func (c *checker) count(r *reply, e history.Event) {
	r.where = rule.From(e.Conn).To(e.Conn)
	what := "a reply"
	if call := e.Conn.InFlight(); call != nil {
		r.where, what = r.where.In(call.Namespace()), "the reply to "+call.Command().Name
	}
	r.figures = c.groups.Add(r.where, r.began, func() rule.Note {
		return rule.Note{Text: fmt.Sprintf("the client takes no more of %s for %s", what, words.Duration(r.waited)), Related: []wire.Position{e.At}}
	})
	if r.figures.waited == 0 {
		r.figures.first = r.began
	}
	r.figures.waited += r.waited
}

func (c *checker) Report(s *rule.Sheet) {
	for g := range c.groups.All {
		f, client, severity := g.Figures, words.Client(g.Client, g.Application), finding.Info
		if g.Count >= manyReplies || f.waited >= longInAll {
			severity = finding.Warning
		}
		s.Add(g.Where, &g.Tally, rule.Verdict{
			Severity: severity,
			Summary: fmt.Sprintf("%s stopped reading in the middle of %s, for up to %s and %s in all. "+
				"The server had the data ready and the network could carry it, but the client's receive buffer was full.",
				client, words.Counted(g.Count, "reply"), words.Duration(f.longest), words.Duration(f.waited)),
			Metrics: rule.Metrics{"seconds": f.waited.Seconds(), "longest_seconds": f.longest.Seconds()},
			Story:   []rule.Moment{{At: f.first, Text: client + " first leaves a reply unread"}},
		})
	}
}
