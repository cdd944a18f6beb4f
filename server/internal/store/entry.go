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
	// tail is what follows the head.
	tail string
}

func keyOf(b []byte) key {
	var head [headSize + 1]byte
	n := copy(head[:headSize], b)
	head[headSize] = byte(n)
	k := key{first: binary.BigEndian.Uint64(head[:]), second: binary.BigEndian.Uint64(head[8:]), third: binary.BigEndian.Uint64(head[16:])}
	if n < len(b) {
		k.tail = string(b[n:])
	}
	return k
}

func (k *key) bytes() []byte {
	var head []byte
	for _, word := range [...]uint64{k.first, k.second, k.third} {
		head = binary.BigEndian.AppendUint64(head, word)
	}
	return append(head[:head[headSize]], k.tail...)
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
	return k.tail < other.tail
}

// entry is one key of one document.
type entry struct {
	key
	record RecordID
	born   btree.Epoch
}

func (e entry) held() (btree.Epoch, int64) { return e.born, allocated(len(e.tail)) }

// stride is the step of the first pass over a node.
const stride = 4

// newEntries returns an empty tree. Equal keys are in natural order, or one and the same if it is unique.
//
// A node is seldom in the processor's cache. A binary search would wait for one load after
// another, while those of a search from the front are foreseeable and so overlap.
func newEntries(unique bool) btree.Tree[entry] {
	return btree.New(func(entries []entry, e entry) (int, bool) {
		at := 0
		for at+stride <= len(entries) && entries[at+stride-1].before(&e, unique) {
			at += stride
		}
		for at < len(entries) && entries[at].before(&e, unique) {
			at++
		}
		return at, at < len(entries) && entries[at].key == e.key && (unique || entries[at].record == e.record)
	})
}

// before is [key.less], and then natural order unless the index is unique.
func (e *entry) before(other *entry, unique bool) bool {
	switch {
	case e.first != other.first:
		return e.first < other.first
	case e.second != other.second:
		return e.second < other.second
	case e.third != other.third:
		return e.third < other.third
	case e.tail != other.tail:
		return e.tail < other.tail
	}
	return !unique && e.record < other.record
}
