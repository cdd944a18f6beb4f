// Package staged has the bundled server's own account of the faults that it has staged, and of the writes that they affected.
package staged

import (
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
		if effect := op.Exchange().Effect; effect != nil && effect.Doubtful {
			s.asked.Put(effect.Request, op.Asked())
		}
	})
	return s
}

// KnowsRollbacks reports whether the input is that of a bundled set with several members, which accounts for every rollback.
func (s *Staged) KnowsRollbacks() bool { return s.server != nil && s.server.Members() > 1 }

// Events are the faults so far.
func (s *Staged) Events() []rehearsal.Event {
	if s.server == nil {
		return nil
	}
	return s.server.Rehearsed()
}

// Asked returns the request that made a write.
func (s *Staged) Asked(w *rehearsal.Write) (history.Sighting, bool) { return s.asked.Get(w.Request) }

// RolledBack reports whether the changes of a request, by the number of its effect, are known to be undone.
func (s *Staged) RolledBack(request uint64) bool {
	return s.server != nil && s.server.RolledBack(request)
}
