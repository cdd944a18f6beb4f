package geo

import (
	"cmp"
	"iter"
	"math"
	"slices"

	"github.com/golang/geo/s2"
)

// box is a block of space, along the axes, around a part of the sphere.
type box struct{ low, high vec }

func boxAround(p vec, reach float64) box {
	r := vec{X: reach, Y: reach, Z: reach}
	return box{p.Sub(r), p.Add(r)}
}

func (b box) union(c box) box {
	return box{
		vec{X: min(b.low.X, c.low.X), Y: min(b.low.Y, c.low.Y), Z: min(b.low.Z, c.low.Z)},
		vec{X: max(b.high.X, c.high.X), Y: max(b.high.Y, c.high.Y), Z: max(b.high.Z, c.high.Z)},
	}
}

func (b box) overlaps(c box) bool {
	return b.low.X <= c.high.X && c.low.X <= b.high.X && b.low.Y <= c.high.Y && c.low.Y <= b.high.Y && b.low.Z <= c.high.Z && c.low.Z <= b.high.Z
}

// straddles reports whether the box reaches the plane through the origin with that normal.
func (b box) straddles(n vec) bool {
	return math.Abs(n.Dot(b.low.Add(b.high))) <= n.Abs().Dot(b.high.Sub(b.low))
}

func (e edge) box() box {
	bulge := e.a.Sub(e.b).Norm2()/4 + margin
	return boxAround(e.a, bulge).union(boxAround(e.b, bulge))
}

// few is the most items that are simply tried one by one. MongoDB tries as many edges in that way.
const few = 100

// fanout is how many boxes one box of a tree holds.
const fanout = 8

// tree finds those of many items that lie in some place.
type tree struct {
	size int
	// order puts neighbours together, and levels has their boxes first and then the boxes around those. Both are nil for few items.
	order  []int32
	levels [][]box
}

func newTree(size int, boxOf func(int) box) tree {
	t := tree{size: size}
	if size <= few {
		return t
	}
	boxes, places := make([]box, size), make([]s2.CellID, size)
	t.order = make([]int32, size)
	for i := range boxes {
		boxes[i], t.order[i] = boxOf(i), int32(i)
		if middle := boxes[i].low.Add(boxes[i].high); middle != (vec{}) {
			places[i] = leaf(middle).ID()
		}
	}
	slices.SortFunc(t.order, func(a, b int32) int { return cmp.Compare(places[a], places[b]) })
	level := make([]box, size)
	for at, i := range t.order {
		level[at] = boxes[i]
	}
	for t.levels = append(t.levels, level); len(level) > 1; t.levels = append(t.levels, level) {
		var above []box
		for group := range slices.Chunk(level, fanout) {
			around := group[0]
			for _, b := range group[1:] {
				around = around.union(b)
			}
			above = append(above, around)
		}
		level = above
	}
	return t
}

// find gives at least the items whose boxes pass a test, which all boxes around them must pass too.
func (t *tree) find(test func(box) bool) iter.Seq[int] {
	return func(yield func(int) bool) {
		if t.levels != nil {
			t.descend(len(t.levels)-1, 0, test, yield)
			return
		}
		for i := range t.size {
			if !yield(i) {
				return
			}
		}
	}
}

func (t *tree) descend(level, at int, test func(box) bool, yield func(int) bool) bool {
	switch {
	case !test(t.levels[level][at]):
		return true
	case level == 0:
		return yield(int(t.order[at]))
	}
	for below := at * fanout; below < min((at+1)*fanout, len(t.levels[level-1])); below++ {
		if !t.descend(level-1, below, test, yield) {
			return false
		}
	}
	return true
}

// along gives at least the items that an edge may touch.
func (t *tree) along(e edge) iter.Seq[int] {
	var around box
	var n vec
	if t.levels != nil {
		around, n = e.box(), normal(e.a, e.b)
	}
	return t.find(func(b box) bool { return b.overlaps(around) && b.straddles(n) })
}
