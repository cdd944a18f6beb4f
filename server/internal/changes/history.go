// Package changes turns the store's change sets into change streams.
//
// A commit only appends references to its immutable documents to a bounded
// history. Events are built when a stream reads them, so writes that nobody
// watches pay for no more than that. Like the store, it needs one lock around all its uses.
package changes

import (
	"cmp"
	"math"
	"slices"
	"sort"
	"time"

	"github.com/mongosleuth/mongosleuth/internal/bsonx"
	"github.com/mongosleuth/mongosleuth/internal/mongo"
	"github.com/mongosleuth/mongosleuth/server/internal/store"
	"github.com/mongosleuth/mongosleuth/server/internal/update"
)

const (
	// keptBytes of history are always there to resume from.
	keptBytes = 16 << 20
	// heldBytes is how far an open stream may fall behind.
	heldBytes = 128 << 20
	// trimStep is how much is added between one trim and the next.
	trimStep = 1 << 20
	// entryBytes is what an entry takes beside its documents.
	entryBytes = 160
	// definitionBytes is what more a change to the catalogue keeps of its collection.
	definitionBytes = 512
	// minEntries is the least that room is made for.
	minEntries = 64
)

// Position is a place in the history: a cluster time, and which change of that
// time, since all those of a transaction share one.
type Position struct {
	time  mongo.Stamp
	index uint32
}

// After is the position that follows every change of that time.
func After(t mongo.Stamp) Position { return Position{t, math.MaxUint32} }

func (p Position) compare(q Position) int {
	return cmp.Or(cmp.Compare(p.time, q.time), cmp.Compare(p.index, q.index))
}

// entry is one change.
type entry struct {
	Position
	kind store.Kind
	// wall is the clock in Unix milliseconds.
	wall          int64
	meta          *store.Meta
	before, after bsonx.Doc
	trace         update.Trace
	// more is set for a transaction's changes and those to the catalogue.
	more *detail
}

// detail is what few entries have.
type detail struct {
	session   bsonx.Doc
	txnNumber int64
	// to is the new name in a rename.
	to mongo.Namespace
	// description and state are operationDescription and stateBeforeChange.
	description, state bsonx.Doc
}

func (e *entry) size() int {
	size := entryBytes + cap(e.before) + cap(e.after) + e.trace.Size()
	if e.kind >= store.Create {
		size += definitionBytes + len(e.meta.Options) + len(e.more.description) + len(e.more.state)
	}
	return size
}

// History holds the latest changes of a replica set, once for all its members.
type History struct {
	// run tells this history's resume tokens from those of an earlier process.
	run uint32
	// readers yields the streams that are open.
	readers func(yield func(*Stream) bool)
	// room gives the most that the memory limit leaves for the history.
	room func() int64

	// entries are a part of buffer, which is used again once they reach its end.
	entries, buffer []entry
	// lost is the latest position that has been forgotten.
	lost Position
	// bytes is the size of the entries, and added how much of it came since the last trim.
	bytes, added int
	// cut is set once changes have been forgotten for want of memory.
	cut bool
}

// NewHistory returns an empty history.
func NewHistory(run uint32, readers func(yield func(*Stream) bool), room func() int64) *History {
	return &History{run: run, readers: readers, room: room}
}

// Record adds a change set.
func (h *History) Record(set store.ChangeSet, now time.Time) {
	var transaction *detail
	if set.Session != nil {
		transaction = &detail{session: set.Session, txnNumber: set.TxnNumber}
	}
	var last Position
	for i := range set.Changes {
		change := &set.Changes[i]
		e := entry{Position: Position{time: change.Time}, kind: change.Kind, wall: now.UnixMilli(), meta: change.Meta, more: transaction}
		if i > 0 && last.time == e.time {
			e.index = last.index + 1
		}
		if last = e.Position; change.DDL != nil {
			e.more = describeDDL(change, transaction)
		} else {
			e.before, e.after, e.trace = change.Before, change.After, change.Trace
		}
		// Of a deleted document, only the key can be asked for.
		if e.kind == store.Delete && !e.meta.Images && len(e.before) > entryBytes {
			e.before = documentKey(e.before).Data
		}
		if len(h.entries) == cap(h.entries) {
			h.makeRoom()
		}
		h.entries = append(h.entries, e)
		h.bytes += e.size()
		if h.added += e.size(); h.added > trimStep {
			h.trim()
			h.Shrink(h.Bytes() - h.room())
		}
	}
}

// makeRoom moves the entries to the start of a buffer with room for as many again, or so.
func (h *History) makeRoom() {
	n := len(h.entries)
	if size := len(h.buffer); 2*size <= 3*n || size > 3*n {
		h.buffer = make([]entry, max(2*n, minEntries))
	}
	copy(h.buffer, h.entries)
	clear(h.buffer[n:])
	h.entries = h.buffer[:n]
}

// trim forgets the oldest changes, but spares those that an open stream has yet to read while it can.
func (h *History) trim() {
	if h.added = 0; h.bytes <= keptBytes {
		return
	}
	read := After(math.MaxUint64)
	for s := range h.readers {
		if s.position.compare(read) < 0 && s.position.compare(h.lost) >= 0 {
			read = s.position
		}
	}
	n := 0
	for ; n < len(h.entries)-1 && h.bytes > keptBytes; n++ {
		e := &h.entries[n]
		if e.compare(read) > 0 && h.bytes <= heldBytes {
			break
		}
		h.bytes, h.lost = h.bytes-e.size(), e.Position
	}
	h.drop(n)
}

// Bytes is the memory that the history keeps, as if it shared no document with the store.
func (h *History) Bytes() int64 { return int64(h.bytes) }

// Shrink forgets the oldest changes until so many bytes are free, whoever has yet to read them.
func (h *History) Shrink(bytes int64) {
	n := 0
	for left := h.Bytes() - bytes; n < len(h.entries) && h.Bytes() > left; n++ {
		e := &h.entries[n]
		h.bytes, h.lost, h.cut = h.bytes-e.size(), e.Position, true
	}
	h.drop(n)
}

func (h *History) drop(n int) {
	clear(h.entries[:n])
	if h.entries = h.entries[n:]; n > len(h.entries) || len(h.buffer) > max(3*len(h.entries), minEntries) {
		h.makeRoom()
	}
}

// Forget empties the history, so that no stream can start at or before a time.
func (h *History) Forget(until mongo.Stamp) {
	h.entries, h.buffer, h.bytes, h.added, h.lost = nil, nil, 0, 0, After(until)
}

// RollBack takes out the changes after a time. No stream has read them, since no majority had them.
func (h *History) RollBack(kept mongo.Stamp) {
	undone := h.after(After(kept))
	for i := range undone {
		h.bytes -= undone[i].size()
	}
	h.entries = h.entries[:len(h.entries)-len(undone)]
	if clear(undone); h.lost.time > kept {
		h.lost = After(kept)
	}
}

// after returns the entries that follow a position.
func (h *History) after(p Position) []entry {
	// Most readers are up to date.
	if n := len(h.entries); n == 0 || h.entries[n-1].compare(p) <= 0 {
		return nil
	}
	return h.entries[sort.Search(len(h.entries), func(i int) bool { return h.entries[i].compare(p) > 0 }):]
}

// at returns the entry at exactly that position, or nil.
func (h *History) at(p Position) *entry {
	if i, found := slices.BinarySearchFunc(h.entries, p, func(e entry, p Position) int { return e.compare(p) }); found {
		return &h.entries[i]
	}
	return nil
}
