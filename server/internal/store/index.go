package store

import (
	"fmt"
	"slices"
	"strings"

	"github.com/mongosleuth/mongosleuth/internal/bsonx"
	"github.com/mongosleuth/mongosleuth/internal/extjson"
	"github.com/mongosleuth/mongosleuth/internal/mongo"
	"github.com/mongosleuth/mongosleuth/server/internal/btree"
	"github.com/mongosleuth/mongosleuth/server/internal/errs"
	"github.com/mongosleuth/mongosleuth/server/internal/order"
	"github.com/mongosleuth/mongosleuth/server/internal/plan"
)

// Index is one version of an index.
type Index struct {
	*plan.Index
	// Spec is as listIndexes shows it.
	Spec bsonx.Doc
	tree btree.Tree[entry]
	// tailBytes is the memory of the keys that are too long for their entries.
	tailBytes int64
	// reads are the top-level fields that keys depend on, or nil if that is not known.
	reads []string
	// refusesDuplicates is set for a unique index, and one that is being made unique.
	refusesDuplicates bool
}

// NewIndex returns an empty index for a specification in the form that
// listIndexes shows. It keeps the specification.
func NewIndex(spec bsonx.Doc) (*Index, error) {
	definition, err := plan.NewIndex(mongo.ReadIndexSpec(spec))
	if err != nil {
		return nil, err
	}
	x := &Index{Index: definition, Spec: spec, reads: definition.Reads()}
	x.tree = newEntries(x.keysDiffer())
	x.refusesDuplicates = x.Unique || bsonx.Truthy(bsonx.Get(spec, "prepareUnique"))
	return x, nil
}

// An earlier release checked nothing under a geospatial or a text index, so the data
// that it saved may have documents that such an index refuses, and duplicates in a unique one.

// spares reports whether a stored document for which the index has an error is merely left out of it.
func (x *Index) spares(err error) bool {
	return x.Kind != "" && errs.CodeOf(err) != mongo.ExceededMemoryLimit
}

// keysDiffer reports whether no two entries can have one key.
func (x *Index) keysDiffer() bool { return x.Unique && x.Kind == "" }

// Bytes is the memory that the entries take.
func (x *Index) Bytes() int64 { return x.tree.Bytes() + x.tailBytes }

// unaffected reports whether two documents are sure to have the same keys.
func (x *Index) unaffected(a, b bsonx.Doc) bool {
	return x.reads != nil && !slices.ContainsFunc(x.reads, func(name string) bool {
		return !bsonx.Identical(bsonx.Get(a, name), bsonx.Get(b, name))
	})
}

func (x *Index) add(c *Catalog, key []byte, id RecordID) {
	e := entry{keyOf(key), id}
	if e.tail != nil {
		e.tail.born = c.writer.Epoch
		x.tailBytes += tailBytes(len(key))
		c.replaced(0, 0, tailBytes(len(key)))
	}
	x.tree.Set(&c.writer, e)
}

func (x *Index) remove(c *Catalog, key []byte, id RecordID) {
	old, _ := x.tree.Delete(&c.writer, entry{key: keyOf(key), record: id})
	born, bytes := old.held()
	x.tailBytes -= bytes
	c.replaced(born, bytes, 0)
}

// holder returns the first document with that key, or 0.
func (x *Index) holder(key []byte) RecordID {
	wanted := entry{key: keyOf(key)}
	if x.tree.Precedes(wanted) {
		return 0
	}
	if x.keysDiffer() {
		found, _ := x.tree.Get(wanted)
		return found.record
	}
	var it btree.Iter[entry]
	if ok, _ := it.Seek(&x.tree, wanted); ok {
		if found := it.Item(); found.equal(&wanted.key) {
			return found.record
		}
	}
	return 0
}

// Duplicates returns each group of documents that share a key.
func (x *Index) Duplicates() (groups [][]RecordID) {
	if x.Unique {
		return nil
	}
	var (
		last  key
		group []RecordID
	)
	for e := range x.tree.All() {
		if !e.equal(&last) {
			last, group = e.key, nil
		}
		group = append(group, e.record)
		switch {
		case len(group) == 2:
			groups = append(groups, group)
		case len(group) > 2:
			groups[len(groups)-1] = group
		}
	}
	return groups
}

// build adds the keys of every document to an index that is to take the place of so many bytes.
func (t *Txn) build(x *Index, coll *Collection, replaces int64) (multikey order.Multikey, err error) {
	var one plan.KeyRoom
	for id, doc := range coll.Documents() {
		keys, multi, err := x.KeysWithin(&one, doc, t.store.limit())
		if err != nil && (!t.store.Restoring || !x.spares(err)) {
			return multikey, err
		}
		multikey |= multi
		for _, key := range keys {
			if (x.keysDiffer() || x.Unique && !t.store.Restoring) && x.holder(key) != 0 {
				return multikey, x.duplicate(coll.NS, doc, key)
			}
			x.add(t.catalog, key, id)
		}
		if err := t.checkRoom(x.Bytes() - replaces); err != nil {
			return multikey, err
		}
	}
	return multikey, nil
}

func (x *Index) duplicate(ns mongo.Namespace, doc bsonx.Doc, key []byte) error {
	value := x.KeyValue(doc, key)
	var shown []string
	for name, v := range bsonx.Fields(value) {
		shown = append(shown, name+": "+shellText(v))
	}
	return &errs.Error{
		Code:    mongo.DuplicateKey,
		Message: fmt.Sprintf("E11000 duplicate key error collection: %s index: %s dup key: { %s }", ns, x.Name, strings.Join(shown, ", ")),
		Extra:   new(bsonx.Builder).Add("keyPattern", bsonx.Document(x.Key)).Add("keyValue", bsonx.Document(value)).Doc(),
	}
}

// shellText shows the commonest keys as MongoDB's messages do, since applications parse them.
func shellText(v bsonx.Value) string {
	if v.Type == bsonx.TypeObjectID {
		return fmt.Sprintf("ObjectId('%x')", v.Data)
	}
	return string(extjson.AppendValue(nil, v))
}
