package bsonx

import (
	"cmp"
	"encoding/binary"
	"math"
	"math/big"
	"strings"

	"go.mongodb.org/mongo-driver/v2/bson"
)

var zero = Int32(0)

// Float returns the double nearest to a number of any type.
func Float(v Value) (float64, bool) {
	switch v.Type {
	case TypeDouble:
		return double(v), true
	case TypeInt32, TypeInt64:
		return float64(integer(v)), true
	case TypeDecimal:
		f, _ := nearest(v)
		return f, true
	}
	return 0, false
}

// ExactInt returns a number of any type that is whole and fits an int64.
func ExactInt(v Value) (int64, bool) {
	n, ok := Int(v)
	return n, ok && (v.Type == TypeInt32 || v.Type == TypeInt64 || compareNumbers(v, Int64(n)) == 0)
}

func double(v Value) float64 { return math.Float64frombits(binary.LittleEndian.Uint64(v.Data)) }

func integer(v Value) int64 {
	if v.Type == TypeInt32 {
		return int64(int32(binary.LittleEndian.Uint32(v.Data)))
	}
	return int64(binary.LittleEndian.Uint64(v.Data))
}

func decimal(v Value) bson.Decimal128 {
	return bson.NewDecimal128(binary.LittleEndian.Uint64(v.Data[8:]), binary.LittleEndian.Uint64(v.Data))
}

// compareNumbers is exact. NaN equals itself and is below every other number.
func compareNumbers(a, b Value) int {
	if (a.Type == TypeInt32 || a.Type == TypeInt64) && (b.Type == TypeInt32 || b.Type == TypeInt64) {
		return cmp.Compare(integer(a), integer(b))
	}
	x, xExact := floor(a)
	y, yExact := floor(b)
	switch order := cmp.Compare(x, y); {
	case order != 0 || xExact && yExact:
		return order
	case xExact:
		return -1
	case yExact:
		return 1
	}
	return ratio(a).Cmp(ratio(b))
}

// floor returns the greatest double that is not above a number, and whether they are equal.
func floor(v Value) (f float64, exact bool) {
	var excess int
	switch v.Type {
	case TypeDouble:
		return double(v), true
	case TypeDecimal:
		f, excess = nearest(v)
	default:
		n := integer(v)
		f, excess = float64(n), 1
		if f < 1<<63 {
			excess = cmp.Compare(int64(f), n)
		}
	}
	if excess > 0 {
		f = math.Nextafter(f, math.Inf(-1))
	}
	return f, excess == 0
}

// nearest returns the double nearest to a decimal, and the sign of the rounding error.
func nearest(v Value) (f float64, excess int) {
	d := decimal(v)
	if d.IsNaN() {
		return math.NaN(), 0
	}
	if sign := d.IsInf(); sign != 0 {
		return math.Inf(sign), 0
	}
	r := ratio(v)
	f, _ = r.Float64()
	if math.IsInf(f, 0) {
		return f, r.Sign()
	}
	return f, new(big.Rat).SetFloat64(f).Cmp(r)
}

// scaled returns an integer or a finite decimal as a coefficient and a power of ten.
func scaled(v Value) (*big.Int, int) {
	if v.Type != TypeDecimal {
		return big.NewInt(integer(v)), 0
	}
	coefficient, exponent, _ := decimal(v).BigInt() // It fails only if the value is not finite.
	return coefficient, exponent
}

func ratio(v Value) *big.Rat {
	coefficient, exponent := scaled(v)
	power := big.NewInt(10)
	power.Exp(power, big.NewInt(int64(max(exponent, -exponent))), nil)
	if exponent < 0 {
		return new(big.Rat).SetFrac(coefficient, power)
	}
	return new(big.Rat).SetInt(power.Mul(power, coefficient))
}

func decimalInt(v Value) (int64, bool) {
	if d := decimal(v); d.IsNaN() || d.IsInf() != 0 {
		return 0, false
	}
	r := ratio(v)
	if whole := new(big.Int).Quo(r.Num(), r.Denom()); whole.IsInt64() {
		return whole.Int64(), true
	}
	return 0, false
}

// appendNumberKey writes the number's floor as a double. The few numbers that
// lie between two doubles are then told apart by their decimal digits.
func appendNumberKey(dst []byte, v Value) []byte {
	f, exact := floor(v)
	var bits uint64
	switch {
	case f < 0:
		bits = ^math.Float64bits(f)
	case f >= 0:
		bits = math.Float64bits(f) | 1<<63
	}
	dst = binary.BigEndian.AppendUint64(dst, bits)
	if exact {
		return append(dst, 0)
	}
	dst = append(dst, 1)
	start := len(dst)
	coefficient, exponent := scaled(v)
	digits := strings.TrimPrefix(coefficient.String(), "-")
	dst = binary.BigEndian.AppendUint16(dst, uint16(1<<15+exponent+len(digits)))
	dst = append(append(dst, strings.TrimRight(digits, "0")...), 0)
	if f < 0 {
		Invert(dst[start:])
	}
	return dst
}
