package rule

import (
	"slices"
	"time"

	"github.com/mongosleuth/mongosleuth/analyze/captured"
	"github.com/mongosleuth/mongosleuth/analyze/finding"
	"github.com/mongosleuth/mongosleuth/analyze/internal/timeline"
	"github.com/mongosleuth/mongosleuth/decode/wire"
	"github.com/mongosleuth/mongosleuth/history"
	"github.com/mongosleuth/mongosleuth/internal/bounded"
	"github.com/mongosleuth/mongosleuth/internal/mongo"
)

const (
	// MaxFindings bounds the groups that one rule keeps.
	MaxFindings = 2_000
	// maxDrafted bounds the groups that last for one report.
	maxDrafted = 20_000
)

// Note is what the evidence says of one case.
type Note struct {
	Text    string
	Values  []finding.Value
	Related []wire.Position
}

// Named labels a captured value for a [Note]. It returns nil for an absent value.
func Named(name string, value captured.Value) []finding.Value {
	if value.IsZero() {
		return nil
	}
	return []finding.Value{{Name: name, Value: value}}
}

// Tally sums up the cases of one finding in constant space, apart from the evidence that was asked for.
type Tally struct {
	Count    int64
	Times    timeline.Timeline
	Evidence []finding.Evidence
	// unlisted is set if the decode command cannot list some case.
	unlisted bool
	nameless nameless
	// awaits is the start of the window, as long as every case has come before it.
	awaits time.Time
}

// Add counts a case if it is selected, and reports whether it is. The namespace may be zero.
// It calls describe only for a case that the evidence will list: the first few to come to light, and the earliest.
func (t *Tally) Add(p *Pass, at history.Sighting, ns mongo.Namespace, describe func() Note) bool {
	awaits, ok := p.place(at, ns)
	if !ok {
		return false
	}
	if t.admit(awaits) {
		t.add(p, at, describe)
	}
	return awaits.IsZero()
}

// AddSelected counts a case that the rule has found to be selected, as by another party to it.
func (t *Tally) AddSelected(p *Pass, at history.Sighting, describe func() Note) {
	t.admit(time.Time{})
	t.add(p, at, describe)
}

func (t *Tally) add(p *Pass, at history.Sighting, describe func() Note) {
	room := p.run.settings.Evidence
	if len(t.Evidence) == room && at.Time.Before(t.Times.First) {
		t.Evidence = t.Evidence[:room-1]
	}
	t.Count++
	t.Times.Add(at.Time)
	t.unlisted = t.unlisted || at.Conn.Logged() || at.Conn.Wire().Encrypted
	t.nameless.note(at.Conn)
	if len(t.Evidence) < room {
		t.Evidence = append(t.Evidence, describe().evidence(at))
	}
}

// Merge adds the cases of another tally.
func (t *Tally) Merge(p *Pass, other *Tally) {
	if other.Count == 0 {
		return
	}
	t.nameless.note(other.nameless.first)
	t.nameless.note(other.nameless.latest)
	t.Count, t.unlisted = t.Count+other.Count, t.unlisted || other.unlisted
	t.Times.Merge(&other.Times)
	t.Evidence = append(t.Evidence, other.Evidence[:min(len(other.Evidence), p.run.settings.Evidence-len(t.Evidence))]...)
}

func (n Note) evidence(at history.Sighting) finding.Evidence {
	e := finding.Evidence{
		Time: at.Time.UTC(), File: at.File, Frame: at.Frame, Connection: at.Conn.ID(), Logged: at.Conn.Logged(), Note: n.Text, Values: n.Values,
	}
	for _, place := range n.Related {
		if place.Frame != 0 {
			e.Related = append(e.Related, finding.Place{File: place.File, Frame: place.Frame})
		}
	}
	return e
}

// Group is the cases of one finding, with the rule's own figures for them. F must be safe to copy by assignment.
type Group[F any] struct {
	Where
	Tally
	Figures F
	// key is Where without a name that is only presumed.
	key Where
}

// Groups holds a rule's findings in the making.
type Groups[F any] struct {
	pass  *Pass
	table *bounded.Table[Where, *Group[F]]
}

// NewGroups returns groups that last for the whole analysis.
func NewGroups[F any](p *Pass) Groups[F] {
	return Groups[F]{p, NewTable[Where, *Group[F]](p, MaxFindings)}
}

// NewDraft returns groups that last for one report.
func NewDraft[F any](p *Pass) Groups[F] {
	return Groups[F]{p, bounded.New[Where, *Group[F]](maxDrafted)}
}

// Draft returns a copy, to which a report can add the cases that are still open.
func (gs Groups[F]) Draft() Groups[F] {
	draft := NewDraft[F](gs.pass)
	copies := map[*Group[F]]*Group[F]{}
	for w, g := range gs.table.All() {
		if copies[g] == nil {
			copied := *g
			copied.Evidence, copied.Times = slices.Clone(g.Evidence), g.Times.Clone()
			copies[g] = &copied
		}
		draft.table.Put(w, copies[g])
	}
	return draft
}

// Add counts a case in w's namespace, and returns its group's figures to be updated.
// For a case that is not selected, it returns figures that nothing reads.
func (gs Groups[F]) Add(w Where, at history.Sighting, describe func() Note) *F {
	return gs.AddIn(w.Namespace, w, at, describe)
}

// AddIn is [Groups.Add] for a case in a namespace by which the rule does not group.
func (gs Groups[F]) AddIn(ns mongo.Namespace, w Where, at history.Sighting, describe func() Note) *F {
	awaits, ok := gs.pass.place(at, ns)
	if !ok {
		return new(F)
	}
	return gs.add(w, at, awaits, describe)
}

func (gs Groups[F]) add(w Where, at history.Sighting, awaits time.Time, describe func() Note) *F {
	g := gs.ensure(w, at.Conn)
	if !g.admit(awaits) {
		return new(F)
	}
	g.add(gs.pass, at, describe)
	return &g.Figures
}

// Again notes that a case which was counted before has shown again. It returns nil if there is no such group.
func (gs Groups[F]) Again(w Where, at time.Time) *F {
	g := gs.find(w)
	if g == nil {
		return nil
	}
	g.Times.Stretch(at)
	return &g.Figures
}

// Merge counts cases that were tallied apart, and returns their group's figures as [Groups.Add] does.
func (gs Groups[F]) Merge(w Where, t *Tally) *F {
	if t.Count == 0 {
		return new(F)
	}
	var awaits time.Time
	if t.Past() {
		awaits = t.awaits
	}
	g := gs.ensure(w, t.nameless.latest)
	if !g.admit(awaits) {
		return new(F)
	}
	g.Merge(gs.pass, t)
	return &g.Figures
}

// Has reports whether a group has any case.
func (gs Groups[F]) Has(w Where) bool { return gs.table.Peek(w) != nil }

// All iterates over the groups, each under the name that its client is so far taken to have.
func (gs Groups[F]) All(yield func(*Group[F]) bool) {
	for w, g := range gs.table.All() {
		if w != g.key {
			continue
		}
		g.Where = g.nameless.name(w)
		if gs.table.Peek(g.Where) != nil {
			g.Where = w
		}
		if !yield(g) {
			return
		}
	}
}

// Settle hands each entry of a table of open cases to settle when it leaves: for lack of room, or at a tick once it is due.
// Entries must fall due in the table's order, which is that of last use.
func Settle[K comparable, V any](p *Pass, open *bounded.Table[K, V], due func(V) bool, settle func(V)) {
	open.Evicted = settle
	On(p, Tick, func(history.Event) {
		open.Expire(func(v V) bool {
			if !due(v) {
				return false
			}
			settle(v)
			return true
		})
	})
}
