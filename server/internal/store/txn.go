package store

import (
	"errors"

	"github.com/mongosleuth/mongosleuth/internal/bsonx"
	"github.com/mongosleuth/mongosleuth/internal/mongo"
	"github.com/mongosleuth/mongosleuth/server/internal/btree"
	"github.com/mongosleuth/mongosleuth/server/internal/update"
)

// The errors that concern a whole transaction, not one write.
var (
	// ErrBlocked means that a direct write must wait for an isolated transaction to end.
	ErrBlocked = errors.New("an open transaction holds what this write needs")
	// ErrConflict means that an isolated transaction has lost a race, and must start again.
	ErrConflict = errors.New("another write came first")
	// ErrFull means that the write would take the store past its limit.
	ErrFull = errors.New("the store is full")
)

// maxKeptChanges is the longest list of changes whose memory is used again. Many clients insert a thousand documents at a time.
const maxKeptChanges = 1536

// Txn is a group of changes that are published together. A write that fails
// changes nothing. A Txn keeps the documents that it is given.
type Txn struct {
	store   *Store
	catalog *Catalog
	changes []Change
	// undoBytes is what the changes keep in memory beside the catalogue.
	undoBytes int64
	// isolation is nil for the direct transaction.
	*isolation
}

// Direct returns the transaction that writes straight to the live catalogue.
// It must be committed or rolled back before the store is used for anything else.
func (s *Store) Direct() *Txn { return &s.direct }

// Catalog is what the transaction sees, with its own writes.
func (t *Txn) Catalog() *Catalog { return t.catalog }

// Insert adds a document to a collection that exists. In a capped collection
// the oldest documents make way for it.
func (t *Txn) Insert(ns mongo.Namespace, doc bsonx.Doc) error {
	coll := t.catalog.Collection(ns)
	*coll.lastRecord++
	err := t.write(coll, Change{Kind: Insert, Record: *coll.lastRecord, After: doc})
	for err == nil && coll.Capped() && !t.store.Restoring {
		coll = t.catalog.Collection(ns)
		overfull := coll.bytes > coll.MaxBytes || coll.MaxDocuments > 0 && int64(coll.Len()) > coll.MaxDocuments
		if !overfull || coll.Len() == 1 {
			break
		}
		var oldest btree.Iter[record]
		oldest.First(&coll.records)
		err = t.Delete(ns, oldest.Item().id, oldest.Item().doc)
	}
	return err
}

// Update swaps a document, as it is now, for what an update made of it.
func (t *Txn) Update(ns mongo.Namespace, id RecordID, before bsonx.Doc, result update.Result) error {
	change := Change{Kind: Update, Record: id, Before: before, After: result.Doc, Trace: result.Trace}
	if result.Replaced {
		change.Kind = Replace
	}
	return t.write(t.catalog.Collection(ns), change)
}

// Delete removes a document, given as it is now.
func (t *Txn) Delete(ns mongo.Namespace, id RecordID, before bsonx.Doc) error {
	return t.write(t.catalog.Collection(ns), Change{Kind: Delete, Record: id, Before: before})
}

func (t *Txn) write(coll *Collection, change Change) error {
	e := &t.store.edit
	if err := e.prepare(coll, change.Record, change.Before, change.After, t.store.limit()); err != nil {
		return err
	}
	if err := t.claimEdit(coll, e); err != nil {
		return err
	}
	if err := e.checkUnique(coll); err != nil {
		return err
	}
	if err := t.checkRoom(e.growth()); err != nil {
		return err
	}
	t.catalog.write(coll, e)
	change.Meta = coll.Meta
	t.note(change)
	return nil
}

// changeBytes is what a change takes in a list that grows.
const changeBytes = 192

func (t *Txn) note(change Change) {
	t.changes = append(t.changes, change)
	t.undoBytes += changeBytes + int64(change.Trace.Size())
	if t.isolation == nil {
		t.undoBytes += allocated(cap(change.Before))
	}
}

// Bytes is the memory that the uncommitted writes take: the new versions in an
// isolated transaction, and the old ones in the direct transaction.
func (t *Txn) Bytes() int64 {
	if t.isolation == nil {
		return t.undoBytes
	}
	return t.undoBytes + t.claimed + t.catalog.writer.Made
}

func (t *Txn) checkRoom(growth int64) error {
	size, limit := t.store.live.bytes, t.store.limit()
	if t.store.Restoring {
		limit += limit / 2
	}
	if t.isolation != nil {
		size += t.catalog.bytes - t.base
	}
	if growth > 0 && growth > limit-size {
		return ErrFull
	}
	return nil
}

// Commit publishes the changes. It cannot fail, since each was checked when it was made.
func (t *Txn) Commit() {
	s := t.store
	if len(t.changes) > 0 {
		set := ChangeSet{Changes: t.changes}
		for i := range t.changes {
			if t.isolation == nil || i == 0 {
				s.changed = s.Advance()
			}
			t.changes[i].Time = s.changed
			if t.isolation != nil {
				set.Session, set.TxnNumber = t.session, t.number
				s.live.apply(&t.changes[i], &s.edit)
			}
		}
		s.OnCommit(set)
	}
	t.end()
}

// Rollback discards the changes.
func (t *Txn) Rollback() {
	for i := len(t.changes) - 1; i >= 0 && t.isolation == nil; i-- {
		t.catalog.undo(&t.changes[i], &t.store.edit)
	}
	t.end()
}

// end lets go of all that the transaction holds.
func (t *Txn) end() {
	if t.isolation != nil {
		t.release()
	}
	if len(t.changes) == 0 {
		return
	}
	clear(t.changes)
	t.undoBytes, t.store.edit.before, t.store.edit.after = 0, nil, nil
	if t.changes = t.changes[:0]; cap(t.changes) > maxKeptChanges || cap(t.store.edit.keys) > maxKeptChanges {
		t.changes, t.store.edit = nil, edit{}
	}
}
