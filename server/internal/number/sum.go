package number

import "math"

// Sum adds many numbers as $sum and $avg do. Integers and doubles are kept as
// a pair of doubles, whose 106 bits hold any int64 and lose little to
// rounding. Its zero value is an empty sum.
type Sum struct {
	kind Kind
	// The total of all but decimals is high+low. plain is the same total added
	// naively, which stays right where infinities turn the pair into NaNs.
	high, low, plain float64
	decimals         Number
}

// Add adds n to the sum.
func (s *Sum) Add(n Number) {
	s.kind = max(s.kind, n.kind)
	switch n.kind {
	case KindDecimal:
		s.decimals = Add(s.decimals, n)
	case KindInt64:
		upper := n.i / (1 << 32) * (1 << 32)
		s.addDouble(float64(n.i - upper))
		s.addDouble(float64(upper))
	default:
		s.addDouble(n.Float())
	}
}

func (s *Sum) addDouble(x float64) {
	s.plain += x
	carried := x + s.low
	s.low -= carried - x
	var lost float64
	s.high, lost = twoSum(s.high, carried)
	s.low += lost
}

// twoSum returns the rounded sum, and what the rounding lost.
func twoSum(a, b float64) (sum, lost float64) {
	sum = a + b
	first := sum - b
	second := sum - first
	return sum, (a - first) + (b - second)
}

// Total returns the sum in the widest kind added, or a wider one if it needs it.
func (s *Sum) Total() Number {
	if s.kind == KindDecimal {
		rest := Double(s.plain).FullDecimal()
		if !math.IsNaN(s.high) && !math.IsInf(s.high, 0) {
			rest = Add(Double(s.high).FullDecimal(), Double(s.low).FullDecimal())
		}
		return Add(s.decimals, rest)
	}
	if s.kind <= KindInt64 {
		if i, ok := s.integer(); ok {
			return Integer(i, s.kind)
		}
	}
	return Double(s.float())
}

// Mean returns the sum divided by count: a decimal if one was added, and otherwise a double.
func (s *Sum) Mean(count int64) Number {
	if s.kind == KindDecimal {
		return Divide(s.Total(), Int64(count))
	}
	return Double(s.float() / float64(count))
}

func (s *Sum) float() float64 {
	if math.IsNaN(s.low) {
		return s.plain
	}
	return s.high
}

func (s *Sum) integer() (int64, bool) {
	const limit = 1 << 63
	high, low := twoSum(s.high, s.low)
	switch {
	case high == limit && low < 0:
		return math.MaxInt64 + (int64(low) + 1), true
	case high >= limit, high < -limit, high == -limit && low < 0:
		return 0, false
	}
	return int64(high) + int64(low), true
}
