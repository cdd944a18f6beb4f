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
	type figures struct{ partial bool }
	found := rule.NewDraft[figures](c.Pass)
	for _, event := range c.staged.Events() {
		for i := range event.Writes {
			w := &event.Writes[i]
			at, seen := c.staged.Asked(w)
			if w.Fate != rehearsal.Lost || !seen {
				continue
			}
			f := found.Add(rule.From(at.Conn).In(mongo.ParseNamespace(w.Namespace)), at, func() rule.Note {
				return rule.Note{Text: fmt.Sprintf("%s on %s is acknowledged, and later undone", w.Action, w.Namespace), Values: rule.Named("_id", captured.Of(w.ID))}
			})
			f.partial = f.partial || event.Unlisted > 0
		}
	}
	for g := range found.All {
		s.Add(g.Where, &g.Tally, rule.Verdict{
			Severity: finding.Error, Cause: "undone", Metrics: rule.Metrics{"proven": float64(g.Count)},
			Summary: fmt.Sprintf("%s%s that %s was told had succeeded %s gone. The primary acknowledged %s before a majority had %[5]s, and another member took over.",
				words.When(g.Figures.partial, "At least "), words.Counted(g.Count, "write"), words.Client(g.Client, g.Application),
				words.Verb(g.Count, "is", "are"), words.Verb(g.Count, "it", "them")),
			Advice: `Write with w: "majority".`,
		})
	}
}

func (c witness) Gap() rule.Gap {
	for _, event := range c.staged.Events() {
		if event.Unlisted > 0 {
			return rule.Overflow()
		}
	}
	return rule.Gap{}
}
