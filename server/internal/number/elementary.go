package number

import (
	"math"

	"github.com/cockroachdb/apd/v3"
)

// Function is an elementary function. It gives a decimal for a decimal, and a double for all else.
type Function struct {
	// rough is consulted for the special cases: zeros, infinities and poles.
	rough func(float64) float64
	exact func(wide) wide
	// double, if set, is used for doubles instead of rounding the exact result.
	double func(float64) float64
	// pole, if not 0, is the magnitude at which the function is infinite.
	pole float64
}

// The elementary functions. Callers check that arguments are in the domain.
var (
	Exp   = Function{rough: math.Exp, exact: wide.exp}
	Ln    = Function{rough: math.Log, exact: wide.ln}
	Log10 = Function{rough: math.Log10, exact: func(x wide) wide { return x.ln().div(widen(10).ln()) }, double: log10}
	Sin   = Function{rough: math.Sin, exact: wide.sin}
	Cos   = Function{rough: math.Cos, exact: wide.cos}
	Tan   = Function{rough: math.Tan, exact: wide.tan}
	Asin  = Function{rough: math.Asin, exact: wide.asin}
	Acos  = Function{rough: math.Acos, exact: wide.acos}
	Atan  = Function{rough: math.Atan, exact: wide.atan}
	Sinh  = Function{rough: math.Sinh, exact: wide.sinh, double: sinh}
	Cosh  = Function{rough: math.Cosh, exact: wide.cosh, double: cosh}
	Tanh  = Function{rough: math.Tanh, exact: wide.tanh, double: tanh}
	Asinh = Function{rough: math.Asinh, exact: wide.asinh, double: asinh}
	Acosh = Function{rough: math.Acosh, exact: wide.acosh, double: acosh}
	Atanh = Function{rough: math.Atanh, exact: wide.atanh, double: atanh, pole: 1}
)

// Of applies the function.
func (f Function) Of(n Number) Number {
	switch {
	case n.IsNaN():
		return n
	case n.IsInf() || n.IsZero() || f.pole != 0 && n.equalsInMagnitude(f.pole):
		return special(f.rough(n.Float()), n.kind)
	case n.kind != KindDecimal && f.double != nil:
		return Double(f.double(n.Float()))
	}
	return narrow(f.exact(n.wide(n.kind)), n.kind)
}

func (n Number) equalsInMagnitude(f float64) bool {
	return Compare(n, Double(f)) == 0 || Compare(n, Double(-f)) == 0
}

// special returns the result of a special case, which is a small integer, not
// finite, or a multiple of π/4.
func special(f float64, kind Kind) Number {
	switch {
	case math.IsNaN(f):
		f = NaN
	case kind == KindDecimal && f != math.Trunc(f):
		return narrow(pi().mul(widen(math.Round(f/math.Pi*4)/4)), kind)
	}
	if kind == KindDecimal {
		return Double(f).FullDecimal()
	}
	return Double(f)
}

// wide converts a finite number, by way of a double unless the result is to be a decimal.
func (n Number) wide(kind Kind) wide {
	if kind != KindDecimal {
		return widen(n.Float())
	}
	f, _, _ := fresh().Parse(n.Decimal().d.Text('e'), 10)
	return wide{f}
}

// narrow rounds to a decimal, if that is the kind, or else to a double.
func narrow(x wide, kind Kind) Number {
	if kind != KindDecimal {
		return Double(x.float())
	}
	d, _, _ := apd.NewFromString(x.Text('e', decimalDigits-1))
	if d.IsZero() {
		d.Exponent = 0
	}
	return decimal(d)
}

// Sqrt returns the square root of a number that is not negative.
func Sqrt(n Number) Number {
	switch {
	case n.kind != KindDecimal:
		return Double(math.Sqrt(n.Float()))
	case !n.IsFinite():
		return n
	}
	root := narrow(n.wide(KindDecimal).sqrt(), KindDecimal)
	var square apd.Decimal
	if _, err := apd.BaseContext.Mul(&square, root.d, root.d); err == nil && square.Cmp(n.d) == 0 {
		trim(root.d, n.d.Exponent>>1)
	}
	return root
}

// Atan2 returns the angle of the point (x, y).
func Atan2(y, x Number) Number {
	kind := max(y.kind, x.kind)
	if !y.IsFinite() || !x.IsFinite() || y.IsZero() {
		return special(math.Atan2(y.Float(), x.Float()), kind)
	}
	return narrow(atan2(y.wide(kind), x.wide(kind)), kind)
}

// Pow returns base to the power of exponent: an integer where both are and the result is one.
func Pow(base, exponent Number) Number {
	kind := max(base.kind, exponent.kind)
	if kind <= KindInt64 {
		if power, ok := integerPow(base.i, exponent.i); ok {
			return Integer(power, kind)
		}
	}
	whole, _ := Round(exponent, 0, TowardZero)
	switch {
	case !base.IsFinite() || !exponent.IsFinite() || base.IsZero():
		power := special(math.Pow(base.Float(), exponent.Float()), kind)
		if kind == KindDecimal && power.IsZero() {
			return decimal(apd.New(0, minExponent))
		}
		return power
	case base.Sign() < 0 && Compare(whole, exponent) != 0:
		if kind != KindDecimal {
			return Double(invalid)
		}
		return special(NaN, kind)
	case kind != KindDecimal && exponent.Float() == 2:
		return Double(base.Float() * base.Float())
	}
	power := base.wide(kind).abs().ln().mul(exponent.wide(kind)).exp()
	if kind != KindDecimal {
		exponent = Double(exponent.Float())
	}
	if base.Sign() < 0 && !Mod(exponent, Int32(2)).IsZero() {
		power = power.neg()
	}
	// Dropping the bits that hold the series' error lets an exact tie round to even.
	return narrow(wide{power.SetPrec(precision - 32)}, kind)
}

func integerPow(base, exponent int64) (int64, bool) {
	switch {
	case base == 1, exponent == 0, base == -1 && exponent%2 == 0:
		return 1, true
	case base == -1, base == 0:
		return base, true
	case exponent < 0:
		return 0, false
	}
	power := Int64(1)
	for ; exponent > 0 && power.IsInteger(); exponent-- {
		power = Multiply(power, Int64(base))
	}
	return power.i, power.IsInteger()
}
