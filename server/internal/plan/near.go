package plan

import (
	"slices"

	"github.com/mongosleuth/mongosleuth/internal/bsonx"
	"github.com/mongosleuth/mongosleuth/internal/mongo"
	"github.com/mongosleuth/mongosleuth/server/internal/errs"
	"github.com/mongosleuth/mongosleuth/server/internal/geo"
	"github.com/mongosleuth/mongosleuth/server/internal/query"
)

// Near is how the index of a plan's one scan gives documents by their distance.
type Near struct {
	// Clause is the $near as the index answers it.
	Clause query.NearClause
	index  *Index
	// field is the position of the one with the geometry.
	field int
	// prefixes are the values that the query allows the fields before it, or nil if it allows whole ranges.
	prefixes []Range
}

// Divisible reports whether the entries of a span can be read on their own. If not, those of the whole scan must be.
func (n *Near) Divisible() bool { return n.prefixes != nil }

// Ranges returns where the entries of a span are.
func (n *Near) Ranges(s geo.Span) []Range { return intervals{ofSpan(s)}.within(n.prefixes) }

// Cell reads the cell in an entry's key.
func (n *Near) Cell(key []byte) uint64 { return n.index.cellOf(key, n.field) }

// ErrNoGeoIndex is the error for a $near that no index can serve.
var ErrNoGeoIndex = noPlan("unable to find index for $geoNear query")

// near plans a filter that has a $near.
func (q *Query) near(candidates []Candidate) (Plan, error) {
	hinted := -1
	switch {
	case slices.ContainsFunc(q.Filter.Clauses(), query.HoldsText):
		if _, err := q.text(candidates); errs.CodeOf(err) == mongo.IndexNotFound {
			return Plan{}, err
		}
		return Plan{}, errs.New(mongo.BadValue, "text and geoNear not allowed in same query")
	case bsonx.Has(bsonx.Nested(q.Hint), "$natural") || q.sortsNaturally():
		return Plan{}, errs.New(mongo.BadValue, "$near is not allowed with a $natural hint, a $natural sort or a tailable cursor")
	case q.isHinted():
		if hinted = q.hinted(candidates); hinted < 0 {
			return Plan{}, errUnknownHint
		}
	}
	if q.isBounded() {
		return Plan{}, errs.Unsupported("min and max with $near")
	}
	best, highest, refusal := Plan{}, -1, ErrNoGeoIndex
	for at, c := range candidates {
		if c.Index.Geo == nil || c.Index.Hidden || hinted >= 0 && at != hinted {
			continue
		}
		if p, score, err := q.nearBy(c, at, hinted >= 0); score > highest {
			best, highest, refusal = p, score, err
		}
	}
	return best, refusal
}

// nearBy plans a $near on one index. The score is -1 if that cannot serve it.
func (q *Query) nearBy(c Candidate, at int, hinted bool) (_ Plan, score int, err error) {
	ix := c.Index
	n := &Near{index: ix, field: slices.Index(ix.Geo.Paths, q.Near.Path)}
	n.Clause.Path = q.Near.Path
	n.Clause.Near, err = ix.Geo.Serve(q.Near.Near)
	if n.field < 0 || !ix.Geo.Spatial[n.field] || n.Clause.Near == nil {
		return Plan{}, -1, nil
	}
	fields, covered, led := q.geoBounds(q.Filter.Clauses(), c)
	switch {
	case !covered || n.field > 0 && !led && !hinted:
		return Plan{}, -1, nil
	case n.field > 0 && !led:
		// MongoDB then reads the whole index, and pays no heed to distances.
		return Plan{Scans: []Scan{{Candidate: at, Ranges: wholeIndex}}, Sorted: q.Sort == nil, Dedupe: true}, 0, nil
	}
	ranges, score := ix.ranges(fields[:n.field])
	// Each field that has only single values adds that much, and a unique index more.
	if score %= scoreUnique; score == n.field*scorePoints {
		n.prefixes = ranges
	} else {
		score = 0
	}
	if n.Divisible() && !ix.Geo.IsFlat() {
		score += 2
	} else if n.Divisible() {
		score++
	}
	return Plan{Scans: []Scan{{Candidate: at, Ranges: ranges}}, Sorted: q.Sort == nil, Near: n}, score, err
}

// NearPath returns the field that a $geoNear without a key is about: that of the only 2d index, or else of the only 2dsphere index.
func NearPath(candidates []Candidate) (string, error) {
	for _, kind := range []string{"2d", "2dsphere"} {
		var paths []string
		for _, c := range candidates {
			if ix := c.Index; ix.Kind == kind && ix.Geo != nil {
				paths = append(paths, ix.Geo.Paths[slices.Index(ix.Geo.Spatial, true)])
			}
		}
		if len(paths) > 1 {
			return "", errs.New(mongo.IndexNotFound, "There is more than one %s index; unsure which to use for $geoNear", kind)
		}
		if len(paths) == 1 {
			return paths[0], nil
		}
	}
	return "", errs.New(mongo.IndexNotFound, "$geoNear requires a 2d or 2dsphere index, but none were found")
}
