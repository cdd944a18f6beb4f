package geo

import (
	"math"
	"slices"

	"github.com/golang/geo/s1"
	"github.com/golang/geo/s2"

	"github.com/mongosleuth/mongosleuth/server/internal/errs"
)

// ring is a line whose last vertex is its first, and all that lies to its left.
type ring struct {
	*line
	holdsOrigin bool
}

// origin is the point from which crossings are counted.
var origin = vec{X: 0.00457, Y: 1, Z: 0.0321}.Normalize()

func newRing(vertices []vec) *ring {
	r := &ring{line: newLine(vertices)}
	second := vertices[1]
	r.holdsOrigin = inTurn(second, aside(second), vertices[0], vertices[2]) != r.encloses(second)
	if r.encloses(vec{Z: 1}) {
		r.bound.Lat.Hi, r.bound.Lng = math.Pi/2, s1.FullInterval()
	}
	if r.bound.Lng.IsFull() && r.encloses(vec{Z: -1}) {
		r.bound.Lat.Lo = -math.Pi / 2
	}
	// An area reaches furthest along an axis at its border, or where the axis pierces it.
	for _, end := range [...]vec{{X: 1}, {X: -1}, {Y: 1}, {Y: -1}, {Z: 1}, {Z: -1}} {
		if r.holds(end) {
			r.around = r.around.union(boxAround(end, margin))
		}
	}
	return r
}

// vertex takes a position that may be one beyond either end.
func (r *ring) vertex(i int) vec { return r.vertices[(i+r.edges.size)%r.edges.size] }

// encloses counts the crossings on the way from the origin.
func (r *ring) encloses(p vec) bool {
	inside, way := r.holdsOrigin, edge{origin, p}
	for i := range r.edges.along(way) {
		if m := way.meets(r.edge(i)); m == crossed || m == joined && way.passes(r.edge(i)) {
			inside = !inside
		}
	}
	return inside
}

func (r *ring) holds(p vec) bool { return r.bound.ContainsLatLng(latLng(p)) && r.encloses(p) }

func (r *ring) hasVertex(p vec) bool {
	for i := range r.edges.find(boxAround(p, margin).overlaps) {
		if r.vertices[i] == p {
			return true
		}
	}
	return false
}

// A ring is refused if more than maxPairs pairs of its edges, and maxPairsEach for each edge, come close enough to need
// a test for crossing. Long spikes have such pairs by the square of their number, where a coastline has a few for each edge.
const maxPairs, maxPairsEach = 4_000_000, 100

var errTooManySpikes = errs.Unsupported("a polygon ring with thousands of long edges that nearly meet")

// flaw says what makes a ring invalid, if anything.
func (r *ring) flaw() error {
	seen := make(map[vec]int, r.edges.size)
	for i, v := range r.vertices[:r.edges.size] {
		if first, again := seen[v]; again {
			return invalid("Loop is not valid: its vertices %d and %d are the same", first, i)
		}
		seen[v] = i
	}
	pairs := maxPairs
	for i := range r.edges.size {
		pairs += maxPairsEach
		for j := range r.edges.along(r.edge(i)) {
			if pairs--; pairs < 0 {
				return errTooManySpikes
			}
			if j > i+1 && r.edge(i).meets(r.edge(j)) == crossed {
				return invalid("Loop is not valid: its edges %d and %d cross", i, j)
			}
		}
	}
	return nil
}

// isSmall reports whether the ring holds at most half of the sphere, in which case it turns left more than right.
func (r *ring) isSmall() bool {
	if r.bound.Lng.Length() < math.Pi {
		return true
	}
	turned := 0.0
	for i := range r.edges.size {
		a, b, c := r.vertex(i-1), r.vertex(i), r.vertex(i+1)
		if angle := angleBetween(normal(b, a), normal(c, b)); side(a, b, c) > 0 {
			turned += angle
		} else {
			turned -= angle
		}
	}
	return turned >= -1e-14
}

// small returns the ring, or the rest of the sphere if that is less.
func (r *ring) small() *ring {
	if r.isSmall() {
		return r
	}
	reversed := slices.Clone(r.vertices[:r.edges.size])
	slices.Reverse(reversed)
	return newRing(append(reversed, reversed[0]))
}

// contact is what happens where the borders of two rings meet.
type contact struct {
	crosses bool
	// vertices counts those in common. The other fields say that at one of them,
	vertices int
	// the rings have an edge in common,
	sharesEdge bool
	// the second ring has some of what the first lacks, or the two have some area in common,
	exceeds, overlaps bool
	// or one ring's corner is strictly within the other's, or they lie apart, or partly so.
	firstWider, secondWider, disjoint, askew bool
}

// corner is where a ring comes from and goes to at one vertex.
type corner struct{ from, to vec }

func (c *contact) add(hub vec, a, b corner) {
	c.vertices++
	c.sharesEdge = c.sharesEdge || a.from == b.from || a.from == b.to || a.to == b.from || a.to == b.to
	c.exceeds = c.exceeds || !inTurn(hub, a.to, b.to, b.from) || !inTurn(hub, b.from, a.from, a.to)
	c.overlaps = c.overlaps || !inTurn(hub, a.from, b.to, b.from) || !inTurn(hub, b.from, a.to, a.from)
	switch leavesFirst := inTurn(hub, a.from, a.to, b.to); {
	case a == b:
	case leavesFirst && inTurn(hub, b.to, b.from, a.from):
		c.firstWider = true
	case leavesFirst && a.to == b.to, !leavesFirst && inTurn(hub, a.from, b.from, b.to):
		c.secondWider = true
	case !leavesFirst && inTurn(hub, a.from, b.from, a.to):
		c.disjoint = true
	default:
		c.askew = true
	}
}

// cuts reports whether the borders cross, if only at vertices.
func (c *contact) cuts() bool { return c.crosses || c.askew || c.firstWider && c.secondWider }

func (r *ring) contact(other *ring) (c contact) {
	// meet reports whether there is more to learn.
	meet := func(i, j int) bool {
		e, f := r.edge(i), other.edge(j)
		if c.crosses = f.meets(e) == crossed; e.b == f.b {
			c.add(e.b, corner{e.a, r.vertex(i + 2)}, corner{f.a, other.vertex(j + 2)})
		}
		return !c.crosses
	}
	short, long := other, r
	if other.edges.size > r.edges.size {
		short, long = r, other
	}
	for i := range short.edges.size {
		for j := range long.edges.along(short.edge(i)) {
			if long == r && !meet(j, i) || long != r && !meet(i, j) {
				return c
			}
		}
	}
	return c
}

// mayContain and surrounds look at another ring's first vertex, which says nothing if both have it.
func (r *ring) mayContain(other *ring) bool {
	return r.bound.Contains(other.bound) && (r.holds(other.vertices[0]) || r.hasVertex(other.vertices[0]))
}

func (r *ring) surrounds(other *ring) bool {
	return r.holds(other.vertices[0]) && !r.hasVertex(other.vertices[0])
}

func (r *ring) contains(other *ring) bool {
	if !r.mayContain(other) {
		return false
	}
	c := r.contact(other)
	// Two rings that hold each other's borders share the whole sphere between them.
	return !c.crosses && !c.exceeds && (r.bound.Union(other.bound) != s2.FullRect() || !other.surrounds(r))
}

func (r *ring) intersects(other *ring) bool {
	if other.edges.size > r.edges.size {
		r, other = other, r
	}
	if !r.bound.Intersects(other.bound) {
		return false
	}
	if r.surrounds(other) {
		return true
	}
	c := r.contact(other)
	return c.crosses || c.overlaps || other.bound.Contains(r.bound) && other.surrounds(r)
}

// nests reports whether another ring is within this one, or else whether their borders cross. Both are small.
func (r *ring) nests(other *ring) (within, cut bool) {
	if !r.bound.Intersects(other.bound) {
		return false, false
	}
	c := r.contact(other)
	return !c.cuts() && !c.disjoint && !c.secondWider && r.mayContain(other), c.cuts()
}
