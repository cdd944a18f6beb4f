package geo

import (
	"math"

	"github.com/golang/geo/r1"
	"github.com/golang/geo/s1"
	"github.com/golang/geo/s2"
)

// line is a chain of edges.
type line struct {
	vertices []vec
	edges    tree
	// bound is as tight as MongoDB's, which by rounding can leave out a point of the border.
	bound s2.Rect
	// around holds the edges, and for a ring also what they enclose.
	around box
}

func latLng(p vec) s2.LatLng {
	return s2.LatLng{Lat: s1.Angle(atan2(p.Z, math.Sqrt(float64(p.X*p.X)+float64(p.Y*p.Y)))), Lng: s1.Angle(atan2(p.Y, p.X))}
}

func newLine(vertices []vec) *line {
	l := &line{vertices: vertices, bound: s2.EmptyRect(), around: boxAround(vertices[0], margin)}
	l.edges = newTree(len(vertices)-1, func(i int) box { return l.edge(i).box() })
	from := latLng(vertices[0])
	for i := range l.edges.size {
		e := l.edge(i)
		to := latLng(e.b)
		l.bound, l.around, from = l.bound.Union(e.bound(from, to)), l.around.union(e.box()), to
	}
	return l
}

func (l *line) edge(i int) edge { return edge{l.vertices[i], l.vertices[i+1]} }

// bound takes the places of the edge's ends, between which it may come nearer to a pole.
func (e edge) bound(from, to s2.LatLng) s2.Rect {
	r := s2.Rect{
		Lat: r1.IntervalFromPoint(from.Lat.Radians()).AddPoint(to.Lat.Radians()),
		Lng: s1.IntervalFromPointPair(from.Lng.Radians(), to.Lng.Radians()),
	}
	n := normal(e.a, e.b)
	level := n.Cross(vec{Z: 1})
	if start := level.Dot(e.a); start*level.Dot(e.b) < 0 {
		peak := acos(min(1, math.Abs(n.Z/n.Norm())))
		if start < 0 {
			r.Lat.Hi = max(r.Lat.Hi, peak)
		} else {
			r.Lat.Lo = min(r.Lat.Lo, -peak)
		}
		if peak >= math.Pi/2-1e-15 {
			r.Lng = s1.FullInterval()
		}
	}
	return r
}

// meets reports whether any edge crosses or joins one of another line.
func (l *line) meets(other *line) bool {
	if !l.bound.Intersects(other.bound) {
		return false
	}
	if l.edges.size > other.edges.size {
		l, other = other, l
	}
	for i := range l.edges.size {
		e := l.edge(i)
		for j := range other.edges.along(e) {
			if e.meets(other.edge(j)) != apart {
				return true
			}
		}
	}
	return false
}

// leaf returns the smallest cell around a point.
func leaf(p vec) s2.Cell { return s2.CellFromPoint(s2.Point{Vector: p}) }

// inCell allows nothing for rounding, by which a point at a pole can be outside its own leaf.
func inCell(c s2.Cell, p vec) bool {
	return c.EdgeRaw(0).Dot(p) >= 0 && c.EdgeRaw(1).Dot(p) >= 0 && c.EdgeRaw(2).Dot(p) >= 0 && c.EdgeRaw(3).Dot(p) >= 0
}

// outline returns the corners of a cell, with the first again at the end.
func outline(c s2.Cell) []vec {
	corners := make([]vec, 5)
	for i := range corners {
		corners[i] = c.Vertex(i % 4).Vector
	}
	return corners
}

// grazes is false if the line is sure to stay clear of a point's cell.
func (l *line) grazes(p vec) bool {
	for i := range l.edges.find(boxAround(p, margin).overlaps) {
		if l.edge(i).grazes(p) {
			return true
		}
	}
	return false
}

// touches reports whether the line enters a point's cell.
func (l *line) touches(p vec) bool {
	if !l.grazes(p) {
		return false
	}
	cell := leaf(p)
	corners := outline(cell)
	for i := range l.edges.find(boxAround(p, margin).overlaps) {
		e := l.edge(i)
		for k := range 4 {
			if (edge{corners[k], corners[k+1]}).meets(e) != apart {
				return true
			}
		}
		if inCell(cell, e.a) || inCell(cell, e.b) {
			return true
		}
	}
	return false
}

// distanceTo returns the angle from a point to the nearest point of some lines.
func distanceTo(p vec, lines ...*line) float64 {
	best, least := edge{}, math.Inf(1)
	for _, l := range lines {
		for i := range l.edges.size {
			if d := l.edge(i).distance(p); d < least {
				best, least = l.edge(i), d
			}
		}
	}
	return angleBetween(p, best.nearest(p))
}
