package geo

import (
	"math"

	"github.com/golang/geo/s2"
)

// sphereCap is the circle of $centerSphere.
type sphereCap struct{ s2.Cap }

func newCap(center vec, radius float64) sphereCap {
	height := 2.0
	if radius < math.Pi {
		half, _ := sincos(radius / 2)
		height = 2 * half * half
	}
	return sphereCap{s2.CapFromCenterHeight(s2.Point{Vector: center}, height)}
}

// contains looks for a line or a polygon in the cap that is left over.
func (c sphereCap) contains(p *part) bool {
	if p.line == nil && p.polygon == nil {
		cell := leaf(p.point)
		return c.IntersectsCell(cell) && (c.Height() > 0 || inCell(cell, c.Center().Vector))
	}
	return p.distance(c.Center().Mul(-1)) >= 2*asin(math.Sqrt((2-c.Height())/2))
}

// intersects is never true: MongoDB takes $centerSphere in $geoIntersects, and finds nothing.
func (sphereCap) intersects(*part) bool { return false }
