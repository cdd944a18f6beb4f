package geo

import (
	"cmp"
	"iter"
	"slices"
)

// polygon is a small ring, the shell, without the holes that follow it.
type polygon struct {
	rings []*ring
	tree  tree
}

func newPolygon(rings ...*ring) *polygon {
	return &polygon{rings, newTree(len(rings), func(i int) box { return rings[i].around })}
}

func (p *polygon) shell() *ring { return p.rings[0] }

// at gives the rings that may reach into a box.
func (p *polygon) at(b box) iter.Seq[*ring] {
	return func(yield func(*ring) bool) {
		for i := range p.tree.find(b.overlaps) {
			if p.rings[i].around.overlaps(b) && !yield(p.rings[i]) {
				return
			}
		}
	}
}

// flaw says what makes a polygon of valid rings invalid, if anything.
func (p *polygon) flaw() error {
	for i, hole := range p.rings[1:] {
		if !p.shell().contains(hole) {
			return invalid("Secondary loops must be holes, but loop %d is not within the first", i+1)
		}
		for other := range p.at(hole.around) {
			if other == hole {
				continue
			}
			c := other.contact(hole)
			switch within, _ := other.nests(hole); {
			case c.cuts() || c.sharesEdge:
				return invalid("Polygon isn't valid: loop %d crosses another, or has an edge in common with it", i+1)
			case other == p.shell() && c.vertices > 1:
				return invalid("Polygon isn't valid: loop %d has more than one vertex in common with the first", i+1)
			case other != p.shell() && within:
				return invalid("Polygon isn't valid: loop %d is within another hole", i+1)
			}
		}
	}
	return nil
}

func (p *polygon) holds(point vec) bool {
	inside := false
	for r := range p.at(boxAround(point, 0)) {
		inside = inside != r.holds(point)
	}
	return inside
}

// touches reports whether the polygon has any of a point's cell.
func (p *polygon) touches(point vec) bool {
	for r := range p.at(boxAround(point, 0)) {
		if r.grazes(point) {
			return newPolygon(newRing(outline(leaf(point)))).intersects(p)
		}
	}
	return p.holds(point)
}

// nests reports whether a ring is within an odd number of the polygon's, or else whether it crosses one.
func (p *polygon) nests(other *ring) (within, cut bool) {
	for r := range p.at(other.around) {
		in, cut := r.nests(other)
		if cut {
			return false, true
		}
		within = within != in
	}
	return within, false
}

func (p *polygon) contains(other *polygon) bool {
	if len(p.rings) == 1 && len(other.rings) == 1 {
		return p.shell().contains(other.shell())
	}
	if within, _ := p.nests(other.shell()); !within {
		return false
	}
	for hole := range p.at(other.shell().around) {
		if hole == p.shell() {
			continue
		}
		if within, cut := other.nests(hole); within || cut {
			return false
		}
	}
	return true
}

func (p *polygon) intersects(other *polygon) bool {
	if len(p.rings) == 1 && len(other.rings) == 1 {
		return p.shell().intersects(other.shell())
	}
	return p.shell().bound.Intersects(other.shell().bound) && (p.hasBorderOf(other.shell()) || other.hasBorderOf(p.shell()))
}

// hasBorderOf reports whether a ring lies in the polygon, or partly in one of its rings.
func (p *polygon) hasBorderOf(other *ring) bool {
	inside := false
	for r := range p.at(other.around) {
		if r.contains(other) {
			inside = !inside
		} else if !other.contains(r) && r.intersects(other) {
			return true
		}
	}
	return inside
}

func (p *polygon) distance(point vec) float64 {
	if p.holds(point) {
		return 0
	}
	borders := make([]*line, len(p.rings))
	for i, r := range p.rings {
		borders[i] = r.line
	}
	return distanceTo(point, borders...)
}

// stop is a point at which an edge enters or leaves a polygon, with the share of the edge that lies before it.
type stop struct {
	share float64
	at    vec
}

// stops appends the points at which an edge passes the polygon's border.
func (p *polygon) stops(dst []stop, e edge) []stop {
	for r := range p.at(e.box()) {
		for i := range r.edges.along(e) {
			switch border := r.edge(i); e.meets(border) {
			case crossed:
				x := e.crossing(border)
				before := angleBetween(x, e.a)
				dst = append(dst, stop{before / (before + angleBetween(x, e.b)), x})
			case joined:
				if !e.passes(border) {
					continue
				}
				if e.a == border.a || e.a == border.b {
					dst = append(dst, stop{0, e.a})
				} else {
					dst = append(dst, stop{1, e.b})
				}
			}
		}
	}
	return dst
}

// clip gives the stretches of a line that are inside the polygon, or those outside, each with the position of its edge.
func (p *polygon) clip(l *line, outside bool) iter.Seq2[int, edge] {
	return func(yield func(int, edge) bool) {
		var stops []stop
		wanted := p.holds(l.vertices[0]) != outside
		for i := range l.edges.size {
			e := l.edge(i)
			if stops = p.stops(stops[:0], e); wanted {
				stops = append(stops, stop{0, e.a})
			}
			if wanted = len(stops)%2 == 1; wanted {
				stops = append(stops, stop{1, e.b})
			}
			slices.SortFunc(stops, func(a, b stop) int { return cmp.Or(cmp.Compare(a.share, b.share), a.at.Cmp(b.at)) })
			for pair := range slices.Chunk(stops, 2) {
				if pair[0] != pair[1] && !yield(i, edge{pair[0].at, pair[1].at}) {
					return
				}
			}
		}
	}
}

// reaches reports whether any stretch of a line is inside the polygon, or any is outside.
func (p *polygon) reaches(l *line, outside bool) bool {
	for range p.clip(l, outside) {
		return true
	}
	return false
}

// covers reports whether the stretches of a line inside the polygon join up, and hardly fall short of the line.
func (p *polygon) covers(l *line) bool {
	const joint, shortfall = 1.5e-15, 1e-10 * degree
	end, next, gap, hasLength := l.vertices[0], 0, shortfall, false
	// reached reports whether the stretches so far have come to the vertices up to a position.
	reached := func(last int) bool {
		for ; next <= last; next++ {
			if angleBetween(end, l.vertices[next]) > shortfall {
				return false
			}
		}
		return true
	}
	for i, stretch := range p.clip(l, false) {
		if !reached(i) || angleBetween(end, stretch.a) > gap {
			return false
		}
		end, gap, hasLength = stretch.b, joint, hasLength || angleBetween(stretch.a, stretch.b) > joint
	}
	return hasLength && reached(l.edges.size)
}
