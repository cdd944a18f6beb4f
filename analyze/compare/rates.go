package compare

import (
	"cmp"
	"maps"
	"math"
	"slices"
)

const (
	// largeRatio is how far a rate must move to matter.
	largeRatio = 1.5
	// beyondNoise is how many standard deviations it must move to be believed.
	beyondNoise = 3
)

// exposure is a count of events, and the time or operations in which they fell.
type exposure struct{ events, in float64 }

// trend compares two rates. If they were equal, each event would fall on either
// side in proportion to its exposure, so the count on one side is binomial.
func trend(before, after exposure) Change {
	if before.in <= 0 || after.in <= 0 {
		return Inconclusive
	}
	share, events := after.in/(before.in+after.in), before.events+after.events
	deviations := (after.events - events*share) / math.Sqrt(events*share*(1-share))
	was, is := before.events/before.in, after.events/after.in
	switch {
	case deviations >= beyondNoise && is >= largeRatio*was:
		return Worse
	case deviations <= -beyondNoise && was >= largeRatio*is:
		return Better
	default:
		return Same
	}
}

// byOrder is the change of something bad that fell, stayed or rose, as [cmp.Compare] says.
func byOrder(order int) Change { return [...]Change{Better, Same, Worse}[order+1] }

// subject is what a row is about. Each kind of row fills the fields that it is matched by.
type subject struct{ namespace, application, name string }

// subjects returns the keys of both maps, in a fixed order.
func subjects[V any](before, after map[subject]V) []subject {
	all := slices.AppendSeq(slices.Collect(maps.Keys(before)), maps.Keys(after))
	slices.SortFunc(all, func(a, b subject) int {
		return cmp.Or(cmp.Compare(a.namespace, b.namespace), cmp.Compare(a.name, b.name), cmp.Compare(a.application, b.application))
	})
	return slices.Compact(all)
}

// entry returns the value under key, which it first makes if there is none.
func entry[V any](m map[subject]*V, key subject) *V {
	if m[key] == nil {
		m[key] = new(V)
	}
	return m[key]
}

// worstFirst sorts rows by their change, and otherwise keeps their order.
func worstFirst[R interface{ rank() int }](rows []R) []R {
	slices.SortStableFunc(rows, func(a, b R) int { return cmp.Compare(a.rank(), b.rank()) })
	return rows
}

func (v Verdict) rank() int {
	if v.Regression {
		return -1
	}
	return slices.Index(byAlarm, v.Change)
}
