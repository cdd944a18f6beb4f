// Package bounded has the tables that keep an analysis within fixed memory.
// Nothing they do depends on map order, so the same input keeps the same entries.
package bounded

import "iter"

// Table is a map that forgets its least recently used entry when it is full.
type Table[K comparable, V any] struct {
	// Evicted, if set, is given each entry that is forgotten for lack of room.
	Evicted func(V)

	limit      int
	entries    map[K]*entry[K, V]
	ring       entry[K, V] // ring.next is the oldest entry and ring.prev the newest
	overflowed bool
}

type entry[K comparable, V any] struct {
	key        K
	value      V
	prev, next *entry[K, V]
}

// New returns a table that holds up to limit entries.
func New[K comparable, V any](limit int) *Table[K, V] {
	t := &Table[K, V]{limit: limit, entries: map[K]*entry[K, V]{}}
	t.ring.prev, t.ring.next = &t.ring, &t.ring
	return t
}

// Len is the number of entries.
func (t *Table[K, V]) Len() int { return len(t.entries) }

// Overflowed reports whether an entry was ever forgotten for lack of room.
func (t *Table[K, V]) Overflowed() bool { return t.overflowed }

// Peek returns the value under key, or the zero value, and leaves its age alone.
func (t *Table[K, V]) Peek(key K) (value V) {
	if e := t.entries[key]; e != nil {
		return e.value
	}
	return value
}

// Get returns the value under key, or the zero value, and makes it the newest.
func (t *Table[K, V]) Get(key K) (value V) {
	e := t.entries[key]
	if e == nil {
		return value
	}
	e.unlink()
	t.link(e)
	return e.value
}

// Put stores a value as the newest entry.
func (t *Table[K, V]) Put(key K, value V) {
	t.Delete(key)
	if len(t.entries) >= t.limit {
		oldest := t.ring.next
		t.remove(oldest)
		t.overflowed = true
		if t.Evicted != nil {
			t.Evicted(oldest.value)
		}
	}
	e := &entry[K, V]{key: key, value: value}
	t.entries[key] = e
	t.link(e)
}

// Delete removes the entry under key, if there is one.
func (t *Table[K, V]) Delete(key K) {
	if e := t.entries[key]; e != nil {
		t.remove(e)
	}
}

// Expire removes entries from the oldest on, for as long as expired says so.
func (t *Table[K, V]) Expire(expired func(V) bool) {
	for t.ring.next != &t.ring && expired(t.ring.next.value) {
		t.remove(t.ring.next)
	}
}

// All iterates from the oldest entry to the newest. The loop may delete the
// entry that it is at, but must not otherwise change the table.
func (t *Table[K, V]) All() iter.Seq2[K, V] {
	return func(yield func(K, V) bool) {
		for e := t.ring.next; e != &t.ring; e = e.next {
			if !yield(e.key, e.value) {
				return
			}
		}
	}
}

func (t *Table[K, V]) remove(e *entry[K, V]) {
	e.unlink()
	delete(t.entries, e.key)
}

func (t *Table[K, V]) link(e *entry[K, V]) {
	e.prev, e.next = t.ring.prev, &t.ring
	e.prev.next, t.ring.prev = e, e
}

func (e *entry[K, V]) unlink() { e.prev.next, e.next.prev = e.next, e.prev }
