package bounded

import (
	"hash/maphash"

	"github.com/mongosleuth/mongosleuth/internal/prefetch"
)

const (
	// maxDeferred is how many values wait for the memory of their places in a [Hashes].
	maxDeferred = 32
	minSlots    = 16
)

// Hashes is a [Recent] whose keys are hashes, for one so large that each use waits for memory. A key lies
// at or near its first place, so that is one wait where a map has several. Putting a value does not wait at all.
type Hashes[V any] struct {
	keep     int
	new, old generation[V]
	deferred []slot[V]
}

// generation is a table with linear probing, of which at most half is in use.
type generation[V any] struct {
	slots []slot[V]
	len   int
}

// slot is empty if its key is 0. No other has that, since the top bit of each key is set.
type slot[V any] struct {
	key   uint64
	value V
}

const inUse = 1 << 63

var seed = maphash.MakeSeed()

// NewHashes returns a cache that remembers at least the last keep keys, and at most twice as many.
func NewHashes[V any](keep int) *Hashes[V] { return &Hashes[V]{keep: keep} }

// Put stores a value.
func (h *Hashes[V]) Put(key uint64, value V) {
	if h.new.len > 0 {
		prefetch.Value(&h.new.slots[h.new.home(key|inUse)])
	}
	if h.deferred = append(h.deferred, slot[V]{key | inUse, value}); len(h.deferred) == maxDeferred {
		h.settle()
	}
}

func (h *Hashes[V]) settle() {
	for _, s := range h.deferred {
		if h.new.len >= h.keep {
			h.new, h.old = generation[V]{slots: h.old.slots}, h.new
			clear(h.new.slots)
		}
		h.new.put(s)
	}
	h.deferred = h.deferred[:0]
}

// Get returns the value under key, if it is still remembered.
func (h *Hashes[V]) Get(key uint64) (value V, found bool) {
	h.settle()
	for _, g := range [...]*generation[V]{&h.new, &h.old} {
		if g.len > 0 {
			if s := &g.slots[g.find(key|inUse)]; s.key != 0 {
				return s.value, true
			}
		}
	}
	return value, false
}

// Delete forgets a key.
func (h *Hashes[V]) Delete(key uint64) {
	h.settle()
	h.new.delete(key | inUse)
	h.old.delete(key | inUse)
}

// home is the first place to try for a key. It is seeded, so that no input can crowd its keys into one place.
func (g *generation[V]) home(key uint64) int {
	return int(maphash.Comparable(seed, key)) & (len(g.slots) - 1)
}

// find returns the place of a key, or else the empty one where it belongs.
func (g *generation[V]) find(key uint64) int {
	at := g.home(key)
	for g.slots[at].key != key && g.slots[at].key != 0 {
		at = (at + 1) & (len(g.slots) - 1)
	}
	return at
}

func (g *generation[V]) put(s slot[V]) {
	if old := g.slots; 2*g.len >= len(old) {
		g.slots = make([]slot[V], max(2*len(old), minSlots))
		for _, moved := range old {
			if moved.key != 0 {
				g.slots[g.find(moved.key)] = moved
			}
		}
	}
	at := g.find(s.key)
	if g.slots[at].key == 0 {
		g.len++
	}
	g.slots[at] = s
}

// delete moves later keys back into the gap, so that none is cut off from its home.
func (g *generation[V]) delete(key uint64) {
	if g.len == 0 {
		return
	}
	gap, mask := g.find(key), len(g.slots)-1
	if g.slots[gap].key == 0 {
		return
	}
	for at := (gap + 1) & mask; g.slots[at].key != 0; at = (at + 1) & mask {
		if (at-g.home(g.slots[at].key))&mask >= (at-gap)&mask {
			g.slots[gap], gap = g.slots[at], at
		}
	}
	g.slots[gap] = slot[V]{}
	g.len--
}
