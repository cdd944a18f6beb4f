package geo

import (
	"cmp"
	"math"

	"github.com/golang/geo/r2"
	"github.com/golang/geo/r3"
)

// vec is a point of the unit sphere.
type vec = r3.Vector

const (
	earthRadius = 6378100 // in metres
	degree      = math.Pi / 180
	// margin is an angle well above all rounding and the width of the smallest cell, which is 2e-9.
	margin = 1e-8
)

func onSphere(p r2.Point) vec {
	sinLng, cosLng := sincos(p.X * degree)
	sinLat, cosLat := sincos(p.Y * degree)
	return vec{X: cosLng * cosLat, Y: sinLng * cosLat, Z: sinLat}
}

func angleBetween(a, b vec) float64 { return atan2(a.Cross(b).Norm(), a.Dot(b)) }

// aside returns a fixed direction at a right angle to a point, in no plane that shapes tend to have.
func aside(a vec) vec {
	skew := [3]float64{0.012, 0.0053, 0.00457}
	skew[(a.LargestComponent()+2)%3] = 1
	return a.Cross(vec{X: skew[0], Y: skew[1], Z: skew[2]}).Normalize()
}

// normal is at a right angle to two points, even if they are very close.
func normal(a, b vec) vec {
	if n := b.Add(a).Cross(b.Sub(a)); n != (vec{}) {
		return n
	}
	return aside(a)
}

// side is 1 if c is to the left of the way from a to b, -1 if to the right, and 0 if two points are the same.
func side(a, b, c vec) int {
	const rounding = 0.8e-15
	switch volume := a.Cross(b).Dot(c); {
	case volume > rounding:
		return 1
	case volume < -rounding:
		return -1
	case a == b || b == c || c == a:
		return 0
	}
	return sideOfAligned([3]vec{a, b, c})
}

// towards is -1 for points less than a right angle apart, whose difference is
// then shorter than their sum, and 1 for others.
func towards(dot float64) float64 {
	if dot > 0 {
		return -1
	}
	return 1
}

// sideOfAligned is side for points that are nearly on one great circle. It
// works from the corner between the two shortest legs, which loses the fewest digits.
func sideOfAligned(p [3]vec) int {
	var legs [3]vec
	var signs [3]float64
	for i, from := range p {
		to := p[(i+1)%3]
		signs[i] = towards(from.Dot(to))
		legs[i] = from.Add(to.Mul(signs[i]))
	}
	// Of equal legs, the one that faces the lesser corner counts as the longer.
	longest := 0
	for i := 1; i < 3; i++ {
		if cmp.Or(cmp.Compare(legs[i].Norm2(), legs[longest].Norm2()), p[(longest+2)%3].Cmp(p[(i+2)%3])) > 0 {
			longest = i
		}
	}
	corner := (longest + 2) % 3
	if volume := legs[corner].Cross(legs[(corner+2)%3]).Dot(p[corner]) * signs[corner]; volume != 0 {
		return cmp.Compare(volume, 0)
	}
	// The tie goes to the first coordinate plane in which the points wind about the origin.
	for range 3 {
		winding := 0
		for i, from := range p {
			to := p[(i+1)%3]
			winding += sweep(r2.Point{X: from.Y, Y: from.Z}, r2.Point{X: to.Y, Y: to.Z})
		}
		if winding != 0 {
			return cmp.Compare(winding, 0)
		}
		for i, v := range p {
			p[i] = vec{X: v.Y, Y: v.Z, Z: v.X}
		}
	}
	return 0
}

// sweep is 1 if the way from a to b goes anticlockwise about the origin of a plane, and -1 if clockwise.
func sweep(a, b r2.Point) int {
	dot := func(p, q r2.Point) float64 { return float64(p.X*q.X) + float64(p.Y*q.Y) }
	cross := func(p, q r2.Point) float64 { return float64(p.X*q.Y) - float64(p.Y*q.X) }
	sign := towards(dot(a, b))
	leg := a.Add(b.Mul(sign))
	if cmp.Or(cmp.Compare(dot(a, a), dot(b, b)), cmp.Compare(a.X, b.X), cmp.Compare(a.Y, b.Y)) < 0 {
		return cmp.Compare(cross(a, leg)*sign, 0)
	}
	return cmp.Compare(cross(leg, b), 0)
}

// inTurn reports whether a sweep anticlockwise about the hub from a comes to b no later than to c.
func inTurn(hub, a, b, c vec) bool {
	first, second := side(b, hub, a) >= 0, side(c, hub, b) >= 0
	if first == second {
		return first
	}
	return side(a, hub, c) > 0
}

// edge is the shorter way between two points.
type edge struct{ a, b vec }

// meeting is how two edges lie.
type meeting uint8

const (
	apart meeting = iota
	// joined edges have an end in common.
	joined
	crossed
)

func (e edge) meets(f edge) meeting {
	from, to := side(e.a, e.b, f.a), side(e.a, e.b, f.b)
	switch {
	case from == 0 || to == 0:
		return joined
	case from != to && side(f.a, f.b, e.a) == to && side(f.a, f.b, e.b) == from:
		return crossed
	}
	return apart
}

// passes reports whether a joined edge counts as crossed. It does so for just as
// many of a ring's edges as puts each vertex inside the ring or outside, from wherever it is reached.
func (e edge) passes(f edge) bool {
	if e.a == e.b || f.a == f.b {
		return false
	}
	for _, ends := range [...][4]vec{{e.a, e.b, f.b, f.a}, {e.b, e.a, f.a, f.b}, {e.a, e.b, f.a, f.b}, {e.b, e.a, f.b, f.a}} {
		if hub := ends[0]; hub == ends[2] {
			return inTurn(hub, aside(hub), ends[3], ends[1])
		}
	}
	return false
}

// crossing returns the point at which two edges cross.
func (e edge) crossing(f edge) vec {
	ne, nf := normal(e.a, e.b).Normalize(), normal(f.a, f.b).Normalize()
	x := normal(ne, nf).Normalize()
	if x.Dot(e.a.Add(e.b).Add(f.a.Add(f.b))) < 0 {
		x = x.Mul(-1)
	}
	if inTurn(ne, e.a, x, e.b) && inTurn(nf, f.a, x, f.b) {
		return x
	}
	// The edges are all but parallel, and the nearest end that lies along the other edge stands in.
	best, least := x, math.Inf(1)
	for i, end := range [...]vec{e.a, e.b, f.a, f.b} {
		other, axis := f, nf
		if i >= 2 {
			other, axis = e, ne
		}
		if d := x.Sub(end).Norm2(); inTurn(axis, other.a, end, other.b) && cmp.Or(cmp.Compare(d, least), end.Cmp(best)) < 0 {
			best, least = end, d
		}
	}
	return best
}

// abreast reports whether the point of the edge's great circle that is nearest to p is within the edge.
func (e edge) abreast(n, p vec) bool { return p.Cross(n).Dot(e.a) > 0 && n.Cross(p).Dot(e.b) > 0 }

// distance is exact enough to choose the nearest edge by.
func (e edge) distance(p vec) float64 {
	if n := normal(e.a, e.b); e.abreast(n, p) {
		return asin(min(1, math.Abs(p.Dot(n))/n.Norm()))
	}
	return 2 * asin(min(1, math.Sqrt(min(p.Sub(e.a).Norm2(), p.Sub(e.b).Norm2()))/2))
}

// nearest returns the point of the edge that is nearest to p.
func (e edge) nearest(p vec) vec {
	n := normal(e.a, e.b)
	height := p.Dot(n) / n.Norm2()
	switch foot := p.Sub(vec{X: float64(height * n.X), Y: float64(height * n.Y), Z: float64(height * n.Z)}); {
	case e.abreast(n, foot):
		return foot.Normalize()
	case p.Sub(e.a).Norm2() <= p.Sub(e.b).Norm2():
		return e.a
	}
	return e.b
}

// grazes reports whether the edge's great circle comes within the margin of a point.
func (e edge) grazes(p vec) bool {
	n := normal(e.a, e.b)
	return math.Abs(n.Dot(p)) <= margin*n.Norm()
}
