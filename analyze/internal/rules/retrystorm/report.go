package retrystorm

import (
	"fmt"
	"time"

	"github.com/mongosleuth/mongosleuth/analyze/finding"
	"github.com/mongosleuth/mongosleuth/analyze/internal/rule"
	"github.com/mongosleuth/mongosleuth/internal/words"
)

type figures struct {
	fastest  float64
	loops    int64
	prospect prospect
}

func (c *checker) count(into rule.Groups[figures], r *run) {
	if c.isStorm(r) {
		f := into.Merge(r.where, &r.tally)
		f.fastest, f.loops, f.prospect = max(f.fastest, r.perSecond()), f.loops+1, r.prospect
	}
}

func (c *checker) Report(s *rule.Sheet) {
	const patience = 10 * time.Second // longer than an election
	draft := c.groups.Draft()
	for _, r := range c.runs.All() {
		if !s.Settled || c.Since(r.first) >= patience {
			c.count(draft, r)
		}
	}
	for _, r := range c.hopeless.All() {
		c.count(draft, r)
	}
	for g := range draft.All {
		f := g.Figures
		outlook := "It never succeeds."
		if f.prospect.incurable() {
			outlook = "No retry can cure that error" + words.When(f.prospect == deadToken, ": the stream cannot be resumed from its token") + "."
		}
		s.Add(g.Where, &g.Tally, rule.Verdict{
			Severity: finding.Warning,
			Summary: fmt.Sprintf("The same request (%s) fails %s%s, up to %s a second. %s",
				g.Detail, words.Counted(g.Count, "time"), words.When(f.loops > 1, " in %d loops", f.loops), words.Rate(f.fastest), outlook),
			Advice:  f.prospect.advice(),
			Metrics: rule.Metrics{"peak_per_second": f.fastest, "loops": float64(f.loops)},
		})
	}
}
