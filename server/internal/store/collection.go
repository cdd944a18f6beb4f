package store

import (
	"iter"
	"slices"

	"github.com/mongosleuth/mongosleuth/internal/bsonx"
	"github.com/mongosleuth/mongosleuth/internal/prefetch"
	"github.com/mongosleuth/mongosleuth/server/internal/btree"
	"github.com/mongosleuth/mongosleuth/server/internal/collation"
	"github.com/mongosleuth/mongosleuth/server/internal/plan"
	"github.com/mongosleuth/mongosleuth/server/internal/query"
)

// RecordID is a document's place in natural order. It grows with each insert.
type RecordID uint64

// What the definitions of a collection and of an index take beside their
// options, and what a new version of either takes, as measured.
const (
	collectionOverhead = 640
	indexOverhead      = 640
	versionOverhead    = 192
)

// record is a document in its place.
type record struct {
	id   RecordID
	doc  bsonx.Doc
	born btree.Epoch
}

func (r record) held() (btree.Epoch, int64) { return r.born, allocated(cap(r.doc)) }

// findRecord starts where the id would be if the ids were evenly spread, as they are until documents are deleted.
func findRecord(records []record, r record) (int, bool) {
	last := len(records) - 1
	switch {
	case last < 0 || r.id < records[0].id:
		return 0, false
	case r.id > records[last].id:
		return last + 1, false
	}
	at := int((r.id - records[0].id) * RecordID(last) / max(records[last].id-records[0].id, 1))
	for records[at].id > r.id {
		at--
	}
	for records[at].id < r.id {
		at++
	}
	return at, records[at].id == r.id
}

// Collection is one version of a collection or a view.
type Collection struct {
	*Meta
	records btree.Tree[record]
	indexes []*Index
	// candidates are the indexes, in the same order, as the planner sees them.
	candidates []plan.Candidate
	// bytes is the size of the documents, and allocated the memory that they take.
	bytes, allocated int64
	// lastRecord is shared by all versions, so that transactions never pick the same id.
	lastRecord *RecordID
	// due is the time of its [visit].
	due int64
	// born is when this version was made, and defined when its Meta was.
	born, defined btree.Epoch
}

// Len counts the documents.
func (c *Collection) Len() int { return c.records.Len() }

// Bytes is the size of the documents.
func (c *Collection) Bytes() int64 { return c.bytes }

// Indexes lists the indexes, oldest first. The caller must not change the slice.
func (c *Collection) Indexes() []*Index { return c.indexes }

// Candidates are the indexes, in the order of [Collection.Indexes], for the planner.
func (c *Collection) Candidates() []plan.Candidate { return c.candidates }

// Index returns the index of that name, or nil.
func (c *Collection) Index(name string) *Index {
	if at := c.position(name); at >= 0 {
		return c.indexes[at]
	}
	return nil
}

func (c *Collection) position(name string) int {
	return slices.IndexFunc(c.indexes, func(x *Index) bool { return x.Name == name })
}

// ByID returns the document with that _id under the collection's collation, or nil.
func (c *Collection) ByID(id bsonx.Value) (RecordID, bsonx.Doc) {
	if !c.HasIDIndex() {
		for record, doc := range c.Documents() {
			if bsonx.Equal(bsonx.Get(doc, "_id"), id, c.Collator) {
				return record, doc
			}
		}
		return 0, nil
	}
	var room [64]byte
	record := c.indexes[0].holder(bsonx.AppendKey(room[:0], id, c.Collator))
	if record == 0 {
		return 0, nil
	}
	return record, c.Record(record)
}

// Documents iterates over the documents in natural order. Nothing may be written meanwhile.
func (c *Collection) Documents() iter.Seq2[RecordID, bsonx.Doc] {
	return func(yield func(RecordID, bsonx.Doc) bool) {
		c.records.All()(func(r record) bool { return yield(r.id, r.doc) })
	}
}

// Record returns a document, and nil if there is none.
func (c *Collection) Record(id RecordID) bsonx.Doc {
	r, _ := c.records.Get(record{id: id})
	prefetch.Slice(r.doc)
	return r.doc
}

func (c *Collection) clone(born btree.Epoch) *Collection {
	clone := *c
	clone.born, clone.candidates, clone.indexes = born, slices.Clone(c.candidates), slices.Clone(c.indexes)
	for i, index := range c.indexes {
		clone.indexes[i] = new(*index)
	}
	return &clone
}

// headerBytes is what a clone takes.
func (c *Collection) headerBytes() int64 { return int64(1+len(c.indexes)) * versionOverhead }

// definitionBytes is what the collection takes when it is empty.
func (c *Collection) definitionBytes() int64 {
	total := collectionOverhead + len(c.NS.DB) + len(c.NS.Collection) + cap(c.Options)
	if c.Collator != nil {
		total += collation.Bytes
	}
	for _, index := range c.indexes {
		if total += indexOverhead + cap(index.Spec) + query.CompiledSize(index.Partial); index.Collator != nil {
			total += collation.Bytes
		}
	}
	return int64(total)
}

// contentBytes is what the documents and the index entries take.
func (c *Collection) contentBytes() int64 { return c.allocated + c.records.Bytes() + c.IndexBytes() }

// IndexBytes is what the entries of all indexes take.
func (c *Collection) IndexBytes() (total int64) {
	for _, index := range c.indexes {
		total += index.Bytes()
	}
	return total
}

func (c *Collection) footprint() int64 { return c.definitionBytes() + c.contentBytes() }
