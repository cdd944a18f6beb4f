// Package burst finds the times in which operations of some kind, called hits, are more common than they should be.
//
// Hits are first gathered flow by flow, into runs. A run goes on for as long as its operations are better explained by
// ten times the flow's usual odds of a hit than by the usual odds, which is Page's CUSUM test. So it needs no window
// and no long baseline. The runs that overlap on one server are then one episode.
package burst

import (
	"math"
	"slices"
	"time"

	"github.com/mongosleuth/mongosleuth/analyze/internal/facts/changes"
	"github.com/mongosleuth/mongosleuth/analyze/internal/facts/flows"
	"github.com/mongosleuth/mongosleuth/analyze/internal/facts/topology"
	"github.com/mongosleuth/mongosleuth/analyze/internal/rule"
	"github.com/mongosleuth/mongosleuth/history"
	"github.com/mongosleuth/mongosleuth/internal/bounded"
	"github.com/mongosleuth/mongosleuth/internal/mongo"
)

// Requires are the facts that a [Detector] reads.
var Requires = rule.Facts{flows.Fact, changes.Fact, topology.Fact}

const (
	// maxFlows bounds the flows with a baseline, maxKinds the kinds of hit in one flow, and maxRuns the open and the closed runs.
	maxFlows, maxKinds, maxRuns = 10_000, 4, 4_000
	// memory is about how many of a flow's latest operations make its baseline.
	memory = 2_000
	// odds is how much likelier a hit is within a run.
	odds = 10
	// certain is a score that chance reaches in about one of a thousand runs. A run also ends that far below its peak.
	certain = 7
	// maxIdle ends a run whose flow has fallen silent. A log shows no successes, so there it is shorter.
	maxIdle, maxLoggedIdle = 2 * time.Minute, 5 * time.Second
)

// Detector follows the flows of one rule. S is what the rule keeps for a flow, and F for a run. Both are copied by assignment.
type Detector[S, F any] struct {
	pass     *rule.Pass
	changes  *changes.Changes
	topology *topology.Topology
	flows    *bounded.Recent[flows.Key, *Flow[S, F]]
	open     *bounded.Table[*Run[F], *Run[F]]
	closed   []*Run[F]
	dropped  bool
}

// NewDetector needs a pass that has the facts of [Requires].
func NewDetector[S, F any](p *rule.Pass) *Detector[S, F] {
	d := &Detector[S, F]{
		pass: p, changes: changes.Fact.Of(p), topology: topology.Fact.Of(p),
		flows: bounded.NewRecent[flows.Key, *Flow[S, F]](maxFlows), open: bounded.New[*Run[F], *Run[F]](maxRuns),
	}
	rule.Settle(p, d.open, func(r *Run[F]) bool { return p.Since(r.Last) > maxIdle }, d.close)
	p.RelyOn(d)
	return d
}

// Overflowed reports whether runs were forgotten that might have made a finding.
func (d *Detector[S, F]) Overflowed() bool { return d.dropped }

// Flow is the baseline of a flow.
type Flow[S, F any] struct {
	State S
	// good counts the operations that were no hit, up to about [memory]. firstGood and lastGood are when those were asked.
	good                float32
	firstGood, lastGood time.Time
	tracks              []*track[F]
}

// track follows one kind of hit in a flow.
type track[F any] struct {
	kind mongo.Code
	// hits counts those that were in no lasting run, over the same time as the flow's good operations.
	hits float32
	run  *Run[F]
}

// Flow returns the flow under a key.
func (d *Detector[S, F]) Flow(key flows.Key) *Flow[S, F] {
	const refresh = 64
	f, known := d.flows.Get(key)
	if !known {
		f = new(Flow[S, F])
	}
	if !known || int(f.good)%refresh == refresh-1 {
		d.flows.Put(key, f)
	}
	return f
}

// Known is [Detector.Flow] for a report, which must change nothing.
func (d *Detector[S, F]) Known(key flows.Key) *Flow[S, F] {
	if f, known := d.flows.Get(key); known {
		return f
	}
	return new(Flow[S, F])
}

// Good counts an operation that is no hit.
func (d *Detector[S, F]) Good(f *Flow[S, F], asked time.Time) {
	if f.good == 0 {
		f.firstGood = asked
	}
	f.good, f.lastGood = f.good+1, asked
	for _, t := range f.tracks {
		if t.run != nil && !t.run.miss() {
			d.close(t.run)
		}
	}
	if f.good >= memory {
		f.good /= 2
		for _, t := range f.tracks {
			t.hits /= 2
		}
	}
}

// Hit is an operation of the kind that a rule looks for.
type Hit struct {
	// Kind tells apart the hits of a flow that make separate runs.
	Kind mongo.Code
	// Asked and Ended are the operation's start and end.
	Asked history.Sighting
	Ended time.Time
	// Namespace is zero on an encrypted connection. Shape is as the request spells it.
	Namespace mongo.Namespace
	Shape     []byte
	// The share of such hits that counts as usual is the flow's own, held between Least and Most.
	Least, Most float64
	// Striking is set on a hit that needs no others to be out of the ordinary.
	Striking bool
	Describe func() rule.Note
}

// Hit counts a hit, and returns its run for the rule to update the figures.
func (d *Detector[S, F]) Hit(f *Flow[S, F], h Hit) *Run[F] {
	t := d.track(f, h.Kind)
	if t.run != nil && h.Asked.Conn.Logged() && h.Asked.Time.Sub(t.run.Last) > maxLoggedIdle {
		d.close(t.run)
	}
	if t.run == nil {
		d.Adopt(f, d.Begin(f, h))
	}
	d.open.Put(t.run, t.run)
	t.run.Add(d.pass, h)
	return t.run
}

// Begin returns an empty run that would start with a hit. The detector does not follow it unless it adopts it.
func (d *Detector[S, F]) Begin(f *Flow[S, F], h Hit) *Run[F] {
	var hits float64
	if i := f.find(h.Kind); i >= 0 {
		hits = float64(f.tracks[i].hits)
	}
	before := hits + float64(f.good)
	r := &Run[F]{
		Kind: h.Kind, First: h.Asked, Namespace: h.Namespace, Shape: string(h.Shape),
		Before: int64(before), Usual: hits / max(1, before), Change: d.changeBefore(f, h),
	}
	usual := min(h.Most, max(h.Least, (hits+1)/(before+2)))
	raised := odds * usual / (1 + (odds-1)*usual)
	r.gain, r.loss = math.Log(raised/usual), math.Log((1-usual)/(1-raised))
	return r
}

// Adopt makes a run the open one of its flow.
func (d *Detector[S, F]) Adopt(f *Flow[S, F], r *Run[F]) {
	r.track = d.track(f, r.Kind)
	r.track.run = r
	d.open.Put(r, r)
}

// Forget ends a flow's runs and its baseline.
func (d *Detector[S, F]) Forget(f *Flow[S, F]) {
	for _, t := range f.tracks {
		if t.run != nil {
			d.close(t.run)
		}
	}
	*f = Flow[S, F]{}
}

func (f *Flow[S, F]) find(kind mongo.Code) int {
	return slices.IndexFunc(f.tracks, func(t *track[F]) bool { return t.kind == kind })
}

func (d *Detector[S, F]) track(f *Flow[S, F], kind mongo.Code) *track[F] {
	if i := f.find(kind); i >= 0 {
		return f.tracks[i]
	}
	if len(f.tracks) == maxKinds {
		if oldest := f.tracks[0].run; oldest != nil {
			d.close(oldest)
		}
		f.tracks = slices.Delete(f.tracks, 0, 1)
	}
	f.tracks = append(f.tracks, &track[F]{kind: kind})
	return f.tracks[len(f.tracks)-1]
}

// changeBefore finds the latest change that can have caused a hit: one that is still running, that came just
// before, or that came a little earlier if nothing of the flow has gone well since.
func (d *Detector[S, F]) changeBefore(f *Flow[S, F], h Hit) *changes.Change {
	const just, earlier = 10 * time.Second, 5 * time.Minute
	return d.changes.Latest(h.Asked.Conn.Server().Deployment(), h.Ended, func(c *changes.Change) bool {
		if c.Kind == changes.Unlock || !c.Reaches(h.Namespace) {
			return false
		}
		// What was sent while the operation waited can be the cause only of its error, and only if it ends others' work.
		if c.At.Time.After(h.Asked.Time) && (h.Kind == 0 || c.Kind == changes.Account || c.Kind == changes.Parameter) {
			return false
		}
		if c.Ended.IsZero() {
			return true
		}
		// Applications create their indexes as they start, which is no change to the work that follows.
		older := f.good > 0 && f.firstGood.Before(c.At.Time)
		if c.Command == "createIndexes" && !older {
			return false
		}
		ago := h.Asked.Time.Sub(c.Ended)
		return ago < just || ago < earlier && older && f.lastGood.Before(c.Ended)
	})
}

func (d *Detector[S, F]) close(r *Run[F]) {
	d.open.Delete(r)
	if r.Span() < Lasts || !r.stands() {
		r.track.hits += float32(r.Hits)
	}
	r.track.run, r.track = nil, nil
	if !r.stands() {
		return
	}
	d.closed = append(d.closed, r)
	if len(d.closed) > maxRuns {
		d.prune()
	}
}

// prune keeps the runs of the episodes that took longest, and has the runs of the last minute wait for their episode.
func (d *Detector[S, F]) prune() {
	episodes := gather(d.closed)
	rank := func(e *Episode[F]) time.Duration {
		if d.pass.Since(e.Last) < time.Minute {
			return e.Span() + Lasts
		}
		return e.Span()
	}
	slices.SortStableFunc(episodes, func(a, b *Episode[F]) int { return int((rank(b) - rank(a)).Milliseconds()) })
	d.closed = nil
	for _, e := range episodes {
		room := min(len(e.Runs), maxRuns/2-len(d.closed))
		d.closed = append(d.closed, e.Runs[:room]...)
		d.dropped = d.dropped || room < len(e.Runs) && e.Span() >= Lasts
	}
}
