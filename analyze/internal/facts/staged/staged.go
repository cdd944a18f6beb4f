// Package staged has the bundled server's own account of the faults that it has staged, and of the writes that they affected.
//
// In a rehearsal the rules run as usual, and under lag a single stale-read is a warning. Findings that tell only of the
// outage are accepted if they lie within an event or the 11 seconds after it.
package staged

import (
	"iter"
	"slices"
	"time"

	"github.com/mongosleuth/mongosleuth/analyze/internal/rule"
	"github.com/mongosleuth/mongosleuth/history"
	"github.com/mongosleuth/mongosleuth/internal/bounded"
	"github.com/mongosleuth/mongosleuth/server"
	"github.com/mongosleuth/mongosleuth/server/rehearsal"
)

// Fact is the account so far. It is empty unless the input is the bundled server's traffic.
var Fact = &rule.Fact[*Staged]{Name: "staged", Start: start}

// Staged is the state of [Fact]. The server runs a little ahead of the events, so it may list a write that has no sighting yet.
type Staged struct {
	server *server.Server
	// asked holds the requests that the server lists, or may come to.
	asked *bounded.Recent[uint64, history.Sighting]
}

func start(p *rule.Pass) *Staged {
	s := &Staged{server: p.Settings().Served}
	if s.server == nil {
		return s
	}
	s.asked = bounded.NewRecent[uint64, history.Sighting](2 * rehearsal.MaxListed)
	rule.On(p, rule.Ended, func(op *history.Op) {
		if effect := op.Exchange().Effect; effect != nil && (effect.Listed || effect.AtRisk) && effect.Request != 0 {
			s.asked.Put(effect.Request, op.Asked())
		}
	})
	return s
}

// KnowsRollbacks reports whether the input is that of a bundled set with several members, which accounts for every rollback.
func (s *Staged) KnowsRollbacks() bool { return s.server != nil && s.server.Members() > 1 }

// Faults are the events so far, without their writes.
func (s *Staged) Faults() []rehearsal.Event {
	if s.server == nil {
		return nil
	}
	return s.server.Faults()
}

// Events are those so far, with their writes.
func (s *Staged) Events() []rehearsal.Event {
	if s.server == nil {
		return nil
	}
	return s.server.Rehearsed()
}

// WithFate iterates over the writes of all events that have a fate, with their requests.
func (s *Staged) WithFate(fate rehearsal.Fate) iter.Seq2[*rehearsal.Write, history.Sighting] {
	return func(yield func(*rehearsal.Write, history.Sighting) bool) {
		for _, event := range s.Events() {
			for i := range event.Writes {
				w := &event.Writes[i]
				if at, seen := s.Asked(w); seen && w.Fate == fate && !yield(w, at) {
					return
				}
			}
		}
	}
}

// Overflowed reports whether some writes did not fit into the account.
func (s *Staged) Overflowed() bool {
	return slices.ContainsFunc(s.Faults(), func(e rehearsal.Event) bool { return e.Unlisted > 0 })
}

// Asked returns the request that made a write.
func (s *Staged) Asked(w *rehearsal.Write) (history.Sighting, bool) { return s.asked.Get(w.Request) }

// Lagged reports whether a staged lag was under way at some time from one to another.
func (s *Staged) Lagged(from, to time.Time) bool {
	return slices.ContainsFunc(s.Faults(), func(e rehearsal.Event) bool {
		return e.Kind == rehearsal.Lag && !to.Before(e.Start) && (e.End.IsZero() || from.Before(e.End))
	})
}
