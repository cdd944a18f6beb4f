package differential

import (
	"math"
	"slices"

	"go.mongodb.org/mongo-driver/v2/bson"
)

// scene makes geometry about one place. Most coordinates are on a coarse grid,
// so that shapes share vertices and edges, and points lie on borders.
type scene struct {
	*gen
	lng, lat, step float64
	// loose is the percentage of positions that are off the grid.
	loose int
	// onePole gives a pole one longitude. With several, a ring has edges there that are shorter than rounding.
	onePole bool
}

func (g *gen) scene() *scene {
	at := pick(g, [2]float64{0, 0}, [2]float64{0, 0}, [2]float64{-73.97, 40.77}, [2]float64{151.2, -33.9}, [2]float64{45, 35},
		[2]float64{180, 10}, [2]float64{-179, -1}, [2]float64{20, 88}, [2]float64{90, -90})
	return &scene{gen: g, lng: at[0], lat: at[1], step: pick(g, 1, 1, 2.5, 0.1, 0.001, 20), loose: pick(g, 0, 10, 100)}
}

// place gives the position of a point of the grid, which wraps at the antimeridian and ends at the poles.
func (s *scene) place(x, y float64) bson.A {
	lng, lat := s.lng+x*s.step, max(-90, min(90, s.lat+y*s.step))
	if s.onePole && math.Abs(lat) == 90 {
		lng = s.lng
	}
	if math.Abs(lng) > 180 {
		lng -= math.Copysign(360, lng)
	}
	if lng == math.Trunc(lng) && lat == math.Trunc(lat) && s.chance(30) {
		return bson.A{int32(lng), int64(lat)}
	}
	return bson.A{lng, lat}
}

// wraps reports whether the scene reaches the antimeridian or a pole.
func (s *scene) wraps() bool { return math.Abs(s.lng)+8*s.step > 180 || math.Abs(s.lat)+8*s.step > 90 }

func (s *scene) offset() float64 {
	if s.chance(s.loose) {
		return s.Float64()*8 - 4
	}
	return float64(s.IntN(9) - 4)
}

// rare is a fault where there are many chances for one.
func (s *scene) rare() bool { return s.fault() && s.chance(25) }

func (s *scene) position() any {
	at := s.place(s.offset(), s.offset())
	if s.rare() {
		return s.one(append(at, 100), append(at, "up"), at[:1], bson.A{}, bson.A{at[0], "1"}, bson.A{181, 0}, bson.A{0, -90.5}, bson.A{math.NaN(), 0},
			bson.A{0, math.Inf(1)}, bson.A{decimal("1.5"), at[1]}, doc("x", at[0], "y", at[1]), bson.A{at}, bson.Null{}, 1)
	}
	return at
}

// pair is a legacy point.
func (s *scene) pair() any {
	at := s.position()
	if a, ok := at.(bson.A); ok && len(a) == 2 && s.chance(15) {
		return doc("lng", a[0], "lat", a[1])
	}
	return at
}

func (s *scene) rectangle(x0, y0, x1, y1 float64) bson.A {
	return bson.A{s.place(x0, y0), s.place(x1, y0), s.place(x1, y1), s.place(x0, y1)}
}

// star has corners in order about a point, so that its edges seldom cross.
func (s *scene) star(corners int, size float64) (ring bson.A) {
	x, y := s.offset()/2, s.offset()/2
	for i := range corners {
		sin, cos := math.Sincos(2 * math.Pi * float64(i) / float64(corners))
		r := size * (0.5 + s.Float64()/2)
		if dx, dy := x+r*cos, y+r*sin; corners > 8 || s.chance(s.loose) {
			ring = append(ring, s.place(dx, dy))
		} else {
			ring = append(ring, s.place(math.Round(dx), math.Round(dy)))
		}
	}
	return ring
}

func (s *scene) corners() bson.A {
	switch n := s.IntN(100); {
	case n < 45:
		x, y := s.offset(), s.offset()
		return s.rectangle(x-float64(1+s.IntN(3)), y-float64(1+s.IntN(3)), x+float64(s.IntN(4)), y+float64(s.IntN(4)))
	case n < 70:
		return s.list(3, 3, s.position)
	case n < 75:
		return s.list(4, 5, s.position)
	case n < 77:
		return s.star(120, 4)
	}
	return s.star(4+s.IntN(8), 4)
}

// closed makes a ring of corners, in either direction and from any of them.
func (s *scene) closed(corners bson.A) any {
	first := s.IntN(len(corners))
	ring := slices.Concat(corners[first:], corners[:first+1])
	if s.chance(30) {
		slices.Reverse(ring)
	}
	if s.fault() {
		return s.one(ring[1:], ring[:2], bson.A{}, bson.A{ring[0], ring[1], ring[0]}, slices.Insert(slices.Clone(ring), 1, ring[1]), slices.Concat(ring, ring), 0)
	}
	return ring
}

func (s *scene) rings() any {
	if s.chance(75) {
		return bson.A{s.closed(s.corners())}
	}
	size := pick(s.gen, 4.0, 5)
	rings := bson.A{s.closed(s.rectangle(-size, -size, size, size))}
	for range pick(s.gen, 1, 1, 2, 3) {
		x, y := s.offset()*0.75, s.offset()*0.75
		if !s.chance(s.loose) {
			x, y = math.Round(x), math.Round(y)
		}
		hole := s.rectangle(x-1, y-1, x+float64(s.IntN(2)), y+float64(s.IntN(2)))
		rings = append(rings, s.closed(pick(s.gen, hole, hole, hole[:3], s.rectangle(-2, -2, 2, 2), s.list(3, 3, s.position))))
	}
	if s.fault() {
		slices.Reverse(rings)
	}
	return rings
}

func (s *scene) path() any {
	if s.chance(2) {
		return s.star(110, 3)
	}
	return s.list(2, pick(s.gen, 2, 2, 5), s.position)
}

func crs(name any) bson.D { return doc("type", "name", "properties", doc("name", name)) }

var strictWinding = crs("urn:x-mongodb:crs:strictwinding:EPSG:4326")

func (s *scene) geoJSON(kind string) bson.D {
	var coordinates any
	switch kind {
	case "Point":
		coordinates = s.position()
	case "LineString":
		coordinates = s.path()
	case "Polygon":
		coordinates = s.rings()
	case "MultiPoint":
		coordinates = s.list(1, pick(s.gen, 3, 3, 3, 3, 3, 150), s.position)
	case "MultiLineString":
		coordinates = s.list(1, 3, s.path)
	case "MultiPolygon":
		coordinates = s.list(1, 3, s.rings)
	default:
		return doc("type", kind, "geometries", s.or(s.list(1, 3, func() any {
			return s.or(s.geoJSON(pick(s.gen, "Point", "LineString", "Polygon", "Polygon", "MultiPoint", "MultiLineString", "MultiPolygon")))
		})))
	}
	switch {
	case s.fault():
		return pick(s.gen, doc("type", kind), doc("coordinates", coordinates), doc("type", kind, "coordinates", s.value(1)),
			doc("type", s.one("point", "Feature", "Point", "LineString", "MultiPolygon", "GeometryCollection", 1), "coordinates", coordinates),
			doc("type", kind, "coordinates", coordinates, "crs", s.one(crs("EPSG:3857"), crs(1), doc("type", "link"), "EPSG:4326", bson.Null{})))
	case s.chance(5):
		return doc("coordinates", coordinates, "type", kind, "bbox", s.maybe(50, bson.A{0, 0}),
			"crs", s.maybe(50, crs(pick(s.gen, "EPSG:4326", "urn:ogc:def:crs:OGC:1.3:CRS84"))))
	}
	return doc("type", kind, "coordinates", coordinates)
}

func (s *scene) geometry() bson.D {
	return s.geoJSON(pick(s.gen, "Point", "Point", "Point", "LineString", "LineString", "Polygon", "Polygon", "Polygon",
		"MultiPoint", "MultiLineString", "MultiPolygon", "GeometryCollection"))
}

// bigPolygon is never part of a collection, which mongod does not survive.
func (s *scene) bigPolygon() bson.D {
	if s.fault() {
		return append(s.geoJSON(pick(s.gen, "Point", "Polygon", "MultiPolygon")), doc("crs", strictWinding)...)
	}
	return doc("type", "Polygon", "coordinates", bson.A{s.closed(s.corners())}, "crs", strictWinding)
}

// length is in steps of the grid, and in a given unit for each degree.
func (s *scene) length(unit float64) any {
	if s.fault() {
		return s.one(-1, 0, "1", math.NaN(), math.Inf(1), bson.Null{}, int64(2), decimal("1.5"), 1e300)
	}
	return (math.Abs(s.offset()) + float64(s.IntN(2))) * s.step * unit
}

const (
	radiansPerDegree = math.Pi / 180
	metresPerDegree  = 6378100 * radiansPerDegree
)

func (s *scene) flatShape() bson.D {
	switch s.IntN(3) {
	case 0:
		return doc("$box", s.or(s.list(2, 2, s.pair)))
	case 1:
		return doc("$center", s.or(bson.A{s.pair(), s.length(1)}))
	}
	return doc("$polygon", s.or(pick(s.gen, s.corners(), s.list(2, 6, s.pair))))
}

// predicate makes a $geoWithin or a $geoIntersects.
func (s *scene) predicate() bson.D {
	within := pick(s.gen, "$geoWithin", "$geoWithin", "$geoWithin", "$within")
	circle := func() bson.D { return doc("$centerSphere", s.or(bson.A{s.pair(), s.length(radiansPerDegree)})) }
	switch n := s.IntN(100); {
	case s.fault():
		shape := s.one(s.flatShape(), circle(), doc("$geometry", s.geometry()), doc("$geometry", s.pair()), s.geometry(), doc(), s.value(1),
			append(s.flatShape(), circle()...), append(s.flatShape(), doc("$uniqueDocs", true)...), append(doc("$uniqueDocs", true), circle()...))
		operator, other := doc(pick(s.gen, within, "$geoIntersects"), shape), pick(s.gen, doc(), doc(), doc("$exists", true), doc("$maxDistance", 1))
		return pick(s.gen, slices.Concat(operator, other), slices.Concat(other, operator))
	case n < 20:
		return doc(within, s.flatShape())
	case n < 30:
		return doc(within, circle())
	case n < 40:
		return doc(pick(s.gen, within, "$geoIntersects"), doc("$geometry", s.bigPolygon()))
	case n < 65:
		return doc(within, doc("$geometry", s.geoJSON(pick(s.gen, "Polygon", "Polygon", "Polygon", "MultiPolygon", "GeometryCollection"))))
	}
	return doc("$geoIntersects", doc("$geometry", s.geometry()))
}

// near makes a $near or a $nearSphere, in a form that mostly suits the kind of index.
// Which far points mongod loses from a 2d index on the sphere is known only roughly, so that is left out.
func (s *scene) near(kind string) bson.D {
	distances := func(unit float64) bson.D {
		return doc("$minDistance", s.maybe(25, s.length(unit/2)), "$maxDistance", s.maybe(50, s.length(unit)))
	}
	operator := pick(s.gen, "$near", "$near", "$nearSphere")
	switch {
	case s.fault():
		operand := s.one(s.value(1), s.geometry(), doc("$geometry", s.geometry()), doc("$geometry", s.pair()), doc("$geometry", 1), doc("$maxDistance", 1),
			doc("$geometry", s.geoJSON("Point"), "$other", 1), doc("$geometry", s.geoJSON("Point")), s.pair(), append(s.place(0, 1), s.length(1)))
		near, other := doc(pick(s.gen, operator, "$geoNear"), operand), pick(s.gen, doc(), distances(1), doc("$exists", true), doc("$uniqueDocs", true))
		return pick(s.gen, slices.Concat(near, other), slices.Concat(other, near))
	case (kind == "2d") != s.chance(5) && operator == "$near", kind == "2d" && s.wraps():
		return append(doc("$near", s.pair()), distances(1)...)
	case kind == "2d" || s.chance(15):
		return append(doc("$nearSphere", s.pair()), distances(radiansPerDegree)...)
	case s.chance(15):
		return append(doc(operator, s.geoJSON("Point")), distances(metresPerDegree)...)
	}
	return doc(operator, append(doc("$geometry", s.geoJSON("Point")), distances(metresPerDegree)...))
}

// location makes what a document has for a kind of index, or for none.
func (s *scene) location(kind string) any {
	switch {
	case s.chance(6):
		return s.one(nil, nil, bson.Null{}, bson.A{}, doc(), s.value(1), s.bigPolygon(), doc("home", s.pair(), "work", s.pair()), s.list(1, 2, s.pair), s.geometry())
	case kind != "2dsphere" && s.chance(15):
		return s.list(1, 3, s.pair)
	case kind == "" && s.chance(10):
		return s.list(1, 3, func() any { return s.geometry() })
	case kind == "2d" || s.chance(15):
		return s.pair()
	}
	return s.geometry()
}

// sites makes n documents with locations at g and at p.g, where p may be an array, and with a number n and tags t.
func (s *scene) sites(n int, kind string) bson.A {
	docs := make(bson.A, n)
	for i := range docs {
		stop := func() any { return doc("g", s.location(kind), "k", s.small()) }
		docs[i] = doc("_id", i, "g", s.location(kind), "p", s.maybe(60, s.one(stop(), s.list(0, 3, stop))),
			"n", s.maybe(90, s.small()), "t", s.maybe(50, s.list(0, 2, func() any { return pick(s.gen, "a", "b", "B") })))
	}
	return docs
}
