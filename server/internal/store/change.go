package store

import (
	"math"

	"github.com/mongosleuth/mongosleuth/internal/bsonx"
	"github.com/mongosleuth/mongosleuth/internal/mongo"
	"github.com/mongosleuth/mongosleuth/server/internal/update"
)

// Kind says what a [Change] does.
type Kind uint8

// The kinds of change. Those from Create on change the catalogue, not a document.
const (
	Insert Kind = iota + 1
	// Update changes a document by operators or a pipeline.
	Update
	Replace
	Delete
	Create
	Drop
	Rename
	CreateIndex
	DropIndex
	// Modify changes a collection's options or an index's, as collMod does.
	Modify
	// DropDatabase follows the drops of a database's collections. Its namespace has no Collection.
	DropDatabase
)

// Change is one change to one document or collection.
type Change struct {
	Kind Kind
	// Time is set at commit. The changes of an isolated transaction share one.
	Time mongo.Stamp
	// Meta is the collection. For Rename and Modify it is as it was before.
	Meta   *Meta
	Record RecordID
	// Before and After are the document, or for CreateIndex and DropIndex the
	// index's specification. For Modify, After holds the fields of the collMod.
	Before, After bsonx.Doc
	// Trace says how an Update came about, for [update.Describe].
	Trace update.Trace
	// DDL is set for the kinds that change the catalogue.
	DDL *DDL
}

// DDL is the detail of a change to the catalogue.
type DDL struct {
	// Old and New are the collection before and after. Old is nil for Create,
	// and New for Drop. Keeping either keeps all its documents in memory.
	Old, New *Collection
	// Displaced is the collection that a Rename overwrote, if any.
	Displaced *Collection
}

// ChangeSet is what one commit changed, in order.
type ChangeSet struct {
	Changes []Change
	// Session and TxnNumber are set for a client's transaction.
	Session   bsonx.Doc
	TxnNumber int64
}

// apply makes a change that a [Txn] has checked. Every change to a catalogue
// is a [Catalog.write] or a [Catalog.swap].
func (c *Catalog) apply(change *Change, scratch *edit) {
	if change.DDL != nil {
		c.swap(change.DDL.Old, change.DDL.New)
		return
	}
	c.rewrite(change.Meta.NS, change.Record, change.Before, change.After, scratch)
}

// undo takes back the last change that was applied.
func (c *Catalog) undo(change *Change, scratch *edit) {
	if change.DDL != nil {
		c.swap(change.DDL.New, change.DDL.Old)
		c.swap(nil, change.DDL.Displaced)
		return
	}
	c.rewrite(change.Meta.NS, change.Record, change.After, change.Before, scratch)
}

func (c *Catalog) rewrite(ns mongo.Namespace, id RecordID, before, after bsonx.Doc, e *edit) {
	coll := c.Collection(ns)
	// Both documents have had their keys made before, so this cannot fail.
	_ = e.prepare(coll, id, before, after, math.MaxInt64)
	c.write(coll, e)
}

// write changes a document and its index keys together.
func (c *Catalog) write(coll *Collection, e *edit) {
	coll = c.writable(coll)
	size := coll.contentBytes()
	var old, fresh record
	if e.after == nil {
		old, _ = coll.records.Delete(&c.writer, record{id: e.record})
	} else {
		fresh = record{e.record, e.after, c.writer.Epoch}
		old, _ = coll.records.Set(&c.writer, fresh)
	}
	born, freed := old.held()
	_, taken := fresh.held()
	c.replaced(born, freed, taken)
	coll.bytes, coll.allocated = coll.bytes+int64(len(fresh.doc)-len(old.doc)), coll.allocated+taken-freed
	for _, k := range e.keys {
		index := coll.indexes[k.index]
		if !k.added {
			index.remove(c, k.key, e.record)
		} else if index.add(c, k.key, e.record); index.Expires {
			c.reschedule(coll, 0)
		}
	}
	if coll.expiresBy != "" && e.after != nil {
		c.reschedule(coll, min(coll.due, coll.expiry(e.after)))
	}
	c.bytes += coll.contentBytes() - size
	for i, multikey := range e.multikey {
		coll.candidates[i].Multikey |= multikey
	}
	c.version++
}
