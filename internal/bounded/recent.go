package bounded

// Recent is a cache of the latest values put in it. It is much cheaper than a
// [Table], for what is written on every operation and seldom read.
type Recent[K comparable, V any] struct {
	keep     int
	new, old map[K]V
}

// NewRecent returns a cache that remembers at least the last keep keys, and at most twice as many.
func NewRecent[K comparable, V any](keep int) *Recent[K, V] {
	return &Recent[K, V]{keep: keep, new: map[K]V{}, old: map[K]V{}}
}

// Put stores a value.
func (r *Recent[K, V]) Put(key K, value V) {
	if len(r.new) >= r.keep {
		r.Age()
	}
	r.new[key] = value
}

// Age starts a new generation. A key that is not put again is forgotten when the next one starts.
func (r *Recent[K, V]) Age() {
	r.new, r.old = r.old, r.new
	clear(r.new)
}

// Get returns the value under key, if it is still remembered.
func (r *Recent[K, V]) Get(key K) (V, bool) {
	if value, ok := r.new[key]; ok {
		return value, true
	}
	value, ok := r.old[key]
	return value, ok
}

// Delete forgets a key.
func (r *Recent[K, V]) Delete(key K) {
	delete(r.new, key)
	delete(r.old, key)
}
