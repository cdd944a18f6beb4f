package staleread

import (
	"fmt"
	"slices"
	"time"

	"github.com/mongosleuth/mongosleuth/analyze/finding"
	"github.com/mongosleuth/mongosleuth/analyze/internal/facts/changes"
	"github.com/mongosleuth/mongosleuth/analyze/internal/facts/staged"
	"github.com/mongosleuth/mongosleuth/analyze/internal/rule"
	"github.com/mongosleuth/mongosleuth/decode/wire"
	"github.com/mongosleuth/mongosleuth/history"
	"github.com/mongosleuth/mongosleuth/internal/mongo"
	"github.com/mongosleuth/mongosleuth/internal/words"
)

// leastFrequent is the fewest stale reads whose share means something.
const leastFrequent = 10

type figures struct {
	first, last history.Sighting
	// servers names those that answered. Adding to it makes a copy.
	servers []string
	lag     time.Duration
	// proven is set once no unseen writer could explain a case, and secondary once a case was not the primary's.
	proven, secondary, routed bool
	lock                      *changes.Change
}

func (c *checker) count(op *history.Op) {
	q, server, asked := &c.query, op.Conn().Server(), op.Request().At.Time
	acked := time.Unix(0, q.missed.acked)
	lag := c.members.Ensure(server, func() *backlog { return new(backlog) }).lag(missed{q.missed.stamp, acked}, q.stamp, asked)
	f := c.groups.Add(rule.From(op.Conn()).In(op.Namespace()), op.Asked(), func() rule.Note {
		return rule.Note{
			Text: fmt.Sprintf("%s on %s does not show the write of frame %d, acknowledged %s before",
				op.Command().Name, server.Name(), q.missed.frame, words.Duration(asked.Sub(acked))),
			Values: q.ids, Related: []wire.Position{{File: q.missed.file, Frame: q.missed.frame}},
		}
	})
	if f.first.Conn == nil {
		f.first = op.Asked()
	}
	if len(f.servers) < maxMembers && !slices.Contains(f.servers, server.Name()) {
		f.servers = append(slices.Clip(f.servers), server.Name())
	}
	f.last, f.lag, f.proven = op.Asked(), max(f.lag, lag), f.proven || q.proven
	f.secondary, f.routed = f.secondary || fromSecondary(op), f.routed || server.Role() == mongo.Router || server == q.missed.server
	if f.lock == nil {
		f.lock = c.lockBehind(op)
	}
}

// lockBehind finds an fsync lock on the server that answered. Behind a router or a majority read, it may be on any.
func (c *checker) lockBehind(op *history.Op) *changes.Change {
	own := op.Conn().Server()
	for change := range c.changes.All() {
		server := change.At.Conn.Server()
		related := server == own || own.Role() == mongo.Router || !fromSecondary(op) && server.Deployment() == own.Deployment()
		if change.Kind == changes.Lock && related && c.changes.Locked(server, op.Request().At.Time) == change {
			return change
		}
	}
	return nil
}

func (c *checker) Report(s *rule.Sheet) {
	for g := range c.groups.All {
		f, client := g.Figures, words.Client(g.Client, g.Application)
		v := rule.Verdict{Severity: finding.Info, Cause: "secondary", Advice: readOwnWrites, Metrics: rule.Metrics{"lag_seconds": f.lag.Seconds()}}
		compared, _ := c.compared.Get(g.Namespace)
		frequent := g.Count >= leastFrequent && float64(g.Count) >= c.Number(warningShare)*float64(compared)
		lagging := f.lag >= c.Duration(warningLag) || staged.Fact.Of(c.Pass).Lagged(g.Times.First, g.Times.Last)
		if f.proven && (lagging || frequent) {
			v.Severity = finding.Warning
		}
		servers, n := words.Listed(slices.Sorted(slices.Values(f.servers))), int64(len(f.servers))
		source := fmt.Sprintf("the %s %s", words.Verb(n, "secondary", "secondaries"), servers)
		switch {
		case !f.secondary:
			v.Cause, source = "majority-read", "the data that a majority had confirmed (read concern majority)"
			v.Advice = `Write with w: "majority" what is read with read concern majority, or write and read in one causally consistent session.`
		case f.routed:
			source = "a secondary behind " + servers
		}
		v.Summary = fmt.Sprintf("%s by %s returned older data than it had already been told was written. %s from %s, whose lag reached %s.",
			words.Counted(g.Count, "read"), client, words.Verb(g.Count, "It came", "They came"), source, words.Duration(f.lag))
		switch {
		case f.lock != nil:
			v.Summary += fmt.Sprintf(" %s was under an fsync lock from %s, which stops replication.", f.lock.At.Conn.Server().Name(), f.lock.Sender())
			v.Story = append(v.Story, f.lock.Moment())
			v.Advice = words.Sentences("Take backups from a hidden member, which gets no reads.", v.Advice)
		case !f.proven:
			v.Summary += " The replies have no operation times, so a write from outside the input could explain it too."
		case lagging:
			v.Advice = words.Sentences(v.Advice, "Find what holds up replication: a backup's fsync lock, load or the network.")
		}
		v.Story = append(v.Story, rule.Moment{At: f.first, Text: fmt.Sprintf("%s reads %s without its own latest write", client, g.Namespace)})
		if g.Count > 1 {
			v.Story = append(v.Story, rule.Moment{At: f.last, Text: fmt.Sprintf("%s gets the last of %s", client, words.Counted(g.Count, "stale read"))})
		}
		s.Add(g.Where, &g.Tally, v)
	}
}
