package geo

import (
	"math"
	"slices"

	"github.com/golang/geo/r2"
)

// part is a point, a line or a polygon on the sphere.
type part struct {
	point   vec
	line    *line
	polygon *polygon
}

func (p *part) around() box {
	switch {
	case p.line != nil:
		return p.line.around
	case p.polygon != nil:
		return p.polygon.shell().around
	}
	return boxAround(p.point, margin)
}

func (p *part) intersects(other *part) bool {
	switch {
	case p.polygon != nil && other.polygon != nil:
		return other.polygon.intersects(p.polygon)
	case other.polygon != nil, other.line != nil && p.line == nil && p.polygon == nil:
		return other.intersects(p)
	case p.polygon != nil && other.line != nil:
		return p.polygon.reaches(other.line, false)
	case p.polygon != nil:
		return p.polygon.touches(other.point)
	case other.line != nil:
		return other.line.meets(p.line)
	case p.line != nil:
		return p.line.touches(other.point)
	}
	return leaf(p.point).ID() == leaf(other.point).ID()
}

func (p *part) contains(other *part) bool {
	switch {
	case p.polygon == nil:
		return false
	case other.polygon != nil:
		return p.polygon.contains(other.polygon)
	case other.line != nil:
		return p.polygon.covers(other.line)
	}
	return p.polygon.touches(other.point) || p.polygon.holds(other.point)
}

// distance is an angle.
func (p *part) distance(from vec) float64 {
	switch {
	case p.line != nil:
		return distanceTo(from, p.line)
	case p.polygon != nil:
		return p.polygon.distance(from)
	}
	return angleBetween(from, p.point)
}

// shape is a geometry as a document or a query has it.
type shape struct {
	// at is set for a single point, which alone has a place in the plane too.
	at      r2.Point
	isPoint bool
	// parts are those of anything but a single point or a big polygon.
	parts []part
	// several is set for the types of GeoJSON that can have more than one part.
	several bool
	// big is a polygon whose winding says which side of its border is meant.
	big *ring
}

func isLngLat(p r2.Point) bool { return math.Abs(p.X) <= 180 && math.Abs(p.Y) <= 90 }

// spherical returns the parts, and none for a big polygon or a point that has no place on the sphere.
func (s *shape) spherical() []part {
	if s.isPoint && isLngLat(s.at) {
		return []part{{point: onSphere(s.at)}}
	}
	return s.parts
}

// area is a place on the sphere that a query names.
type area interface {
	contains(*part) bool
	intersects(*part) bool
}

// figure is the parts of a geometry, taken together.
type figure struct {
	parts []part
	tree  tree
}

func newFigure(parts []part) *figure {
	return &figure{parts, newTree(len(parts), func(i int) box { return parts[i].around() })}
}

func (f *figure) any(other *part, relation func(*part, *part) bool) bool {
	around := other.around()
	for i := range f.tree.find(around.overlaps) {
		if f.parts[i].around().overlaps(around) && relation(&f.parts[i], other) {
			return true
		}
	}
	return false
}

func (f *figure) contains(other *part) bool   { return f.any(other, (*part).contains) }
func (f *figure) intersects(other *part) bool { return f.any(other, (*part).intersects) }

func (f *figure) hasPolygon() bool {
	return slices.ContainsFunc(f.parts, func(p part) bool { return p.polygon != nil })
}

// bigPolygon is a ring that may hold more than half of the sphere.
type bigPolygon struct {
	// whole has the ring as it is, and small the lesser side of its border.
	whole, small *polygon
}

func (b bigPolygon) isSmall() bool { return b.whole.shell() == b.small.shell() }

func (b bigPolygon) contains(other *part) bool {
	switch {
	case other.line != nil:
		return !b.small.reaches(other.line, b.isSmall())
	case other.polygon != nil && !b.isSmall():
		return !b.small.intersects(other.polygon)
	}
	return (&part{polygon: b.whole}).contains(other)
}

func (b bigPolygon) intersects(other *part) bool {
	switch border := b.whole.shell(); {
	case other.line != nil:
		return border.meets(other.line) || border.holds(other.line.vertices[0])
	case other.polygon == nil:
		return b.whole.touches(other.point)
	case !b.isSmall():
		return border.intersects(other.polygon.shell())
	}
	return b.small.intersects(other.polygon)
}
