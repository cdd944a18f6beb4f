package plan

import (
	"bytes"
	"slices"

	"github.com/mongosleuth/mongosleuth/internal/bsonx"
	"github.com/mongosleuth/mongosleuth/internal/mongo"
	"github.com/mongosleuth/mongosleuth/server/internal/collation"
	"github.com/mongosleuth/mongosleuth/server/internal/errs"
	"github.com/mongosleuth/mongosleuth/server/internal/order"
)

func (q *Query) isHinted() bool {
	return q.Hint.Type == bsonx.TypeString || bsonx.Filled(bsonx.Nested(q.Hint))
}

func (q *Query) isBounded() bool { return bsonx.Filled(q.Min) || bsonx.Filled(q.Max) }

func (q *Query) sortsNaturally() bool { return q.Sort != nil && q.Sort.Natural != 0 }

// isDirected reports whether the query itself says how it is to be read.
func (q *Query) isDirected() bool {
	return q.isHinted() || q.isBounded() || q.sortsNaturally()
}

var errUnknownHint = errs.New(mongo.BadValue, "hint provided does not correspond to an existing index")

// hinted returns the position of the index that the hint names, or -1.
func (q *Query) hinted(candidates []Candidate) int {
	return slices.IndexFunc(candidates, func(c Candidate) bool {
		named := q.Hint.Type == bsonx.TypeString && c.Index.Name == bsonx.Text(q.Hint)
		return !c.Index.Hidden && (named || bsonx.Equal(q.Hint, bsonx.Document(c.Index.Key), nil))
	})
}

func (q *Query) directed(candidates []Candidate) (Plan, error) {
	natural := bsonx.Get(bsonx.Nested(q.Hint), "$natural")
	switch {
	case q.isBounded() && !q.isHinted():
		return Plan{}, errs.New(51173, "When using min()/max() a hint of which index to use must be provided")
	case natural.Type != bsonx.TypeMissing || q.sortsNaturally():
		return q.natural(natural)
	}
	at := q.hinted(candidates)
	if at < 0 {
		return Plan{}, errUnknownHint
	}
	c := candidates[at]
	switch {
	case c.Index.Kind != "" && q.isBounded():
		return Plan{}, errs.Unsupported("min and max on a " + c.Index.Kind + " index")
	case c.Index.Text != nil && c.Index.Text.Version > 1:
		return Plan{Scans: []Scan{{Candidate: at, Ranges: wholeIndex}}, Dedupe: true, Sorted: q.Sort == nil}, nil
	case c.Index.Kind != "" && c.Index.Geo == nil:
		return Plan{Sorted: q.Sort == nil}, nil
	case !q.isBounded():
		a := q.access(q.Filter.Clauses(), c)
		a.Candidate = at
		return q.planOf(a, candidates), nil
	}
	if !collation.Same(c.Index.Collator, q.Collator) && (mayHoldText(q.Min) || mayHoldText(q.Max)) {
		return Plan{}, errIncompatibleBounds
	}
	a := q.access(nil, c)
	between, err := c.Index.between(q.Min, q.Max)
	a.Scan = Scan{Candidate: at, Ranges: []Range{between}}
	return q.planOf(a, candidates), err
}

// natural plans a scan of the collection in the direction of a $natural hint or sort.
func (q *Query) natural(hint bsonx.Value) (Plan, error) {
	direction, _ := bsonx.ExactInt(hint)
	sorted := q.Sort == nil || q.Sort.Natural != 0
	if !q.isHinted() {
		direction = int64(q.Sort.Natural)
	}
	if direction != 1 && direction != -1 || q.isBounded() || q.Sort != nil && sorted && int64(q.Sort.Natural) != direction {
		return Plan{}, errs.New(mongo.BadValue, "$natural must be 1 or -1, agree between hint and sort, and come without min and max")
	}
	return Plan{Reverse: direction < 0, Sorted: sorted}, nil
}

var errIncompatibleBounds = errs.New(51174, "The index chosen is not compatible with min/max")

// mayHoldText reports whether any field is of a type that a collation affects.
func mayHoldText(bound bsonx.Doc) bool {
	return slices.ContainsFunc(bsonx.Values(bound), func(v bsonx.Value) bool { return v.Type == bsonx.TypeString || bsonx.Nested(v) != nil })
}

// between is the range of find's min and max options.
func (ix *Index) between(lowest, above bsonx.Doc) (Range, error) {
	r := wholeIndex[0]
	for _, end := range []struct {
		fields bsonx.Doc
		key    *[]byte
	}{{lowest, &r.Low}, {above, &r.High}} {
		if !bsonx.Filled(end.fields) {
			continue
		}
		if !ix.hasFields(end.fields) {
			return r, errIncompatibleBounds
		}
		*end.key = ix.pattern.AppendKey(nil, bsonx.Values(end.fields), ix.Collator)
	}
	if bytes.Compare(r.Low, r.High) >= 0 {
		return r, errs.New(51175, "The value provided for min() does not come before the value provided for max() in the hinted index")
	}
	return r, nil
}

func (ix *Index) hasFields(doc bsonx.Doc) bool {
	return slices.EqualFunc(ix.pattern, bsonx.Names(doc), func(part order.Part, name string) bool { return part.Path == name })
}
