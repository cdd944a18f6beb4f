package accumulate

import (
	"cmp"
	"math"

	"github.com/mongosleuth/mongosleuth/internal/bsonx"
	"github.com/mongosleuth/mongosleuth/server/internal/number"
)

// Slider is a reduction over a window that moves forward. Its formulas are
// those of MongoDB's windows, which round differently from those of its groups.
type Slider interface {
	Add(v bsonx.Value)
	// Remove takes back the oldest value.
	Remove(v bsonx.Value)
	Result() bsonx.Value
}

// Sliding holds the reductions that can take a value back, by operator.
var Sliding = map[string]func(bsonx.Collator) Slider{
	"$sum":        func(bsonx.Collator) Slider { return &SlidingSum{} },
	"$count":      func(bsonx.Collator) Slider { return &SlidingSum{} },
	"$avg":        func(bsonx.Collator) Slider { return &slidingAverage{} },
	"$stdDevPop":  func(bsonx.Collator) Slider { return &slidingDeviation{} },
	"$stdDevSamp": func(bsonx.Collator) Slider { return &slidingDeviation{lostDegrees: 1} },
	"$min":        func(c bsonx.Collator) Slider { return &slidingExtreme{collator: c, sign: -1} },
	"$max":        func(c bsonx.Collator) Slider { return &slidingExtreme{collator: c, sign: 1} },

	"$covariancePop":  func(bsonx.Collator) Slider { return &covariance{} },
	"$covarianceSamp": func(bsonx.Collator) Slider { return &covariance{lostDegrees: 1} },
}

// SlidingSum counts what it cannot subtract, and narrows again once wide values have left.
type SlidingSum struct {
	finite number.Sum
	count  int64
	kinds  [number.KindDecimal + 1]int
	// nonFinite counts -Inf, NaN and +Inf.
	nonFinite [3]int
}

// Add adds a number, and ignores any other value.
func (s *SlidingSum) Add(v bsonx.Value) { s.update(v, 1) }

// Remove undoes an Add.
func (s *SlidingSum) Remove(v bsonx.Value) { s.update(v, -1) }

func (s *SlidingSum) update(v bsonx.Value, sign int) {
	n, ok := number.Of(v)
	if !ok {
		return
	}
	s.count += int64(sign)
	s.kinds[n.Kind()] += sign
	if !n.IsFinite() {
		s.nonFinite[n.Sign()+1] += sign
		return
	}
	signed := number.Multiply(n, number.Int32(int32(sign)))
	if n.Kind() == number.KindInt64 && signed.Kind() == number.KindDouble { // The least long has no opposite.
		s.finite.Add(number.Int64(math.MaxInt64))
		signed = number.Int64(1)
	}
	s.finite.Add(signed)
}

// Result is the sum.
func (s *SlidingSum) Result() bsonx.Value { return s.total().Value() }

func (s *SlidingSum) total() number.Number {
	total := s.finite.Total()
	switch negative, positive := s.nonFinite[0] > 0, s.nonFinite[2] > 0; {
	case s.nonFinite[1] > 0 || negative && positive:
		total = number.Double(number.NaN)
	case negative:
		total = number.Double(math.Inf(-1))
	case positive:
		total = number.Double(math.Inf(1))
	}
	switch whole, fits := total.Nearest(); {
	case s.kinds[number.KindDecimal] > 0:
		return total.Decimal()
	case s.kinds[number.KindDouble] > 0 || !fits:
		return number.Double(total.Float())
	default:
		return number.Integer(whole, number.KindInt32)
	}
}

type slidingAverage struct{ SlidingSum }

func (a *slidingAverage) mean() number.Number {
	if a.count == 0 {
		return number.Number{}
	}
	return number.Divide(a.total(), number.Int64(a.count))
}

func (a *slidingAverage) Result() bsonx.Value {
	if a.count == 0 {
		return bsonx.Null
	}
	return a.mean().Value()
}

type slidingDeviation struct {
	lostDegrees      float64
	count, nonFinite float64
	sum, squares     number.Sum
}

func (d *slidingDeviation) Add(v bsonx.Value)    { d.update(v, 1) }
func (d *slidingDeviation) Remove(v bsonx.Value) { d.update(v, -1) }

func (d *slidingDeviation) update(v bsonx.Value, sign float64) {
	switch n, ok := number.Of(v); {
	case !ok:
	case !n.IsFinite():
		d.nonFinite += sign
	case d.count+sign == 0:
		*d = slidingDeviation{lostDegrees: d.lostDegrees, nonFinite: d.nonFinite}
	default:
		if d.count > 0 {
			x := float64(d.count*n.Float()) - d.sum.Total().Float()
			d.squares.Add(number.Double(x * x * sign / (d.count * (d.count + sign))))
		}
		d.count += sign
		d.sum.Add(number.Double(n.Float() * sign))
	}
}

func (d *slidingDeviation) Result() bsonx.Value {
	if d.nonFinite > 0 || d.count <= d.lostDegrees {
		return bsonx.Null
	}
	squares := d.squares.Total().Float()
	if squares < 0 || d.count == 1 {
		d.squares = number.Sum{}
		return bsonx.Int32(0)
	}
	return bsonx.Double(math.Sqrt(squares / (d.count - d.lostDegrees)))
}

// slidingExtreme keeps the values that no later one beats, oldest first. Of
// equal values the minimum is the first, and the maximum the last.
type slidingExtreme struct {
	collator       bsonx.Collator
	sign           int
	contenders     []contender
	added, removed int
}

type contender struct {
	value  bsonx.Value
	serial int
}

func (e *slidingExtreme) Add(v bsonx.Value) {
	if e.added++; bsonx.IsNullish(v) {
		return
	}
	for last := len(e.contenders) - 1; last >= 0 && cmp.Or(bsonx.Compare(v, e.contenders[last].value, e.collator), 1) == e.sign; last-- {
		e.contenders = e.contenders[:last]
	}
	e.contenders = append(e.contenders, contender{v, e.added})
}

func (e *slidingExtreme) Remove(bsonx.Value) {
	if e.removed++; len(e.contenders) > 0 && e.contenders[0].serial == e.removed {
		e.contenders = e.contenders[1:]
	}
}

func (e *slidingExtreme) Result() bsonx.Value {
	if len(e.contenders) == 0 {
		return bsonx.Null
	}
	return e.contenders[0].value
}

// covariance reduces [x, y] pairs.
type covariance struct {
	lostDegrees int64
	x, y        slidingAverage
	products    SlidingSum
}

func (c *covariance) Add(pair bsonx.Value) {
	c.update(pair, func(x, y bsonx.Value) {
		dx := deviate(x, &c.x)
		c.x.Add(x)
		c.y.Add(y)
		if c.x.count > 1 {
			c.products.Add(number.Multiply(dx, deviate(y, &c.y)).Value())
		}
	})
}

func (c *covariance) Remove(pair bsonx.Value) {
	c.update(pair, func(x, y bsonx.Value) {
		if c.x.count == 1 {
			*c = covariance{lostDegrees: c.lostDegrees}
			return
		}
		dy := deviate(y, &c.y)
		c.x.Remove(x)
		c.y.Remove(y)
		c.products.Remove(number.Multiply(deviate(x, &c.x), dy).Value())
	})
}

func (*covariance) update(pair bsonx.Value, apply func(x, y bsonx.Value)) {
	if both := bsonx.Values(bsonx.Nested(pair)); pair.Type == bsonx.TypeArray && len(both) == 2 && bsonx.IsNumber(both[0]) && bsonx.IsNumber(both[1]) {
		apply(both[0], both[1])
	}
}

func deviate(v bsonx.Value, from *slidingAverage) number.Number {
	n, _ := number.Of(v)
	return number.Subtract(n, from.mean())
}

func (c *covariance) Result() bsonx.Value {
	if c.x.count <= c.lostDegrees {
		return bsonx.Null
	}
	return number.Divide(c.products.total(), number.Int64(c.x.count-c.lostDegrees)).Value()
}
