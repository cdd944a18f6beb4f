// Package search finds a collection's documents for a filter: it has a plan
// chosen, scans by it, and applies the filter, sort, skip and limit.
package search

import (
	"github.com/mongosleuth/mongosleuth/internal/bsonx"
	"github.com/mongosleuth/mongosleuth/internal/mongo"
	"github.com/mongosleuth/mongosleuth/server/internal/collation"
	"github.com/mongosleuth/mongosleuth/server/internal/errs"
	"github.com/mongosleuth/mongosleuth/server/internal/expr"
	"github.com/mongosleuth/mongosleuth/server/internal/order"
	"github.com/mongosleuth/mongosleuth/server/internal/plan"
	"github.com/mongosleuth/mongosleuth/server/internal/query"
	"github.com/mongosleuth/mongosleuth/server/internal/store"
	"github.com/mongosleuth/mongosleuth/server/internal/text"
)

// Query says which documents are wanted. A [Search] shares its memory.
type Query struct {
	Filter, Sort bsonx.Doc
	Hint         bsonx.Value
	Min, Max     bsonx.Doc
	// Limit is 0 where there is none.
	Skip, Limit int64
	// GeoNear says that the filter is that of a $geoNear, which alone may have a $near on a time series.
	GeoNear bool
	// Meter may be nil.
	Meter *Meter
	// Room, if set, is clear and takes the search.
	Room *Room
}

// Hit is a document that was found. Its Doc is nil where there is none.
type Hit struct {
	Record store.RecordID
	Doc    bsonx.Doc
	meta   bsonx.Doc
}

// Method is how a search reads its collection.
type Method uint8

// The methods.
const (
	// Nothing is read where the collection does not exist.
	Nothing Method = iota
	// Lookup fetches one document by its _id.
	Lookup
	IndexScan
	CollectionScan
)

// Report says how a search works, and what it has cost so far.
type Report struct {
	Method Method
	// Index is the first index that is read, if any.
	Index   *plan.Index
	Reverse bool
	// Text is set if the index is read for a $text.
	Text *text.Query
	// ByDistance is set if the index is read for a $near.
	ByDistance bool
	// Sorts is set when the order does not come from an index.
	Sorts bool
	// Examined counts the documents looked at, and Held those in the collection.
	Examined, Held int
}

// Search is a query in progress.
type Search struct {
	Report
	// Filter is the compiled filter. It is nil for a Lookup, which needs none.
	Filter *query.Filter

	env         *expr.Env
	meter       *Meter
	skip, limit int64
	returned    int64
	sort        *order.Sort
	// hit is the answer of a Lookup.
	hit Hit
	*scanning
}

// scanning is the state that only a scan needs.
type scanning struct {
	scan store.Scan
	// scores are those of a $text, and nil unless they are wanted.
	scores map[store.RecordID]float64
	// near is nil without a $near.
	near *nearing
	// sorted is what remains of the sorted hits, and nil before they are gathered.
	sorted []Hit
	// gatheredBytes is what they took without their documents, and sortedBytes the size of the documents that remain.
	gatheredBytes, sortedBytes int
	// contested is set if MongoDB may read the documents in another order.
	contested bool
}

// Open checks a query and starts it on one of the catalogue's collections, which may be nil.
// The filter sees no metadata. The rest is left in env.Meta, for whatever is compiled before the first document is read.
func Open(catalog *store.Catalog, coll *store.Collection, q Query, env *expr.Env) (*Search, error) {
	if q.Room == nil {
		q.Room = new(Room)
	}
	s := &q.Room.search
	s.env, s.meter, s.skip, s.limit = env, q.Meter, q.Skip, q.Limit
	if id, ok := query.IDEquality(q.Filter); ok && coll != nil && coll.HasIDIndex() && q.plain() && collation.Same(env.Collator, coll.Collator) {
		s.Report = Report{Method: Lookup, Index: coll.Indexes()[0].Index, Held: coll.Len()}
		if s.hit.Record, s.hit.Doc = coll.ByID(id); s.hit.Doc != nil {
			s.examine()
		}
		if !bsonx.Filled(q.Sort) {
			return s, nil
		}
		return s, s.compileSort(q.Sort) // One document needs no sorting, but the sort must be valid.
	}
	// Only a long filter is worth the estimate.
	const long = 64 << 10
	if len(q.Filter) > long {
		if err := env.Limit.Check(query.CompiledSize(q.Filter), "the filter"); err != nil {
			return nil, err
		}
	}
	var err error
	room := q.Room.forScan()
	if s.Filter, err = query.CompileSearchIn(&room.filter, q.Filter, env.WithMeta(nil)); err != nil {
		return nil, err
	}
	if s.Filter.HasText() {
		if coll == nil || coll.TimeField != "" {
			return nil, plan.ErrNoTextIndex
		}
		env.Meta.Provide(expr.TextScore)
	}
	var near *query.NearClause
	if s.Filter.HasNear() {
		if near, err = s.findNear(coll, q); err != nil {
			return nil, err
		}
	}
	if err := s.compileSort(q.Sort); err != nil || coll == nil {
		return s, err
	}
	wanted := plan.Query{Filter: s.Filter, Near: near, Sort: s.sort, Hint: q.Hint, Min: q.Min, Max: q.Max, Collator: env.Collator}
	p, err := plan.Choose(wanted, coll.Candidates())
	if near != nil && coll.TimeField != "" && errs.CodeOf(err) == mongo.NoQueryExecutionPlans {
		p, err = plan.Plan{}, nil // A time series needs no index.
	}
	if err != nil {
		return nil, err
	}
	if m := q.Meter; m != nil {
		m.Unsure = m.Unsure || plan.MayServe(s.Filter.Clauses(), coll.Candidates())
		m.Unbounded = m.Unbounded || p.Unbounded
	}
	s.scanning, room.scan, room.contested = &room.scanning, catalog.Scan(coll, p), p.Contested
	s.Report = Report{Method: CollectionScan, Reverse: p.Reverse, Sorts: s.sort != nil && !p.Sorted, Held: coll.Len()}
	if len(p.Scans) > 0 {
		s.Method, s.Index, s.Text = IndexScan, coll.Indexes()[p.Scans[0].Candidate].Index, p.Text
	}
	if p.Near != nil {
		s.near, s.ByDistance = &nearing{NearClause: p.Near.Clause, plan: p.Near}, true
	} else if near != nil && s.Index == nil {
		s.near = &nearing{NearClause: *near}
	}
	return s, nil
}

func (s *Search) compileSort(spec bsonx.Doc) (err error) {
	if s.sort, err = order.Compile(spec, s.env); s.sort != nil && s.sort.Natural == 0 {
		s.env.Meta.Provide(expr.SortKey)
	}
	return err
}

// plain reports whether the query has nothing but its filter for the planner to consider.
func (q *Query) plain() bool {
	return (!bsonx.Filled(q.Sort) || !bsonx.Has(q.Sort, "$natural")) &&
		q.Hint.Type == bsonx.TypeMissing && !bsonx.Filled(q.Min) && !bsonx.Filled(q.Max)
}

// Next returns the next document, or nil at the end.
func (s *Search) Next() (bsonx.Doc, error) {
	hit, err := s.NextHit()
	return hit.Doc, err
}

// NextHit is [Search.Next] with the document's record id.
func (s *Search) NextHit() (Hit, error) {
	for !s.Done() {
		hit, err := s.ordered()
		if hit.Doc == nil || err != nil {
			return Hit{}, err
		}
		if s.skip == 0 {
			s.returned++
			s.env.Meta.Reset(hit.meta)
			return hit, nil
		}
		s.skip--
	}
	return Hit{}, nil
}

// Done reports whether the search is known to be at its end, without reading on.
func (s *Search) Done() bool {
	return s.limit > 0 && s.returned == s.limit || s.scanning == nil && s.hit.Doc == nil
}

// All returns every remaining hit, so that they can be changed without disturbing the search.
func (s *Search) All(dst []Hit) ([]Hit, error) {
	for {
		hit, err := s.NextHit()
		if hit.Doc == nil || err != nil {
			return dst, err
		}
		dst = append(dst, hit)
	}
}

// maxLookAhead is how many further documents [Search.Arbitrary] looks at.
const maxLookAhead = 64

// Arbitrary reports whether a search that has reached its limit left out a
// document that another plan could have put first. It uses the search up.
func (s *Search) Arbitrary() bool {
	if s.scanning == nil || !s.contested || s.sort != nil || !s.Done() {
		return false
	}
	for range maxLookAhead {
		_, doc, err := s.scan.Next()
		if doc == nil || err != nil {
			break
		}
		if matched, _ := s.Filter.Match(doc); matched {
			return true
		}
	}
	return false
}

// Key returns the fields of the index entry by which doc, the last hit, was found.
func (s *Search) Key(doc bsonx.Doc) bsonx.Doc {
	switch {
	case s.Method == Lookup:
		return new(bsonx.Builder).Add("_id", bsonx.Get(doc, "_id")).Doc()
	case s.Text != nil || s.ByDistance:
		return bsonx.Empty
	case s.Method == IndexScan && s.Sorts:
		if keys, _, _ := s.Index.Keys(doc); len(keys) > 0 {
			return s.Index.KeyValue(doc, keys[0])
		}
	}
	return s.scan.Key(doc)
}

func (s *Search) ordered() (hit Hit, err error) {
	switch {
	case s.Method == Lookup:
		if hit, s.hit = s.hit, (Hit{}); s.env.Meta != nil {
			err = s.describe(&hit)
		}
		return hit, err
	case !s.Sorts:
		return s.matching()
	case s.sorted == nil:
		if err := s.gather(); err != nil {
			return Hit{}, err
		}
	}
	if len(s.sorted) > 0 {
		hit, s.sorted[0], s.sorted = s.sorted[0], Hit{}, s.sorted[1:]
		s.sortedBytes -= len(hit.Doc)
	}
	return hit, nil
}

func (s *Search) matching() (Hit, error) {
	if s.near != nil {
		return s.nearest()
	}
	if s.Text != nil && s.scores == nil && s.env.Meta.Wants(expr.TextScore) {
		if err := s.score(); err != nil {
			return Hit{}, err
		}
	}
	for {
		record, doc, err := s.scan.Next()
		if doc == nil || err != nil {
			return Hit{}, err
		}
		// A document that has gained a term since the scores were added up has none.
		if s.scores != nil && s.scores[record] == 0 && s.scan.InFirst() {
			continue
		}
		s.examine()
		if err := s.env.Tick(s.Examined); err != nil {
			return Hit{}, err
		}
		if matched, err := s.Filter.Match(doc); matched || err != nil {
			hit := Hit{Record: record, Doc: doc}
			if err == nil && s.env.Meta != nil {
				err = s.describe(&hit)
			}
			return hit, err
		}
	}
}
