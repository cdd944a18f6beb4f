package aggregate

import (
	"math"
	"slices"

	"github.com/mongosleuth/mongosleuth/internal/bsonx"
	"github.com/mongosleuth/mongosleuth/server/internal/errs"
	"github.com/mongosleuth/mongosleuth/server/internal/number"
)

// series is one decade of preferred numbers, to which $bucketAuto rounds its
// boundaries. The empty series stands for the powers of two.
type series []float64

// The finest Renard series (ISO 3), and E24 (IEC 60063), neither of which follows its formula.
var (
	r80 = series{
		100, 103, 106, 109, 112, 115, 118, 122, 125, 128, 132, 136, 140, 145, 150, 155, 160, 165, 170, 175,
		180, 185, 190, 195, 200, 206, 212, 218, 224, 230, 236, 243, 250, 258, 265, 272, 280, 290, 300, 307,
		315, 325, 335, 345, 355, 365, 375, 387, 400, 412, 425, 437, 450, 462, 475, 487, 500, 515, 530, 545,
		560, 580, 600, 615, 630, 650, 670, 690, 710, 730, 750, 775, 800, 825, 850, 875, 900, 925, 950, 975,
	}
	e24 = series{10, 11, 12, 13, 15, 16, 18, 20, 22, 24, 27, 30, 33, 36, 39, 43, 47, 51, 56, 62, 68, 75, 82, 91}
)

var granularities = map[string]series{
	"R5": {10, 16, 25, 40, 63}, "R10": r80.every(8), "R20": r80.every(4), "R40": r80.every(2), "R80": r80Additions(),
	"E6": e24.every(4), "E12": e24.every(2), "E24": e24, "E48": e192().every(4), "E96": e192().every(2), "E192": e192(),
	"1-2-5": {10, 20, 50}, "POWERSOF2": {},
}

// r80Additions is MongoDB's R80, which lacks the numbers of R40.
func r80Additions() series {
	s := r80[1:].every(2)
	s[slices.Index(s, 580)] = 575
	return s
}

func e192() series {
	s := make(series, 192)
	for i := range s {
		s[i] = math.Round(100 * math.Pow(10, float64(i)/192))
	}
	s[185] = 920 // The standard's one exception.
	return s
}

func (s series) every(step int) (coarser series) {
	for i := 0; i < len(s); i += step {
		coarser = append(coarser, s[i])
	}
	return coarser
}

func checkRoundable(v bsonx.Value) error {
	switch n, ok := number.Of(v); {
	case !ok:
		return errs.New(40258, "$bucketAuto can specify a 'granularity' with numeric boundaries only, but found %s", bsonx.TypeName(v.Type))
	case n.IsNaN():
		return errs.New(40259, "$bucketAuto can specify a 'granularity' with numeric boundaries only, but found a NaN")
	case n.Sign() < 0:
		return errs.New(40260, "$bucketAuto can specify a 'granularity' with non-negative numbers only")
	}
	return nil
}

// round returns the nearest member of the series that is strictly above v, or strictly below it.
func (s series) round(v bsonx.Value, up bool) bsonx.Value {
	n, _ := number.Of(v)
	switch f := n.Float(); {
	case f == 0 || math.IsInf(f, 0):
		return v
	case len(s) == 0:
		return powerOfTwo(n, up).Value()
	}
	scale, ten := number.Double(1), number.Int32(10)
	if n.Kind() == number.KindDecimal {
		scale = number.Int32(1).Decimal()
	}
	member := func(i int) number.Number { return number.Multiply(number.Double(s[i]), scale) }
	// below reports whether a member is on the lower side of the cut.
	below := func(i int) bool {
		order := number.Compare(member(i), n)
		return order < 0 || order == 0 && up
	}
	for below(len(s) - 1) {
		scale = number.Multiply(scale, ten)
	}
	for !below(0) {
		above, previous := member(0), scale
		if scale = number.Divide(previous, ten); up && below(len(s)-1) {
			return above.Value()
		}
	}
	i := 0
	for i+1 < len(s) && below(i+1) {
		i++
	}
	if up {
		i = min(i+1, len(s)-1)
	}
	return member(i).Value()
}

func powerOfTwo(n number.Number, up bool) number.Number {
	fraction, exponent := math.Frexp(n.Float())
	if !up {
		if exponent--; fraction == 0.5 {
			exponent--
		}
	}
	power := number.Int32(int32(exponent))
	if n.Kind() == number.KindDecimal {
		power = power.Decimal()
	}
	return number.Pow(number.Int32(2), power)
}
