package indexing

import (
	"fmt"

	"github.com/mongosleuth/mongosleuth/analyze/internal/rule"
	"github.com/mongosleuth/mongosleuth/history"
	"github.com/mongosleuth/mongosleuth/internal/bounded"
	"github.com/mongosleuth/mongosleuth/internal/bsonx"
	"github.com/mongosleuth/mongosleuth/internal/words"
)

// Relayed reports whether a shard's log gives the plan of a query that another server sent. That is an
// application's work which a mongos has passed on, unless a primary has only mirrored it to a secondary.
func Relayed(op *history.Op) bool {
	return op.Conn().Internal() && op.Work() != nil && op.Work().Plan != "" && !bsonx.Has(op.Request().Body, "mirrored")
}

// Senders are the clients of a group's queries, which may be routers.
type Senders struct {
	parties rule.Parties
	relayed bool
	// application is the first that a router has named. several is set once it has named another.
	application string
	several     bool
}

// Add takes a query.
func (s *Senders) Add(op *history.Op) {
	s.parties.Add(op.Conn())
	if !op.Conn().Internal() {
		return
	}
	name := bsonx.Text(bsonx.Path(op.Request().Body, "$client.application.name"))
	if !s.relayed {
		s.relayed, s.application = true, bounded.Clip(name)
	}
	s.several = s.several || name != s.application
}

// Clients is a list such as "10.0.0.5 (billing)" or "billing through the mongos at 10.0.0.9".
func (s *Senders) Clients() string {
	switch {
	case !s.relayed:
		return s.parties.Clients()
	case s.application == "":
		return "the mongos at " + s.parties.Clients()
	}
	return fmt.Sprintf("%s%s through the mongos at %s", s.application, words.When(s.several, " and others"), s.parties.Clients())
}

// Groups counts the queries that a mongos has passed on apart from the rest, since an input can show each on both its sides.
type Groups[F any] struct{ direct, relayed rule.Groups[F] }

// NewGroups returns groups that last for the whole analysis.
func NewGroups[F any](p *rule.Pass) Groups[F] {
	return Groups[F]{rule.NewGroups[F](p), rule.NewGroups[F](p)}
}

// Add is [rule.Groups.Add] for a query.
func (gs Groups[F]) Add(w rule.Where, op *history.Op, describe func() rule.Note) *F {
	if op.Conn().Internal() {
		return gs.relayed.Add(w, op.Asked(), describe)
	}
	return gs.direct.Add(w, op.Asked(), describe)
}

// All iterates over the groups. Of one that both sides show, it gives the side with more cases.
func (gs Groups[F]) All(yield func(*rule.Group[F]) bool) {
	relayed := map[rule.Where]*rule.Group[F]{}
	for g := range gs.relayed.All {
		relayed[g.Where] = g
	}
	for g := range gs.direct.All {
		if twin := relayed[g.Where]; twin != nil && twin.Count > g.Count {
			continue
		}
		delete(relayed, g.Where)
		if !yield(g) {
			return
		}
	}
	for g := range gs.relayed.All {
		if relayed[g.Where] != nil && !yield(g) {
			return
		}
	}
}
