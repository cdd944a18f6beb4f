package bsonx

import "github.com/cespare/xxhash/v2"

// Restore checks print these hashes, and users compare them across runs, so
// their values must not change.

// Mix combines two hashes. Their order matters.
func Mix(a, b uint64) uint64 {
	const odd = 0x9e3779b97f4a7c15
	x := (a*odd ^ b) * odd
	return (x ^ x>>29) * odd
}

// HashText hashes a name.
func HashText(s string) uint64 { return xxhash.Sum64String(s) }

// Hash hashes a value whatever the order of its fields, at every depth, since a
// program that builds documents from hash maps sends the same one differently
// each time. Types and the order of array elements count.
func Hash(v Value) uint64 { return Hasher{}.Hash(v) }

// HashFields is [Hash] for a document, without the fields that skip, if set, picks.
func HashFields(doc Doc, skip func(name string) bool) uint64 {
	return Hasher{}.fields(Document(doc), skip)
}

// Hasher is [Hash] with more differences left out.
type Hasher struct {
	// Number, if set, hashes the numbers of all four types.
	Number func(Value) uint64
	// AnyArrayOrder ignores the order of array elements.
	AnyArrayOrder bool
}

// HashNumber is a [Hasher.Number] under which 1, 1.0 and a long 1 are the same.
func HashNumber(v Value) uint64 { return xxhash.Sum64(AppendKey(nil, v, nil)) }

// Hash hashes a value.
func (h Hasher) Hash(v Value) uint64 {
	switch {
	case v.Type == TypeDocument || v.Type == TypeArray:
		return h.fields(v, nil)
	case h.Number != nil && IsNumber(v):
		return h.Number(v)
	}
	return Mix(uint64(v.Type), xxhash.Sum64(v.Data))
}

func (h Hasher) fields(v Value, skip func(name string) bool) uint64 {
	sum := uint64(v.Type)
	for name, value := range Fields(v.Data) {
		if skip != nil && skip(name) {
			continue
		}
		// An element's name is its position, so the sum depends on an array's order.
		if h.AnyArrayOrder && v.Type == TypeArray {
			name = ""
		}
		sum += Mix(HashText(name), h.Hash(value))
	}
	return Mix(sum>>32, sum)
}
