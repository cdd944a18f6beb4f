package expr

import (
	"math"

	"github.com/mongosleuth/mongosleuth/internal/bsonx"
	"github.com/mongosleuth/mongosleuth/internal/mongo"
	"github.com/mongosleuth/mongosleuth/server/internal/errs"
	"github.com/mongosleuth/mongosleuth/server/internal/number"
)

func add(_ *Env, f frame, operands []*node) (value, error) {
	var total number.Number
	isDate := false
	for _, operand := range operands {
		v, err := operand.eval(f)
		if err != nil || bsonx.IsNullish(v) {
			return bsonx.Null, err
		}
		n, isNumber := number.Of(v)
		switch {
		case v.Type == bsonx.TypeDate && isDate:
			err = errs.New(16612, "only one date allowed in an $add expression")
		case v.Type == bsonx.TypeDate:
			isDate = true
			total, err = moveDate(number.Add, number.Int64(v.DateTime()), total)
		case !isNumber:
			err = wrongType(mongo.TypeMismatch, "$add", "numeric or date types", v)
		case isDate:
			total, err = moveDate(number.Add, total, n)
		default:
			total = number.Add(total, n)
		}
		if err != nil {
			return missing, err
		}
	}
	if isDate {
		return dateOf(total), nil
	}
	return total.Value(), nil
}

// moveDate adds or subtracts milliseconds, which it first rounds.
func moveDate(operation func(a, b number.Number) number.Number, date, by number.Number) (number.Number, error) {
	millis, fits := by.Nearest()
	moved := operation(date, number.Int64(millis))
	if !fits || !moved.IsInteger() {
		return moved, errs.New(mongo.Overflow, "date overflow")
	}
	return moved, nil
}

func dateOf(millis number.Number) value {
	i, _ := millis.Truncate()
	return bsonx.Date(i)
}

func multiply(_ *Env, f frame, operands []*node) (value, error) {
	// MongoDB multiplies in doubles alongside, and takes that product once integers no longer do.
	product, double := number.Int32(1), 1.0
	for _, operand := range operands {
		v, err := operand.eval(f)
		if err != nil || bsonx.IsNullish(v) {
			return bsonx.Null, err
		}
		n, ok := number.Of(v)
		if !ok {
			return missing, wrongType(mongo.TypeMismatch, "$multiply", "numeric types", v)
		}
		double *= n.Float()
		product = number.Multiply(product, n)
		if product.Kind() == number.KindDouble {
			product = number.Double(double)
		}
	}
	return product.Value(), nil
}

// numbers returns the two arguments. The codes are for each not being a number.
func (c call) numbers(first, second mongo.Code) (a, b number.Number, err error) {
	a, ok := number.Of(c.args[0])
	if !ok {
		return a, b, wrongType(first, c.name, "numeric types", c.args[0])
	}
	if b, ok = number.Of(c.args[1]); !ok {
		return a, b, wrongType(second, c.name, "numeric types", c.args[1])
	}
	return a, b, nil
}

func subtract(c call) (value, error) {
	if from, by := c.args[0], c.args[1]; from.Type == bsonx.TypeDate {
		if by.Type == bsonx.TypeDate {
			return bsonx.Int64(from.DateTime() - by.DateTime()), nil
		}
		if n, ok := number.Of(by); ok {
			moved, err := moveDate(number.Subtract, number.Int64(from.DateTime()), n)
			return dateOf(moved), err
		}
	}
	a, b, err := c.numbers(mongo.TypeMismatch, mongo.TypeMismatch)
	return number.Subtract(a, b).Value(), err
}

func divide(c call) (value, error) {
	a, b, err := c.numbers(mongo.TypeMismatch, mongo.TypeMismatch)
	switch {
	case err != nil:
		return missing, err
	case b.IsZero():
		return missing, errs.New(mongo.BadValue, "can't $divide by zero")
	}
	return number.Divide(a, b).Value(), nil
}

func mod(c call) (value, error) {
	a, b, err := c.numbers(16611, 16611)
	switch {
	case err != nil:
		return missing, err
	case b.IsZero() && max(a.Kind(), b.Kind()) == number.KindDecimal:
		return missing, errs.New(5733415, "can't $mod by zero")
	case b.IsZero():
		return missing, errs.New(16610, "can't $mod by zero")
	}
	return number.Mod(a, b).Value(), nil
}

// unary is the body of an operator on one number.
type unary func(name string, n number.Number) (number.Number, error)

// numeric is an operator on one number, which passes null through.
func numeric(body unary) operator {
	return fixed(1, nullable(func(c call) (value, error) {
		n, ok := number.Of(c.args[0])
		if !ok {
			return c.wrongType(28765, "numeric types", c.args[0])
		}
		n, err := body(c.name, n)
		return n.Value(), err
	}))
}

func abs(_ string, n number.Number) (number.Number, error) {
	magnitude, ok := number.Abs(n)
	if !ok {
		return n, errs.New(28680, "can't take $abs of long long min")
	}
	return magnitude, nil
}

func toWhole(rounding number.Rounding) unary {
	return func(_ string, n number.Number) (number.Number, error) { return number.Whole(n, rounding), nil }
}

func toPlaces(rounding number.Rounding) function {
	return func(c call) (value, error) {
		null := c.load(0)
		n, ok := number.Of(c.args[0])
		switch {
		case null:
			return bsonx.Null, nil
		case !ok:
			return c.wrongType(51081, "numeric types", c.args[0])
		case c.load(1):
			return bsonx.Null, nil
		}
		var places int64
		if c.given(1) {
			var err error
			if places, err = coerceToLong(c.args[1]); err != nil {
				return missing, err
			}
			if _, whole := int32Of(c.args[1]); !whole {
				return c.fail(51082, "requires an integral precision")
			}
			if places < -20 || places > 100 {
				return c.fail(51083, "requires a precision in [-20, 100], found: %d", places)
			}
		}
		if n, ok = number.Round(n, int(places), rounding); !ok {
			return c.fail(51080, "has a result that does not fit a long")
		}
		return n.Value(), nil
	}
}

func sqrt(_ string, n number.Number) (number.Number, error) {
	if n.Sign() < 0 {
		return n, errs.New(28714, "$sqrt's argument must be greater than or equal to 0")
	}
	return number.Sqrt(n), nil
}

func pow(c call) (value, error) {
	base, exponent, err := c.numbers(28762, 28763)
	switch {
	case err != nil:
		return missing, err
	case base.IsZero() && exponent.Sign() < 0:
		return c.fail(28764, "cannot take a base of 0 and a negative exponent")
	}
	return number.Pow(base, exponent).Value(), nil
}

// forLogarithm turns a decimal NaN into a double, as MongoDB's logarithms do,
// and reports whether n is in their domain.
func forLogarithm(n number.Number) (number.Number, bool) {
	if n.IsNaN() {
		return number.Double(n.Float()), true
	}
	return n, n.Sign() > 0
}

func logarithm(fn number.Function, notPositive mongo.Code) operator {
	return numeric(func(name string, n number.Number) (number.Number, error) {
		n, ok := forLogarithm(n)
		if !ok {
			return n, errs.New(notPositive, "%s's argument must be a positive number", name)
		}
		return fn.Of(n), nil
	})
}

func log(c call) (value, error) {
	n, base, err := c.numbers(28756, 28757)
	n, positive := forLogarithm(n)
	base, positiveBase := forLogarithm(base)
	switch {
	case err != nil:
		return missing, err
	case !positive:
		return c.fail(28758, "requires a positive argument")
	case !positiveBase || number.Compare(base, number.Int32(1)) == 0:
		return c.fail(28759, "requires a positive base that is not 1")
	case n.IsNaN() || base.IsNaN():
		return bsonx.Double(number.NaN), nil
	case max(n.Kind(), base.Kind()) == number.KindDecimal:
		n, base = n.Decimal(), base.Decimal()
	}
	return number.Divide(number.Ln.Of(n), number.Ln.Of(base)).Value(), nil
}

// bounded is a function that is defined from low to high.
func bounded(fn number.Function, low, high float64) operator {
	return numeric(func(name string, n number.Number) (number.Number, error) {
		if !n.IsNaN() && (number.Compare(n, number.Double(low)) < 0 || number.Compare(n, number.Double(high)) > 0) {
			return n, errs.New(50989, "cannot apply %s to %g, which is outside its domain", name, n.Float())
		}
		return fn.Of(n), nil
	})
}

// periodic is a function that is defined for every finite number.
func periodic(fn number.Function) operator { return bounded(fn, -math.MaxFloat64, math.MaxFloat64) }

// parseAtan2 leaves the second argument alone unless the first is a number.
func parseAtan2(p *parser, name string, spec value) *node {
	return p.lazily(name, p.exactly(2, name, spec), atan2)
}

func atan2(c call) (value, error) {
	if c.load(0) || bsonx.IsNumber(c.args[0]) && c.load(1) {
		return bsonx.Null, nil
	}
	y, x, err := c.numbers(51044, 51045)
	return number.Atan2(y, x).Value(), err
}

// scaling multiplies by a factor, given as a double and as a decimal.
func scaling(double float64, digits string) operator {
	decimal, _ := number.ParseDecimal(digits)
	return numeric(func(_ string, n number.Number) (number.Number, error) {
		if n.Kind() == number.KindDecimal {
			return number.Multiply(n, decimal), nil
		}
		return number.Multiply(n, number.Double(double)), nil
	})
}

func bitwise(identity int64, combine func(a, b int64) int64) operator {
	return chain(commutative, func(_ *Env, f frame, operands []*node) (value, error) {
		bits, kind := identity, number.KindInt32
		for _, operand := range operands {
			v, err := operand.eval(f)
			if err != nil || bsonx.IsNullish(v) {
				return bsonx.Null, err
			}
			n, ok := number.Of(v)
			if !ok || !n.IsInteger() {
				return missing, wrongType(mongo.TypeMismatch, "a bitwise operator", "int or long operands", v)
			}
			i, _ := n.Truncate()
			bits, kind = combine(bits, i), max(kind, n.Kind())
		}
		return number.Integer(bits, kind).Value(), nil
	})
}

func bitNot(name string, n number.Number) (number.Number, error) {
	if !n.IsInteger() {
		return n, wrongType(mongo.TypeMismatch, name, "an int or a long", n.Value())
	}
	i, _ := n.Truncate()
	return number.Integer(^i, n.Kind()), nil
}
