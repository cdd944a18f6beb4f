// Package plan decides how a query reads a collection: which index, which
// parts of it, and whether that yields the order asked for. It holds no data.
package plan

import (
	"bytes"
	"slices"
	"strings"

	"github.com/mongosleuth/mongosleuth/internal/bsonx"
	"github.com/mongosleuth/mongosleuth/server/internal/collation"
	"github.com/mongosleuth/mongosleuth/server/internal/order"
	"github.com/mongosleuth/mongosleuth/server/internal/query"
	"github.com/mongosleuth/mongosleuth/server/internal/text"
)

// maxRanges stops the values of several $in from being multiplied out.
const maxRanges = 1024

// Query is what a plan is chosen for. Every field may be zero.
type Query struct {
	Filter *query.Filter
	Sort   *order.Sort
	// Hint is an index's name or key pattern, or {$natural: ±1}.
	Hint bsonx.Value
	// Min and Max are the options of find.
	Min, Max bsonx.Doc
	Collator bsonx.Collator
	// Near is the $near of the filter.
	Near *query.NearClause
}

// Candidate is an index as it stands in one version of a collection.
type Candidate struct {
	Index    *Index
	Multikey order.Multikey
}

// Scan is the ranges to read, in order, of the candidate at that position.
type Scan struct {
	Candidate int
	Ranges    []Range
	// Keeps, if set, says which entries in the ranges can lead to a match.
	Keeps func(key []byte) bool
}

// Plan finds every document that may match. The filter must still be applied.
type Plan struct {
	// Scans is empty for a scan of the whole collection.
	Scans []Scan
	// Reverse asks for the ranges, or the collection, to be read backwards.
	Reverse bool
	// Sorted says that documents come in the order asked for.
	Sorted bool
	// Dedupe says that a document may come more than once.
	Dedupe bool
	// Contested says that MongoDB may pick another plan, and so find the documents in another order.
	Contested bool
	// Unbounded says that all the strings of an index are read, as for a regular expression without a prefix.
	Unbounded bool
	// Text is set where a $text is looked up. The first of Scans then has a range for each term.
	Text *text.Query
	// Near is set where documents are to come by their distance, and not as the scan gives them.
	Near *Near
}

// Choose picks a plan. Only a hint, Min, Max or a clause that needs an index can make it fail.
func Choose(q Query, candidates []Candidate) (Plan, error) {
	if q.Near != nil {
		return q.near(candidates)
	}
	if q.Filter.HasText() {
		return q.text(candidates)
	}
	return q.ordinary(candidates)
}

func (q *Query) ordinary(candidates []Candidate) (Plan, error) {
	if q.isDirected() {
		return q.directed(candidates)
	}
	best := q.best(q.Filter.Clauses(), candidates)
	if best.score <= scoreSorted {
		if scans := q.branches(candidates); scans != nil {
			return Plan{Scans: scans, Sorted: q.Sort == nil, Dedupe: true, Contested: true}, nil
		}
	}
	if best.score == 0 {
		return Plan{Sorted: q.Sort == nil}, nil
	}
	return q.planOf(best, candidates), nil
}

// MayServe reports whether MongoDB may serve some clauses from a hashed or a wildcard index, which is never chosen here.
func MayServe(clauses []query.Node, candidates []Candidate) bool {
	for _, c := range candidates {
		if ix := c.Index; !ix.Hidden && (ix.Kind == "hashed" || ix.Kind == "wildcard") {
			if first, _ := bsonx.First(ix.Key); tests(clauses, first) {
				return true
			}
		}
	}
	return false
}

// tests reports whether a clause at any depth is on a field of an index, which may be a wildcard.
func tests(clauses []query.Node, field string) bool {
	below, wild := strings.CutSuffix(field, "$**")
	return slices.ContainsFunc(clauses, func(n query.Node) bool {
		return tests(n.Children, field) || n.Path != "" && (n.Path == field || wild && strings.HasPrefix(n.Path+".", below))
	})
}

// access is one way to use one index.
type access struct {
	Scan
	score int
	// complete says that the index has every document that may match.
	complete        bool
	sorted, reverse bool
	unbounded       bool
	// rivalled says that another index could serve too.
	rivalled bool
}

// An access scores for each thing that it spares the query. MongoDB races its
// plans instead, which needs the data.
const (
	scoreSorted = 1
	scoreRange  = 2
	scorePoints = 4
	scoreUnique = 1 << 10
)

func (q *Query) planOf(a access, candidates []Candidate) Plan {
	return Plan{
		Scans: []Scan{a.Scan}, Reverse: a.reverse, Sorted: a.sorted || q.Sort == nil,
		Dedupe: candidates[a.Candidate].Multikey != 0, Contested: a.rivalled && a.score < scoreUnique, Unbounded: a.unbounded && !a.sorted,
	}
}

func (q *Query) best(clauses []query.Node, candidates []Candidate) access {
	var best access
	usable := 0
	for i, c := range candidates {
		if c.Index.Hidden || c.Index.Kind != "" && c.Index.Geo == nil {
			continue
		}
		if !q.mayScore(clauses, c.Index) {
			continue
		}
		if a := q.access(clauses, c); a.complete && a.score > 0 {
			if usable++; a.score > best.score {
				best, best.Candidate = a, i
			}
		}
	}
	best.rivalled = usable > 1
	return best
}

// mayScore is false for an ordinary index whose first field neither the sort nor a clause is on. Most indexes are such.
func (q *Query) mayScore(clauses []query.Node, ix *Index) bool {
	first := ix.pattern[0].Path
	if ix.Geo != nil || q.Sort != nil && (len(q.Sort.Parts) == 0 || q.Sort.Parts[0].Path == first) {
		return true
	}
	for i := range clauses {
		if n := &clauses[i]; n.Path == first || len(n.Children) > 0 {
			return true
		}
	}
	return false
}

// branches looks for an $or whose branches can each use an index.
func (q *Query) branches(candidates []Candidate) []Scan {
	unsorted := Query{Collator: q.Collator}
	for _, clause := range q.Filter.Clauses() {
		var scans []Scan
		if clause.Op == query.Or && every(clause.Children, func(branch query.Node) bool {
			a := unsorted.best([]query.Node{branch}, candidates)
			scans = append(scans, a.Scan)
			return a.score > 0
		}) {
			return scans
		}
	}
	return nil
}

func (q *Query) access(clauses []query.Node, c Candidate) access {
	ix := c.Index
	if ix.Geo != nil {
		return q.geoAccess(clauses, c)
	}
	f := field{collator: ix.Collator, foreign: !collation.Same(ix.Collator, q.Collator)}
	covered := f.impliesPartial(clauses, ix)
	var room [4]bounds
	fields, present, arrayUsed := room[:0], false, false
	for i, part := range ix.pattern {
		f.path, f.multikey = part.Path, c.Multikey>>i&1 == 1
		b := f.all(clauses, f.path, !f.multikey)
		present = present || b.present
		if f.multikey && arrayUsed {
			b = bounds{} // Its clause may pass on another element than the earlier field's.
		}
		fields, arrayUsed = append(fields, b), arrayUsed || f.multikey
	}
	a := access{complete: covered && (present || !ix.Sparse)}
	a.Ranges, a.score = ix.ranges(fields)
	a.unbounded = slices.ContainsFunc(fields[0].intervals, func(i interval) bool {
		return bytes.Equal(i.Low, allTexts.Low) && bytes.Equal(i.High, allTexts.High)
	})
	if q.Sort != nil && !f.foreign {
		if a.sorted, a.reverse = c.sorts(q.Sort.Parts, fields); a.sorted {
			a.score += scoreSorted
		}
	}
	return a
}

var allTexts = ofRanks(bsonx.TypeString, bsonx.TypeString)

var wholeIndex = []Range{{High: []byte{0xff}}}

// ranges combines the values of the leading fields with the bounds of the next one.
func (ix *Index) ranges(fields []bounds) (ranges []Range, score int) {
	ranges = wholeIndex
	for i, b := range fields {
		if !b.known || len(ranges) > 1 && len(ranges)*len(b.intervals) > maxRanges {
			return ranges, score
		}
		if ix.pattern[i].Descending {
			b.intervals = b.descending()
		}
		if ranges = b.within(ranges); !b.allPoints() {
			return ranges, score + scoreRange
		}
		score += scorePoints
	}
	if ix.Unique {
		score += scoreUnique
	}
	return ranges, score
}

// sorts reports whether reading the index gives an order, and if so whether backwards.
func (c Candidate) sorts(parts order.Pattern, fields []bounds) (sorted, reverse bool) {
	directed := false
	for i, have := range c.Index.pattern {
		if len(parts) == 0 {
			break
		}
		fixed := len(fields[i].intervals) == 1 && fields[i].allPoints()
		switch opposite := parts[0].Descending != have.Descending; {
		case c.Multikey>>i&1 == 1:
			return false, false
		case parts[0].Path == have.Path && (fixed || !directed || opposite == reverse):
			if parts = parts[1:]; !directed {
				reverse, directed = opposite, !fixed
			}
		case !fixed:
			return false, false
		}
	}
	return len(parts) == 0, reverse && len(parts) == 0
}
