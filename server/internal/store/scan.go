package store

import (
	"github.com/mongosleuth/mongosleuth/internal/bsonx"
	"github.com/mongosleuth/mongosleuth/internal/mongo"
	"github.com/mongosleuth/mongosleuth/server/internal/btree"
	"github.com/mongosleuth/mongosleuth/server/internal/errs"
	"github.com/mongosleuth/mongosleuth/server/internal/plan"
)

// Scan reads the documents that a plan selects. It holds no snapshot: after a
// write it finds its place again, and so sees what changed ahead of it, as a
// cursor in MongoDB does.
type Scan struct {
	catalog *Catalog
	version uint64
	// coll is nil while the scan is parked. Its meta and indexes then tell it from others of its name.
	coll    *Collection
	meta    *Meta
	indexes []plan.Candidate
	plan    plan.Plan
	// placed is set while the iterator is at the last entry that was read.
	placed bool
	record RecordID

	records btree.Iter[record]

	entries btree.Iter[entry]
	// scan and done count the plan's finished scans, and the finished ranges of the current one.
	scan, done int
	// entry is the last that was read in the current range, or zero, and end is the side of the range that it nears.
	entry entry
	end   key
	seen  map[RecordID]struct{}
}

// Scan starts to read one of the catalogue's collections.
func (c *Catalog) Scan(coll *Collection, p plan.Plan) Scan {
	s := Scan{catalog: c, version: c.version, coll: coll, meta: coll.Meta, indexes: coll.candidates, plan: p}
	if p.Dedupe {
		s.seen = map[RecordID]struct{}{}
	}
	return s
}

// Park lets go of the collection, so that a scan that waits keeps no old version of it alive.
func (s *Scan) Park() {
	s.coll, s.placed, s.records, s.entries = nil, false, btree.Iter[record]{}, btree.Iter[entry]{}
}

// Bytes is the memory that the scan keeps to know where it has been.
func (s *Scan) Bytes() int {
	const seenBytes = 32
	return len(s.seen)*seenBytes + len(s.entry.rest())
}

// Next returns the next document, or nil at the end. In natural order it may
// be called again after that, for documents that have come since.
func (s *Scan) Next() (RecordID, bsonx.Doc, error) {
	if err := s.catchUp(); err != nil {
		return 0, nil, err
	}
	if len(s.plan.Scans) == 0 {
		if s.placed = s.nextRecord(); !s.placed {
			return 0, nil, nil
		}
		r := s.records.Item()
		s.record = r.id
		return r.id, r.doc, nil
	}
	for s.nextEntry() {
		id := s.entry.record
		if keeps := s.plan.Scans[s.scan].Keeps; keeps != nil && !keeps(s.entry.bytes()) {
			continue
		}
		if s.seen != nil {
			if _, again := s.seen[id]; again {
				continue
			}
			s.seen[id] = struct{}{}
		}
		return id, s.coll.Record(id), nil
	}
	return 0, nil, nil
}

// Key returns the fields of the index entry that led to doc, the last document read.
func (s *Scan) Key(doc bsonx.Doc) bsonx.Doc {
	if s.entry.record == 0 {
		return bsonx.Empty
	}
	return s.indexes[s.plan.Scans[s.scan].Candidate].Index.KeyValue(doc, s.entry.bytes())
}

// Keys visits the entries in the ranges of the plan's first scan, without reading documents or moving on.
func (s *Scan) Keys(visit func(r plan.Range, key []byte, id RecordID) error) error {
	return s.KeysIn(s.plan.Scans[0].Ranges, visit)
}

// KeysIn is [Scan.Keys] for other ranges of the same index.
func (s *Scan) KeysIn(ranges []plan.Range, visit func(r plan.Range, key []byte, id RecordID) error) error {
	if err := s.catchUp(); err != nil {
		return err
	}
	first := Scan{coll: s.coll, plan: plan.Plan{Scans: []plan.Scan{{Candidate: s.plan.Scans[0].Candidate, Ranges: ranges}}, Reverse: s.plan.Reverse}}
	for first.nextEntry() {
		if err := visit(first.current(), first.entry.bytes(), first.entry.record); err != nil {
			return err
		}
	}
	return nil
}

// Record returns a document as it is now, or nil if it is gone.
func (s *Scan) Record(id RecordID) (bsonx.Doc, error) {
	if err := s.catchUp(); err != nil {
		return nil, err
	}
	return s.coll.Record(id), nil
}

// InFirst reports whether the last document came from the plan's first scan.
func (s *Scan) InFirst() bool { return s.scan == 0 }

// current is the range that is being read.
func (s *Scan) current() plan.Range {
	ranges := s.plan.Scans[s.scan].Ranges
	if s.plan.Reverse {
		return ranges[len(ranges)-1-s.done]
	}
	return ranges[s.done]
}

func (s *Scan) catchUp() error {
	if s.version == s.catalog.version && s.coll != nil {
		return nil
	}
	return s.refresh()
}

// refresh follows the collection into the catalogue's current version.
func (s *Scan) refresh() error {
	coll := s.catalog.Collection(s.meta.NS)
	if coll == nil || coll.UUID != s.meta.UUID {
		return errs.New(mongo.QueryPlanKilled, "collection %s was dropped or renamed", s.meta.NS)
	}
	if coll.Capped() && s.record != 0 && coll.Record(s.record) == nil {
		return errs.New(mongo.CappedPositionLost, "the cursor's position in capped collection %s was overwritten", coll.NS)
	}
	for i := range s.plan.Scans {
		at := &s.plan.Scans[i].Candidate
		old := s.indexes[*at].Index
		if *at = coll.position(old.Name); *at < 0 || !old.SameKeys(coll.indexes[*at].Index) {
			return errs.New(mongo.QueryPlanKilled, "query plan killed :: index '%s' dropped", old.Name)
		}
	}
	s.coll, s.meta, s.indexes, s.version, s.placed = coll, coll.Meta, coll.candidates, s.catalog.version, false
	return nil
}

func (s *Scan) nextRecord() bool {
	it := &s.records
	switch {
	case s.placed && s.plan.Reverse:
		return it.Prev()
	case s.placed:
		return it.Next()
	}
	tree := &s.coll.records
	switch {
	case !s.plan.Reverse:
		ok, _ := it.Seek(tree, record{id: s.record + 1})
		return ok
	case s.record != 0:
		return it.Before(tree, record{id: s.record})
	}
	return it.Last(tree)
}

// nextEntry moves to the next index entry within the plan's ranges.
func (s *Scan) nextEntry() bool {
	for s.scan < len(s.plan.Scans) {
		if s.done == len(s.plan.Scans[s.scan].Ranges) {
			s.scan, s.done = s.scan+1, 0
			continue
		}
		if s.placed = s.advance(s.current()); s.placed {
			if s.entry = s.entries.Item(); s.entry.less(&s.end) != s.plan.Reverse {
				return true
			}
		}
		s.done, s.entry, s.placed = s.done+1, entry{}, false
	}
	return false
}

// advance moves to the entry after the last one read, or to the start of the range.
func (s *Scan) advance(r plan.Range) bool {
	it := &s.entries
	switch {
	case s.placed && s.plan.Reverse:
		return it.Prev()
	case s.placed:
		return it.Next()
	}
	tree, from := &s.coll.indexes[s.plan.Scans[s.scan].Candidate].tree, s.entry
	resumed := from.record != 0
	if !resumed {
		if from.key, s.end = keyOf(r.Low), keyOf(r.High); s.plan.Reverse {
			from.key, s.end = s.end, from.key
		}
	}
	if s.plan.Reverse {
		return it.Before(tree, from)
	}
	ok, equal := it.Seek(tree, from)
	if equal && resumed {
		return it.Next()
	}
	return ok
}
