package search

import (
	"cmp"
	"container/heap"
	"errors"
	"math"

	"github.com/mongosleuth/mongosleuth/internal/bsonx"
	"github.com/mongosleuth/mongosleuth/server/internal/expr"
	"github.com/mongosleuth/mongosleuth/server/internal/geo"
	"github.com/mongosleuth/mongosleuth/server/internal/plan"
	"github.com/mongosleuth/mongosleuth/server/internal/query"
	"github.com/mongosleuth/mongosleuth/server/internal/store"
)

// nearing is the state of a $near. It always follows the lead that may be nearest:
// it splits a span or lists its entries, and measures a document, which comes out once no lead is nearer.
type nearing struct {
	query.NearClause
	// plan is nil where all documents are measured.
	plan  *plan.Near
	leads leads
	// seen has the documents that have been measured, and is nil before the start.
	seen  map[store.RecordID]struct{}
	steps int
	// distance and location are those of the last document.
	distance float64
	location bsonx.Value
}

// lead is a span of the index, or a document if it has a record.
type lead struct {
	// least is a distance that it is no nearer than, and that of a document once it is measured.
	least    float64
	measured bool
	span     geo.Span
	record   store.RecordID
}

// leads is a heap. Documents at one distance come in the order of the index.
type leads []lead

func (l leads) Len() int      { return len(l) }
func (l leads) Swap(i, j int) { l[i], l[j] = l[j], l[i] }
func (l *leads) Push(x any)   { *l = append(*l, x.(lead)) }

func (l *leads) Pop() any {
	last := (*l)[len(*l)-1]
	*l = (*l)[:len(*l)-1]
	return last
}

func (l leads) Less(i, j int) bool {
	a, b := &l[i], &l[j]
	if a.least == b.least && a.measured != b.measured {
		return b.measured
	}
	return cmp.Or(cmp.Compare(a.least, b.least), cmp.Compare(a.span.Low, b.span.Low), cmp.Compare(a.record, b.record)) < 0
}

// findNear returns the $near of a filter that was given one, or nil if that cannot affect its result.
func (s *Search) findNear(coll *store.Collection, q Query) (*query.NearClause, error) {
	if coll != nil && coll.TimeField != "" && !q.GeoNear {
		return nil, query.ErrNearNotAllowed
	}
	s.env.Meta.Provide(expr.GeoNearDistance)
	s.env.Meta.Provide(expr.GeoNearPoint)
	return s.Filter.Near()
}

// bytes is the memory that it keeps. A nil nearing keeps none.
func (n *nearing) bytes() int {
	const leadBytes, seenBytes = 40, 32
	if n == nil {
		return 0
	}
	return cap(n.leads)*leadBytes + len(n.seen)*seenBytes
}

// step counts a little work, and now and then asks whether there are time and memory for more.
func (s *Search) step() error {
	if s.near.steps++; s.near.steps%256 != 0 {
		return nil
	}
	return cmp.Or(s.env.Limit.Check(s.near.bytes(), "the search by distance"), s.env.Check())
}

// follow adds a lead, unless the query wants nothing there.
func (s *Search) follow(span geo.Span, record store.RecordID) error {
	if least, wanted := s.Index.Geo.Bound(s.near.Near, span); wanted {
		heap.Push(&s.near.leads, lead{least: least, span: span, record: record})
	}
	return s.step()
}

func (s *Search) followAll(spans []geo.Span) (err error) {
	for i := 0; i < len(spans) && err == nil; i++ {
		err = s.follow(spans[i], 0)
	}
	return err
}

func (s *Search) followEntry(_ plan.Range, key []byte, record store.RecordID) error {
	cell := s.near.plan.Cell(key)
	if cell == geo.NoCell && !s.Index.Geo.IsFlat() {
		return nil
	}
	return s.follow(geo.Span{Low: cell, High: cell}, record)
}

func (s *Search) startNear() error {
	switch s.near.seen = map[store.RecordID]struct{}{}; {
	case s.near.plan != nil && s.near.plan.Divisible():
		return s.followAll(s.Index.Geo.Roots())
	case s.near.plan != nil:
		return s.scan.Keys(s.followEntry)
	}
	for {
		record, doc, err := s.scan.Next()
		if err = cmp.Or(err, s.step()); doc == nil || err != nil {
			return err
		}
		heap.Push(&s.near.leads, lead{least: math.Inf(-1), record: record})
	}
}

// maxListed is the most entries that a span may have and not be split.
const maxListed = 16

var errCrowded = errors.New("the span has many entries")

// explore replaces a span by its entries, or by its parts if those are many.
func (s *Search) explore(span geo.Span) error {
	ranges, count := s.near.plan.Ranges(span), 0
	err := s.scan.KeysIn(ranges, func(plan.Range, []byte, store.RecordID) error {
		if count++; count > maxListed {
			return errCrowded
		}
		return nil
	})
	if errors.Is(err, errCrowded) {
		if parts := s.Index.Geo.Split(span); parts != nil {
			return s.followAll(parts)
		}
	} else if count == 0 || err != nil {
		return err
	}
	return s.scan.KeysIn(ranges, s.followEntry)
}

// nearest returns the next document by distance that passes the filter.
func (s *Search) nearest() (hit Hit, err error) {
	if s.near.seen == nil {
		err = s.startNear()
	}
	for err == nil && hit.Doc == nil && len(s.near.leads) > 0 {
		if next := heap.Pop(&s.near.leads).(lead); next.record == 0 {
			err = s.explore(next.span)
		} else {
			hit, err = s.measure(next)
		}
	}
	if err == nil && hit.Doc != nil && s.env.Meta != nil {
		err = s.describe(&hit)
	}
	// The location is part of a document, which a search that waits must not keep.
	s.near.location = bsonx.Value{}
	return hit, err
}

// measure returns a lead's document if it is the next to come out. One
// that must wait is read again in its turn, since it may change meanwhile.
func (s *Search) measure(l lead) (Hit, error) {
	n := s.near
	if _, again := n.seen[l.record]; again && !l.measured {
		return Hit{}, nil
	}
	doc, err := s.scan.Record(l.record)
	if err = cmp.Or(err, s.step()); doc == nil || err != nil {
		return Hit{}, err
	}
	if !l.measured {
		n.seen[l.record] = struct{}{}
		s.examine()
	}
	if matched, err := s.Filter.Match(doc); !matched {
		return Hit{}, err
	}
	if n.distance, n.location = n.Measure(doc, n.Path); n.location.Type == bsonx.TypeMissing {
		return Hit{}, nil
	}
	if !l.measured && len(n.leads) > 0 && n.leads[0].least <= n.distance {
		l.least, l.measured = n.distance, true
		heap.Push(&n.leads, l)
		return Hit{}, nil
	}
	return Hit{Record: l.record, Doc: doc}, nil
}
