package wastefulquery

import (
	"slices"

	"github.com/mongosleuth/mongosleuth/analyze/internal/facts/catalog"
	"github.com/mongosleuth/mongosleuth/analyze/internal/indexing"
	"github.com/mongosleuth/mongosleuth/history"
	"github.com/mongosleuth/mongosleuth/internal/bsonx"
	"github.com/mongosleuth/mongosleuth/internal/mongo"
)

// The causes.
const (
	poorIndex = "poor-index"
	sorts     = "sort"
	regex     = "regex"
	skips     = "skip"
)

const (
	// ratio is how many times what it returns a query must examine.
	ratio = 100
	// firstBatch is how many documents a query returns at first, unless told otherwise.
	firstBatch = 101
)

// waste is what one operation did in vain. It has no cause if there was none.
type waste struct {
	cause string
	// key is the index that would serve the query, and used the one that its plan has, if a log shows that.
	key, used indexing.Key
	// examined is 0 where only a capture shows a regular expression.
	examined, returned, skip int64
	hinted                   bool
	// scans is set where the case is collection-scan's.
	scans bool
}

func byID(q *indexing.Query) bool {
	return mongo.IDIn(q.Filter).Type != bsonx.TypeMissing
}

// fromLog judges an operation by its plan and counts.
func (c *checker) fromLog(op *history.Op, q *indexing.Query) waste {
	work := op.Work()
	// Each write conflict has the search done again.
	documents := work.DocsExamined / (1 + max(0, work.WriteConflicts))
	examined := max(documents, work.KeysExamined/(1+max(0, work.WriteConflicts)))
	if !c.Reached(examined, wasteDocuments) || byID(q) {
		return waste{}
	}
	w := waste{key: q.Key(), used: indexing.OfPlan(work.Plan), examined: examined, returned: work.Returned, skip: q.Skip, hinted: q.Hinted}
	w.scans = work.Scanned() > 0 && w.key.By() != ""
	// A search that fails or is summed up returns little however much it matches.
	counted := q.Listed && op.Reply().OK
	few := counted && examined/ratio >= max(1, work.Returned)
	// A sort that returns less than was asked for had only that much to sort.
	exhausted := counted && work.Returned < firstBatch && (q.Limit <= 0 || work.Returned < q.Limit) && batchSize(op) != work.Returned
	unbounded := slices.ContainsFunc(w.key.Patterns(), func(name string) bool {
		return w.scans || slices.ContainsFunc(w.used, func(f indexing.Field) bool { return f.Name == name })
	})
	switch {
	case special(q):
	case c.Reached(q.Skip, wasteDocuments) && q.Skip >= examined/10:
		w.cause = skips
	case unbounded && (few || !counted && documents <= examined/ratio):
		w.cause = regex
	case work.Sorted && !exhausted && slices.ContainsFunc(w.key, func(f indexing.Field) bool { return f.Use == indexing.Sorting }):
		w.cause = sorts
	case !few || w.key.By() == "" || w.used == nil:
	case len(w.key.Patterns()) > 0 && w.key[:len(w.key)-len(w.key.Patterns())].Within(w.used):
		w.cause = regex
	case documents >= examined/2 || !w.key.Within(w.used): // A long $in looks up many keys in the right index.
		w.cause = poorIndex
	}
	return w
}

// batchSize is how many documents the client asked for at first, or -1.
func batchSize(op *history.Op) int64 {
	for _, path := range []string{"batchSize", "cursor.batchSize"} {
		if n, ok := bsonx.Int(bsonx.Path(op.Request().Body, path)); ok {
			return n
		}
	}
	return -1
}

// special reports whether a query searches text or places, which no ordinary index serves.
func special(q *indexing.Query) bool {
	return bsonx.HasAnywhere(q.Filter, "$text", "$near", "$nearSphere", "$geoWithin", "$geoIntersects")
}

// fromWire finds the waste that a request and its reply show by themselves.
func (c *checker) fromWire(op *history.Op, q *indexing.Query) waste {
	w := waste{skip: q.Skip, hinted: q.Hinted}
	switch {
	case q.Skip > 0 && c.Reached(q.Skip, wasteDocuments) && q.Listed && returned(op) > 0:
		w.cause, w.returned = skips, returned(op)
		w.examined = w.skip + w.returned
	case !op.Conn().Logged() && onlyPatterns(q): // A log leaves out the fast runs, which would excuse it.
		w.cause = regex
	default:
		return w
	}
	w.key = q.Key()
	if collection := c.catalog.Used(); collection != nil && collection.Complete() && w.key.By() != "" {
		w.scans = c.Reached(collection.LeastSize(), wasteDocuments) && !collection.HasIndex(func(ix *catalog.Index) bool {
			first, _ := bsonx.First(ix.Spec().Key)
			return !ix.Missing() && slices.ContainsFunc(w.key, func(f indexing.Field) bool { return f.Name == first })
		})
	}
	return w
}

func returned(op *history.Op) int64 {
	if op.Conn().Logged() && op.Work() != nil {
		return op.Work().Returned
	}
	return int64(bsonx.Len(op.Batch().Documents))
}

// onlyPatterns reports whether a filter has nothing but regular expressions that no index can bound.
func onlyPatterns(q *indexing.Query) bool {
	found := false
	for _, condition := range q.Conditions {
		if indexing.UseOf(condition) != indexing.Pattern {
			return false
		}
		found = true
	}
	return found && !special(q)
}
