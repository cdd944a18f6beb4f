// Package latencyspike is the rule latency-spike: a stall that no other rule accounts for, and where its time went.
package latencyspike

import (
	"fmt"
	"iter"
	"math"
	"slices"
	"time"

	"github.com/mongosleuth/mongosleuth/analyze/finding"
	"github.com/mongosleuth/mongosleuth/analyze/internal/burst"
	"github.com/mongosleuth/mongosleuth/analyze/internal/facts/changes"
	"github.com/mongosleuth/mongosleuth/analyze/internal/facts/coverage"
	"github.com/mongosleuth/mongosleuth/analyze/internal/facts/flows"
	"github.com/mongosleuth/mongosleuth/analyze/internal/facts/transactions"
	"github.com/mongosleuth/mongosleuth/analyze/internal/facts/transport"
	"github.com/mongosleuth/mongosleuth/analyze/internal/rule"
	"github.com/mongosleuth/mongosleuth/decode/wire"
	"github.com/mongosleuth/mongosleuth/history"
	"github.com/mongosleuth/mongosleuth/internal/bounded"
	"github.com/mongosleuth/mongosleuth/internal/words"
)

var (
	spikeOperations = rule.NewThreshold("operations", 10, "how many slow operations a spike must have, unless one of them takes five seconds")
	spikeFactor     = rule.NewThreshold("factor", 5, "how many times slower than usual an operation must be")
	spikeFloor      = rule.NewThreshold("floor_seconds", 0.1, "the latency below which no operation is slow")
)

// Rule is latency-spike.
var Rule = &rule.Rule{
	Name: "latency-spike", Unit: "operations",
	Title: "For a while, operations take far longer than usual",
	Doc: "A client's operations take far longer than those of the same shape did before or after, or than work on one document " +
		"should. The cause says where the time went: `server`, `network`, `client`, or `blocked` by a lock or another's command. " +
		"The finding names who was hit, the change or the heavy work that came with it, and behind a mongos the slow shard. On TLS " +
		"without keys it goes by the turns of the records. It is a warning if it lasts about five seconds, and otherwise info.",
	Silent: "Queries that are always slow, a few slow operations among fast ones, time spent in an awaited hello or getMore, " +
		"and stalls that another finding accounts for.",
	Fix:        "Look in the server's log and metrics for what it was doing then: CPU, disk, a backup, a checkpoint, or a paused process.",
	Thresholds: []*rule.Threshold{spikeOperations, spikeFactor, spikeFloor},
	Causes: []rule.Cause{
		{Rule: "index-lost", Key: rule.SameNamespace},
	},
	CatchAll: true,
	Input:    rule.Input{Timing: true, Turns: true, Logs: true, LogsShow: "slow operations, and not how long they usually take"},
	Requires: slices.Concat(burst.Requires, rule.Facts{coverage.Fact, transactions.Fact, transport.Fact}),
	Outage:   true,
	Start:    start,
}

const (
	// newNormal is how long a flow must be slow for that to become its usual latency.
	newNormal = 10 * time.Minute
	// recovery is how many fast operations in a row show that a flow's slow beginning was a spike.
	recovery = 3
	// maxHeavy bounds the flows that have been slow from their beginning.
	maxHeavy = 1_000
)

type (
	flow    = burst.Flow[pace, figures]
	run     = burst.Run[figures]
	episode = burst.Episode[figures]
)

// pace is what a flow usually takes.
type pace struct {
	// mean is a moving mean of the logarithm of the seconds, over as many samples.
	mean float64
	// network is the seconds of the latest that the network took.
	network float32
	samples uint32
	// opening holds the flow's first operations for as long as all were slow, and fast counts those that have since been far faster.
	opening *run
	fast    uint8
	// lastGood is when its latest operation that was not slow ended.
	lastGood time.Time
	last     turn
}

// figures sum up the slow operations of a run.
type figures struct {
	spent wire.Split
	// path is the part of the network's time that the flow's other operations take too.
	path time.Duration
	// blocked is the part of the server's time that went in waiting for the blocker, and replication in waiting for other members.
	blocked, replication, remote time.Duration
	blocker                      blocker
	// document is the hash of the latest _id whose write others overtook, and documentWait that wait until another confirms it.
	document     uint64
	documentWait time.Duration
	worst, least time.Duration
	// usual is 0 if the flow has shown none.
	usual time.Duration
	// writes is set if all are writes, and readsOn if their server answered a read at once while one waited.
	writes, readsOn bool
	// overtaken is set if other operations of the flow went through while the slowest waited.
	overtaken bool
	// unanswered counts those without a reply, and inFlight those of them that may yet get one.
	unanswered, inFlight int64
	surge                string
}

type checker struct {
	*rule.Pass
	flows        *flows.Flows
	changes      *changes.Changes
	coverage     *coverage.Coverage
	transactions *transactions.Transactions
	bursts       *burst.Detector[pace, figures]
	load         *load
	floor        time.Duration
	factor       float64
	// heavy holds the openings of flows, among which may be the work that slows the others.
	heavy []*run
	open  iter.Seq[*history.Conn]
	// captured is the time of the latest traffic, which a log can outlast.
	captured time.Time
	// lastRead is the latest read that was fast.
	lastRead history.Sighting
	judged   bool
	// leftOut stands in for the findings of the rules on packets, in a redacted capture.
	leftOut *bounded.Table[clientTrouble, *finding.Finding]
}

func start(p *rule.Pass) rule.Checker {
	c := &checker{
		Pass: p, flows: flows.Fact.Of(p), changes: changes.Fact.Of(p), coverage: coverage.Fact.Of(p), transactions: transactions.Fact.Of(p),
		bursts: burst.NewDetector[pace, figures](p), load: newLoad(p),
		floor: p.Duration(spikeFloor), factor: p.Number(spikeFactor), open: rule.OpenConns(p),
		leftOut: bounded.New[clientTrouble, *finding.Finding](transport.MaxHosts),
	}
	rule.On(p, rule.Ended, c.ended)
	rule.On(p, rule.Turned, c.turned)
	rule.On(p, rule.Troubled, c.troubled)
	transport.Fact.Of(p).OnDelay(c.delayed)
	rule.On(p, rule.Tick, func(e history.Event) {
		if !e.Logged {
			c.captured = e.At.Time
		}
	})
	return c
}

// observe judges an operation or a turn against its flow.
func (c *checker) observe(f *flow, s *sample) {
	p, took := &f.State, s.spent.Total()
	c.judged = c.judged || p.samples > 0
	var usual time.Duration
	if took >= c.floor {
		usual = p.usual(s)
	}
	if usual > 0 && float64(took) >= c.factor*float64(usual) && !c.isOneOfOpening(p, took) {
		r := c.bursts.Hit(f, c.hit(s, usual))
		c.account(r, p, s, usual)
		if r.Span() > newNormal {
			c.bursts.Forget(f)
		}
		return
	}
	if s.unanswered {
		return
	}
	if p.opening != nil || p.samples == 0 && took >= c.floor {
		c.followOpening(f, s)
	}
	c.bursts.Good(f, s.asked.Time)
	p.learn(s)
}

func (p *pace) learn(s *sample) {
	const lightest, settled = 0.05, 5
	p.samples++
	weight, excess := max(lightest, 1/float64(p.samples)), math.Log(max(1e-6, s.spent.Total().Seconds()))-p.mean
	if p.samples > settled && excess > math.Ln2 {
		weight = lightest / 5 // The beginning of a spike must not become what is usual.
	}
	p.mean, p.network, p.lastGood = p.mean+weight*excess, float32(s.spent.Network.Seconds()), s.asked.Time
}

// usual is the geometric mean of the flow's latencies, or what can be expected of the sample if there are none.
func (p *pace) usual(s *sample) time.Duration {
	if p.samples == 0 {
		return s.expected()
	}
	return words.Seconds(math.Exp(p.mean))
}

// isOneOfOpening reports whether an operation is no slower than those with which its flow began, before that has recovered.
func (c *checker) isOneOfOpening(p *pace, took time.Duration) bool {
	return p.opening != nil && float64(took) < c.factor*float64(p.opening.Figures.worst)
}

// followOpening turns the slow beginning of a flow into a spike, once the flow has shown that it can be fast.
func (c *checker) followOpening(f *flow, s *sample) {
	p, took := &f.State, s.spent.Total()
	if p.opening == nil {
		p.opening = c.bursts.Begin(f, c.hit(s, 0))
		c.heavy = append(c.heavy[max(0, len(c.heavy)+1-maxHeavy):], p.opening)
	}
	r := p.opening
	switch {
	case r.Hits > 0 && float64(took)*c.factor <= float64(r.Figures.least):
		p.fast++
	case took >= c.floor && p.fast == 0:
		r.Add(c.Pass, c.hit(s, 0))
		c.account(r, p, s, 0)
	default:
		p.opening = nil
	}
	if p.fast == recovery {
		r.Figures.usual, r.Figures.path = took, min(r.Figures.spent.Network, time.Duration(r.Hits)*s.spent.Network)
		*p = pace{}
		c.bursts.Adopt(f, r)
	}
}

func (c *checker) hit(s *sample, usual time.Duration) burst.Hit {
	took, slow := s.spent.Total(), *s // With a copy, only slow samples go on the heap.
	return burst.Hit{
		Asked: s.asked, Ended: s.ended, Namespace: s.namespace(), Shape: c.shape(s),
		Least: 0.05, Most: 0.5, Striking: took >= time.Second,
		Describe: func() rule.Note { return c.describe(&slow, usual) },
	}
}

func (c *checker) describe(s *sample, usual time.Duration) rule.Note {
	what, verb := "an encrypted request", "took"
	if s.op != nil {
		what = fmt.Sprintf("%s on %s", s.op.Command().Name, s.op.Namespace())
	}
	if s.unanswered {
		verb = "had no reply after"
	}
	return rule.Note{Values: s.ids(), Text: fmt.Sprintf("%s from %s %s %s%s", what, rule.ClientOf(s.asked.Conn), verb,
		words.Duration(s.spent.Total()), words.When(usual > 0 && s.baseline, ", against the usual %s", words.Duration(usual)))}
}

// account adds a slow operation to the figures of its run.
func (c *checker) account(r *run, p *pace, s *sample, usual time.Duration) {
	f, took := &r.Figures, s.spent.Total()
	f.spent = f.spent.Plus(s.spent)
	f.path += min(s.spent.Network, words.Seconds(float64(p.network)))
	if r.Hits == 1 || took < f.least {
		f.least = took
	}
	overtaken := p.lastGood.After(s.asked.Time.Add(took / 4))
	if took > f.worst {
		f.worst, f.overtaken = took, overtaken
	}
	if p.samples > 0 {
		f.usual = usual
	}
	if s.unanswered {
		f.unanswered++
	}
	if f.surge == "" {
		f.surge = c.load.surge(s.asked.Conn.Server())
	}
	if s.op != nil {
		c.blame(f, s, overtaken)
	}
}

// Gap is total until some flow has had a second operation.
func (c *checker) Gap() rule.Gap {
	if !c.judged {
		return rule.Unchecked("There is too little traffic to show what is usual.", "Record for longer.")
	}
	return c.coverage.LeftOutGap(c.floor)
}
