package geo

import (
	"math"

	"github.com/golang/geo/r2"

	"github.com/mongosleuth/mongosleuth/internal/bsonx"
)

// flat is a legacy shape in the plane: a $box, a $center or a $polygon.
type flat struct {
	bound r2.Rect
	holds func(r2.Point) bool
}

func flatDistance(a, b r2.Point) float64 {
	// Along an axis the difference is exact, where the root of its square may not be.
	switch d := a.Sub(b); {
	case d.X == 0 || d.Y == 0:
		return math.Abs(d.X + d.Y)
	default:
		return math.Sqrt(float64(d.X*d.X) + float64(d.Y*d.Y))
	}
}

// beyond is positive if two points are more than a radius apart, and negative if less.
// Along an axis it adds the radius to a coordinate, as a user would who put a point on the rim.
func beyond(a, b r2.Point, radius float64) float64 {
	switch {
	case a.X == b.X:
		return max(a.Y, b.Y) - (min(a.Y, b.Y) + radius)
	case a.Y == b.Y:
		return max(a.X, b.X) - (min(a.X, b.X) + radius)
	}
	return flatDistance(a, b) - radius
}

func parseBox(corners []byte) (*flat, error) {
	values := append(bsonx.Values(corners), bsonx.Value{}, bsonx.Value{})
	points, err := parsePairs(values[:2])
	if err != nil {
		return nil, err
	}
	bound := r2.RectFromPoints(points...)
	return &flat{bound, bound.ContainsPoint}, nil
}

func parsePairs(values []bsonx.Value) (points []r2.Point, err error) {
	points = make([]r2.Point, len(values))
	for i, v := range values {
		if points[i], err = parsePair(v, false); err != nil {
			return nil, err
		}
	}
	return points, nil
}

func parseCircle(circle []byte) (center r2.Point, radius float64, err error) {
	values := bsonx.Values(circle)
	if len(values) != 2 {
		return center, 0, invalid("a circle must have a center and a radius, and no more")
	}
	radius, ok := bsonx.Float(values[1])
	if !ok || !(radius >= 0) {
		return center, 0, invalid("radius must be a non-negative number")
	}
	center, err = parsePair(values[0], false)
	return center, radius, err
}

func parseCenter(circle []byte) (*flat, error) {
	center, radius, err := parseCircle(circle)
	return &flat{
		bound: r2.RectFromPoints(center).ExpandedByMargin(radius),
		holds: func(p r2.Point) bool { return beyond(center, p, radius) <= 0 },
	}, err
}

func parseFlatPolygon(corners []byte) (*flat, error) {
	points, err := parsePairs(bsonx.Values(corners))
	switch {
	case err != nil:
		return nil, err
	case len(points) < 3:
		return nil, invalid("Polygon must have at least 3 points")
	}
	return &flat{r2.RectFromPoints(points...), func(p r2.Point) bool { return inFlatPolygon(points, p) }}, nil
}

// inFlatPolygon counts the edges to the right of a point. Of the border, the
// corners and the edges along an axis belong to the polygon, and others only if it lies to their left.
func inFlatPolygon(corners []r2.Point, p r2.Point) bool {
	inside := false
	for i, a := range corners {
		b := corners[(i+1)%len(corners)]
		switch span := r2.RectFromPoints(a, b); {
		case p == a || (a.X == b.X || a.Y == b.Y) && span.ContainsPoint(p):
			return true
		case p.Y > span.Y.Lo && p.Y <= span.Y.Hi && p.X <= span.X.Hi && p.X <= (p.Y-a.Y)*(b.X-a.X)/(b.Y-a.Y)+a.X:
			inside = !inside
		}
	}
	return inside
}
