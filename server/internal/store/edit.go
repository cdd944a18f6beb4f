package store

import (
	"bytes"
	"cmp"
	"math"
	"slices"

	"github.com/mongosleuth/mongosleuth/internal/bsonx"
	"github.com/mongosleuth/mongosleuth/server/internal/order"
	"github.com/mongosleuth/mongosleuth/server/internal/plan"
)

// edit is all that one document's change does to a collection. It is worked
// out once, then checked, then written.
type edit struct {
	record        RecordID
	before, after bsonx.Doc
	keys          []keyEdit
	// multikey has, for each index, what the new document adds to its state.
	multikey []order.Multikey
	// rooms has, for each index, the memory of its usual keys.
	rooms []struct{ stale, fresh plan.KeyRoom }
}

// keyEdit is a key that is added to an index or removed from it.
type keyEdit struct {
	index int
	key   []byte
	added bool
}

// prepare reuses e for another change. Before is nil for an insert, and after for a delete.
// It gives up if the new keys take more than room. If an index refuses the new document with an
// error that it spares a stored one, the edit is complete all the same, so that a delete can be undone.
func (e *edit) prepare(coll *Collection, id RecordID, before, after bsonx.Doc, room int64) (refusal error) {
	e.record, e.before, e.after, e.keys, e.multikey = id, before, after, e.keys[:0], e.multikey[:0]
	e.rooms = slices.Grow(e.rooms[:0], len(coll.indexes))[:len(coll.indexes)]
	for i, index := range coll.indexes {
		var (
			stale, fresh [][]byte
			multikey     order.Multikey
			err          error
		)
		affected := before == nil || after == nil || !index.unaffected(before, after)
		if affected && before != nil {
			// A stored document has had its keys made before, or was spared and has none.
			stale, _, _ = index.KeysWithin(&e.rooms[i].stale, before, math.MaxInt64)
		}
		if affected && after != nil {
			fresh, multikey, err = index.KeysWithin(&e.rooms[i].fresh, after, room)
			room -= plan.KeyBytes(fresh...)
		}
		if err != nil && !index.spares(err) {
			return err
		}
		refusal = cmp.Or(refusal, err)
		e.multikey = append(e.multikey, multikey)
		e.diff(i, stale, fresh)
	}
	return refusal
}

// diff notes the keys that are in only one of two sorted lists.
func (e *edit) diff(index int, stale, fresh [][]byte) {
	for len(stale) > 0 || len(fresh) > 0 {
		side := len(fresh) - len(stale)
		if len(stale) > 0 && len(fresh) > 0 {
			side = bytes.Compare(stale[0], fresh[0])
		}
		switch {
		case side < 0:
			e.keys, stale = append(e.keys, keyEdit{index, stale[0], false}), stale[1:]
		case side > 0:
			e.keys, fresh = append(e.keys, keyEdit{index, fresh[0], true}), fresh[1:]
		default:
			stale, fresh = stale[1:], fresh[1:]
		}
	}
}

// collision returns an added key that another document has in a unique index, or nil.
func (e *edit) collision(coll *Collection) *keyEdit {
	for i, k := range e.keys {
		if index := coll.indexes[k.index]; k.added && index.refusesDuplicates && index.holder(k.key) != 0 {
			return &e.keys[i]
		}
	}
	return nil
}

// checkUnique returns a duplicate key error if the edit would cause one.
func (e *edit) checkUnique(coll *Collection) error {
	if k := e.collision(coll); k != nil {
		return coll.indexes[k.index].duplicate(coll.NS, e.after, k.key)
	}
	return nil
}

// What a record and an index entry take in their trees.
const recordBytes, entryBytes = 40, 40

// growth is about how much the edit adds to a collection's footprint. It is not positive for one that replaces like by like.
func (e *edit) growth() int64 {
	total := allocated(len(e.after)) - allocated(len(e.before))
	if e.before == nil {
		total += recordBytes
	} else if e.after == nil {
		total -= recordBytes
	}
	for _, k := range e.keys {
		if size := entryBytes + tailBytes(len(k.key)); k.added {
			total += size
		} else {
			total -= size
		}
	}
	return total
}
