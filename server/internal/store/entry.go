package store

import (
	"encoding/binary"

	"github.com/mongosleuth/mongosleuth/server/internal/btree"
)

// headSize is how much of a key an entry holds in itself. That is enough for
// an ObjectId, a UUID or two numbers.
const headSize = 23

// key is the bytes of an index key, arranged so that a search of a tree
// compares words and seldom follows a pointer. Keys order as their bytes do.
type key struct {
	// first, second and third hold the head, padded with zeros, and then its length in one byte.
	first, second, third uint64
	// tail is nil if the head is all.
	tail *tail
}

// tail is what follows the head of a long key.
type tail struct {
	bytes string
	// born is set once it is in an index.
	born btree.Epoch
}

// tailBytes is the memory that a key of that length takes beside its entry.
func tailBytes(length int) int64 {
	const overhead = 24
	if length <= headSize {
		return 0
	}
	return overhead + allocated(length-headSize)
}

func keyOf(b []byte) key {
	var head [headSize + 1]byte
	n := copy(head[:headSize], b)
	head[headSize] = byte(n)
	k := key{first: binary.BigEndian.Uint64(head[:]), second: binary.BigEndian.Uint64(head[8:]), third: binary.BigEndian.Uint64(head[16:])}
	if n < len(b) {
		k.tail = &tail{bytes: string(b[n:])}
	}
	return k
}

func (k *key) bytes() []byte {
	var head []byte
	for _, word := range [...]uint64{k.first, k.second, k.third} {
		head = binary.BigEndian.AppendUint64(head, word)
	}
	return append(head[:head[headSize]], k.rest()...)
}

func (k *key) rest() string {
	if k.tail == nil {
		return ""
	}
	return k.tail.bytes
}

func (k *key) equal(other *key) bool {
	return k.first == other.first && k.second == other.second && k.third == other.third && k.rest() == other.rest()
}

func (k *key) less(other *key) bool {
	switch {
	case k.first != other.first:
		return k.first < other.first
	case k.second != other.second:
		return k.second < other.second
	case k.third != other.third:
		return k.third < other.third
	}
	return k.rest() < other.rest()
}

// entry is one key of one document.
type entry struct {
	key
	record RecordID
}

func (e entry) held() (btree.Epoch, int64) {
	if e.tail == nil {
		return 0, 0
	}
	return e.tail.born, tailBytes(headSize + len(e.tail.bytes))
}

// stride is the step of the first pass over a node.
const stride = 4

// newEntries returns an empty tree. Equal keys are in natural order, or one and the same if it is unique.
//
// A node is seldom in the processor's cache. A binary search would wait for one load after
// another, while those of a search from the front are foreseeable and so overlap.
func newEntries(unique bool) btree.Tree[entry] {
	return btree.New(func(entries []entry, e entry) (int, bool) {
		at := 0
		for _, step := range [...]int{stride, 1} {
			for ; at+step <= len(entries); at += step {
				// The first word decides most comparisons, without a call.
				if other := &entries[at+step-1]; other.first > e.first || other.first == e.first && !other.before(&e, unique) {
					break
				}
			}
		}
		return at, at < len(entries) && entries[at].equal(&e.key) && (unique || entries[at].record == e.record)
	})
}

// before is [key.less], and then natural order unless the index is unique.
func (e *entry) before(other *entry, unique bool) bool {
	if !e.equal(&other.key) {
		return e.less(&other.key)
	}
	return !unique && e.record < other.record
}
