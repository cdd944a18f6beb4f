package store

import (
	"bytes"
	"errors"
	"math"
	"slices"

	"github.com/mongosleuth/mongosleuth/internal/bsonx"
	"github.com/mongosleuth/mongosleuth/internal/mongo"
)

// LocalDatabase is the one database that each member of a replica set has to itself.
const LocalDatabase = "local"

var errDiverged = errors.New("the change does not fit this member's data")

// ShareTime puts the store on the cluster time of another.
func (s *Store) ShareTime(other *Store) { s.time = other.time }

// AdvanceTo moves the cluster time forward to t, unless it is past that.
func (s *Store) AdvanceTo(t mongo.Stamp) { s.time.Store(uint64(max(s.Time(), t))) }

// Detach returns a copy for [Store.Follow] that may be kept, and the memory that it takes. It holds no whole collection.
func (set ChangeSet) Detach() (_ ChangeSet, size int64) {
	set.Changes = slices.Clone(set.Changes)
	for i := range set.Changes {
		change := &set.Changes[i]
		size += changeBytes + allocated(cap(change.Before)) + allocated(cap(change.After)) + int64(change.Trace.Size())
		if change.DDL == nil {
			continue
		}
		coll := change.DDL.New
		if change.DDL = new(DDL); coll != nil {
			change.DDL.New = &Collection{Meta: coll.Meta}
			for _, index := range coll.indexes {
				change.DDL.New.indexes = append(change.DDL.New.indexes, &Index{Index: index.Index, Spec: index.Spec})
			}
			size += coll.definitionBytes()
		}
	}
	return set, size
}

// Follow commits the changes of another store, which came to an end at a time. Documents are
// shared, since nothing writes to them, and indexes are built anew. If it fails, nothing has changed.
func (s *Store) Follow(set ChangeSet, at mongo.Stamp) error {
	return s.imitate(at, func(t *Txn) error {
		for i := range set.Changes {
			if change := &set.Changes[i]; change.Meta.NS.DB != LocalDatabase {
				if err := t.repeat(change); err != nil {
					return err
				}
			}
		}
		return nil
	})
}

// Copy replaces the store's collections by those of a catalogue at a time, in one commit.
// As in MongoDB's initial sync, it takes each collection's documents and then its indexes.
func (s *Store) Copy(from *Catalog, at mongo.Stamp) error {
	return s.imitate(at, func(t *Txn) (err error) {
		for _, coll := range slices.Collect(t.catalog.All()) {
			if coll.NS.DB != LocalDatabase {
				err = errors.Join(err, t.Drop(coll))
			}
		}
		for coll := range from.All() {
			if coll.NS.DB != LocalDatabase && err == nil {
				err = t.copy(coll)
			}
		}
		return err
	})
}

// Clear drops every collection without a change set, as the end of a process does.
func (s *Store) Clear() {
	for _, coll := range slices.Collect(s.live.All()) {
		s.live.swap(coll, nil)
	}
}

// imitate makes writes that another store has checked, and so holds them to no limit. It calls OnCommit even if there are none.
func (s *Store) imitate(at mongo.Stamp, write func(*Txn) error) error {
	restoring, limit, t := s.Restoring, s.limit, &s.direct
	s.Restoring, s.limit = true, func() int64 { return math.MaxInt64 / 4 }
	err := write(t)
	if s.Restoring, s.limit = restoring, limit; err != nil {
		t.Rollback()
		return err
	}
	if len(t.changes) > 0 {
		s.changed = at
	}
	s.OnCommit(ChangeSet{Changes: t.changes})
	t.end()
	return nil
}

func (t *Txn) repeat(change *Change) error {
	coll := t.catalog.Collection(change.Meta.NS)
	switch {
	case change.Kind == DropDatabase:
		return nil
	case change.Kind == Create:
		return t.createLike(change.DDL.New, change.DDL.New.indexes)
	case coll == nil:
		return errDiverged
	}
	switch change.Kind {
	case Insert:
		return t.Insert(coll.NS, change.After)
	case Drop:
		return t.Drop(coll)
	case Rename:
		return t.Rename(coll, change.DDL.New.NS)
	case CreateIndex:
		return t.createIndexLike(coll.NS, change.After)
	case DropIndex:
		if name := bsonx.Text(bsonx.Get(change.Before, "name")); coll.Index(name) != nil {
			return t.DropIndex(coll, name)
		}
		return errDiverged
	case Modify:
		return t.modifyLike(coll, change.DDL.New)
	}
	id, before := coll.find(change.Record, change.Before)
	if before == nil {
		return errDiverged
	}
	return t.write(coll, Change{Kind: change.Kind, Record: id, Before: before, After: change.After})
}

// find looks for a document that another store has in a place. After a restart, this one may have it in another.
func (c *Collection) find(place RecordID, doc bsonx.Doc) (RecordID, bsonx.Doc) {
	if own := c.Record(place); bytes.Equal(own, doc) {
		return place, own
	}
	if c.HasIDIndex() {
		return c.ByID(bsonx.Get(doc, "_id"))
	}
	for id, own := range c.Documents() {
		if bytes.Equal(own, doc) {
			return id, own
		}
	}
	return 0, nil
}

func (t *Txn) copy(coll *Collection) error {
	first := 0
	if coll.HasIDIndex() {
		first = 1
	}
	if err := t.createLike(coll, coll.indexes[:first]); err != nil {
		return err
	}
	for _, doc := range coll.Documents() {
		if err := t.Insert(coll.NS, doc); err != nil {
			return err
		}
	}
	for _, index := range coll.indexes[first:] {
		if err := t.createIndexLike(coll.NS, index.Spec); err != nil {
			return err
		}
	}
	return nil
}

func (t *Txn) createLike(model *Collection, indexes []*Index) (err error) {
	own := make([]*Index, len(indexes))
	for i, index := range indexes {
		if own[i], err = NewIndex(index.Spec); err != nil {
			return err
		}
	}
	return t.Create(NewMeta(model.NS, model.UUID, model.Options), own...)
}

func (t *Txn) createIndexLike(ns mongo.Namespace, spec bsonx.Doc) error {
	index, err := NewIndex(spec)
	if err != nil {
		return err
	}
	return t.CreateIndex(t.catalog.Collection(ns), index)
}

// modifyLike takes over a collection's options, and those of the one index that may differ.
func (t *Txn) modifyLike(coll, model *Collection) (err error) {
	var changed *Index
	for _, index := range model.indexes {
		if own := coll.Index(index.Name); own != nil && !bytes.Equal(own.Spec, index.Spec) {
			if changed, err = NewIndex(index.Spec); err != nil {
				return err
			}
		}
	}
	return t.Modify(coll, model.Options, changed, nil)
}
