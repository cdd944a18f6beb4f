package geo

import (
	"math"

	"github.com/golang/geo/s2"
)

// region is a figure as S2 covers it with cells. It claims every cell that comes near one of its edges.
type region struct {
	*figure
	// pad widens a query, whose points stand for their whole cells.
	pad float64
}

func (r region) CapBound() s2.Cap {
	around := r.parts[0].around()
	for i := range r.parts {
		around = around.union(r.parts[i].around())
	}
	middle, reach := around.low.Add(around.high).Mul(0.5), around.high.Sub(around.low).Norm()/2
	if reach > 0.5 {
		return s2.FullCap()
	}
	center := middle.Normalize()
	chord := reach + center.Distance(middle)
	return s2.CapFromCenterHeight(s2.Point{Vector: center}, chord*chord/2)
}

func (r region) RectBound() s2.Rect          { return r.CapBound().RectBound() }
func (r region) CellUnionBound() []s2.CellID { return r.CapBound().CellUnionBound() }

func (r region) ContainsPoint(p s2.Point) bool {
	return r.any(&part{point: p.Vector}, func(p, point *part) bool { return p.polygon != nil && p.polygon.holds(point.point) })
}

func (r region) ContainsCell(c s2.Cell) bool   { return r.ContainsPoint(c.Center()) && !r.borders(c) }
func (r region) IntersectsCell(c s2.Cell) bool { return r.borders(c) || r.ContainsPoint(c.Center()) }

// borders reports whether a cell has one of the figure's points, or some of one of its edges.
func (r region) borders(c s2.Cell) bool {
	// The padding is in the coordinates of a face of the cube, in which an angle can be three times as long.
	pad := 3*r.pad + 1e-14
	square := c.BoundUV().ExpandedByMargin(pad)
	around := boxAround(c.Center().Vector, math.Ldexp(1.5, -c.Level())+margin)
	enters := func(e edge) bool {
		a, b, onFace := s2.ClipToPaddedFace(s2.Point{Vector: e.a}, s2.Point{Vector: e.b}, c.Face(), pad)
		if onFace {
			_, _, onFace = s2.ClipEdge(a, b, square)
		}
		return onFace
	}
	follows := func(l *line) bool {
		for i := range l.edges.find(around.overlaps) {
			if e := l.edge(i); e.box().overlaps(around) && enters(e) {
				return true
			}
		}
		return false
	}
	for i := range r.tree.find(around.overlaps) {
		switch p := &r.parts[i]; {
		case !p.around().overlaps(around):
		case p.polygon != nil:
			for ring := range p.polygon.at(around) {
				if follows(ring.line) {
					return true
				}
			}
		case p.line != nil && follows(p.line), p.line == nil && enters(edge{p.point, p.point}):
			return true
		}
	}
	return false
}
