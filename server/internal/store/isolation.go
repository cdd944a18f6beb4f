package store

import (
	"github.com/mongosleuth/mongosleuth/internal/bsonx"
	"github.com/mongosleuth/mongosleuth/internal/mongo"
)

// isolation is the state of a transaction that works on a snapshot.
//
// The first writer wins, as in MongoDB. A transaction claims each document and
// unique key that it changes. That fails if another holds the claim, or if the
// thing has changed since the snapshot. So at commit nothing can be in the way.
type isolation struct {
	session bsonx.Doc
	number  int64
	held    []claim
	// base is the size of the snapshot, and claimed that of the claims.
	base, claimed int64
	// used are the collections that may not be dropped or altered meanwhile.
	used map[mongo.Namespace]struct{}
}

// claim is a document, a key of a unique index or, with neither, a new collection's name.
type claim struct {
	ns         mongo.Namespace
	record     RecordID
	index, key string
}

// claimBytes is what a claim takes in the store's table and in its transaction's list.
const claimBytes = 256

// Isolate starts a client's transaction on a snapshot, which the caller is to pin. It keeps session.
func (s *Store) Isolate(session bsonx.Doc, number int64) *Txn {
	t := &Txn{store: s, catalog: s.Snapshot(), isolation: &isolation{session: session, number: number, base: s.live.bytes, used: map[mongo.Namespace]struct{}{}}}
	s.open[t] = struct{}{}
	return t
}

// Use makes changes to a collection's definition wait until an isolated transaction ends.
func (t *Txn) Use(ns mongo.Namespace) {
	if !t.Uses(ns) {
		t.used[ns.Clone()] = struct{}{}
		t.claimed += claimBytes + int64(len(ns.Collection))
	}
}

// Uses reports whether an isolated transaction has read or written a collection.
func (t *Txn) Uses(ns mongo.Namespace) bool {
	_, found := t.used[ns]
	return found
}

// Created reports whether an isolated transaction has created that collection.
func (t *Txn) Created(ns mongo.Namespace) bool { return t.store.claims[claim{ns: ns}] == t }

func (t *Txn) release() {
	s := t.store
	if delete(s.open, t); len(s.open) == 0 {
		// New maps, because a map never gives memory back.
		s.claims, s.open = map[claim]*Txn{}, map[*Txn]struct{}{}
		return
	}
	for _, c := range t.held {
		delete(s.claims, c)
	}
}

// take claims something for an isolated transaction, and checks that it is
// unclaimed for the direct one.
func (t *Txn) take(c claim, unchanged bool) error {
	switch holder := t.store.claims[c]; {
	case t.isolation == nil && holder != nil:
		return ErrBlocked
	case t.isolation == nil || holder == t:
		return nil
	case holder != nil || !unchanged:
		return ErrConflict
	}
	t.store.claims[c] = t
	t.held, t.claimed = append(t.held, c), t.claimed+claimBytes+int64(len(c.key))
	return nil
}

func (t *Txn) claimEdit(coll *Collection, e *edit) error {
	if len(t.store.open) == 0 || t.Created(coll.NS) {
		return nil
	}
	live := t.store.live.Collection(coll.NS)
	if live == nil || live.Meta != coll.Meta {
		return ErrConflict
	}
	if t.isolation != nil {
		t.Use(coll.NS)
	}
	if err := t.take(claim{ns: coll.NS, record: e.record}, same(live.Record(e.record), e.before)); err != nil {
		return err
	}
	for _, k := range e.keys {
		if index := coll.indexes[k.index]; index.refusesDuplicates {
			unchanged := live.indexes[k.index].holder(k.key) == index.holder(k.key)
			if err := t.take(claim{ns: coll.NS, index: index.Name, key: string(k.key)}, unchanged); err != nil {
				return err
			}
		}
	}
	return nil
}

// claimName checks that a collection may be created, altered or dropped. An
// isolated transaction may do that only to a collection that is its own.
func (t *Txn) claimName(ns mongo.Namespace) error {
	exists := t.store.live.Collection(ns) != nil
	if t.isolation == nil && exists {
		for open := range t.store.open {
			if open.Uses(ns) {
				return ErrBlocked
			}
		}
	}
	return t.take(claim{ns: ns}, !exists)
}

// same reports whether two documents are one version: each has its own memory.
func same(a, b bsonx.Doc) bool {
	if a == nil || b == nil {
		return a == nil && b == nil
	}
	return &a[0] == &b[0]
}
