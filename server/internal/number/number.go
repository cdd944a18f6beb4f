// Package number is MongoDB's arithmetic: four numeric types, promotion from
// the narrower to the wider, and what happens on overflow.
package number

import (
	"cmp"
	"encoding/binary"
	"math"

	"github.com/cockroachdb/apd/v3"

	"github.com/mongosleuth/mongosleuth/internal/bsonx"
)

// Kind is a numeric type. Kinds are ordered, so the wider of two is their max.
type Kind uint8

// The kinds, from narrow to wide.
const (
	KindInt32 Kind = iota
	KindInt64
	KindDouble
	KindDecimal
)

// Number is an immutable number of any kind. Its zero value is the int32 0.
type Number struct {
	kind Kind
	i    int64
	f    float64
	d    *apd.Decimal
}

// Int32 returns an int32.
func Int32(i int32) Number { return Number{kind: KindInt32, i: int64(i)} }

// Int64 returns an int64.
func Int64(i int64) Number { return Number{kind: KindInt64, i: i} }

// Double returns a double.
func Double(f float64) Number { return Number{kind: KindDouble, f: f} }

// Integer returns i as the given integer kind, or as an int64 if it needs one.
func Integer(i int64, kind Kind) Number {
	if kind == KindInt32 && i == int64(int32(i)) {
		return Number{kind: KindInt32, i: i}
	}
	return Int64(i)
}

// Of returns the number in a value, and whether it holds one.
func Of(v bsonx.Value) (Number, bool) {
	switch v.Type {
	case bsonx.TypeInt32:
		return Int32(int32(binary.LittleEndian.Uint32(v.Data))), true
	case bsonx.TypeInt64:
		return Int64(int64(binary.LittleEndian.Uint64(v.Data))), true
	case bsonx.TypeDouble:
		return Double(math.Float64frombits(binary.LittleEndian.Uint64(v.Data))), true
	case bsonx.TypeDecimal:
		return Number{kind: KindDecimal, d: decode(v.Data)}, true
	}
	return Number{}, false
}

// Value encodes the number.
func (n Number) Value() bsonx.Value {
	switch n.kind {
	case KindInt32:
		return bsonx.Int32(int32(n.i))
	case KindInt64:
		return bsonx.Int64(n.i)
	case KindDouble:
		return bsonx.Double(n.f)
	}
	return bsonx.Value{Type: bsonx.TypeDecimal, Data: encode(n.d)}
}

// Kind returns the number's type.
func (n Number) Kind() Kind { return n.kind }

// IsInteger reports whether the number is an int32 or an int64.
func (n Number) IsInteger() bool { return n.kind <= KindInt64 }

// IsNaN reports whether the number is a NaN of either kind.
func (n Number) IsNaN() bool {
	return math.IsNaN(n.f) || n.d != nil && n.d.Form >= apd.NaNSignaling
}

// IsInf reports whether the number is an infinity of either kind and sign.
func (n Number) IsInf() bool {
	return math.IsInf(n.f, 0) || n.d != nil && n.d.Form == apd.Infinite
}

// IsFinite reports whether the number is neither a NaN nor an infinity.
func (n Number) IsFinite() bool { return !n.IsNaN() && !n.IsInf() }

// IsZero reports whether the number is a zero of either sign.
func (n Number) IsZero() bool { return !n.IsNaN() && n.Sign() == 0 }

// Sign returns -1, 0 or 1, and 0 for a NaN.
func (n Number) Sign() int {
	switch {
	case n.IsNaN():
		return 0
	case n.d != nil:
		return n.d.Sign()
	}
	return cmp.Compare(n.Float(), 0)
}

// Float returns the nearest double.
func (n Number) Float() float64 {
	switch n.kind {
	case KindDouble:
		return n.f
	case KindDecimal:
		return decimalFloat(n.d)
	}
	return float64(n.i)
}

// Truncate drops the fraction. It fails for a NaN and outside the range of an int64.
func (n Number) Truncate() (int64, bool) {
	switch n.kind {
	case KindDouble:
		if n.f >= math.MinInt64 && n.f < math.MaxInt64 {
			return int64(n.f), true
		}
		return 0, false
	case KindDecimal:
		return decimalInt(n.d, apd.RoundDown)
	}
	return n.i, true
}

// Nearest rounds to an integer: halves away from zero for a double, and to
// even for a decimal. It fails where [Number.Truncate] does.
func (n Number) Nearest() (int64, bool) {
	if n.kind == KindDecimal {
		return decimalInt(n.d, apd.RoundHalfEven)
	}
	n.f = math.Round(n.f)
	return n.Truncate()
}
