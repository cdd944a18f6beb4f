package command

import (
	"math/rand/v2"
	"testing"

	"github.com/mongosleuth/mongosleuth/internal/bsonx"
)

const places = 20_000

// newMap fills c with points in one square degree, which has an index.
func newMap(t testing.TB, key string) *rig {
	r, random := newRig(t, 0), rand.New(rand.NewPCG(1, 1))
	r.must(`{createIndexes: "c", indexes: [{key: %s, name: "geo"}]}`, key)
	r.succeed(insertBody(places, func(i int) bsonx.Doc {
		at := bsonx.Array(bsonx.Double(random.Float64()+10), bsonx.Double(random.Float64()+50))
		return begin("_id", bsonx.Int32(int32(i))).Add("kind", bsonx.Int32(int32(i%4))).Add("g", at).Doc()
	}))
	return r
}

const (
	nearMiddle   = `g: {$nearSphere: [10.5, 50.5]}`
	withinCircle = `g: {$geoWithin: {$centerSphere: [[10.5, 50.5], 0.0003]}}`
	withinSquare = `g: {$geoWithin: {$geometry: {type: "Polygon", coordinates: [[[10.5, 50.5], [10.53, 50.5], [10.53, 50.53], [10.5, 50.53], [10.5, 50.5]]]}}}`
)

func TestSmallGeoQueriesReadLittle(t *testing.T) {
	for key, filters := range map[string][]string{
		`{g: "2dsphere"}`:          {nearMiddle, withinCircle, withinSquare, `g: {$nearSphere: [-120, -20]}`, `g: {$nearSphere: [10.5, 50.5], $minDistance: 0.005}`},
		`{g: "2d"}`:                {nearMiddle, withinCircle, `g: {$near: [0, 0]}`, `g: {$geoWithin: {$box: [[10.5, 50.5], [10.53, 50.53]]}}`},
		`{kind: 1, g: "2dsphere"}`: {`kind: 1, ` + nearMiddle, `kind: {$gt: 0}, ` + nearMiddle, `kind: {$in: [1, 2]}, ` + withinCircle, `kind: {$gt: 0}, ` + withinSquare},
	} {
		r := newMap(t, key)
		for _, filter := range filters {
			result := r.run(`{find: "c", filter: {%s}, limit: 10}`, filter)
			found := bsonx.Len(bsonx.Path(result.Reply, "cursor.firstBatch").Data)
			if p := result.Plan; found != 10 || p.Scan || p.Index != "geo" || p.Examined > 100 {
				t.Errorf("%s on %s found %d by %+v", filter, key, found, p)
			}
		}
	}
}

func TestNearGivesEveryDocumentInOrder(t *testing.T) {
	for _, key := range []string{`{g: "2dsphere"}`, `{g: "2d"}`} {
		reply := newMap(t, key).must(`{aggregate: "c", pipeline: [{$geoNear: {near: [10.2, 50.9], spherical: true, distanceField: "d"}}], cursor: {batchSize: %d}}`, 2*places)
		seen, last := map[int64]bool{}, 0.0
		for _, doc := range bsonx.Fields(bsonx.Path(reply, "cursor.firstBatch").Data) {
			distance := bsonx.Get(doc.Data, "d").Double()
			if distance < last {
				t.Fatalf("on %s, %v follows %v", key, distance, last)
			}
			seen[bsonx.Clamp(bsonx.Get(doc.Data, "_id"))], last = true, distance
		}
		if len(seen) != places {
			t.Errorf("on %s, %d documents came", key, len(seen))
		}
	}
}

func TestNearCursorEndsWithItsIndex(t *testing.T) {
	r := newMap(t, `{g: "2d"}`)
	id := cursorID(r.must(`{find: "c", filter: {%s}, batchSize: 1}`, nearMiddle))
	r.must(`{dropIndexes: "c", index: "geo"}`)
	r.must(`{createIndexes: "c", indexes: [{key: {g: "2d"}, name: "geo", min: 0}]}`)
	r.expect(r.run(`{getMore: %s, collection: "c"}`, id).Reply, "codeName", `"QueryPlanKilled"`)
}

func BenchmarkGeo(b *testing.B) {
	r := newMap(b, `{g: "2dsphere"}`)
	for name, filter := range map[string]string{"near": nearMiddle, "circle": withinCircle, "square": withinSquare} {
		body := r.body(`{find: "c", filter: {%s}, limit: 10}`, filter)
		b.Run(name, func(b *testing.B) {
			for b.Loop() {
				r.succeed(body)
			}
		})
	}
}
