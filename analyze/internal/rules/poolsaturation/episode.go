package poolsaturation

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/mongosleuth/mongosleuth/analyze/internal/facts/changes"
	"github.com/mongosleuth/mongosleuth/analyze/internal/facts/transactions"
	"github.com/mongosleuth/mongosleuth/analyze/internal/rule"
	"github.com/mongosleuth/mongosleuth/decode/wire"
	"github.com/mongosleuth/mongosleuth/history"
	"github.com/mongosleuth/mongosleuth/internal/bounded"
	"github.com/mongosleuth/mongosleuth/internal/mongo"
	"github.com/mongosleuth/mongosleuth/internal/shape"
	"github.com/mongosleuth/mongosleuth/internal/words"
)

const maxHolders = 8

// episode is a time in which a pool was full. What held its connections is sampled at each tick.
type episode struct {
	size               int
	from               time.Time
	before, start, end totals

	holders []holder
	// kinds has a bit for each [kind] of holder.
	kinds [2]uint32
	// overtaken counts the samples of a request after which the server promptly answered a newer one.
	samples, overtaken, blocked int
	blocker                     *transactions.Transaction
	// split sums up the slow operations that were answered.
	split          wire.Split
	longest        time.Duration
	unacknowledged bool
}

type holder struct {
	namespace mongo.Namespace
	shape     string
	samples   int
	first     history.Sighting
}

func (e *episode) observe(c *checker, p *pool) {
	for _, m := range p.members {
		call := m.conn.InFlight()
		if call == nil || call.Awaited() || !m.wasSlow && c.Since(call.Asked().Time) < c.slow {
			continue
		}
		k := kindOf(call)
		e.samples++
		e.kinds[k.write] |= 1 << k.hash
		e.longest = max(e.longest, c.Since(call.Asked().Time))
		if p.served[k.write].Sub(call.Asked().Time) > c.slow/2 {
			e.overtaken++
		}
		if blocker := c.transactions.Blocker(call.Unanswered()); blocker != nil {
			e.blocked, e.blocker = e.blocked+1, blocker
		}
		e.hold(call)
	}
}

func (e *episode) hold(call *history.Call) {
	// Of a request that was cut short, the fields that were captured still tell the holders apart.
	text := shape.Append(nil, call.Command().Name, call.Request().Body)
	h := holder{call.Namespace(), string(text[:min(len(text), 2*bounded.MaxName)]), 1, call.Asked()}
	switch i := slices.IndexFunc(e.holders, func(other holder) bool { return other.namespace == h.namespace && other.shape == h.shape }); {
	case i >= 0:
		e.holders[i].samples++
	case len(e.holders) < maxHolders:
		e.holders = append(e.holders, h)
	default:
		e.holders[maxHolders-1] = h
	}
	slices.SortStableFunc(e.holders, func(a, b holder) int { return cmp.Compare(b.samples, a.samples) })
}

func (e *episode) answered(op *history.Op) {
	split := op.Split()
	e.split = e.split.Plus(split)
	e.longest = max(e.longest, split.Total())
}

// The causes.
const (
	slowShape = "slow-shape"
	blocked   = "blocked"
	stalled   = "stalled"
)

// summary is what a finding says of an episode.
type summary struct {
	cause           string
	client          *history.Client
	size            int
	length, longest time.Duration
	began           history.Sighting
	top             holder
	share           float64
	// usual and during are the pool's prompt operations a second. starved is set if such work must have had to wait.
	usual, during float64
	starved       bool
	// culprit says who stalls it, such as "the network".
	culprit string
	blocker *transactions.Transaction
	change  *changes.Change
}

type figures struct {
	total time.Duration
	worst summary
}

func (c *checker) settle(into rule.Groups[figures], p *pool) {
	e := p.episode
	length := e.end.at.Sub(e.from)
	if length < c.Duration(fullSeconds) || e.samples == 0 {
		return
	}
	s := c.sumUp(p)
	// Without other work that it kept waiting, a short episode is just a few slow operations at once.
	if !s.starved && (s.cause == stalled || length < 3*max(c.Duration(fullSeconds), e.longest)) {
		return
	}
	w := rule.From(p.named).To(p.named).In(s.top.namespace)
	if s.cause == stalled { // One stall fills the pools of many clients.
		w = rule.Where{}.To(p.named)
	}
	f := into.AddUntil(w, s.began, e.end.at, func() rule.Note {
		return rule.Note{Text: fmt.Sprintf("all %d connections are busy for %s, and this request holds one", e.size, words.Duration(length))}
	})
	if c.SelectedSoFar(s.began, w.Namespace) {
		into.Again(w, e.end.at)
	}
	f.total += length
	if s.starved && !f.worst.starved || s.starved == f.worst.starved && length > f.worst.length {
		f.worst = s
	}
}

func (c *checker) sumUp(p *pool) summary {
	e := p.episode
	s := summary{
		cause: slowShape, client: p.named.Owner(), size: e.size, length: e.end.at.Sub(e.from), longest: e.longest,
		top: e.holders[0], share: float64(e.holders[0].samples) / float64(e.samples),
		usual: max(e.start.rate(e.before), p.totalAt(c.Now()).rate(e.end)), during: e.end.rate(e.start),
	}
	s.began = s.top.first
	s.began.Time = e.from
	const leastWaiting = 10
	wasFree := e.start.slow-e.before.slow < e.start.at.Sub(e.before.at)*time.Duration(e.size)/4
	s.starved = s.usual*s.length.Seconds() >= leastWaiting && (wasFree || s.during < s.usual/2)

	ordinary, total := p.ordinary(e.kinds), e.split.Total()
	// The few operations that were answered say nothing of those that held the pool.
	unanswered := total < s.length*time.Duration(e.size)/10
	lock := c.changes.Locked(p.server, e.from.Add(s.length/2))
	switch {
	case e.blocked > e.samples/2:
		s.cause, s.blocker = blocked, e.blocker
	case e.unacknowledged || !unanswered && e.split.Network > total/2:
		s.cause, s.culprit = stalled, "the network"
	case !unanswered && e.split.Client > total/2:
		s.cause, s.culprit = stalled, "the client's own reading"
	case lock != nil && e.kinds[1] != 0:
		s.cause, s.culprit, s.change = stalled, "the server", lock
	case unanswered && ordinary:
		s.cause, s.culprit = stalled, "the server or the network"
	case e.overtaken < 2 && (ordinary || s.share <= 0.5):
		s.cause, s.culprit = stalled, "the server"+words.When(e.split.Network == 0, " or the network")
	default:
		s.change = c.changes.Latest(p.server.Deployment(), e.from, func(change *changes.Change) bool {
			return change.Namespace == s.top.namespace && e.from.Sub(change.At.Time) < time.Minute
		})
	}
	return s
}
