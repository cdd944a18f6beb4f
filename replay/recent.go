package replay

import "cmp"

// recentSize is how many entries a [recent] keeps at least, and half of what it keeps at most.
const recentSize = 1 << 15

// recent is a map that forgets the entries least recently used. Its zero value is empty.
type recent[K comparable, V any] struct {
	young, old map[K]V
	// size replaces recentSize, if it is set.
	size int
	// forgot is set once an entry has been lost.
	forgot bool
}

func (r *recent[K, V]) get(key K) (V, bool) {
	value, ok := r.young[key]
	if !ok {
		if value, ok = r.old[key]; ok {
			r.put(key, value)
		}
	}
	return value, ok
}

func (r *recent[K, V]) put(key K, value V) {
	delete(r.old, key)
	if r.young == nil || len(r.young) >= cmp.Or(r.size, recentSize) {
		r.forgot = r.forgot || len(r.old) > 0
		r.young, r.old = map[K]V{}, r.young
	}
	r.young[key] = value
}

func (r *recent[K, V]) delete(key K) {
	delete(r.young, key)
	delete(r.old, key)
}

func (r *recent[K, V]) keys(yield func(K) bool) {
	for _, generation := range [...]map[K]V{r.young, r.old} {
		for key := range generation {
			if !yield(key) {
				return
			}
		}
	}
}
