package writerolledback

import (
	"fmt"

	"github.com/mongosleuth/mongosleuth/analyze/captured"
	"github.com/mongosleuth/mongosleuth/analyze/finding"
	"github.com/mongosleuth/mongosleuth/analyze/internal/facts/staged"
	"github.com/mongosleuth/mongosleuth/analyze/internal/rule"
	"github.com/mongosleuth/mongosleuth/internal/mongo"
	"github.com/mongosleuth/mongosleuth/internal/words"
	"github.com/mongosleuth/mongosleuth/server/rehearsal"
)

// witness takes the bundled replica set's word for what it has undone, and so needs no proof from the traffic.
type witness struct {
	*rule.Pass
	staged *staged.Staged
}

func (c witness) Report(s *rule.Sheet) {
	found, partial := rule.NewDraft[struct{}](c.Pass), c.staged.Overflowed()
	for w, at := range c.staged.WithFate(rehearsal.Lost) {
		found.Add(rule.From(at.Conn).In(mongo.ParseNamespace(w.Namespace)), at, func() rule.Note {
			return rule.Note{Text: fmt.Sprintf("%s on %s is taken for done, and is not there", w.Action, w.Namespace), Values: rule.Named("_id", captured.Of(w.ID))}
		})
	}
	for g := range found.All {
		s.Add(g.Where, &g.Tally, rule.Verdict{
			Severity: finding.Error, Cause: "undone", Metrics: rule.Metrics{"proven": float64(g.Count)},
			Summary: fmt.Sprintf("%s%s that %s took for done %s gone. It did not wait for a majority to have %s, and the primary changed.",
				words.When(partial, "At least "), words.Counted(g.Count, "write"), words.Client(g.Client, g.Application),
				words.Verb(g.Count, "is", "are"), words.Verb(g.Count, "it", "them")),
			Advice: `Write with w: "majority".`,
		})
	}
}

func (c witness) Gap() rule.Gap {
	if c.staged.Overflowed() {
		return rule.Overflow()
	}
	return rule.Gap{}
}
