package geo

import (
	"math"

	"github.com/golang/geo/r2"

	"github.com/mongosleuth/mongosleuth/internal/bsonx"
	"github.com/mongosleuth/mongosleuth/internal/mongo"
	"github.com/mongosleuth/mongosleuth/server/internal/errs"
)

// Near is a $near or a $nearSphere.
type Near struct {
	at r2.Point
	// geoJSON says how the point was given. A legacy one is measured from in radians, if spherical.
	geoJSON, spherical bool
	center             vec
	// least and most are in metres on the sphere.
	least, most float64
	// unwrapped is set where a 2d index is searched for distances on the sphere.
	unwrapped bool
}

// halfway is the greatest distance on the sphere.
const halfway = math.Pi * earthRadius

// IsNear reports whether an operator asks for documents by their distance.
func IsNear(operator string) bool {
	return operator == "$near" || operator == "$nearSphere" || operator == "$geoNear"
}

// ParseNear reads all the operators on a field, of which one is $near or its like.
func ParseNear(operators []byte) (*Near, error) {
	n := &Near{most: math.MaxFloat64}
	found, err := n.parseBeside(operators)
	if err == nil && !found {
		n = &Near{most: math.MaxFloat64}
		err = n.parseWithin(operators)
	}
	if n.spherical = n.spherical || n.geoJSON; err != nil || !n.spherical {
		return n, err
	}
	if !isLngLat(n.at) {
		return nil, invalid("Legacy point is out of bounds for spherical query")
	}
	if n.center = onSphere(n.at); !n.geoJSON {
		n.least, n.most = n.least*earthRadius, n.most*earthRadius
	}
	n.least, n.most = min(n.least, halfway), min(n.most, halfway)
	return n, nil
}

// parseBeside reads the form in which the distances stand beside the operator, and reports whether that has a point.
func (n *Near) parseBeside(operators []byte) (found bool, err error) {
	for name, v := range bsonx.Fields(operators) {
		switch {
		case IsNear(name) && bsonx.Nested(v) == nil:
			return false, nil
		case IsNear(name):
			if n.parsePoint(v) != nil && !n.parseTriple(v.Data) {
				continue
			}
			if found, n.spherical = true, name == "$nearSphere"; !(n.most >= 0) {
				err = errs.New(18522, "max distance must be non-negative")
			}
		case name == "$minDistance":
			n.least, err = parseDistance(name, v, 16893, 16894)
		case name == "$maxDistance":
			n.most, err = parseDistance(name, v, 16895, 16896)
		case name != "$uniqueDocs":
			err = errs.New(34413, "invalid argument in geo near query: %s", name)
		}
		if err != nil {
			return false, err
		}
	}
	return found, nil
}

func parseDistance(name string, v bsonx.Value, ifNoNumber, ifNegative mongo.Code) (float64, error) {
	switch distance, ok := bsonx.Float(v); {
	case !ok:
		return 0, errs.New(ifNoNumber, "%s must be a number", name)
	case !(distance >= 0):
		return 0, errs.New(ifNegative, "%s must be non-negative", name)
	default:
		return distance, nil
	}
}

func (n *Near) parsePoint(v bsonx.Value) (err error) {
	if n.geoJSON = !isLegacy(v); !n.geoJSON {
		n.at, err = parsePair(v, false)
	} else if bsonx.Has(v.Data, "type") && bsonx.Text(bsonx.Get(v.Data, "type")) != "Point" {
		err = invalid("$near requires GeoJSON of the type Point")
	} else if _, err = parseCRS(v.Data, false); err == nil {
		n.at, err = parseLngLat(bsonx.Get(v.Data, "coordinates"))
	}
	return err
}

// parseTriple reads a legacy point with the greatest distance as its third number.
func (n *Near) parseTriple(doc []byte) bool {
	var numbers []float64
	for _, v := range bsonx.Fields(doc) {
		number, ok := bsonx.Float(v)
		if numbers = append(numbers, number); !ok || len(numbers) > 3 {
			return false
		}
	}
	if len(numbers) == 3 {
		n.at, n.most, n.geoJSON = r2.Point{X: numbers[0], Y: numbers[1]}, numbers[2], false
	}
	return len(numbers) == 3
}

// parseWithin reads the form in which $geometry and the distances are within the operator.
func (n *Near) parseWithin(operators []byte) (err error) {
	_, operand := bsonx.First(operators)
	if bsonx.Len(operators) > 1 || bsonx.Nested(operand) == nil {
		return invalid("geo near accepts just one argument, an object, when querying for a GeoJSON point")
	}
	for name, v := range bsonx.Fields(operand.Data) {
		switch name {
		case "$geometry":
			if bsonx.Nested(v) == nil {
				continue
			}
			if err = n.parsePoint(v); err == nil && !n.geoJSON {
				err = invalid("$near requires a GeoJSON point in $geometry")
			}
		case "$minDistance":
			n.least, err = parseDistance(name, v, mongo.BadValue, mongo.BadValue)
		case "$maxDistance":
			n.most, err = parseDistance(name, v, mongo.BadValue, mongo.BadValue)
		default:
			err = invalid("invalid argument in geo near query: %s", name)
		}
		if err != nil {
			return err
		}
	}
	switch {
	case !n.geoJSON:
		return invalid("$geometry is required for geo near query")
	case math.IsInf(max(n.least, n.most), 0):
		return invalid("$minDistance and $maxDistance must be finite")
	}
	return nil
}

// Measure returns the distance to the nearest geometry at a path, in metres on
// the sphere, and that geometry. It is missing if there is none, or if the distance is not among those asked for.
func (n *Near) Measure(doc bsonx.Doc, path string) (distance float64, location bsonx.Value) {
	distance, inRing, onMap := math.Inf(1), n.spherical, math.Inf(1)
	try := func(v bsonx.Value) bool {
		s, err := parseShape(v, true)
		if err != nil {
			return false
		}
		if d := n.distance(&s); d < distance {
			distance, location = d, v
		}
		if s.isPoint {
			inRing = inRing || beyond(s.at, n.at, n.least) >= 0 && beyond(s.at, n.at, n.most) <= 0
			onMap = min(onMap, flatDistance(s.at, n.at))
		}
		return true
	}
	values, _ := valuesAt(doc, path)
	for _, v := range values {
		if !try(v) && v.Type == bsonx.TypeArray {
			for _, element := range bsonx.Fields(v.Data) {
				try(element)
			}
		}
	}
	slack := 0.0
	if !n.spherical {
		slack = 0x1p-52 * (max(math.Abs(n.at.X), math.Abs(n.at.Y)) + min(n.most, distance))
	}
	if !inRing || distance < n.least-slack || distance > n.most+slack || n.unwrapped && onMap > n.reach(distance) {
		return 0, bsonx.Value{}
	}
	return distance, location
}

// reach is about how many degrees of a 2d index MongoDB has searched when it is done with
// a distance. What lies further on the map, across the antimeridian or a pole, it never
// finds. Its rings start 20 km wide and double, and it stretches each for the highest latitude in it.
func (n *Near) reach(distance float64) float64 {
	// Its cells reach about a fifth beyond a ring, as measured.
	const first, slop = halfway / 1000, 1.2
	rings := math.Floor(math.Log2((distance-n.least)/first+1)) + 1
	outer := min(n.least+first*(math.Exp2(rings)-1), n.most) / earthRadius / degree
	return slop * (outer + outer/min(math.Cos(min(89, n.at.Y+outer)*degree), math.Cos(max(-89, n.at.Y-outer)*degree)))
}

// distance is infinite to a shape that cannot be measured in the query's way.
func (n *Near) distance(s *shape) float64 {
	least := math.Inf(1)
	if !n.spherical {
		if s.isPoint {
			least = flatDistance(s.at, n.at)
		}
		return least
	}
	for _, p := range s.spherical() {
		least = min(least, p.distance(n.center))
	}
	return least * earthRadius
}

// Reported converts a distance that was measured to the units of the query.
func (n *Near) Reported(distance float64) float64 {
	if n.spherical && !n.geoJSON {
		return distance / earthRadius
	}
	return distance
}
