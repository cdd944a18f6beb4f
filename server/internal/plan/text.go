package plan

import (
	"cmp"
	"encoding/binary"
	"math"
	"slices"
	"strings"

	"github.com/mongosleuth/mongosleuth/internal/bsonx"
	"github.com/mongosleuth/mongosleuth/internal/mongo"
	"github.com/mongosleuth/mongosleuth/server/internal/errs"
	"github.com/mongosleuth/mongosleuth/server/internal/order"
	"github.com/mongosleuth/mongosleuth/server/internal/query"
	"github.com/mongosleuth/mongosleuth/server/internal/text"
)

// defineText gives a text index the pattern of its keys: any prefix, a term, its score, and any suffix.
func (ix *Index) defineText() (err error) {
	flaw := ix.dropCollator()
	if ix.Text, err = text.NewIndex(ix.Document); err != nil {
		return cmp.Or(flaw, err)
	}
	ix.pattern = nil
	for path, v := range bsonx.Fields(ix.Text.Key) {
		ix.pattern = append(ix.pattern, order.Part{Path: path, Descending: bsonx.Clamp(v) < 0})
	}
	ix.tuples = ix.textTuples
	return flaw
}

func (ix *Index) termPosition() int {
	return slices.IndexFunc(ix.pattern, func(p order.Part) bool { return p.Path == text.TermField })
}

func (ix *Index) textTuples(doc bsonx.Doc, room int64, visit func([]bsonx.Value)) (order.Multikey, error) {
	at, tuple := ix.termPosition(), make([]bsonx.Value, len(ix.pattern))
	for i, part := range ix.pattern {
		if i == at || i == at+1 {
			continue
		}
		var single bool
		if tuple[i], single = part.Only(doc); !single {
			return 0, errs.New(mongo.CannotBuildIndexKeys, "Field '%s' of text index contains an array", part.Path)
		}
	}
	// More terms than this are sure to take more than the room.
	scores, err := ix.Text.Scores(doc, int(min(max(room/KeyBytes(nil), 0)+1, math.MaxInt32)))
	if err != nil {
		return 0, err
	}
	for term, score := range scores {
		// The bits of a positive number order as it does, and a timestamp's key holds them unchanged.
		tuple[at], tuple[at+1] = bsonx.String(term), mongo.Stamp(math.Float64bits(score)).Value()
		visit(tuple)
	}
	return 1 << at, nil
}

// shownScore turns a score as a tuple holds it into a number.
func shownScore(v bsonx.Value) bsonx.Value { return bsonx.Value{Type: bsonx.TypeDouble, Data: v.Data} }

// Score reads the score in a key from the range of a term.
func (r Range) Score(key []byte) float64 {
	return math.Float64frombits(binary.BigEndian.Uint64(key[len(r.Low)+1:]))
}

// ErrNoTextIndex is the error for a $text on anything but a collection with a text index.
var ErrNoTextIndex = errs.New(mongo.IndexNotFound, "text index required for $text query")

func noPlan(why string) error { return errs.New(mongo.NoQueryExecutionPlans, "%s", why) }

// textPlanner plans a filter that has a $text.
type textPlanner struct {
	Query
	candidates []Candidate
	// at is the position of the text index.
	at   int
	plan Plan
}

func (q *Query) text(candidates []Candidate) (_ Plan, err error) {
	t := textPlanner{Query: Query{Collator: q.Collator}, candidates: candidates}
	if t.at = slices.IndexFunc(candidates, func(c Candidate) bool { return c.Index.Text != nil }); t.at < 0 {
		return Plan{}, ErrNoTextIndex
	}
	// MongoDB reads one term after the other, each from its best score down.
	t.plan = Plan{Reverse: true, Dedupe: true, Sorted: q.Sort == nil, Contested: true}
	clauses := q.Filter.Clauses()
	switch t.plan.Text, err = q.Filter.BindText(candidates[t.at].Index.Text); {
	case err != nil:
		return Plan{}, err
	case q.isHinted() || q.sortsNaturally():
		return Plan{}, errs.New(mongo.BadValue, "$text is not allowed with a hint, a $natural sort or a tailable cursor")
	case !slices.ContainsFunc(clauses, query.HoldsText):
		return q.ordinary(candidates)
	case q.isBounded():
		return Plan{}, noPlan("When using min()/max() a hint of which index to use must be provided")
	case candidates[t.at].Index.Hidden:
		return Plan{}, noPlan("need exactly one text index for $text query")
	}
	err = t.conjunction(clauses, nil)
	return t.plan, err
}

// conjunction adds scans for clauses that must all pass, and of which one holds the $text. Outer are those around them.
func (t *textPlanner) conjunction(clauses, outer []query.Node) error {
	at := slices.IndexFunc(clauses, query.HoldsText)
	if clauses[at].Op == query.Text {
		return t.terms(clauses, outer)
	}
	outer = slices.Concat(outer, clauses[:at], clauses[at+1:])
	for _, branch := range clauses[at].Children {
		if query.HoldsText(branch) {
			if err := t.conjunction(conjuncts(branch), outer); err != nil {
				return err
			}
		} else if !t.indexed(conjuncts(branch)) {
			return noPlan("the other clauses of an $or with $text have to be indexed as well")
		}
	}
	return nil
}

func conjuncts(n query.Node) []query.Node {
	if n.Op == query.And {
		return n.Children
	}
	return []query.Node{n}
}

// indexed adds scans for clauses without a $text, and reports whether there are indexes for them.
func (t *textPlanner) indexed(clauses []query.Node) bool {
	if a := t.best(clauses, t.candidates); a.score > 0 {
		t.plan.Scans = append(t.plan.Scans, a.Scan)
		return true
	}
	before := t.plan.Scans
	return slices.ContainsFunc(clauses, func(n query.Node) bool {
		t.plan.Scans = before
		return n.Op == query.Or && every(n.Children, func(branch query.Node) bool { return t.indexed(conjuncts(branch)) })
	})
}

// terms adds the scan of the text index, whose prefix the clauses must fix.
func (t *textPlanner) terms(clauses, outer []query.Node) error {
	ix := t.candidates[t.at].Index
	f, known := field{foreign: t.Collator != nil}, slices.Concat(clauses, outer)
	if !f.impliesPartial(known, ix) {
		return noPlan("the query does not imply the filter of the partial text index")
	}
	var (
		tuple   []bsonx.Value
		missing []string
	)
	for _, part := range ix.pattern[:ix.termPosition()] {
		at := slices.IndexFunc(clauses, func(n query.Node) bool { return n.Op == query.Eq && n.Path == part.Path && !f.collated(n.Value) })
		if at < 0 {
			missing = append(missing, part.Path)
		} else {
			tuple = append(tuple, clauses[at].Value)
		}
	}
	if missing != nil {
		return noPlan("the compound text index needs an equality on " + strings.Join(missing, ", "))
	}
	scan := Scan{Candidate: t.at}
	for _, term := range slices.Backward(t.plan.Text.Keys) {
		key := ix.pattern.AppendKey(nil, append(tuple, bsonx.String(term)), nil)
		scan.Ranges = append(scan.Ranges, Range{key, successor(key)})
	}
	t.plan.Scans = slices.Insert(t.plan.Scans, 0, scan)
	return nil
}
