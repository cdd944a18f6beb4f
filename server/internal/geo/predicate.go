package geo

import (
	"errors"
	"slices"

	"github.com/mongosleuth/mongosleuth/internal/bsonx"
)

// Predicate is a $geoWithin or a $geoIntersects.
type Predicate struct {
	within bool
	// One of flat and area is set.
	flat *flat
	area area
}

// ParsePredicate reads the operand of $geoWithin, $within or $geoIntersects.
func ParsePredicate(operator string, operand bsonx.Value) (*Predicate, error) {
	if operand.Type != bsonx.TypeDocument {
		return nil, invalid("geometry must be an object")
	}
	var p *Predicate
	for name, v := range bsonx.Fields(operand.Data) {
		if p != nil && operator == "$geoWithin" {
			return nil, invalid("$geoWithin doesn't accept multiple shapes")
		}
		if name == "$uniqueDocs" {
			continue
		}
		p = &Predicate{within: operator != "$geoIntersects"}
		if err := p.parseShape(name, v); err != nil {
			return nil, err
		}
	}
	if p == nil {
		return nil, invalid("geo query doesn't have any geometry")
	}
	f, isFigure := p.area.(*figure)
	if p.within && isFigure && !f.hasPolygon() || !p.within && (p.flat != nil || isFigure && len(f.parts) == 0) {
		return nil, invalid("%s is not supported with the provided geometry", operator)
	}
	return p, nil
}

func (p *Predicate) parseShape(name string, v bsonx.Value) (err error) {
	switch fields := bsonx.Nested(v); {
	case fields == nil:
		return invalid("the geo specifier %s must be an array or an object", name)
	case name == "$box":
		p.flat, err = parseBox(fields)
	case name == "$center":
		p.flat, err = parseCenter(fields)
	case name == "$polygon":
		p.flat, err = parseFlatPolygon(fields)
	case name == "$centerSphere":
		p.area, err = parseCap(fields)
	case name == "$geometry":
		p.area, err = parseArea(v)
	default:
		return invalid("unknown geo specifier: %s", name)
	}
	return err
}

func parseCap(circle []byte) (area, error) {
	center, radius, err := parseCircle(circle)
	if err == nil {
		err = checkLngLat(center)
	}
	if err != nil {
		return nil, err
	}
	return newCap(onSphere(center), radius), nil
}

func parseArea(v bsonx.Value) (area, error) {
	s, err := parseShape(v, false)
	switch {
	case err != nil:
		return nil, err
	case s.big != nil:
		return bigPolygon{whole: newPolygon(s.big), small: newPolygon(s.big.small())}, nil
	}
	return newFigure(s.spherical()), nil
}

// Matches tests one value. What is no valid geometry does not match. It fails if that cannot be told.
func (p *Predicate) Matches(v bsonx.Value) (bool, error) {
	s, err := parseShape(v, true)
	switch {
	case errors.Is(err, errTooManySpikes):
		return false, err
	case err != nil:
		return false, nil //nolint:nilerr // MongoDB passes over invalid geometry too.
	case p.flat != nil:
		return s.isPoint && p.flat.holds(s.at), nil
	}
	parts := s.spherical()
	if p.within {
		return len(parts) > 0 && p.containsAll(parts), nil
	}
	return slices.ContainsFunc(parts, func(part part) bool { return p.area.intersects(&part) }), nil
}

func (p *Predicate) containsAll(parts []part) bool {
	for i := range parts {
		if !p.area.contains(&parts[i]) {
			return false
		}
	}
	return true
}

// Implies reports whether MongoDB takes all that passes this predicate to pass another. It does so for a polygon within a $geoWithin.
func (p *Predicate) Implies(other *Predicate) bool {
	f, isFigure := p.area.(*figure)
	return p.within && other.within && isFigure && other.area != nil && other.containsAll(f.parts)
}
