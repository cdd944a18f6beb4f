package burst

import (
	"time"

	"github.com/mongosleuth/mongosleuth/analyze/finding"
	"github.com/mongosleuth/mongosleuth/analyze/internal/facts/changes"
	"github.com/mongosleuth/mongosleuth/analyze/internal/rule"
	"github.com/mongosleuth/mongosleuth/history"
	"github.com/mongosleuth/mongosleuth/internal/mongo"
)

// Lasts is about five seconds, less the pauses of a flow at both ends. What goes on for that long is a warning.
const Lasts = 4500 * time.Millisecond

// slack is how far a run may reach beyond the finding that accounts for it.
const slack = 5 * time.Second

// Run is a stretch of one flow with many hits of one kind.
type Run[F any] struct {
	Kind      mongo.Code
	Namespace mongo.Namespace
	Shape     string
	// First is the earliest hit's request, and Last the latest hit's end.
	First history.Sighting
	Last  time.Time
	// Good counts the flow's other operations between the hits.
	Hits, Good int64
	// Usual is the share of such hits among the operations Before the run.
	Before int64
	Usual  float64
	// Change came just before the run. It may be nil.
	Change  *changes.Change
	Figures F

	tally    rule.Tally
	track    *track[F]
	striking bool
	// A hit adds gain to score, and another operation takes loss. trailing counts those since the latest hit.
	gain, loss, score, peak float64
	trailing                int64
}

// Add counts a hit.
func (r *Run[F]) Add(p *rule.Pass, h Hit) {
	r.Hits, r.Good, r.trailing = r.Hits+1, r.Good+r.trailing, 0
	r.score += r.gain
	r.peak, r.striking = max(r.peak, r.score), r.striking || h.Striking
	if h.Asked.Time.Before(r.First.Time) {
		r.First = h.Asked
	}
	r.Last = rule.Later(r.Last, h.Ended)
	r.tally.Add(p, h.Asked, h.Namespace, h.Describe)
	if r.tally.Count > 0 && p.SelectedSoFar(h.Asked, h.Namespace) {
		r.tally.Times.Stretch(h.Ended)
	}
}

// selected reports whether the user asked to see any of the run.
func (r *Run[F]) selected() bool { return r.tally.Count > 0 && !r.tally.Past() }

// miss counts an operation that is no hit, and reports whether the run goes on.
func (r *Run[F]) miss() bool {
	r.score -= r.loss
	r.trailing++
	return r.score > max(0, r.peak-certain)
}

// stands reports whether chance does not explain the run. A flow's first hits stand, since each of many quiet flows may have only one.
func (r *Run[F]) stands() bool {
	const rare = 0.02
	return r.peak >= certain || r.Usual == 0 && r.Good == 0 || r.striking && r.Usual < rare
}

// Span is the time from the first hit's start to the last one's end.
func (r *Run[F]) Span() time.Duration { return r.Last.Sub(r.First.Time) }

// Share is the part of the run's operations that are hits.
func (r *Run[F]) Share() float64 { return float64(r.Hits) / float64(r.Hits+r.Good) }

// Risen reports whether hits are far more common in the run than its flow had shown them to be.
func (r *Run[F]) Risen() bool {
	before := float64(r.Before)
	usual := (r.Usual*before + 1) / (before + 2)
	return r.Share()*(1-usual) >= odds*usual*(1-r.Share()) && r.Share()-usual >= 0.05 && usual < 0.3
}

// During reports whether a finding was under way through the run, give or take a few seconds.
func (r *Run[F]) During(f *finding.Finding) bool {
	return r.BeganDuring(f) && r.Last.Before(f.Last.Add(slack))
}

// BeganDuring is [Run.During] for the run's beginning alone.
func (r *Run[F]) BeganDuring(f *finding.Finding) bool {
	return r.First.Time.After(f.First.Add(-slack)) && r.First.Time.Before(f.Last.Add(slack))
}

// OfClient reports whether a finding is about the run's client, or about no one client.
func (r *Run[F]) OfClient(f *finding.Finding) bool {
	return f.Client == "" || f.Client == r.First.Conn.Client().Address().String()
}

// InSet reports whether the run's server may belong to the replica set that is a finding's detail, or route to it.
func (r *Run[F]) InSet(f *finding.Finding) bool {
	server := r.First.Conn.Server().Member()
	return server.Role() != mongo.Standalone && (server.ReplicaSet() == "" || f.Detail == "" || server.ReplicaSet() == f.Detail)
}

// InNamespace reports whether a finding is about the run's namespace, or about no one namespace.
func (r *Run[F]) InNamespace(f *finding.Finding) bool {
	return f.Namespace == "" || f.Namespace == r.Namespace.String()
}
