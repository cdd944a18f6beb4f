package aggregate

import (
	"cmp"

	"github.com/mongosleuth/mongosleuth/internal/bsonx"
	"github.com/mongosleuth/mongosleuth/internal/mongo"
	"github.com/mongosleuth/mongosleuth/server/internal/accumulate"
	"github.com/mongosleuth/mongosleuth/server/internal/errs"
	"github.com/mongosleuth/mongosleuth/server/internal/expr"
	"github.com/mongosleuth/mongosleuth/server/internal/number"
)

// quantity reads a number, or a date as milliseconds.
func quantity(v bsonx.Value) (number.Number, bool) {
	if v.Type == bsonx.TypeDate {
		return number.Int64(v.DateTime()), true
	}
	return number.Of(v)
}

func (w *windows) movingAverage(outer arguments, argument bsonx.Value) windowFunction {
	args := w.options(outer, argument, "input", "N", "alpha")
	one := number.Int32(1).Decimal()
	alpha, isNumber := number.Of(args.get("alpha"))
	switch n, whole := bsonx.ExactInt(args.get("N")); {
	case bsonx.Len(args.doc) != 2:
		args.fail(mongo.FailedToParse, "requires either 'N' or 'alpha'")
	case whole && n > 0:
		alpha = number.Divide(number.Int32(2), number.Add(number.Int64(n), one))
	case !isNumber || alpha.Sign() <= 0 || number.Compare(alpha, one) >= 0:
		args.fail(mongo.FailedToParse, "requires 'N' to be a positive integer, or 'alpha' to be between 0 and 1")
	}
	input, alpha := args.expression("input"), alpha.Decimal()
	return func(rows []row) (rowValues, error) {
		values, err := column(rows, input.Eval)
		var average number.Number
		started, isDecimal := false, false
		return func(i int) (bsonx.Value, error) {
			n, ok := number.Of(values[i])
			switch {
			case !ok && !started:
				return bsonx.Null, nil
			case !ok:
			case started:
				average = number.Add(number.Multiply(n, alpha), number.Multiply(average, number.Subtract(one, alpha)))
			default:
				average, started = n.Decimal(), true
			}
			isDecimal = isDecimal || n.Kind() == number.KindDecimal
			if isDecimal {
				return average.Value(), nil
			}
			return bsonx.Double(average.Float()), nil
		}, err
	}
}

// curve is the input of $derivative or $integral as a function of the sort field.
type curve struct {
	name string
	x, y *expr.Expr
	// unit is the milliseconds in a unit of x, and 0 unless x is a date.
	unit int64
}

func (w *windows) calculus(outer arguments, argument bsonx.Value, b bounds) windowFunction {
	args := w.options(outer, argument, "input", "unit")
	c := curve{name: args.owner, y: args.expression("input"), x: w.position(args, mongo.FailedToParse)}
	if unit := timeUnit(args); unit != nil {
		if c.unit = unit.Millis(); c.unit == 0 {
			args.fail(5490710, "requires 'unit' to be 'week' or smaller")
		}
	}
	if c.name == "$derivative" {
		return overSpans(b, c.point, c.derivative)
	}
	return overSpans(b, c.checkedPoint, c.integral)
}

// point gives the array [x, y].
func (c curve) point(doc bsonx.Doc) (bsonx.Value, error) {
	x, _ := c.x.Eval(doc) // Reading a field cannot fail.
	y, err := c.y.Eval(doc)
	return bsonx.Array(bsonx.OrNull(x), bsonx.OrNull(y)), err
}

func (c curve) checkedPoint(doc bsonx.Doc) (bsonx.Value, error) {
	point, err := c.point(doc)
	if err == nil {
		_, _, err = c.coordinates(point, 5423901, 5423902, 5423900)
	}
	return point, err
}

// coordinates reads a point. The codes are for an x that should be a date, one that should be a number, and a bad y.
func (c curve) coordinates(point bsonx.Value, notDate, notNumber, badY mongo.Code) (x, y number.Number, err error) {
	both := bsonx.Values(point.Data)
	x, validX := quantity(both[0])
	y, validY := quantity(both[1])
	switch isDate := both[0].Type == bsonx.TypeDate; {
	case !validX && c.name == "$integral":
		err = errs.New(badY, "%s expects the sortBy field to be numeric or a Date", c.name)
	case c.unit > 0 && !isDate:
		err = errs.New(notDate, "%s with 'unit' expects the sortBy field to be a Date", c.name)
	case c.unit == 0 && (isDate || !validX):
		err = errs.New(notNumber, "%s without 'unit' expects the sortBy field to be numeric", c.name)
	case !validY || c.name == "$integral" && !bsonx.IsNumber(both[1]):
		err = errs.New(badY, "%s cannot take an input of type %s", c.name, bsonx.TypeName(both[1].Type))
	}
	return x, y, err
}

func (c curve) derivative(points []bsonx.Value) func(span) (bsonx.Value, error) {
	return func(s span) (bsonx.Value, error) {
		if s.start == s.end {
			return bsonx.Null, nil
		}
		x0, y0, firstErr := c.coordinates(points[s.start], 5624900, 5624901, 5624903)
		x1, y1, lastErr := c.coordinates(points[s.end-1], 5624900, 5624901, 5624903)
		run := number.Subtract(x1, x0)
		if err := cmp.Or(firstErr, lastErr); err != nil || run.IsZero() {
			return bsonx.Null, err
		}
		slope := number.Divide(number.Subtract(y1, y0), run)
		if c.unit > 0 {
			slope = number.Multiply(slope, number.Int64(c.unit))
		}
		return slope.Value(), nil
	}
}

// integral sums trapezoids. The one at index i lies between points i and i+1.
func (c curve) integral(points []bsonx.Value) func(span) (bsonx.Value, error) {
	areas := make([]bsonx.Value, len(points))
	for i := 1; i < len(points); i++ {
		x0, y0, _ := c.coordinates(points[i-1], 0, 0, 0) // They were checked.
		x1, y1, _ := c.coordinates(points[i], 0, 0, 0)
		areas[i-1] = number.Divide(number.Multiply(number.Add(y0, y1), number.Subtract(x1, x0)), number.Double(2)).Value()
	}
	sum := follow(&accumulate.SlidingSum{}, areas)
	return func(s span) (bsonx.Value, error) {
		if s.start == s.end {
			return bsonx.Null, nil
		}
		total, err := sum(span{s.start, s.end - 1})
		if n, _ := number.Of(total); c.unit > 0 {
			total = number.Divide(n, number.Int64(c.unit)).Value()
		}
		return total, err
	}
}

func (w *windows) linearFill(args arguments, argument bsonx.Value) windowFunction {
	input, position := args.compile(argument), w.position(args, 605001)
	return func(rows []row) (rowValues, error) {
		xs, _ := column(rows, position.Eval) // Reading a field cannot fail.
		ys, err := column(rows, input.Eval)
		if err == nil {
			err = interpolate(xs, ys)
		}
		return func(i int) (bsonx.Value, error) { return bsonx.OrNull(ys[i]), nil }, err
	}
}

// interpolate fills the nulls in ys that lie between two numbers.
func interpolate(xs, ys []bsonx.Value) error {
	at := func(i int) (x, y number.Number) {
		x, _ = quantity(xs[i])
		y, _ = number.Of(ys[i])
		return x, y
	}
	known := -1
	for i := range xs {
		switch _, valid := quantity(xs[i]); {
		case !bsonx.IsNumber(ys[i]) && !bsonx.IsNullish(ys[i]):
			return errs.New(mongo.TypeMismatch, "Value to be filled must be numeric or null, but found %s", bsonx.TypeName(ys[i].Type))
		case !valid || bsonx.Rank(xs[i].Type) != bsonx.Rank(xs[0].Type):
			return errs.New(mongo.TypeMismatch, "$linearFill requires the sortBy field to be all numbers or all dates")
		case i > 0 && bsonx.Equal(xs[i-1], xs[i], nil):
			return errs.New(6050106, "There can be no repeated values in the sort field")
		case bsonx.IsNullish(ys[i]):
			continue
		}
		for gap := known + 1; known >= 0 && gap < i; gap++ {
			x0, y0 := at(known)
			x1, y1 := at(i)
			x, _ := at(gap)
			slope := number.Divide(number.Subtract(y1, y0), number.Subtract(x1, x0))
			ys[gap] = number.Add(number.Multiply(slope, number.Subtract(x, x0)), y0).Value()
		}
		known = i
	}
	return nil
}
