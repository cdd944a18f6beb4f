//go:build integration

package bucket

import (
	"flag"
	"fmt"
	"math"
	"math/rand/v2"
	"os"
	"strings"
	"testing"
	"time"

	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/mongo"
	"go.mongodb.org/mongo-driver/v2/mongo/options"

	"github.com/mongosleuth/mongosleuth/internal/bsonx"
	"github.com/mongosleuth/mongosleuth/internal/testutil/mongotest"
)

var (
	seeds  = flag.Int("seeds", 60, "how many random time series to try")
	update = flag.Bool("update", false, "write "+samplePath)
)

// randomField returns a source of values that are alike, as compression needs them to be. Nil leaves the field out.
func randomField(r *rand.Rand, depth int) func() any {
	n, spread, shift := r.Int64N(1000), int64(1)<<r.IntN(40), r.IntN(3)*r.IntN(25)
	scale, still, gaps := math.Pow10(r.IntN(9)), r.Float64()*float64(r.IntN(2)), r.Float64()*float64(r.IntN(2))
	kinds := []func() any{
		func() any { return int32(n) },
		func() any { return n },
		func() any { return float64(n) / scale },
		func() any { return math.Sqrt(math.Abs(float64(n))) },
		func() any { return n&1 == 0 },
		func() any { return bson.DateTime(n) },
		func() any { return bson.Timestamp{T: uint32(n>>8) | 1, I: uint32(n & 0xff)} },
		func() any { return bson.ObjectID{3: byte(n >> 12), 5: 1, 10: byte(n >> 8), 11: byte(n)} },
		func() any { return fmt.Sprint(n, strings.Repeat("x", shift%16)) },
		func() any { return bson.JavaScript(fmt.Sprint(n)) },
		func() any { return bson.Binary{Data: fmt.Appendf(nil, "%*d", shift%20, n)} },
		func() any { return bson.NewDecimal128(0x3040<<48|uint64(n)>>40, uint64(n)) },
		func() any {
			return []any{bson.Null{}, bson.MinKey{}, bson.Regex{Pattern: "a"}, bson.D{}, bson.A{}}[n&0xff%5]
		},
	}
	if depth < 3 {
		a, b := randomField(r, depth+1), randomField(r, depth+1)
		document := func() any { return present(bson.D{{Key: "a", Value: a()}, {Key: "b", Value: b()}}) }
		array := func() any { return bson.A{a(), b()}[:n&1+1] }
		kinds = append(kinds, document, document, document, document, array, array)
	}
	kind := r.IntN(len(kinds))
	return func() any {
		if r.Float64() >= still*2 {
			n += (r.Int64N(spread+1) - spread/3) << shift
		}
		if r.IntN(500) == 0 {
			kind = r.IntN(len(kinds))
		}
		if r.Float64() < gaps*1.1 {
			return nil
		}
		return kinds[kind]()
	}
}

func present(doc bson.D) bson.D {
	kept := bson.D{}
	for _, e := range doc {
		if e.Value != nil {
			kept = append(kept, e)
		}
	}
	return kept
}

func documents(t *testing.T, c *mongo.Collection) (all []bson.Raw) {
	t.Helper()
	cursor, err := c.Find(t.Context(), bson.D{})
	if err == nil {
		err = cursor.All(t.Context(), &all)
	}
	if err != nil {
		t.Fatal(err)
	}
	return all
}

func TestUnpacksAsMongodDoes(t *testing.T) {
	db := mongotest.Connect(t, mongotest.Standalone(t).URI()).Database("d")
	for seed := range uint64(*seeds) {
		r, name := rand.New(rand.NewPCG(seed, 1)), fmt.Sprint("s", seed)
		fields := make([]func() any, 12)
		for i := range fields {
			fields[i] = randomField(r, 0)
		}
		measurements := make([]bson.D, 40+seed*37%900)
		for i := range measurements {
			doc := bson.D{{Key: "_id", Value: i}, {Key: "t", Value: time.Unix(1e9+int64(i), 0)}, {Key: "m", Value: i / 700}}
			for j, field := range fields {
				doc = append(doc, bson.E{Key: fmt.Sprint("f", j), Value: field()})
			}
			measurements[i] = present(doc)
		}
		err := db.CreateCollection(t.Context(), name, options.CreateCollection().SetTimeSeriesOptions(options.TimeSeries().SetTimeField("t").SetMetaField("m")))
		if err == nil {
			_, err = db.Collection(name).InsertMany(t.Context(), measurements)
		}
		if err != nil {
			t.Fatal(err)
		}
		var sample struct{ Buckets, Measurements []bson.Raw }
		sample.Buckets, sample.Measurements = documents(t, db.Collection("system.buckets."+name)), documents(t, db.Collection(name))
		raw, _ := bson.Marshal(sample)
		t.Run(name, func(t *testing.T) { checkSample(t, bsonx.Doc(raw)) })
		if *update && seed == 1 {
			if err := os.WriteFile(samplePath, raw, 0o644); err != nil {
				t.Fatal(err)
			}
		}
	}
}
