package render

import (
	"fmt"
	"slices"
	"strings"

	"github.com/mongosleuth/mongosleuth/analyze/captured"
	"github.com/mongosleuth/mongosleuth/analyze/compare"
	"github.com/mongosleuth/mongosleuth/internal/words"
)

// The items that fit on one screen, or into a pull request's comment.
const (
	shortRegressions = 10
	shortAsides      = 3
	shortLimits      = 4
)

// layoutRegressions gives the verdict and its reasons, which is all of a short comparison and the top of a full one.
func layoutRegressions(p *page, r *compare.Result) {
	p.title = "No regression"
	if n := len(r.Regressions); n > 0 {
		p.title = words.Counted(n, "regression")
	} else if r.Unjudged != "" {
		p.title = "No verdict: " + r.Unjudged
	}
	p.subtitle = "Before: " + describeSide(r.Before) + ". After: " + describeSide(r.After) + "."
	listSome(p, "", r.Regressions, shortRegressions)
	if p.short {
		regressed := slices.DeleteFunc(slices.Clone(r.Replies), func(reply compare.Reply) bool { return !reply.Regression })
		listSome(p, "First differences", firstDifferences(regressed), shortAsides)
		layoutFixes(p, r.Findings)
		p.say("Also", otherChanges(r))
	}
	listSome(p, "Accepted", r.Accepted, shortAsides)
	listSome(p, "Not judged", r.Unchecked, shortLimits)
	if p.short {
		listSome(p, "Warnings", briefWarnings(r), shortAsides)
	}
}

// layoutFixes gives the advice of the first rules whose findings regressed.
func layoutFixes(p *page, rows []compare.Finding) {
	var advised []string
	for _, f := range rows {
		if f.Regression && len(advised) < shortAsides && !slices.Contains(advised, f.Rule) {
			advised = append(advised, f.Rule)
			p.say("Fix for "+f.Rule, firstSentence(f.Advice)+".")
		}
	}
}

// listSome adds a list, of which a short page shows at most so many items.
func listSome(p *page, label string, items []string, most int) {
	if p.short && len(items) > most {
		items = append(slices.Clone(items[:most-1]), fmt.Sprintf("… and %d more, which --full shows.", len(items)-most+1))
	}
	p.list(label, items)
}

func describeSide(run compare.Run) string {
	length := words.When(run.Seconds > 0, "%s, ", words.Duration(words.Seconds(run.Seconds)))
	return fmt.Sprintf("%s (%s%s)", run.Name, length, words.Counted(run.Operations, "operation"))
}

// otherChanges sums up the rows that are neither unchanged nor a regression.
func otherChanges(r *compare.Result) string {
	var fixed, lesser []string
	for _, f := range r.Findings {
		switch {
		case f.Change == compare.Fixed || f.Change == compare.Better:
			fixed = append(fixed, fmt.Sprintf("%s is %s", f.Rule, f.Change))
		case (f.Change == compare.New || f.Change == compare.Worse) && !f.Regression && !f.Accepted:
			lesser = append(lesser, fmt.Sprintf("%s is %s (%s)", f.Rule, f.Change, f.Severity))
		}
	}
	few := func(phrases []string) string {
		return words.FirstFew(slices.Compact(slices.Sorted(slices.Values(phrases))), shortAsides)
	}
	shapes := func(change compare.Change, says string) string {
		return counting(r.Shapes, "shape", says, func(s compare.Shape) bool {
			// A bare command, such as getMore, is no news.
			return s.Change == change && !s.Regression && !s.Accepted && strings.Contains(s.Shape, " ")
		})
	}
	text := words.Join("; ", few(lesser), few(fixed),
		counting(r.Work, "shape", "with far less work", func(w compare.Work) bool { return w.Change == compare.Better }),
		shapes(compare.Worse, "slower"), shapes(compare.Appeared, "new"), shapes(compare.Vanished, "gone"),
		counting(r.Validators, "validator", "otherwise changed", func(v compare.Validator) bool { return !v.Regression && !v.Accepted }),
		counting(r.Errors, "error", "new, as tests or chance may cause", func(e compare.Error) bool { return e.Change == compare.Appeared }),
		counting(r.Indexes, "index", "otherwise changed", func(i compare.Index) bool { return !i.Regression && !i.Accepted }))
	return words.When(text != "", "%s. --full has the tables.", text)
}

func counting[R any](rows []R, noun, says string, counts func(R) bool) string {
	n := 0
	for _, row := range rows {
		if counts(row) {
			n++
		}
	}
	return words.When(n > 0, "%s %s", words.Counted(n, noun), says)
}

// showsPseudonym looks in the lists, which is where a short comparison can have one.
func (p *page) showsPseudonym() bool {
	return slices.ContainsFunc(p.blocks, func(b block) bool { return b.List != nil && slices.ContainsFunc(b.List.Items, captured.HasPseudonym) })
}

// briefWarnings has the first sentence of each, without those that only say that a capture began in mid-life.
func briefWarnings(r *compare.Result) (brief []string) {
	for _, w := range r.Warnings {
		if w.Code != "mid-stream" {
			brief = append(brief, firstSentence(w.Message)+".")
		}
	}
	return brief
}
