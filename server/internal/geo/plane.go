package geo

import (
	"encoding/binary"
	"math"
	"math/bits"

	"github.com/golang/geo/r1"
	"github.com/golang/geo/r2"
	"github.com/golang/geo/s1"
	"github.com/golang/geo/s2"

	"github.com/mongosleuth/mongosleuth/internal/bsonx"
	"github.com/mongosleuth/mongosleuth/internal/mongo"
	"github.com/mongosleuth/mongosleuth/server/internal/errs"
)

// plane is the grid of a 2d index. A cell's number has the bits of its column and its row in turn.
type plane struct {
	extent r1.Interval
	// scale is the columns in one unit, at 32 bits.
	scale float64
	// unused are the low bits of a cell's number, which are finer than the index.
	unused uint64
}

func newPlane(spec bsonx.Doc) (plane, error) {
	option := func(name string, otherwise float64) float64 {
		if f, ok := bsonx.Float(bsonx.Get(spec, name)); ok {
			return f
		}
		return otherwise
	}
	precision := math.Trunc(option("bits", 26))
	if !(precision >= 1 && precision <= 32) {
		return plane{}, errs.New(mongo.InvalidOptions, "bits for hash must be > 0 and <= 32, but %v bits were specified", precision)
	}
	p := plane{extent: r1.Interval{Lo: option("min", -180), Hi: option("max", 180)}, unused: math.MaxUint64 >> (2 * int(precision))}
	if p.scale = (1 << 32) / p.extent.Length(); !(p.scale > 0) || math.IsInf(p.scale, 0) {
		return plane{}, errs.New(mongo.InvalidOptions, "region for hash must be valid and have positive area, but [%v, %v] was specified", p.extent.Lo, p.extent.Hi)
	}
	return p, nil
}

func (p plane) Key(cell uint64) bsonx.Value {
	return bsonx.Binary(0x80, binary.BigEndian.AppendUint64(nil, cell))
}

func (p plane) cells(values []bsonx.Value) (cells []uint64, err error) {
	for _, v := range values {
		locations := []bsonx.Value{v}
		if _, first := bsonx.First(bsonx.Nested(v)); !bsonx.IsNumber(first) {
			locations = bsonx.Values(bsonx.Nested(v))
		}
		for _, location := range locations {
			pair, count := leading(bsonx.Nested(location))
			x, hasX := bsonx.Float(pair[0])
			y, hasY := bsonx.Float(pair[1])
			switch at := (r2.Point{X: x, Y: y}); {
			case bsonx.Nested(location) == nil:
				return nil, errs.New(16804, "location object expected, location array not in correct format")
			case count == 0:
			case count == 1:
				return nil, errs.New(13068, "geo field only has 1 element")
			case !hasX || !hasY:
				return nil, errs.New(13026, "geo values must be 'legacy coordinate pairs' for 2d indexes")
			case !p.holds(at):
				return nil, p.outside(13027, at)
			default:
				cells = append(cells, p.cell(at))
			}
		}
	}
	return cells, nil
}

func (p plane) holds(at r2.Point) bool { return p.extent.Contains(at.X) && p.extent.Contains(at.Y) }

func (p plane) outside(code mongo.Code, at r2.Point) error {
	return errs.New(code, "point not in interval of [ %v, %v ]: [ %v, %v ]", p.extent.Lo, p.extent.Hi, at.X, at.Y)
}

func (p plane) cell(at r2.Point) (cell uint64) {
	line := func(f float64) uint64 { return uint64(min((f-p.extent.Lo)*p.scale, math.MaxUint32)) }
	column, row := line(at.X), line(at.Y)
	for bit := range 32 {
		cell |= (column>>bit&1<<1 | row>>bit&1) << (2 * bit)
	}
	return cell &^ p.unused
}

// square returns the place of a span, and a little more.
func (p plane) square(s Span) r2.Rect {
	var column, row uint64
	for bit := range 32 {
		column, row = column|s.Low>>(2*bit+1)&1<<bit, row|s.Low>>(2*bit)&1<<bit
	}
	width := math.Ldexp(1, bits.Len64(s.High-s.Low|p.unused)/2)
	rounding := 0x1p-48 * max(math.Abs(p.extent.Lo), math.Abs(p.extent.Hi))
	side := func(line uint64) r1.Interval {
		return r1.Interval{Lo: p.extent.Lo + float64(line)/p.scale - rounding, Hi: p.extent.Lo + (float64(line)+width)/p.scale + rounding}
	}
	return r2.Rect{X: side(column), Y: side(row)}
}

// onGlobe returns as much of a square as has longitudes and latitudes.
func onGlobe(square r2.Rect) s2.Rect {
	lng, lat := square.X.Intersection(r1.Interval{Lo: -180, Hi: 180}), square.Y.Intersection(r1.Interval{Lo: -90, Hi: 90})
	if lng.IsEmpty() || lat.IsEmpty() {
		return s2.EmptyRect()
	}
	return s2.Rect{Lat: r1.Interval{Lo: lat.Lo * degree, Hi: lat.Hi * degree}, Lng: s1.IntervalFromEndpoints(lng.Lo*degree, lng.Hi*degree)}
}

func (p plane) Roots() []Span { return []Span{{0, math.MaxUint64}} }

func (p plane) Split(s Span) []Span {
	if s.High-s.Low <= p.unused {
		return nil
	}
	quarters, size := make([]Span, 4), (s.High-s.Low)>>2+1
	for i := range quarters {
		low := s.Low + uint64(i)*size
		quarters[i] = Span{low, low + size - 1}
	}
	return quarters
}

// maxSpans is about how many cells cover a query's shape.
const maxSpans = 20

func (p plane) Cover(q *Predicate) ([]Span, bool) {
	var reaches func(r2.Rect) bool
	switch circle, isCap := q.area.(sphereCap); {
	case q.flat != nil:
		reaches = q.flat.bound.ExpandedByMargin(0x1p-48 * q.flat.bound.Size().Norm()).Intersects
	case isCap && q.within:
		bound := circle.Expanded(margin).RectBound()
		reaches = func(square r2.Rect) bool { return bound.Intersects(onGlobe(square)) }
	default:
		return nil, false
	}
	spans := p.Roots()
	for {
		var finer []Span
		for _, s := range spans {
			for _, quarter := range p.Split(s) {
				if reaches(p.square(quarter)) {
					finer = append(finer, quarter)
				}
			}
		}
		if len(spans) == 0 || len(finer) > 2*maxSpans || p.Split(spans[0]) == nil {
			return merged(spans), true
		}
		spans = finer
	}
}

func (p plane) Serve(n *Near) (*Near, error) {
	switch {
	case n.geoJSON:
		return nil, nil
	case !p.holds(n.at):
		return n, p.outside(16433, n.at)
	}
	served := *n
	served.unwrapped = n.spherical
	return &served, nil
}

func (p plane) Bound(n *Near, s Span) (float64, bool) {
	square := p.square(s)
	if n.spherical {
		r := onGlobe(square)
		if r.IsEmpty() {
			return 0, false
		}
		from := s2.LatLngFromDegrees(n.at.Y, n.at.X)
		opposite := s2.LatLngFromPoint(s2.Point{Vector: n.center.Mul(-1)})
		return n.bound(radians(r.DistanceToLatLng(from)), math.Pi-radians(r.DistanceToLatLng(opposite)))
	}
	far := 0.0
	for _, corner := range square.Vertices() {
		far = max(far, flatDistance(corner, n.at))
	}
	near := flatDistance(square.ClampPoint(n.at), n.at)
	return near, near <= n.most && far >= n.least
}
