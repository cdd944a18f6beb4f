package bsonx

import "math"

// Nested returns the bytes of a document or an array, and nil for any other value.
func Nested(v Value) Doc {
	if v.Type == TypeDocument || v.Type == TypeArray {
		return v.Data
	}
	return nil
}

// Text returns a string value, and "" for any other. The result shares the
// value's memory: use [strings.Clone] to keep it.
func Text(v Value) string {
	if v.Type != TypeString {
		return ""
	}
	return view(v.Data[4 : len(v.Data)-1])
}

// Int returns a number of any type without its fraction, if that fits an int64.
func Int(v Value) (int64, bool) {
	switch v.Type {
	case TypeInt32, TypeInt64:
		return integer(v), true
	case TypeDecimal:
		return decimalInt(v)
	case TypeDouble:
		if f := double(v); f >= math.MinInt64 && f < math.MaxInt64 {
			return int64(f), true
		}
	}
	return 0, false
}

// OrNull turns a missing value into null, as an array, a key or a group's output does.
func OrNull(v Value) Value {
	if v.Type == TypeMissing {
		return Null
	}
	return v
}

// OneOrMany returns the elements of an array, and any other value by itself.
func OneOrMany(v Value) []Value {
	if v.Type == TypeArray {
		return Values(v.Data)
	}
	return []Value{v}
}

// Texts returns the [Text] of each element of an array.
func Texts(array []byte) (texts []string) {
	for _, element := range Fields(array) {
		texts = append(texts, Text(element))
	}
	return texts
}

// Names returns the names of a document's fields, in order.
func Names(doc []byte) (names []string) {
	for name := range Fields(doc) {
		names = append(names, name)
	}
	return names
}

// Clamp returns a number as the nearest int64 towards zero, and 0 for anything else.
func Clamp(v Value) int64 {
	if n, ok := Int(v); ok {
		return n
	}
	switch f, _ := Float(v); {
	case f > 0:
		return math.MaxInt64
	case f < 0:
		return math.MinInt64
	}
	return 0
}
