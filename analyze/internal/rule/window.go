package rule

import (
	"time"

	"github.com/mongosleuth/mongosleuth/history"
	"github.com/mongosleuth/mongosleuth/internal/mongo"
)

// A fault that began before --since may still be active after it. So a tally holds the cases from before the window
// until one comes inside it, and they are reported if the verdict is Lasting or their times are stretched into the window.

// early reports whether a sighting is left out only for coming before the window.
func (p *Pass) early(at history.Sighting, ns mongo.Namespace) bool {
	since, bounded := p.run.settings.Selection.Since.Time()
	if !bounded || !at.Time.Before(since) {
		return false
	}
	at.Time = since
	return p.SelectedAt(at, ns)
}

// SelectedSoFar reports whether a sighting is selected, or would be but for --since. What it shows may still hold in the window.
func (p *Pass) SelectedSoFar(at history.Sighting, ns mongo.Namespace) bool {
	return p.SelectedAt(at, ns) || p.early(at, ns)
}

// since is the start of the window, or the zero time.
func (p *Pass) since() time.Time {
	if since, bounded := p.run.settings.Selection.Since.Time(); bounded {
		return since
	}
	return time.Time{}
}

// Past reports whether all the cases came before --since, and nothing has shown them to go on.
func (t *Tally) Past() bool { return t.Count > 0 && t.Times.Last.Before(t.awaits) }

// admit readies the tally for cases that are past until awaits, which is zero for cases in the window.
// It reports whether they count. The first case in the window replaces those that are past.
func (t *Tally) admit(awaits time.Time) bool {
	if !awaits.IsZero() {
		if t.Count == 0 {
			t.awaits = awaits
		}
		return !t.awaits.IsZero()
	}
	if t.Past() {
		*t = Tally{}
	}
	t.awaits = time.Time{}
	return true
}

// admit is [Tally.admit] for a group, whose figures go with its cases.
func (g *Group[F]) admit(awaits time.Time) bool {
	if awaits.IsZero() && g.Past() {
		g.Figures = *new(F)
	}
	return g.Tally.admit(awaits)
}

// place says where a case stands to the selection, for admit.
func (p *Pass) place(at history.Sighting, ns mongo.Namespace) (awaits time.Time, ok bool) {
	if p.SelectedAt(at, ns) {
		return time.Time{}, true
	}
	return p.since(), p.early(at, ns)
}

// AddUntil is [Groups.Add] for a case whose end is known, or zero if it has none. It counts if any of it lies in the window.
func (gs Groups[F]) AddUntil(w Where, at history.Sighting, end time.Time, describe func() Note) *F {
	if !gs.pass.SelectedSoFar(at, w.Namespace) || !end.IsZero() && Later(at.Time, end).Before(gs.pass.since()) {
		return new(F)
	}
	return gs.add(w, at, time.Time{}, describe)
}
