package bounded

// Log is a [Recent] for keys that seldom repeat and are hardly ever looked up. It indexes them only when one is.
type Log[K comparable, V any] struct {
	indexed *Recent[K, V]
	// new and old have what was put since then, in order.
	new, old []logEntry[K, V]
}

type logEntry[K comparable, V any] struct {
	key   K
	value V
}

// NewLog returns a log that remembers at least the last keep values that were put.
func NewLog[K comparable, V any](keep int) *Log[K, V] {
	return &Log[K, V]{indexed: NewRecent[K, V](keep)}
}

// Put stores a value.
func (l *Log[K, V]) Put(key K, value V) {
	if keep := l.indexed.keep; len(l.new) == keep {
		if len(l.old) > 0 { // What is dropped may have replaced an indexed value.
			l.indexed = NewRecent[K, V](keep)
		}
		l.new, l.old = l.old[:0], l.new
	}
	l.new = append(l.new, logEntry[K, V]{key, value})
}

// Get returns the latest value under key, if it is still remembered.
func (l *Log[K, V]) Get(key K) (V, bool) {
	for _, entries := range [][]logEntry[K, V]{l.old, l.new} {
		for _, e := range entries {
			l.indexed.Put(e.key, e.value)
		}
	}
	l.new, l.old = nil, nil
	return l.indexed.Get(key)
}
