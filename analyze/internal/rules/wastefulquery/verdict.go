package wastefulquery

import (
	"fmt"
	"strings"
	"time"

	"github.com/mongosleuth/mongosleuth/analyze/finding"
	"github.com/mongosleuth/mongosleuth/analyze/internal/indexing"
	"github.com/mongosleuth/mongosleuth/analyze/internal/rule"
	"github.com/mongosleuth/mongosleuth/internal/words"
)

func (w *waste) sortedBy() string {
	return strings.Join(w.key.Names(func(f indexing.Field) bool { return f.Use == indexing.Sorting }), ", ")
}

// detail tells a collection's queries apart, as in "by status, sort by total".
func (w *waste) detail() string {
	kind := w.cause
	switch w.cause {
	case poorIndex:
		kind = ""
	case sorts:
		kind = "sort by " + w.sortedBy()
	}
	return words.Join(", ", w.key.By(), kind)
}

// deed is what one operation does.
func (w *waste) deed() string {
	switch {
	case w.cause == skips:
		return "skips " + words.Counted(w.skip, "document")
	case w.examined == 0:
		return "has a regular expression that no index can bound"
	}
	return fmt.Sprintf("examines %s to return %s", words.Whole(float64(w.examined)), words.Whole(float64(w.returned))) +
		words.When(w.cause == sorts, " sorted in memory")
}

func (c *checker) verdict(g *rule.Group[figures], removal indexing.Removal) rule.Verdict {
	f := &g.Figures
	w, each := &f.worst, f.took/time.Duration(g.Count)
	why, advice := w.explain()
	v := rule.Verdict{
		Severity: finding.Warning, Cause: w.cause,
		Summary: words.Sentences(
			fmt.Sprintf("%s from %s %s about %s each.", words.Join(" ", words.Counted(g.Count, "operation"), w.key.By()), f.Clients(),
				words.Verb(g.Count, "takes", "take"), words.Duration(each)),
			why),
		Advice:  advice,
		Metrics: rule.Metrics{"seconds": f.took.Seconds()},
	}
	if each < c.Duration(wasteSlow) && !c.Reached(w.examined/2, wasteDocuments) {
		v.Severity = finding.Info // Only a lowered slowms logs these.
	}
	if w.cause == poorIndex || w.cause == sorts {
		v.Summary = words.Sentences(v.Summary, removal.Sentence())
		v.Advice = words.Sentences(v.Advice, words.When(w.hinted, "The query's hint must allow it."))
	}
	if w.examined > 0 {
		v.Metrics["examined"], v.Metrics["returned"] = float64(w.examined), float64(w.returned)
	}
	return v
}

func (w *waste) explain() (why, advice string) {
	examined, returned := words.Whole(float64(w.examined)), words.Whole(float64(w.returned))
	advice = fmt.Sprintf("Create an index such as %s.", w.key)
	if w.key.Within(w.used) {
		advice = "That index has the query's fields already. Run explain, and look for $ne, $nin, $or, arrays, mixed sort directions or another collation."
	}
	switch w.cause {
	case skips:
		why = fmt.Sprintf("They skip up to %s, all of which the server goes through first.", words.Counted(w.skip, "document"))
		key := w.key
		if w.sortedBy() == "" {
			key = key.SortedByID()
		}
		return why, fmt.Sprintf("Page by range instead: ask for what follows the last page's sort key, with an index such as %s.", key)
	case regex:
		why = fmt.Sprintf("Their regular expression on %s is unanchored or ignores case, so no index can bound it%s.",
			words.Listed(w.key.Patterns()), words.When(w.examined > 0, ", and up to %s entries are examined", examined))
		return why, fmt.Sprintf("Begin it with ^ and match a lower-case copy of the field, with an index such as %s. For words, use a text index.", w.key)
	case sorts:
		return fmt.Sprintf("They examine up to %s documents and sort them by %s in memory%s.", examined, w.sortedBy(),
			words.When(w.used != nil, ", since the index %s does not give that order", w.used)), advice
	}
	return fmt.Sprintf("They use the index %s, and still examine up to %s entries to return %s.", w.used, examined, returned), advice
}
