package command

import (
	"cmp"
	"container/list"
	"math"
	"math/bits"
	"slices"

	"github.com/mongosleuth/mongosleuth/server/internal/expr"
	"github.com/mongosleuth/mongosleuth/server/internal/store"
)

const (
	// reserveShare is the part of the limit that clients can hold even when the data has taken all of it.
	reserveShare = 8
	// minRoom keeps a tiny limit from refusing every cursor and sort.
	minRoom = 1 << 20
	// unlimited stands for no limit, and leaves room to add to it.
	unlimited = math.MaxInt64 / 4
)

// budget is the memory limit of an engine and its siblings.
//
// Documents, indexes and sessions come first. What they leave is the room for
// all that clients hold on to between commands. When that is full, holders are
// ended, and their clients get the error that MongoDB gives for a thing that
// has expired. The one command that runs may take as much as the limit again.
//
// All sizes are computed and none is read from the runtime, so the same
// commands always have the same results.
type budget struct {
	limit   int64
	engines []*Engine
	// queues has the holds by the order of their size, so that small ones do not suffer for large ones.
	queues [32]queue
	// queued is the sum of the queues.
	queued int64
	// disturbed is set when a transaction has been ended, which changes what other commands do.
	disturbed bool
}

// queue lists holds, the longest unused first.
type queue struct {
	holds list.List
	bytes int64
}

// hold is the memory that a cursor or a session has to itself.
type hold struct {
	// end makes the holder let go, and free the hold.
	end   func()
	bytes int64
	place *list.Element
}

func newBudget(limit int64) *budget { return &budget{limit: min(cmp.Or(limit, unlimited), unlimited)} }

func (b *budget) queueOf(h *hold) *queue { return &b.queues[bits.Len64(uint64(h.bytes))/2] }

// use notes that a hold has just been used, and what it takes now.
func (b *budget) use(h *hold, bytes int64) {
	if h.place != nil && bytes == h.bytes {
		b.queueOf(h).holds.MoveToBack(h.place)
		return
	}
	if b.free(h); bytes > 0 {
		h.bytes = bytes
		q := b.queueOf(h)
		h.place, q.bytes, b.queued = q.holds.PushBack(h), q.bytes+bytes, b.queued+bytes
	}
}

func (b *budget) free(h *hold) {
	if h.place != nil {
		q := b.queueOf(h)
		q.holds.Remove(h.place)
		q.bytes, b.queued = q.bytes-h.bytes, b.queued-h.bytes
		h.place, h.bytes = nil, 0
	}
}

// dataLimit is what one engine's documents and indexes may take.
func (b *budget) dataLimit(e *Engine) int64 {
	limit := b.limit
	for _, other := range b.engines {
		if other != e {
			limit -= other.store.Live().Bytes()
		}
	}
	return limit
}

// room is what clients may hold.
func (b *budget) room() int64 {
	room := b.limit
	for _, e := range b.engines {
		room -= e.store.Live().Bytes() + int64(len(e.sessions))*sessionBytes
	}
	return max(room, b.limit/reserveShare, minRoom)
}

// work is what the running command may take.
func (b *budget) work() int64 { return max(b.limit, minRoom) }

func (b *budget) workLimit() expr.Limit { return expr.Limit(min(b.work(), math.MaxInt)) }

// excess is how much more clients hold than there is room for.
func (b *budget) excess() int64 {
	held := b.queued
	for _, e := range b.engines {
		held += e.store.Pinned() + e.set.history.Bytes()
	}
	return held - b.room()
}

// relieve ends holders until the rest fit. Each time it takes the oldest of the
// kind that holds most. It spares what the running command has just used.
func (b *budget) relieve(spared ...*hold) {
	for b.excess() > 0 {
		var (
			excess = b.excess()
			most   int64
			end    func()
		)
		for _, e := range b.engines {
			if pinned := e.store.Pinned(); e.pinnedByServer() {
				excess -= pinned // Writers wait for that to end.
			} else if pinned > most {
				most, end = pinned, e.store.OldestPin().End
			}
			if size := e.set.history.Bytes(); size > most {
				most, end = size, func() { e.set.history.Shrink(min(excess, size/2)) }
			}
		}
		for i := range b.queues {
			if q := &b.queues[i]; q.bytes > most {
				if h := q.oldestBut(spared); h != nil {
					most, end = q.bytes, h.end
				}
			}
		}
		if excess <= 0 || end == nil {
			return
		}
		end()
	}
}

func (q *queue) oldestBut(spared []*hold) *hold {
	for place := q.holds.Front(); place != nil; place = place.Next() {
		if h := place.Value.(*hold); !slices.Contains(spared, h) {
			return h
		}
	}
	return nil
}

// pinnedByServer reports whether the oldest pin is that of a save or a hash, which cannot be ended.
func (e *Engine) pinnedByServer() bool {
	oldest := e.store.OldestPin()
	return oldest != nil && oldest.End == nil
}

func (e *Engine) unpin(pin *store.Pin) {
	pin.Release()
	e.budget.relieve()
	e.set.wake()
}
