package number

import (
	"cmp"
	"math"

	"github.com/cockroachdb/apd/v3"
)

// NaN is the quiet NaN that MongoDB and the drivers write. [math.NaN] has other bits.
var NaN = math.Float64frombits(0x7ff8 << 48)

// invalid is the NaN that an invalid operation gives on x86.
var invalid = math.Copysign(NaN, -1)

// Add returns a+b in the wider of their kinds. An int32 sum widens to int64 as
// needed. An int64 sum that overflows becomes a double.
func Add(a, b Number) Number {
	switch kind, i := max(a.kind, b.kind), a.i+b.i; {
	case kind == KindDecimal:
		return inDecimal(decimals.Add, a, b)
	case kind <= KindInt64 && (i > a.i) == (b.i > 0):
		return Integer(i, kind)
	}
	return Double(a.Float() + b.Float())
}

// Subtract returns a-b, by the rules of [Add].
func Subtract(a, b Number) Number {
	switch kind, i := max(a.kind, b.kind), a.i-b.i; {
	case kind == KindDecimal:
		return inDecimal(decimals.Sub, a, b)
	case kind <= KindInt64 && (i < a.i) == (b.i > 0):
		return Integer(i, kind)
	}
	return Double(a.Float() - b.Float())
}

// Multiply returns a×b, by the rules of [Add].
func Multiply(a, b Number) Number {
	switch kind, i := max(a.kind, b.kind), a.i*b.i; {
	case kind == KindDecimal:
		return inDecimal(decimals.Mul, a, b)
	case kind <= KindInt64 && (a.i == 0 || i/a.i == b.i && (a.i != -1 || b.i != math.MinInt64)):
		return Integer(i, kind)
	}
	return Double(a.Float() * b.Float())
}

// Divide returns a÷b: a decimal if either is one, and otherwise a double.
func Divide(a, b Number) Number {
	if max(a.kind, b.kind) != KindDecimal {
		return Double(a.Float() / b.Float())
	}
	x, y, quotient := a.Decimal().d, b.Decimal().d, new(apd.Decimal)
	condition, _ := decimals.Quo(quotient, x, y)
	switch {
	case quotient.Form != apd.Finite:
	case y.Form == apd.Infinite:
		quotient.Exponent = minExponent
	case !condition.Inexact():
		trim(quotient, x.Exponent-y.Exponent)
	}
	return decimal(quotient)
}

// Mod returns the remainder of a÷b, with the sign of a. b must not be zero.
func Mod(a, b Number) Number {
	kind := max(a.kind, b.kind)
	switch {
	case kind <= KindInt64:
		return Integer(a.i%b.i, kind)
	case kind == KindDouble:
		return Double(modFloat(a.Float(), b.Float()))
	case !a.IsFinite() || b.IsNaN():
		return Double(NaN).Decimal()
	case b.IsInf():
		return a.Decimal()
	}
	x, y := a.Decimal().d, b.Decimal().d
	exponent := min(x.Exponent, y.Exponent)
	rest := rescale(x, exponent, apd.RoundDown)
	rest.Coeff.Rem(&rest.Coeff, &rescale(y, exponent, apd.RoundDown).Coeff)
	return decimal(rest)
}

func modFloat(a, b float64) float64 {
	switch {
	case math.IsNaN(a) || math.IsNaN(b):
		return a + b
	case math.IsInf(a, 0):
		return invalid
	}
	return math.Mod(a, b)
}

// Abs returns the magnitude. It fails for the least int64, which has none.
func Abs(n Number) (Number, bool) {
	switch n.kind {
	case KindDecimal:
		return decimal(new(apd.Decimal).Abs(n.d)), true
	case KindDouble:
		return Double(math.Abs(n.f)), true
	}
	return Integer(max(n.i, -n.i), n.kind), n.i != math.MinInt64
}

// Compare orders two numbers after promotion. A NaN is below all others.
func Compare(a, b Number) int {
	switch kind := max(a.kind, b.kind); {
	case kind <= KindInt64:
		return cmp.Compare(a.i, b.i)
	case kind == KindDouble || a.IsNaN() || b.IsNaN():
		return cmp.Compare(a.Float(), b.Float())
	}
	return a.FullDecimal().d.Cmp(b.FullDecimal().d)
}

func inDecimal(operation func(result, x, y *apd.Decimal) (apd.Condition, error), a, b Number) Number {
	result := new(apd.Decimal)
	_, _ = operation(result, a.Decimal().d, b.Decimal().d) // Conditions are not trapped.
	return decimal(result)
}

// Rounding is a direction in which to round.
type Rounding = apd.Rounder

// The directions.
const (
	HalfEven   = apd.RoundHalfEven
	TowardZero = apd.RoundDown
	Ceiling    = apd.RoundCeiling
	Floor      = apd.RoundFloor
)

// Round keeps that many decimal places, which may be negative, and keeps the
// kind. It fails if an integer would overflow.
func Round(n Number, places int, rounding Rounding) (Number, bool) {
	if !n.IsFinite() || n.IsInteger() && places >= 0 {
		return n, true
	}
	rounded := rescale(n.FullDecimal().d, int32(-places), rounding)
	switch {
	case n.IsInteger():
		i, ok := decimalInt(rounded, rounding)
		return Integer(i, n.kind), ok
	case n.kind == KindDouble:
		return Double(decimalFloat(rounded)), true
	}
	return decimal(rounded), true
}

// Whole is the [Ceiling] or the [Floor]. A decimal that then needs more than 34 digits is a NaN.
func Whole(n Number, rounding Rounding) Number {
	switch {
	case n.kind == KindDouble && rounding == Ceiling:
		return Double(math.Ceil(n.f))
	case n.kind == KindDouble:
		return Double(math.Floor(n.f))
	case n.IsInteger() || n.IsNaN():
		return n
	case n.IsFinite():
		if whole := rescale(n.d, 0, rounding); whole.NumDigits() <= decimalDigits {
			return decimal(whole)
		}
	}
	return Double(NaN).Decimal()
}
