package geo

import (
	"math"
	"math/big"
	"sync"
)

// MongoDB's distances carry the last bits of the GNU C library's sine, cosine
// and arc tangent, from which package math often differs. That library starts
// from the nearest multiple of 1/128 and adds a short polynomial, and the same
// steps with the same fused multiplications round the same way.

const stepsPerRadian = 128

// step is the sine and cosine of a multiple of 1/128, each with what rounding took from it.
type step struct{ sin, sinRest, cos, cosRest float64 }

// steps reaches just past π.
var steps = sync.OnceValue(func() []step {
	number := func(f float64) *big.Float { return new(big.Float).SetPrec(160).SetFloat64(f) }
	split := func(x *big.Float) (rounded, rest float64) {
		rounded, _ = x.Float64()
		rest, _ = number(0).Sub(x, number(rounded)).Float64()
		return rounded, rest
	}
	// The terms of the exponential series go to the cosine and the sine in turn.
	first, term := [2]*big.Float{number(0), number(0)}, number(1)
	for n := range 20 {
		first[n%2].Add(first[n%2], term)
		term.Quo(term, number(float64((1-n%2*2)*(n+1)*stepsPerRadian)))
	}
	table, sin, cos := make([]step, 404), number(0), number(1)
	for i := range table {
		table[i].sin, table[i].sinRest = split(sin)
		table[i].cos, table[i].cosRest = split(cos)
		sin, cos = number(0).Add(number(0).Mul(sin, first[0]), number(0).Mul(cos, first[1])),
			number(0).Sub(number(0).Mul(cos, first[0]), number(0).Mul(sin, first[1]))
	}
	return table
})

// nearestStep returns the step that is nearest to an angle from 0 to π, and its angle.
func nearestStep(angle float64) (*step, float64) {
	n := math.RoundToEven(angle * stepsPerRadian)
	return &steps()[int(n)], n / stepsPerRadian
}

// horner evaluates a polynomial whose highest coefficient comes first.
func horner(x float64, coefficients ...float64) float64 {
	sum := coefficients[0]
	for _, c := range coefficients[1:] {
		sum = math.FMA(sum, x, c)
	}
	return sum
}

func sineTail(square float64) float64 {
	return horner(square, 8.33333214285722277379541354343671e-03, -1.66666666666664880952546298448555e-01)
}

func cosineTail(square float64) float64 {
	return horner(square, 1.38888874007937613028114285595617e-03, -4.16666666666664434524222570944589e-02, 0.5)
}

// smallSincos takes an angle below 1 in magnitude, as the sum of x and a far smaller rest.
func smallSincos(x, rest float64) (sin, cos float64) {
	sign := math.Copysign(1, x)
	x, rest = x*sign, rest*sign
	at, angle := nearestStep(x)

	d := x - angle + rest
	square := d * d
	s, c := math.FMA(d*square, sineTail(square), d), square*cosineTail(square)
	cos = at.cos + math.FMA(-at.sin, s, math.FMA(-at.cos, c, math.FMA(-s, at.sinRest, at.cosRest)))

	if x < 0.126 {
		square = x * x
		series := horner(square, -0x1.addffc2fcdf59p-26, 0x1.71de27b9a7ed9p-19, -0x1.a01a019db08b8p-13, 0x1.1111111110ecep-7, -1.0/6)
		return sign * (x + math.FMA(math.FMA(series, x, -rest/2), square, rest)), cos
	}
	d = x - angle
	square = d * d
	s, c = d+math.FMA(d*square, sineTail(square), rest), math.FMA(d, rest, square*cosineTail(square))
	return sign * (at.sin + math.FMA(at.cos, s, math.FMA(-at.sin, c, math.FMA(s, at.cosRest, at.sinRest)))), cos
}

// sincos takes an angle from -π to π.
func sincos(x float64) (sin, cos float64) {
	const piRest = math.Pi - 0x1.921fb54442d18p1
	// from gives the sine and cosine of what x lacks to a part of π.
	from := func(part float64) (float64, float64) {
		lack := float64(part*math.Pi) - math.Abs(x)
		sum := lack + part*piRest
		return smallSincos(sum, lack-sum+part*piRest)
	}
	switch size := math.Abs(x); {
	case size < 0x1.b6p-1:
		return smallSincos(x, 0)
	case size < 0x1.368fdp1:
		cos, sin = from(0.5)
	default:
		sin, cos = from(1)
		cos = -cos
	}
	return math.Copysign(sin, x), cos
}

// sumOfProducts returns a·b + c·d, where b and d have rests, and the rest of that.
func sumOfProducts(a, b, bRest, c, d, dRest float64) (sum, rest float64) {
	p, q := float64(a*b), float64(c*d)
	sum = p + q
	part := sum - p
	rest = (p - (sum - part)) + (q - part) + math.FMA(a, b, -p) + math.FMA(c, d, -q) + float64(a*bRest) + float64(c*dRest)
	return sum + rest, sum - (sum + rest) + rest
}

// atan2 is all but correctly rounded, as is the C library's.
func atan2(y, x float64) float64 {
	rough := math.Abs(math.Atan2(y, x))
	if y == 0 || x == 0 {
		return math.Copysign(rough, y)
	}
	up, upRest, along, alongRest, angle := math.Abs(y), 0.0, x, 0.0, 0.0
	if up >= x/16 {
		// Turned back by a step, the point has only a small angle left.
		var at *step
		at, angle = nearestStep(rough)
		along, alongRest = sumOfProducts(x, at.cos, at.cosRest, up, at.sin, at.sinRest)
		up, upRest = sumOfProducts(up, at.cos, at.cosRest, -x, at.sin, at.sinRest)
	}
	ratio := up / along
	rest := (math.FMA(-ratio, along, up) + math.FMA(-ratio, alongRest, upRest)) / along
	square := ratio * ratio
	rest = math.FMA(ratio*square, horner(square, -1.0/15, 1.0/13, -1.0/11, 1.0/9, -1.0/7, 1.0/5, -1.0/3), rest)
	sum := angle + ratio
	return math.Copysign(sum+(angle-sum+ratio+rest), y)
}

// asin takes a number from 0 to 1.
func asin(x float64) float64 { return atan2(x, math.Sqrt(math.FMA(-x, x, 1))) }

// acos takes a number from 0 to 1.
func acos(x float64) float64 { return atan2(math.Sqrt(math.FMA(-x, x, 1)), x) }
