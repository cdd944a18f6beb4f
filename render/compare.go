package render

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/mongosleuth/mongosleuth/analyze"
	"github.com/mongosleuth/mongosleuth/analyze/compare"
	"github.com/mongosleuth/mongosleuth/internal/words"
)

func layoutComparison(p *page, r *compare.Result) {
	layoutRegressions(p, r)
	if p.short {
		return
	}
	layoutWorkChanges(p, r.Work)
	layoutFindingChanges(p, r.Findings)
	layoutWarnings(p, r.Warnings)
	layoutReplyChanges(p, r.Replies)
	layoutErrorChanges(p, r.Errors)
	layoutIndexChanges(p, r.Indexes)
	layoutValidatorChanges(p, r.Validators)
	layoutShapeChanges(p, r.Shapes)
	layoutClientRates(p, r.Clients)
}

func verdict(v compare.Verdict) cell {
	c := text(string(v.Change))
	switch {
	case v.Regression:
		c.Tone = toneError
	case v.Accepted:
		c.Text = "accepted"
	case v.Change == compare.New || v.Change == compare.Worse:
		c.Tone = toneWarning
	case v.Change == compare.Fixed || v.Change == compare.Better:
		c.Tone = toneGood
	}
	return c
}

var (
	changeColumn = column{Title: "Change"}
	beforeColumn = column{Title: "Before", Numeric: true}
	afterColumn  = column{Title: "After", Numeric: true}
)

func layoutWorkChanges(p *page, rows []compare.Work) {
	columns := []column{changeColumn, {Title: "Kind"}, {Title: "Namespace"}, {Title: "Shape", Code: true}, beforeColumn, afterColumn}
	addTableSection(p, "Work", columns, rows, func(w compare.Work) []cell {
		amount := func(n float64) cell {
			if w.Kind == analyze.CostlyShape {
				return cell{Text: words.Percent(n), Order: n}
			}
			return cell{Text: words.Whole(n), Order: n}
		}
		return []cell{verdict(w.Verdict), text(string(w.Kind)), text(w.Namespace), text(w.Shape), amount(w.Before), amount(w.After)}
	})
}

func layoutFindingChanges(p *page, rows []compare.Finding) {
	amount := func(a compare.Amount) cell {
		if a.PerSecond > 0 {
			return rate(a.PerSecond)
		}
		return count(a.Count)
	}
	columns := []column{changeColumn, {Title: "Finding"}, {Title: "Where"}, beforeColumn, afterColumn}
	addTableSection(p, "Findings", columns, rows, func(f compare.Finding) []cell {
		where := cmp.Or(strings.TrimSpace(f.Application+" "+f.Namespace), f.Subject)
		return []cell{verdict(f.Verdict), text(f.Rule), text(where), amount(f.Before), amount(f.After)}
	})
	for _, f := range fitting(p, rows) {
		alarming := f.Change == compare.New || f.Change == compare.Worse
		if alarming || f.Note != "" {
			p.item(fmt.Sprintf("%s %s: %s", f.Change, f.Rule, f.Subject), verdict(f.Verdict).Tone, "")
		}
		if alarming {
			p.say("", f.Summary)
			p.say("Fix", f.Advice)
		}
		p.say("Note", f.Note)
	}
}

func layoutErrorChanges(p *page, rows []compare.Error) {
	columns := []column{changeColumn, {Title: "Code"}, {Title: "Namespace"}, beforeColumn, afterColumn}
	addTableSection(p, "Errors", columns, rows, func(e compare.Error) []cell {
		return []cell{verdict(e.Verdict), text(fmt.Sprint(e.Code, " ", e.Name)), text(e.Namespace), count(e.Before), count(e.After)}
	})
}

func layoutShapeChanges(p *page, rows []compare.Shape) {
	columns := []column{
		changeColumn, {Title: "Shape", Code: true},
		{Title: "Count before", Numeric: true, Optional: true}, {Title: "Count after", Numeric: true, Optional: true},
		{Title: "p50 before", Numeric: true}, {Title: "p50 after", Numeric: true},
		{Title: "p95 before", Numeric: true, Optional: true}, {Title: "p95 after", Numeric: true, Optional: true},
	}
	addTableSection(p, "Query shapes and their latency", columns, rows, func(s compare.Shape) []cell {
		shape := s.Namespace + " " + s.Shape
		if !p.roomy {
			shape = briefShape(s.Namespace, s.Shape)
		}
		return []cell{
			verdict(s.Verdict), text(shape), count(s.Before.Count), count(s.After.Count),
			sampled(s.Before.P50, s.Before.Samples), sampled(s.After.P50, s.After.Samples),
			sampled(s.Before.P95, s.Before.Samples), sampled(s.After.P95, s.After.Samples),
		}
	})
	if slices.ContainsFunc(rows, func(s compare.Shape) bool { return s.Change == compare.Inconclusive }) {
		p.say("", "Inconclusive: too few samples or too much noise, or no slower than the rest of the run explains.")
	}
}

func layoutClientRates(p *page, rows []compare.Client) {
	columns := []column{{Title: "Application"}, {Title: "Operations", Numeric: true}, {Title: "New connections", Numeric: true}, {Title: "Logins", Numeric: true}}
	addTableSection(p, "Clients, before → after", columns, rows, func(c compare.Client) []cell {
		cells := []cell{text(c.Application)}
		was, is := rateCells(c.Before), rateCells(c.After)
		for i := range was {
			cells = append(cells, cell{Text: was[i].Text + " → " + is[i].Text, Order: is[i].Order})
		}
		return cells
	})
}

func rateCells(r *compare.Rates) [3]cell {
	if r == nil {
		return [3]cell{unknown, unknown, unknown}
	}
	return [3]cell{rate(r.Operations), rate(r.Connections), rate(r.Logins)}
}
