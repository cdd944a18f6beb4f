// Package bounded has the tables that keep an analysis within fixed memory.
// Nothing they do depends on map order, so the same input keeps the same entries.
package bounded

import (
	"iter"
	"math"

	"github.com/hashicorp/golang-lru/v2/simplelru"
)

// Table is a map that forgets its least recently used entry when it is full.
type Table[K comparable, V any] struct {
	// Evicted, if set, is given each entry that is forgotten for lack of room.
	Evicted func(V)

	limit      int
	entries    *simplelru.LRU[K, V]
	overflowed bool
}

// New returns a table that holds up to limit entries.
func New[K comparable, V any](limit int) *Table[K, V] {
	// Put enforces the limit, since the library reports deletions and evictions alike.
	entries, _ := simplelru.NewLRU[K, V](math.MaxInt, nil)
	return &Table[K, V]{limit: limit, entries: entries}
}

// Len is the number of entries.
func (t *Table[K, V]) Len() int { return t.entries.Len() }

// Overflowed reports whether an entry was ever forgotten for lack of room.
func (t *Table[K, V]) Overflowed() bool { return t.overflowed }

// Peek returns the value under key, or the zero value, and leaves its age alone.
func (t *Table[K, V]) Peek(key K) V {
	value, _ := t.entries.Peek(key)
	return value
}

// Get returns the value under key, or the zero value, and makes it the newest.
func (t *Table[K, V]) Get(key K) V {
	value, _ := t.entries.Get(key)
	return value
}

// Ensure is [Table.Get], but first stores a new value if there is none.
func (t *Table[K, V]) Ensure(key K, create func() V) V {
	value, ok := t.entries.Get(key)
	if !ok {
		value = create()
		t.Put(key, value)
	}
	return value
}

// Put stores a value as the newest entry.
func (t *Table[K, V]) Put(key K, value V) {
	if t.Len() >= t.limit && !t.entries.Contains(key) {
		_, oldest, _ := t.entries.RemoveOldest()
		t.overflowed = true
		if t.Evicted != nil {
			t.Evicted(oldest)
		}
	}
	t.entries.Add(key, value)
}

// Delete removes the entry under key, if there is one.
func (t *Table[K, V]) Delete(key K) { t.entries.Remove(key) }

// Expire removes entries from the oldest on, for as long as expired says so.
func (t *Table[K, V]) Expire(expired func(V) bool) {
	for {
		key, oldest, ok := t.entries.GetOldest()
		if !ok || !expired(oldest) {
			return
		}
		t.Delete(key)
	}
}

// All iterates over a copy of the entries, from the oldest to the newest.
func (t *Table[K, V]) All() iter.Seq2[K, V] {
	return func(yield func(K, V) bool) {
		values := t.entries.Values()
		for i, key := range t.entries.Keys() {
			if !yield(key, values[i]) {
				return
			}
		}
	}
}
