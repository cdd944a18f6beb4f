package geo

import (
	"math"
	"slices"

	"github.com/golang/geo/r2"

	"github.com/mongosleuth/mongosleuth/internal/bsonx"
	"github.com/mongosleuth/mongosleuth/internal/mongo"
	"github.com/mongosleuth/mongosleuth/server/internal/errs"
)

func invalid(format string, args ...any) error { return errs.New(mongo.BadValue, format, args...) }

// leading returns the first two values of an array or a document, and how many it has, up to 3.
func leading(doc []byte) (values [2]bsonx.Value, count int) {
	for _, v := range bsonx.Fields(doc) {
		if count++; count > len(values) {
			break
		}
		values[count-1] = v
	}
	return values, count
}

var (
	errNotNumeric = invalid("Point must only contain numeric elements")
	errNotShape   = invalid("geo element must be an array or object")
)

// parsePair reads two coordinates. If open, anything may follow them, such as a height.
func parsePair(v bsonx.Value, open bool) (r2.Point, error) {
	if bsonx.Nested(v) == nil {
		return r2.Point{}, invalid("Point must be an array or object")
	}
	values, count := leading(v.Data)
	x, hasX := bsonx.Float(values[0])
	y, hasY := bsonx.Float(values[1])
	switch {
	case !hasX || !hasY:
		return r2.Point{}, errNotNumeric
	case count > 2 && !open:
		return r2.Point{}, invalid("Point must only contain two numeric elements")
	case !(max(math.Abs(x), math.Abs(y)) <= math.MaxFloat64):
		return r2.Point{}, invalid("Point coordinates must be finite numbers")
	}
	return r2.Point{X: x, Y: y}, nil
}

func checkLngLat(p r2.Point) error {
	if !isLngLat(p) {
		return invalid("longitude/latitude is out of bounds, lng: %v lat: %v", p.X, p.Y)
	}
	return nil
}

func parseLngLat(v bsonx.Value) (r2.Point, error) {
	p, err := parsePair(v, true)
	if err != nil {
		return p, err
	}
	return p, checkLngLat(p)
}

// isLegacy tells a pair of coordinates from GeoJSON.
func isLegacy(v bsonx.Value) bool {
	_, first := bsonx.First(v.Data)
	return v.Type == bsonx.TypeArray || bsonx.IsNumber(first)
}

// parseShape reads GeoJSON or a legacy pair, which only in a stored document may have more than two values.
func parseShape(v bsonx.Value, stored bool) (s shape, err error) {
	switch {
	case bsonx.Nested(v) == nil:
		return s, errNotShape
	case isLegacy(v):
		s.isPoint = true
		s.at, err = parsePair(v, stored)
		return s, err
	case bsonx.Text(bsonx.Get(v.Data, "type")) == "GeometryCollection":
		return parseCollection(bsonx.Get(v.Data, "geometries"))
	}
	return parseGeoJSON(v.Data)
}

func parseCollection(geometries bsonx.Value) (shape, error) {
	s := shape{several: true}
	err := each(geometries, "GeometryCollection geometries", func(v bsonx.Value) error {
		if v.Type != bsonx.TypeDocument {
			return invalid("the geometries of a GeometryCollection must be objects")
		}
		member, err := parseGeoJSON(v.Data)
		if member.big != nil {
			return invalid("a GeometryCollection cannot hold a polygon with strict winding order")
		}
		s.parts = append(s.parts, member.spherical()...)
		return err
	})
	return s, err
}

// each reads the elements of an array, which must have some.
func each(array bsonx.Value, what string, read func(bsonx.Value) error) error {
	if array.Type != bsonx.TypeArray || !bsonx.Filled(array.Data) {
		return invalid("%s must be an array with at least 1 element", what)
	}
	for _, v := range bsonx.Fields(array.Data) {
		if err := read(v); err != nil {
			return err
		}
	}
	return nil
}

// parseGeoJSON reads any type but a collection.
func parseGeoJSON(doc []byte) (s shape, err error) {
	kind, coordinates := bsonx.Text(bsonx.Get(doc, "type")), bsonx.Get(doc, "coordinates")
	strict, err := parseCRS(doc, kind == "Polygon")
	if err != nil {
		return s, err
	}
	var read func(bsonx.Value) (part, error)
	switch kind {
	case "Point":
		s.at, err = parseLngLat(coordinates)
		s.isPoint = true
		return s, err
	case "MultiPoint":
		read = parsePosition
	case "LineString", "MultiLineString":
		read = parseLine
	case "Polygon", "MultiPolygon":
		read = parsePolygon
	default:
		return s, invalid("unknown GeoJSON type: '%.40s'", kind)
	}
	add := func(v bsonx.Value) error {
		p, err := read(v)
		s.parts = append(s.parts, p)
		return err
	}
	switch s.several = kind != "LineString" && kind != "Polygon"; {
	case s.several:
		err = each(coordinates, kind+" coordinates", add)
	case !strict:
		err = add(coordinates)
	case coordinates.Type != bsonx.TypeArray || bsonx.Len(coordinates.Data) != 1:
		err = invalid("Only one simple loop is allowed in a big polygon")
	default:
		s.big, err = parseRing(bsonx.Values(coordinates.Data)[0])
	}
	return s, err
}

// parseCRS reports whether a geometry asks for strict winding order.
func parseCRS(doc []byte, mayBeStrict bool) (strict bool, err error) {
	crs := bsonx.Get(doc, "crs")
	if crs.Type == bsonx.TypeMissing {
		return false, nil
	}
	fields := bsonx.Nested(crs)
	if bsonx.Text(bsonx.Get(fields, "type")) != "name" {
		return false, invalid(`GeoJSON CRS must be an object with "type": "name"`)
	}
	switch name := bsonx.Text(bsonx.Path(fields, "properties.name")); name {
	case "urn:ogc:def:crs:OGC:1.3:CRS84", "EPSG:4326":
		return false, nil
	case "urn:x-mongodb:crs:strictwinding:EPSG:4326":
		if !mayBeStrict {
			return false, invalid("Strict winding order is only supported by polygon")
		}
		return true, nil
	default:
		return false, invalid("Unknown CRS name: '%.60s'", name)
	}
}

func parsePosition(v bsonx.Value) (part, error) {
	if v.Type != bsonx.TypeArray {
		return part{}, invalid("GeoJSON coordinates must be an array")
	}
	p, err := parseLngLat(v)
	if err != nil {
		return part{}, err
	}
	return part{point: onSphere(p)}, nil
}

// parseVertices leaves out a vertex that repeats the one before it.
func parseVertices(array bsonx.Value) (vertices []vec, err error) {
	err = each(array, "GeoJSON coordinates", func(v bsonx.Value) error {
		p, err := parsePosition(v)
		vertices = append(vertices, p.point)
		return err
	})
	return slices.Compact(vertices), err
}

func parseLine(array bsonx.Value) (part, error) {
	vertices, err := parseVertices(array)
	switch {
	case err != nil:
		return part{}, err
	case len(vertices) < 2:
		return part{}, invalid("GeoJSON LineString must have at least 2 vertices")
	}
	for i, v := range vertices[1:] {
		if v == vertices[i].Mul(-1) {
			return part{}, invalid("GeoJSON LineString is not valid: its vertices %d and %d are antipodal", i, i+1)
		}
	}
	return part{line: newLine(vertices)}, nil
}

func parseRing(array bsonx.Value) (*ring, error) {
	vertices, err := parseVertices(array)
	switch {
	case err != nil:
		return nil, err
	case vertices[0] != vertices[len(vertices)-1]:
		return nil, invalid("Loop is not closed, first vertex does not equal last vertex")
	case len(vertices) < 4:
		return nil, invalid("Loop must have at least 3 different vertices")
	}
	r := newRing(vertices)
	return r, r.flaw()
}

func parsePolygon(array bsonx.Value) (part, error) {
	var rings []*ring
	err := each(array, "Polygon coordinates", func(v bsonx.Value) error {
		r, err := parseRing(v)
		if err == nil {
			rings = append(rings, r.small())
		}
		return err
	})
	if err != nil {
		return part{}, err
	}
	p := newPolygon(rings...)
	return part{polygon: p}, p.flaw()
}
