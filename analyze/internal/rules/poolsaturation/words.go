package poolsaturation

import (
	"fmt"

	"github.com/mongosleuth/mongosleuth/analyze/finding"
	"github.com/mongosleuth/mongosleuth/analyze/internal/rule"
	"github.com/mongosleuth/mongosleuth/internal/words"
)

func (c *checker) verdict(g *rule.Group[figures]) rule.Verdict {
	s := &g.Figures.worst
	client := words.Client(s.client.Address(), s.client.Application())
	v := rule.Verdict{
		Severity: finding.Info, Cause: s.cause,
		Metrics: rule.Metrics{"seconds": g.Figures.total.Seconds(), "connections": float64(s.size), "longest_operation_seconds": s.longest.Seconds()},
	}
	full := fmt.Sprintf("All %d connections of %s were busy for %s%s, and it opened no more.",
		s.size, client, words.Duration(s.length), words.When(g.Count > 1, " in the longest of %d episodes", g.Count))
	change := words.When(s.change != nil, "The change before it: %s.", s.change)
	v.Story = []rule.Moment{{At: s.began, Text: fmt.Sprintf("all %d connections of %s are taken, and stay so for %s", s.size, client, words.Duration(s.length))}}
	if s.cause == stalled {
		v.Summary = words.Sentences(full, fmt.Sprintf("That is an effect: %s held up its ordinary work.", s.culprit), change)
		v.Advice = "Mend the stall. Neither the pool nor any one query is at fault."
		return v
	}
	effect := "The input shows no other work of its that had to wait."
	if s.starved {
		v.Severity = finding.Warning
		effect = "Its other calls had to wait in the driver, where a capture cannot see them time out" +
			words.When(s.during < s.usual/2, ": those that reached the server fell from %s a second to %s", rate(s.usual), rate(s.during)) + "."
	}
	holders := fmt.Sprintf("%s held %s, for up to %s each.", c.shapeOf(s.top), part(s.share), words.Duration(s.longest))
	if s.cause == blocked {
		holders, v.Advice = fmt.Sprintf("They were waiting for %s.", s.blocker), "Shorten that transaction. More connections would only wait for it too."
	}
	v.Summary = words.Sentences(full, holders, effect, change)
	return v
}

func (c *checker) shapeOf(h holder) string {
	const longest = 160
	return h.namespace.String() + " " + words.Cut(c.Settings().Generalize(h.shape, h.namespace.String()), longest)
}

func part(share float64) string {
	if share > 0.95 {
		return "them"
	}
	return words.Percent(share) + " of them"
}

func rate(perSecond float64) string {
	if perSecond >= 10 || perSecond == 0 {
		return words.Whole(perSecond)
	}
	return fmt.Sprintf("%.1f", perSecond)
}
