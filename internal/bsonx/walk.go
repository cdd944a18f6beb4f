// Package bsonx reads, orders and builds raw BSON without unmarshalling it.
//
// Apart from [Validate], its functions expect documents that are valid at
// every depth. What they return shares memory with their arguments.
package bsonx

import (
	"encoding/binary"
	"iter"
	"math/bits"
	"slices"
	"strings"
	"unsafe"

	"go.mongodb.org/mongo-driver/v2/x/bsonx/bsoncore"
)

// Doc is a raw document or array.
type Doc = bsoncore.Document

// Value is a raw value. Its zero value stands for a missing field.
type Value = bsoncore.Value

// Fields iterates over the fields of a document or the elements of an array.
// Names share the document's memory: use [strings.Clone] to keep one.
func Fields(doc []byte) iter.Seq2[string, Value] {
	return func(yield func(string, Value) bool) {
		for at := 4; at < len(doc)-1; {
			name, value, next := fieldAt(doc, at)
			if !yield(name, value) {
				return
			}
			at = next
		}
	}
}

// Get returns the first field of that name, or the zero Value.
func Get(doc []byte, name string) Value {
	for at := 4; at < len(doc)-1; {
		// This is fieldAt, but without a call or a Value for the fields that are passed over.
		kind, end := bsoncore.Type(doc[at]), nameEnd(doc, at+1)
		next := end + 1 + valueSize(kind, doc, end+1)
		if view(doc[at+1:end]) == name {
			return Value{Type: kind, Data: doc[end+1 : next : next]}
		}
		at = next
	}
	return Value{}
}

// Has reports whether a document has a field of that name.
func Has(doc []byte, name string) bool { return Get(doc, name).Type != TypeMissing }

// HasAnywhere reports whether a field of one of these names occurs at any depth.
func HasAnywhere(doc []byte, names ...string) bool {
	for name, value := range Fields(doc) {
		if slices.Contains(names, name) || HasAnywhere(Nested(value), names...) {
			return true
		}
	}
	return false
}

// First returns a document's first field.
func First(doc []byte) (string, Value) {
	if len(doc) <= 5 {
		return "", Value{}
	}
	name, value, _ := fieldAt(doc, 4)
	return name, value
}

// Path follows a dotted path through documents and array positions. It does
// not fan out over arrays as a query does.
func Path(doc []byte, path string) Value {
	for {
		name, rest, more := strings.Cut(path, ".")
		value := Get(doc, name)
		if !more {
			return value
		}
		doc, path = Nested(value), rest
	}
}

// Len counts the fields of a document or the elements of an array.
func Len(doc []byte) int {
	n := 0
	for at := 4; at < len(doc)-1; n++ {
		start := nameEnd(doc, at+1) + 1
		at = start + valueSize(bsoncore.Type(doc[at]), doc, start)
	}
	return n
}

// fieldAt reads the field that starts at doc[at] and says where the next starts.
func fieldAt(doc []byte, at int) (name string, value Value, next int) {
	kind := bsoncore.Type(doc[at])
	end := nameEnd(doc, at+1)
	next = end + 1 + valueSize(kind, doc, end+1)
	return view(doc[at+1 : end]), Value{Type: kind, Data: doc[end+1 : next : next]}, next
}

// nameEnd finds the first zero from doc[at] on, eight bytes at a time. Names
// are too short for bytes.IndexByte to pay, and every walk spends most of its time here.
func nameEnd(doc []byte, at int) int {
	const ones = 0x0101010101010101
	for ; at+8 <= len(doc); at += 8 {
		word := binary.LittleEndian.Uint64(doc[at : at+8 : at+8])
		if zeros := (word - ones) &^ word & (ones << 7); zeros != 0 {
			return at + bits.TrailingZeros64(zeros)/8
		}
	}
	for doc[at] != 0 {
		at++
	}
	return at
}

// fixedSizes is 0 for the types whose values vary in size, or are empty.
var fixedSizes = [256]uint8{
	bsoncore.TypeDouble: 8, bsoncore.TypeInt64: 8, bsoncore.TypeDateTime: 8, bsoncore.TypeTimestamp: 8,
	bsoncore.TypeInt32: 4, bsoncore.TypeObjectID: 12, bsoncore.TypeBoolean: 1, bsoncore.TypeDecimal128: 16,
}

// prefixed has the types whose values start with a length, and the bytes that this length leaves out.
var prefixed = [256]struct {
	is    bool
	extra uint8
}{
	bsoncore.TypeString: {true, 4}, bsoncore.TypeSymbol: {true, 4}, bsoncore.TypeJavaScript: {true, 4},
	bsoncore.TypeEmbeddedDocument: {true, 0}, bsoncore.TypeArray: {true, 0}, bsoncore.TypeCodeWithScope: {true, 0},
	bsoncore.TypeBinary: {true, 5}, bsoncore.TypeDBPointer: {true, 16},
}

// valueSize measures the value at doc[at]. It calls nothing, so that it is inlined into every walk.
func valueSize(kind bsoncore.Type, doc []byte, at int) int {
	if prefixed[kind].is {
		return int(prefixed[kind].extra) + int(binary.LittleEndian.Uint32(doc[at:at+4:at+4]))
	}
	size := int(fixedSizes[kind])
	if kind == bsoncore.TypeRegex { // two names: the pattern and its options
		for zeros := 0; zeros < 2; size++ {
			if doc[at+size] == 0 {
				zeros++
			}
		}
	}
	return size
}

func length(data []byte) int { return int(int32(binary.LittleEndian.Uint32(data))) }

// view is b as a string, without a copy. Documents are never modified, so it stays true.
func view(b []byte) string { return *(*string)(unsafe.Pointer(&b)) }

// Filled reports whether a document or an array has any field. It may be nil.
func Filled(doc []byte) bool { return len(doc) > len(Empty) }
