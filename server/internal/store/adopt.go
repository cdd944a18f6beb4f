package store

import (
	"errors"
	"math"

	"github.com/mongosleuth/mongosleuth/internal/bsonx"
	"github.com/mongosleuth/mongosleuth/internal/mongo"
)

var errNoIDIndex = errors.New("there is no such collection with an index on _id")

// Adopt makes doc the document with that _id, or with nil removes it, as if it had always been so: there
// is no change set, and open transactions see it too. If another document has one of its unique keys, it returns that one.
func (s *Store) Adopt(ns mongo.Namespace, id bsonx.Value, doc bsonx.Doc) (inTheWay bsonx.Doc, err error) {
	coll, e := s.live.Collection(ns), &s.edit
	if coll == nil || !coll.HasIDIndex() {
		return nil, errNoIDIndex
	}
	record, before := coll.ByID(id)
	if before == nil && doc == nil {
		return nil, nil
	}
	if before == nil {
		*coll.lastRecord++
		record = *coll.lastRecord
	}
	defer func() { e.before, e.after = nil, nil }()
	if err := e.prepare(coll, record, before, doc, s.limit()); err != nil {
		return nil, err
	}
	if err := errors.Join(s.direct.claimEdit(coll, e), s.direct.checkRoom(e.growth())); err != nil {
		return nil, err
	}
	if k := e.collision(coll); k != nil {
		return coll.Record(coll.indexes[k.index].holder(k.key)), e.checkUnique(coll)
	}
	s.live.write(coll, e)
	for t := range s.open {
		// A snapshot that has another version of the document keeps that.
		own, size := t.catalog.Collection(ns), t.catalog.bytes
		if own != nil && own.Meta == coll.Meta && same(own.Record(record), before) &&
			e.prepare(own, record, before, doc, math.MaxInt64) == nil && e.collision(own) == nil {
			t.catalog.write(own, e)
			t.base += t.catalog.bytes - size
		}
	}
	s.Share(ns)
	return nil, nil
}

// Share gives a collection that was made or indexed lately to the open transactions that have yet to use it.
func (s *Store) Share(ns mongo.Namespace) {
	live := s.live.Collection(ns)
	for t := range s.open {
		if own, size := t.catalog.Collection(ns), t.catalog.bytes; live != nil && (own == nil || own.Meta != live.Meta && !t.Uses(ns)) {
			s.live.renew()
			t.catalog.swap(own, live)
			t.base += t.catalog.bytes - size
		}
	}
}
