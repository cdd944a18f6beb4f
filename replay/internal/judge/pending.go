package judge

import (
	"slices"

	"github.com/mongosleuth/mongosleuth/internal/mongo"
	"github.com/mongosleuth/mongosleuth/replay/internal/match"
	"github.com/mongosleuth/mongosleuth/replay/outcome"
)

// Bounds on the differences that wait for later replies. Past them, the oldest is decided.
// The size leaves out the few kilobytes that each short message shares with others, and keeps in use.
const (
	maxPending     = 10_000
	maxPendingSize = 32 << 20
)

// pending is a difference that counts unless other writers show, or the dump proves to be off in a way that explains it.
type pending struct {
	played
	out outcome.Outcome
}

func (p *pending) size() int { return len(p.Body) + len(p.Recorded) + len(p.result.Reply) }

// explainStart returns the reason why the starting data explains a difference that nothing else does.
// If only later replies can tell, it makes the step provisional.
func (j *Judge) explainStart(p *played) outcome.Reason {
	s, d := &j.start, p.result.Difference
	first := slices.IndexFunc(p.touched, j.inherited)
	if !s.unsure() || first < 0 {
		return outcome.None
	}
	known, named := j.documents(p.Step, p.touched[first]), p.named()
	if named != nil && !p.Query().Skips && !slices.ContainsFunc(named, known.unsure) {
		return outcome.None
	}
	recorded, replayed, counted := p.counts()
	switch {
	case s.Learned || s.off && j.drifts(p):
		return j.lack(p.touched[first])
	case s.off || named != nil || p.listsCatalog() || counted && max(recorded-replayed, replayed-recorded) > s.reached:
	case d.Kind == match.Failure && p.Code != mongo.DuplicateKey && mongo.CodeOf(p.result.Reply) != mongo.DuplicateKey:
	case slices.ContainsFunc(p.touched, func(c *collection) bool { return j.inherited(c) && s.blame(c) }):
		return s.earlier.reason
	}
	p.provisional = s.mayBeOff() && !p.listsCatalog()
	return outcome.None
}

// drifts reports whether writes like those of the capture, between the dump and the capture, could cause a step's difference.
func (j *Judge) drifts(p *played) bool {
	if p.listsCatalog() {
		return false
	}
	// A getMore does not show its query, and a request on a view shows only a part.
	return p.named() != nil || p.Command == "getMore" || p.Views != nil || slices.ContainsFunc(p.touched, func(c *collection) bool {
		return c.drift.removed || len(c.expiries) > 0 || c.drift.mentions(p.Body) || c.drift.names(p.result.Difference.Path)
	})
}

// Emit appends the outcome of the step that was settled last, unless that is provisional. It may append an earlier one instead.
func (j *Judge) Emit(outcomes []outcome.Outcome, out outcome.Outcome) []outcome.Outcome {
	if !j.current.provisional && !j.current.alone || out.Verdict != outcome.Differed {
		return append(outcomes, out)
	}
	held := &pending{j.current, out}
	held.Keep()
	held.touched, held.written = slices.Clone(held.touched), nil
	j.pending, j.pendingSize = append(j.pending, held), j.pendingSize+held.size()
	for len(j.pending) > maxPending || j.pendingSize > maxPendingSize {
		outcomes = append(outcomes, j.decide())
	}
	return outcomes
}

// Flush appends the outcomes that were provisional, once all steps are settled.
func (j *Judge) Flush(outcomes []outcome.Outcome) []outcome.Outcome {
	for i := range j.oplogs {
		j.oplogs[i].end()
	}
	for len(j.pending) > 0 {
		outcomes = append(outcomes, j.decide())
	}
	return outcomes
}

// decide gives the final verdict on the oldest pending difference.
func (j *Judge) decide() outcome.Outcome {
	p := j.pending[0]
	j.pending[0] = nil
	j.pending, j.pendingSize = j.pending[1:], j.pendingSize-p.size()
	switch {
	case p.alone && j.othersWrite(p.Deployment) != outcome.None:
		p.out.Verdict, p.out.Reason = outcome.Unverifiable, outcome.OtherWriters
	case p.provisional && j.start.off && (j.drifts(&p.played) || !j.start.near()):
		p.out.Verdict, p.out.Reason = outcome.Unverifiable, outcome.DumpOff
	}
	return p.out
}
