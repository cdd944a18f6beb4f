// Package networkloss is the rule network-loss: retransmissions delay the operations on one path.
package networkloss

import (
	"fmt"
	"time"

	"github.com/mongosleuth/mongosleuth/analyze/finding"
	"github.com/mongosleuth/mongosleuth/analyze/internal/facts/transport"
	"github.com/mongosleuth/mongosleuth/analyze/internal/rule"
	"github.com/mongosleuth/mongosleuth/decode/wire"
	"github.com/mongosleuth/mongosleuth/history"
	"github.com/mongosleuth/mongosleuth/internal/bounded"
	"github.com/mongosleuth/mongosleuth/internal/words"
)

var (
	losses = rule.NewThreshold("losses", 5, "how many more messages than the share allows must be delayed")
	share  = rule.NewThreshold("share", 0.01, "the share of a path's exchanges that loss may delay")
)

// Rule is network-loss.
var Rule = &rule.Rule{
	Name: "network-loss", Unit: "retransmissions",
	Title: "The network loses packets between a client and a server",
	Doc: "Requests or replies on one path wait 100 ms or more for a retransmission, again and again, or once for three seconds. " +
		"It needs no TLS keys.",
	Silent: "Rare loss, loss that TCP repairs at once, and packets that the capture itself dropped, doubled or reordered.",
	Fix: "Look for drops on the way between the two: interface errors (ip -s link), full queues, a firewall's connection table. " +
		"mtr --tcp from the client shows the hop.",
	Thresholds: []*rule.Threshold{losses, share},
	Input:      rule.Input{ConnectionsOnly: true},
	Requires:   rule.Facts{transport.Fact},
	Start:      start,
}

const (
	maxSpells = 1024
	// noticeable is below any retransmission timeout, and above what a fast retransmit takes in a data centre.
	noticeable = 100 * time.Millisecond
	// blackout is a wait so long that the path carried nothing.
	blackout = 3 * time.Second
	// quiet ends a spell of loss.
	quiet = 30 * time.Second
)

type checker struct {
	*transport.Transport
	pass   *rule.Pass
	spells *bounded.Table[transport.Path, *spell]
	groups rule.Groups[figures]
}

// spell is a time of loss on a path. Each delayed message raises its excess by one, and each
// exchange lowers it by the share. It ends when that comes to 0, and counts if it reaches the threshold.
type spell struct {
	where  rule.Where
	excess float64
	counts bool
	rule.Tally
	figures
	// exchanges counts all since the spell began.
	exchanges int64
}

type figures struct {
	// delayed counts the messages that waited, and among the exchanges from the first to the last of them.
	delayed, among  int64
	waited, longest time.Duration
	first, last     history.Sighting
}

func (f *figures) add(other figures) {
	f.delayed, f.among, f.waited, f.longest = f.delayed+other.delayed, f.among+other.among, f.waited+other.waited, max(f.longest, other.longest)
	if f.first.Conn == nil || other.first.Time.Before(f.first.Time) {
		f.first = other.first
	}
	if other.last.Time.After(f.last.Time) {
		f.last = other.last
	}
}

func start(p *rule.Pass) rule.Checker {
	c := &checker{transport.Fact.Of(p), p, rule.NewTable[transport.Path, *spell](p, maxSpells), rule.NewGroups[figures](p)}
	rule.On(p, rule.Troubled, c.troubled)
	rule.On(p, rule.Ended, func(op *history.Op) { c.exchanged(op.Conn()) })
	rule.On(p, rule.Turned, func(e history.Event) { c.exchanged(e.Conn) })
	rule.Settle(p, c.spells, func(s *spell) bool { return p.Since(s.last.Time) > quiet }, func(s *spell) { s.file(c.groups) })
	return c
}

func (s *spell) file(groups rule.Groups[figures]) {
	if s.counts {
		groups.Merge(s.where, &s.Tally).add(s.figures)
	}
}

func (c *checker) exchanged(conn *history.Conn) {
	if c.spells.Len() == 0 {
		return
	}
	path := transport.PathOf(conn)
	s := c.spells.Peek(path)
	if s == nil {
		return
	}
	s.exchanges++
	s.excess -= c.pass.Number(share)
	if s.excess <= 0 {
		s.file(c.groups)
		c.spells.Delete(path)
	}
}

func (c *checker) troubled(e history.Event) {
	t, path := e.Trouble, transport.PathOf(e.Conn)
	if t.Kind != wire.Retransmitted || c.Internal(e.Conn) {
		return
	}
	s, at := c.spells.Peek(path), e.Conn.Seen(t.Began)
	delays := !t.Needless && t.Lasted >= noticeable
	if delays {
		s = c.spells.Ensure(path, func() *spell { return &spell{where: transport.Where(e.Conn)} })
		threshold := c.pass.Number(losses)
		s.excess = min(s.excess+1, 2*threshold)
		s.counts = s.counts || s.excess > threshold-1 && c.pass.Reached(s.delayed+1, losses) || t.Lasted >= blackout
		s.add(figures{delayed: 1, waited: t.Lasted, longest: t.Lasted, first: at, last: e.Conn.Seen(e.At)})
		s.among = s.exchanges
	}
	if s == nil || t.Lasted < noticeable {
		return
	}
	selected := s.Add(c.pass, at, s.where.Namespace, func() rule.Note { return note(e) })
	if selected {
		s.Count += int64(t.Count) - 1
		s.Times.Stretch(e.At.Time)
	}
}

func note(e history.Event) rule.Note {
	t, what := e.Trouble, "a request"
	if t.Side == wire.Server {
		what = "a reply"
	}
	if t.Needless {
		return rule.Note{Text: what + " is sent again, because its acknowledgement did not arrive"}
	}
	return rule.Note{
		Text:    fmt.Sprintf("%s gets through after %s and %s", what, words.Duration(t.Lasted), words.Counted(t.Count, "retransmission")),
		Related: []wire.Position{e.At},
	}
}

func (c *checker) Report(sheet *rule.Sheet) {
	groups := c.groups.Draft()
	for _, s := range c.spells.All() {
		s.file(groups)
	}
	for g := range groups.All {
		f, where := g.Figures, c.Named(g.Where)
		ends := words.Client(where.Client, where.Application) + " and " + where.Server
		summary := fmt.Sprintf("The network lost packets between %s for %s. %s waited for up to %s, through %s%s. That time is not the server's.",
			ends, words.Duration(g.Times.Span()), words.Counted(f.delayed, "message"), words.Duration(f.longest), words.Counted(g.Count, "retransmission"),
			words.When(f.among > f.delayed, ", in the course of %s", words.Counted(f.among, "exchange")))
		began := "the network begins to lose packets between "
		if f.waited >= blackout*time.Duration(f.delayed) {
			summary = fmt.Sprintf("The network carried nothing between %s for up to %s. %s got through only after %s.",
				ends, words.Duration(f.longest), words.Counted(f.delayed, "message"), words.Counted(g.Count, "retransmission"))
			began = "packets stop getting through between "
		}
		sheet.Add(where, &g.Tally, rule.Verdict{
			Severity: finding.Warning, Summary: summary,
			Metrics: rule.Metrics{"seconds": g.Times.Span().Seconds(), "delayed": float64(f.delayed), "longest_seconds": f.longest.Seconds()},
			Story:   []rule.Moment{{At: f.first, Text: began + ends}, {At: f.last, Text: "the last lost packet between " + ends + " gets through"}},
		})
	}
}
