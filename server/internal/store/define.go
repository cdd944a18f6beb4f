package store

import (
	"slices"

	"github.com/mongosleuth/mongosleuth/internal/bsonx"
	"github.com/mongosleuth/mongosleuth/internal/mongo"
	"github.com/mongosleuth/mongosleuth/server/internal/btree"
	"github.com/mongosleuth/mongosleuth/server/internal/plan"
)

// Create adds an empty collection, or a view, under a name that is free.
func (t *Txn) Create(meta *Meta, indexes ...*Index) error {
	coll := &Collection{Meta: meta, records: btree.New(findRecord), indexes: indexes, lastRecord: new(RecordID)}
	coll.born, coll.defined = t.catalog.writer.Epoch, t.catalog.writer.Epoch
	for _, index := range indexes {
		coll.candidates = append(coll.candidates, plan.Candidate{Index: index.Index})
	}
	return t.define(Change{Kind: Create, Meta: meta}, DDL{New: coll})
}

// Drop removes a collection or a view.
func (t *Txn) Drop(coll *Collection) error {
	return t.define(Change{Kind: Drop, Meta: coll.Meta}, DDL{Old: coll})
}

// DropDatabase removes every collection and view of a database.
func (t *Txn) DropDatabase(db string) error {
	all := slices.Collect(t.catalog.In(db))
	for _, coll := range all {
		if err := t.Drop(coll); err != nil {
			return err
		}
	}
	if len(all) > 0 {
		t.note(Change{Kind: DropDatabase, Meta: &Meta{NS: mongo.Namespace{DB: all[0].NS.DB}}, DDL: &DDL{}})
	}
	return nil
}

// Rename moves a collection, over any that has the new name. It keeps to.
func (t *Txn) Rename(coll *Collection, to mongo.Namespace) error {
	renamed := t.catalog.redefine(coll)
	renamed.NS = to
	return t.define(Change{Kind: Rename, Meta: coll.Meta}, DDL{Old: coll, New: renamed, Displaced: t.catalog.Collection(to)})
}

// CreateIndex builds an empty index over a collection and adds it.
func (t *Txn) CreateIndex(coll *Collection, index *Index) error {
	if err := t.claimName(coll.NS); err != nil { // before the work of building
		return err
	}
	multikey, err := t.build(index, coll, 0)
	if err != nil {
		return err
	}
	next := t.catalog.redefine(coll)
	next.indexes = append(next.indexes, index)
	next.candidates = append(next.candidates, plan.Candidate{Index: index.Index, Multikey: multikey})
	return t.define(Change{Kind: CreateIndex, Meta: coll.Meta, After: index.Spec}, DDL{Old: coll, New: next})
}

// DropIndex removes one of a collection's indexes.
func (t *Txn) DropIndex(coll *Collection, name string) error {
	at, next := coll.position(name), t.catalog.redefine(coll)
	next.indexes, next.candidates = slices.Delete(next.indexes, at, at+1), slices.Delete(next.candidates, at, at+1)
	return t.define(Change{Kind: DropIndex, Meta: coll.Meta, Before: coll.indexes[at].Spec}, DDL{Old: coll, New: next})
}

// Modify gives a collection new options, and, unless index is nil, new options
// for the index of that name. The request is what change streams show of it.
func (t *Txn) Modify(coll *Collection, options bsonx.Doc, index *Index, request bsonx.Doc) error {
	next := t.catalog.redefine(coll)
	next.Meta = NewMeta(coll.NS, coll.UUID, options)
	if index != nil {
		at := coll.position(index.Name)
		if old := next.indexes[at]; old.Unique == index.Unique {
			index.tree, index.tailBytes = old.tree, old.tailBytes
		} else if _, err := t.build(index, coll, old.Bytes()); err != nil {
			return err
		}
		next.indexes[at], next.candidates[at].Index = index, index.Index
	}
	return t.define(Change{Kind: Modify, Meta: coll.Meta, After: request}, DDL{Old: coll, New: next})
}

// Empty removes a collection's documents without a change set, as if it had never held
// them. No isolated transaction may be using it.
func (s *Store) Empty(coll *Collection) {
	next := s.live.redefine(coll)
	next.records, next.bytes, next.allocated = next.records.Cleared(), 0, 0
	for _, index := range next.indexes {
		index.tree, index.tailBytes = index.tree.Cleared(), 0
	}
	s.live.swap(coll, next)
}

// redefine returns a copy of a collection with its own Meta.
func (c *Catalog) redefine(coll *Collection) *Collection {
	next := coll.clone(c.writer.Epoch)
	next.Meta, next.due, next.defined = new(*coll.Meta), 0, c.writer.Epoch
	return next
}

func (t *Txn) define(change Change, ddl DDL) error {
	var growth int64
	if ddl.Old != nil {
		if err := t.claimName(ddl.Old.NS); err != nil {
			return err
		}
		growth -= ddl.Old.footprint()
	}
	if ddl.New != nil {
		if err := t.claimName(ddl.New.NS); err != nil {
			return err
		}
		growth += ddl.New.footprint()
	}
	if err := t.checkRoom(growth); err != nil {
		return err
	}
	change.DDL = &ddl
	t.catalog.apply(&change, nil)
	t.note(change)
	return nil
}
