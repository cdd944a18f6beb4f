package geo

import (
	"math"
	"slices"
	"testing"

	"github.com/mongosleuth/mongosleuth/internal/bsonx"
	"github.com/mongosleuth/mongosleuth/internal/mongo"
	"github.com/mongosleuth/mongosleuth/server/internal/enginetest"
	"github.com/mongosleuth/mongosleuth/server/internal/errs"
)

var (
	samples = []string{
		`[2, 0]`, `[20, 90]`, `[[1, 1], [179, 3]]`, `{type: "Point", coordinates: [4, 4]}`, `{type: "Point", coordinates: [0, 90]}`,
		`{type: "MultiPoint", coordinates: [[180, 0], [3, 3]]}`, `{type: "LineString", coordinates: [[-1, 2], [5, 2]]}`,
		`{type: "Polygon", coordinates: [[[0, 0], [4, 0], [4, 4], [0, 4], [0, 0]], [[1, 1], [2, 1], [2, 2], [1, 1]]]}`,
		`{type: "MultiPolygon", coordinates: [[[[170, -5], [-170, -5], [180, 5], [170, -5]]], [[[0, 80], [120, 80], [-120, 80], [0, 80]]]]}`,
		`{type: "GeometryCollection", geometries: [{type: "MultiLineString", coordinates: [[[0, 0], [4, 4]]]}]}`,
	}
	queries = []string{
		`{$geoWithin: {$box: [[0, 0], [4, 4]]}}`, `{$geoWithin: {$center: [[0, 0], 2]}}`, `{$geoWithin: {$polygon: [[0, 0], [4, 0], [4, 4]]}}`,
		`{$geoWithin: {$centerSphere: [[-179, 0], 0.2]}}`, `{$geoWithin: {$geometry: ` + samples[6] + `}}`, `{$geoIntersects: {$geometry: ` + samples[5] + `}}`,
		`{$geoIntersects: {$geometry: ` + samples[7] + `}}`, `{$geoIntersects: {$geometry: [2, 0]}}`,
		`{$geoWithin: {$geometry: {type: "Polygon", coordinates: [[[0, 0], [0, 1], [1, 0], [0, 0]]], ` +
			`crs: {type: "name", properties: {name: "urn:x-mongodb:crs:strictwinding:EPSG:4326"}}}}}`,
		`{$near: [1, 2], $maxDistance: 5}`, `{$nearSphere: [21, 90]}`, `{$nearSphere: [-179, 2], $minDistance: 0.01}`, `{$near: {$geometry: ` + samples[2] + `}}`,
	}
)

// FuzzIndexes requires that an index leads to every document that a query wants, and to a near one in time.
func FuzzIndexes(f *testing.F) {
	for _, sample := range samples {
		for _, query := range queries {
			f.Add([]byte(enginetest.Parse(f, `{g: `+sample+`}`)), []byte(enginetest.Parse(f, query)))
		}
	}
	var indexes []*Index
	for _, spec := range []string{`{key: {g: "2dsphere"}}`, `{key: {g: "2dsphere"}, 2dsphereIndexVersion: 2}`, `{key: {g: "2d"}}`, `{key: {g: "2d"}, bits: 32, min: -200, max: 1000}`} {
		ix, err := NewIndex(enginetest.Parse(f, spec))
		if err != nil {
			f.Fatal(err)
		}
		indexes = append(indexes, ix)
	}
	f.Fuzz(func(t *testing.T, doc, query []byte) {
		if bsonx.Validate(doc) != nil || bsonx.Validate(query) != nil {
			return
		}
		operator, operand := bsonx.First(query)
		for _, ix := range indexes {
			fields, _ := ix.Fields(doc)
			if fields == nil {
				continue
			}
			if p, err := ParsePredicate(operator, operand); err == nil && matches(p, bsonx.Get(doc, "g")) {
				if spans, ok := ix.Cover(p); ok && !slices.ContainsFunc(spans, func(s Span) bool { return hasAny(s, fields[0].Cells) }) {
					t.Errorf("the spans %x miss the cells %x", spans, fields[0].Cells)
				}
			}
			n, err := ParseNear(query)
			if err != nil {
				continue
			}
			if n, err = ix.Serve(n); n == nil || err != nil {
				continue
			}
			if distance, location := n.Measure(doc, "g"); location.Type != bsonx.TypeMissing && !leads(ix, n, ix.Roots(), fields[0].Cells, distance) {
				t.Errorf("none of the cells %x is reached by the distance %v", fields[0].Cells, distance)
			}
		}
	})
}

func hasAny(s Span, cells []uint64) bool {
	return slices.ContainsFunc(cells, func(cell uint64) bool { return s.Low <= cell && cell <= s.High })
}

// leads reports whether splitting comes to one of some cells, through spans whose bounds are within a distance.
func leads(ix *Index, n *Near, spans []Span, cells []uint64, distance float64) bool {
	return slices.ContainsFunc(spans, func(s Span) bool {
		bound, wanted := ix.Bound(n, s)
		return hasAny(s, cells) && wanted && bound <= distance && (ix.Split(s) == nil || leads(ix, n, ix.Split(s), cells, distance))
	})
}

func circle(lng, lat, radius float64, vertices int) bsonx.Value {
	var b bsonx.Builder
	for i := range vertices + 1 {
		sin, cos := math.Sincos(2 * math.Pi * float64(i%vertices) / float64(vertices))
		b.Push(bsonx.Array(bsonx.Double(lng+radius*cos), bsonx.Double(lat+radius*sin)))
	}
	return b.Array()
}

func geoJSON(kind string, coordinates ...bsonx.Value) bsonx.Value {
	return new(bsonx.Builder).Add("type", bsonx.String(kind)).Add("coordinates", bsonx.Array(coordinates...)).Document()
}

// Trying every pair of edges, holes or parts would take many minutes.
func checkLargeShapes(t testing.TB) {
	var holes, islands []bsonx.Value
	for i := range 10_000 {
		lng, lat := float64(i%100)/10-5, float64(i/100)/10-5
		holes, islands = append(holes, circle(lng, lat, 0.02, 3)), append(islands, bsonx.Array(circle(lng+0.05, lat+0.05, 0.01, 3)))
	}
	sieve := geoJSON("Polygon", append([]bsonx.Value{circle(0, 0, 10, 50_000)}, holes...)...)
	for _, c := range []struct {
		name, operator string
		query, stored  bsonx.Value
		want           bool
	}{
		{"between the holes", "$geoWithin", sieve, geoJSON("MultiPolygon", islands...), true},
		{"around the holes", "$geoWithin", sieve, geoJSON("Polygon", circle(0, 0, 9.9, 50_000)), false},
		{"along the shell", "$geoWithin", sieve, geoJSON("LineString", bsonx.Values(circle(0, 0, 9.9, 50_000).Data)...), true},
		{"side by side", "$geoIntersects", geoJSON("MultiLineString", holes...), geoJSON("MultiPolygon", islands...), false},
	} {
		p, err := ParsePredicate(c.operator, bsonx.Object("$geometry", c.query))
		if err != nil {
			t.Fatal(err)
		}
		if got := matches(p, c.stored); got != c.want {
			t.Errorf("%s: got %v", c.name, got)
		}
	}
}

func matches(p *Predicate, v bsonx.Value) bool {
	matched, err := p.Matches(v)
	return matched && err == nil
}

func TestLargeShapes(t *testing.T) { checkLargeShapes(t) }

// star is a polygon whose spikes nearly meet in its middle.
func star(spikes int) bsonx.Value {
	var b bsonx.Builder
	for i := range 2*spikes + 1 {
		sin, cos := math.Sincos(math.Pi * float64(i%(2*spikes)) / float64(spikes))
		radius := []float64{10, 0.001}[i%2]
		b.Push(bsonx.Array(bsonx.Double(radius*cos), bsonx.Double(radius*sin)))
	}
	return geoJSON("Polygon", b.Array())
}

func TestTooManySpikesAreRefused(t *testing.T) {
	for spikes, want := range map[int]mongo.Code{1_000: 0, 20_000: mongo.CommandNotSupported} {
		if _, err := ParsePredicate("$geoWithin", bsonx.Object("$geometry", star(spikes))); errs.CodeOf(err) != want || want == 0 && err != nil {
			t.Errorf("%d spikes: %v", spikes, err)
		}
	}
}

func TestAStoredRingOfTooManySpikesFailsTheQuery(t *testing.T) {
	p, err := ParsePredicate("$geoIntersects", bsonx.Object("$geometry", star(3)))
	if err != nil {
		t.Fatal(err)
	}
	if _, err := p.Matches(star(5_000)); errs.CodeOf(err) != mongo.CommandNotSupported {
		t.Errorf("the error is %v", err)
	}
}

func BenchmarkLargeShapes(b *testing.B) {
	for b.Loop() {
		checkLargeShapes(b)
	}
}
