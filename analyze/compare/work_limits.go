package compare

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	"github.com/mongosleuth/mongosleuth/analyze/compare/internal/work"
	"github.com/mongosleuth/mongosleuth/decode/wire"
	"github.com/mongosleuth/mongosleuth/internal/words"
)

// overlap counts how far two runs can be held against each other.
type overlap struct {
	// earlier counts the shapes of the earlier run. Of those, the later has common, and has no new shape in place of missing.
	earlier, common, missing int
	// searching counts the later run's shapes that have a plan, and planless those whose plans cannot be compared.
	searching, planless int
	// unanswered is how many more of the later run's shapes have no reply than have one.
	unanswered int
}

func overlapOf(shapes []*work.Shape) (o overlap) {
	for _, s := range shapes {
		was, is := &s.Before, &s.After
		if was.Calls > 0 {
			o.earlier++
		}
		switch {
		case is.Calls == 0:
			o.missing++
			continue
		case was.Calls == 0:
			o.missing--
		default:
			o.common++
		}
		if is.Statements == 0 {
			o.unanswered++
		} else {
			o.unanswered--
		}
		if s.Text != "insert" {
			o.searching++
			if is.Searches.Statements == 0 || was.Calls > 0 && was.Searches.Statements == 0 {
				o.planless++
			}
		}
	}
	return o
}

// noteLimitsOfWork says what the two runs do not show.
func (r *Result) noteLimitsOfWork(before, after *digest, runs work.Runs) {
	o := overlapOf(runs.Shapes)
	damaged := func(w wire.Warning) bool { return w.Code == "truncated-file" || w.Code == "corrupt-file" }
	switch {
	case runs.Sampled:
	case o.common == 0 && o.earlier > 0:
		r.Unjudged = cmp.Or(r.Unjudged, fmt.Sprintf("%s has none of the queries and writes of %s", after.Name, before.Name))
	case o.unanswered > 0:
		r.Unjudged = cmp.Or(r.Unjudged, after.Name+" lacks the replies to most shapes")
	case o.missing > 0 && slices.ContainsFunc(after.warnings, damaged):
		r.Unjudged = cmp.Or(r.Unjudged, fmt.Sprintf("%s is cut short, and lacks %s of %s", after.Name, words.Counted(o.missing, "shape"), before.Name))
	case 3*o.missing > o.earlier:
		r.Unchecked = append(r.Unchecked, fmt.Sprintf("%s lacks %d of the %d shapes of %s.", after.Name, o.missing, o.earlier, before.Name))
	}
	for _, d := range []*digest{before, after} {
		switch {
		case d.sampled():
			r.Unchecked = append(r.Unchecked, d.Name+" shows only slow operations, so calls, documents and bytes are not compared.")
		case len(d.cutShort) > 0:
			r.Unchecked = append(r.Unchecked, fmt.Sprintf("%s has requests that are cut short, so the work of %s is compared only in part.",
				d.Name, words.Listed(slices.Sorted(maps.Keys(d.cutShort)))))
		}
		if d.revision == 0 {
			d.tooOld = append(d.tooOld, "plans", "the size of writes", "the later batches of cursors")
		}
	}
	if 2*o.planless > o.searching && min(before.revision, after.revision) > 0 {
		r.Unchecked = append(r.Unchecked, fmt.Sprintf("The plans of %d of %s are not known: they need a run that creates its indexes, --dump, or the server's log.",
			o.planless, words.Counted(o.searching, "shape")))
	}
}
