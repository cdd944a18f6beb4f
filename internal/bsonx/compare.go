package bsonx

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"slices"
	"strings"
)

// Collator orders strings by a language's rules. A nil Collator orders them by their bytes.
type Collator interface {
	// Compare returns -1, 0 or 1.
	Compare(a, b string) int
	// Key returns bytes that order as Compare does.
	Key(s string) string
}

// Compare returns -1, 0 or 1 by MongoDB's order across all types. Numbers
// compare by exact value, and a missing value equals undefined. The collator,
// which may be nil, applies to strings at any depth.
func Compare(a, b Value, c Collator) int {
	if order := cmp.Compare(Rank(a.Type), Rank(b.Type)); order != 0 {
		return order
	}
	switch a.Type {
	case TypeDouble, TypeInt32, TypeInt64, TypeDecimal:
		return compareNumbers(a, b)
	case TypeString, TypeSymbol:
		if c != nil {
			return c.Compare(chars(a.Data), chars(b.Data))
		}
		return strings.Compare(chars(a.Data), chars(b.Data))
	case TypeJavaScript:
		return strings.Compare(chars(a.Data), chars(b.Data))
	case TypeDocument, TypeArray:
		return compareFields(a.Data, b.Data, a.Type == TypeDocument, c)
	case TypeBinary, TypeDBPointer:
		return cmp.Or(cmp.Compare(len(a.Data), len(b.Data)), bytes.Compare(a.Data[4:], b.Data[4:]))
	case TypeDate:
		return cmp.Compare(integer(a), integer(b))
	case TypeTimestamp:
		return cmp.Compare(binary.LittleEndian.Uint64(a.Data), binary.LittleEndian.Uint64(b.Data))
	case TypeCodeWithScope:
		aCode, aScope := codeAndScope(a)
		bCode, bScope := codeAndScope(b)
		return cmp.Or(strings.Compare(aCode, bCode), compareFields(aScope, bScope, true, nil))
	default:
		return bytes.Compare(a.Data, b.Data)
	}
}

// Equal reports whether [Compare] gives 0: 1 equals 1.0, but field order counts.
func Equal(a, b Value, c Collator) bool {
	// The usual ids have one spelling each in their type.
	if t := a.Type; t == b.Type && (t == TypeObjectID || t == TypeInt32 || t == TypeInt64 || t == TypeString && c == nil) {
		return bytes.Equal(a.Data, b.Data)
	}
	return Rank(a.Type) == Rank(b.Type) && (Identical(a, b) || Compare(a, b, c) == 0)
}

// Distinct sorts values in place, and keeps the first of those that are equal.
func Distinct(values []Value, c Collator) []Value {
	slices.SortStableFunc(values, func(a, b Value) int { return Compare(a, b, c) })
	return slices.CompactFunc(values, func(a, b Value) bool { return Equal(a, b, c) })
}

// Identical reports whether two values have the same type and bytes.
func Identical(a, b Value) bool { return a.Type == b.Type && bytes.Equal(a.Data, b.Data) }

// compareFields orders field by field: on type, then name, then value.
func compareFields(a, b []byte, named bool, c Collator) int {
	i, j := 4, 4
	for i < len(a)-1 && j < len(b)-1 {
		aName, aValue, aNext := fieldAt(a, i)
		bName, bValue, bNext := fieldAt(b, j)
		if named && aName != bName {
			return cmp.Or(cmp.Compare(Rank(aValue.Type), Rank(bValue.Type)), strings.Compare(aName, bName))
		}
		if order := Compare(aValue, bValue, c); order != 0 {
			return order
		}
		i, j = aNext, bNext
	}
	return cmp.Compare(len(a)-i, len(b)-j)
}

// chars reads the length-prefixed string that data starts with.
func chars(data []byte) string { return view(data[4 : 3+length(data)]) }

func codeAndScope(v Value) (string, []byte) {
	code := chars(v.Data[4:])
	return code, v.Data[9+len(code):]
}
