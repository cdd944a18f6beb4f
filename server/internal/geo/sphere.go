package geo

import (
	"cmp"
	"math"

	"github.com/golang/geo/s1"
	"github.com/golang/geo/s2"

	"github.com/mongosleuth/mongosleuth/internal/bsonx"
	"github.com/mongosleuth/mongosleuth/internal/mongo"
	"github.com/mongosleuth/mongosleuth/server/internal/errs"
)

// sphere is the grid of a 2dsphere index. Its cells are those of S2, of any
// size, in the order of their ids as signed numbers.
type sphere struct {
	version int64
	// coverer finds the cells of a stored geometry, but for a point's from version 3 on, which is the smallest.
	coverer s2.RegionCoverer
}

// NewerVersion is the 2dsphereIndexVersion of later releases of MongoDB. Here it is the same as version 3.
const NewerVersion = 4

// ErrVersion is the error for a 2dsphereIndexVersion that MongoDB 8.0 does not know.
var ErrVersion = errs.New(mongo.CannotCreateIndex, "unsupported geo index version, only versions: [1,2,3] are supported")

func newSphere(spec bsonx.Doc) (sphere, error) {
	var err error
	option := func(name string, otherwise int64) int64 {
		v := bsonx.Get(spec, name)
		if v.Type == bsonx.TypeMissing {
			return otherwise
		}
		n, exact := bsonx.ExactInt(v)
		if !exact {
			err = cmp.Or(err, invalid("Expected field \"%s\" to be a whole number", name))
		}
		return n
	}
	s := sphere{}
	if v := bsonx.Get(spec, "2dsphereIndexVersion"); v.Type != bsonx.TypeMissing && (bsonx.Clamp(v) < 1 || bsonx.Clamp(v) > NewerVersion) {
		return s, ErrVersion
	}
	// The levels are those of cells about 2,000 km and 110 m wide, or 100 km and 500 m.
	coarsest, finest, cells := int64(2), int64(16), 20
	if s.version = option("2dsphereIndexVersion", 3); s.version < 3 {
		coarsest, finest, cells = 7, 14, 50
	}
	switch coarsest, finest = option("coarsestIndexedLevel", coarsest), option("finestIndexedLevel", finest); {
	case err != nil:
		return s, err
	case coarsest < 0:
		return s, errs.New(16747, "coarsestIndexedLevel must be >= 0")
	case finest > s2.MaxLevel:
		return s, errs.New(16748, "finestIndexedLevel must be <= 30")
	case finest < coarsest:
		return s, errs.New(16749, "finestIndexedLevel must be >= coarsestIndexedLevel")
	}
	// A higher least level would only multiply the keys of a large shape.
	s.coverer = s2.RegionCoverer{MinLevel: int(min(coarsest, 2)), MaxLevel: int(finest), LevelMod: 1, MaxCells: cells}
	return s, nil
}

const signBit = 1 << 63

func numberOf(id s2.CellID) uint64 { return uint64(id) ^ signBit }

// spanOf has a cell and all within it.
func spanOf(id s2.CellID) Span { return Span{numberOf(id.RangeMin()), numberOf(id.RangeMax())} }

// only has a cell without those within it.
func only(id s2.CellID) Span { return Span{numberOf(id), numberOf(id)} }

// cellID undoes spanOf and only.
func (s Span) cellID() s2.CellID { return s2.CellID((s.Low + (s.High-s.Low)/2) ^ signBit) }

func (sphere) Key(cell uint64) bsonx.Value { return bsonx.Int64(int64(cell ^ signBit)) }

func (s sphere) cells(values []bsonx.Value) (cells []uint64, err error) {
	if len(values) == 1 && s.version > 1 {
		if v := values[0]; bsonx.IsNullish(v) || bsonx.Nested(v) != nil && !bsonx.Filled(v.Data) {
			return nil, nil
		}
	}
	for _, v := range values {
		ids, err := s.covering(v)
		if err != nil {
			return nil, errs.New(16755, "Can't extract geo keys: %v", err)
		}
		for _, id := range ids {
			cells = append(cells, numberOf(id))
		}
	}
	return cells, nil
}

func (s sphere) covering(v bsonx.Value) ([]s2.CellID, error) {
	shape, err := parseShape(v, true)
	switch {
	case err != nil:
		return nil, err
	case shape.big != nil:
		return nil, invalid("can't index geometry with strict winding order")
	case shape.several && s.version == 1:
		return nil, invalid("given geometry can't be indexed in the old index format")
	case !shape.isPoint:
		return s.coverer.Covering(region{figure: newFigure(shape.parts)}), nil
	case !isLngLat(shape.at):
		return nil, checkLngLat(shape.at)
	}
	id := leaf(onSphere(shape.at)).ID()
	if s.version < 3 {
		id = id.Parent(s.coverer.MaxLevel)
	}
	return []s2.CellID{id}, nil
}

func (s sphere) Cover(p *Predicate) ([]Span, bool) {
	var r s2.Region
	switch a := p.area.(type) {
	case sphereCap:
		r = a.Expanded(margin)
	case bigPolygon:
		r = region{figure: newFigure([]part{{polygon: a.whole}}), pad: margin}
	case *figure:
		r = region{figure: a, pad: margin}
	default:
		return nil, false
	}
	var spans []Span
	coverer := s2.RegionCoverer{MaxLevel: 23, LevelMod: 1, MaxCells: maxSpans}
	for _, id := range coverer.Covering(r) {
		spans = append(spans, spanOf(id))
		for level := s.coverer.MinLevel; level < id.Level() && level <= s.coverer.MaxLevel; level++ {
			spans = append(spans, only(id.Parent(level)))
		}
	}
	return merged(spans), true
}

func (sphere) Serve(n *Near) (*Near, error) {
	if !n.spherical {
		return nil, nil
	}
	return n, nil
}

func (sphere) Roots() []Span {
	faces := make([]Span, s2.NumFaces)
	for face := range faces {
		faces[face] = spanOf(s2.CellIDFromFace(face))
	}
	return faces
}

func (sphere) Split(s Span) []Span {
	if s.Low == s.High {
		return nil
	}
	spans := append(make([]Span, 0, 5), only(s.cellID()))
	for _, child := range s.cellID().Children() {
		spans = append(spans, spanOf(child))
	}
	return spans
}

func (sphere) Bound(n *Near, s Span) (float64, bool) {
	cell, from := s2.CellFromCellID(s.cellID()), s2.Point{Vector: n.center}
	far := math.Pi
	if n.least > 0 {
		far = radians(cell.MaxDistance(from).Angle())
	}
	return n.bound(radians(cell.Distance(from).Angle()), far)
}

// radians reads a distance from S2, which is not a number where rounding took a chord beyond the diameter.
func radians(a s1.Angle) float64 {
	if math.IsNaN(a.Radians()) {
		return math.Pi
	}
	return a.Radians()
}

// bound is [Grid.Bound] for what lies between two angles, which near a right or a straight angle have only half their digits.
func (n *Near) bound(near, far float64) (float64, bool) {
	const rounding = 1e-7
	near, far = (near-rounding)*earthRadius, (far+rounding)*earthRadius
	return near, near <= n.most && far >= n.least
}
