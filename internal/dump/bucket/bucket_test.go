package bucket

import (
	"bytes"
	"os"
	"testing"

	"go.mongodb.org/mongo-driver/v2/x/bsonx/bsoncore"

	"github.com/mongosleuth/mongosleuth/internal/bsonx"
)

// samplePath holds buckets of mongod 8.0, and the measurements that it reads from them.
const samplePath = "testdata/sample.bson"

var series = new(bsonx.Builder).Add("timeField", bsonx.String("t")).Add("metaField", bsonx.String("m")).Doc()

func checkSample(t *testing.T, sample bsonx.Doc) {
	t.Helper()
	want := bsonx.Values(bsonx.Get(sample, "measurements").Data)
	var got []bsonx.Doc
	for _, bucket := range bsonx.Fields(bsonx.Get(sample, "buckets").Data) {
		measurements, err := Measurements(bucket.Data, series)
		if err != nil {
			t.Fatal(err)
		}
		got = append(got, measurements...)
	}
	if len(got) != len(want) || len(got) == 0 {
		t.Fatalf("%d measurements, want %d", len(got), len(want))
	}
	for i, doc := range got {
		for name, v := range bsonx.Fields(want[i].Data) {
			if !bsonx.Identical(v, bsonx.Get(doc, name)) || len(doc) != len(want[i].Data) {
				t.Fatalf("measurement %d differs in %s:\n%v, want\n%v", i, name, doc, want[i])
			}
		}
	}
}

func readSample(t testing.TB) bsonx.Doc {
	t.Helper()
	sample, err := os.ReadFile(samplePath)
	if err != nil {
		t.Fatal(err)
	}
	return sample
}

func TestCompressedBuckets(t *testing.T) { checkSample(t, readSample(t)) }

func bucketOf(times bsonx.Value) bsonx.Doc {
	return new(bsonx.Builder).Add("data", new(bsonx.Builder).Add("t", times).Document()).Doc()
}

func compressed(column []byte) bsonx.Value {
	return bsonx.Value{Type: bsonx.TypeBinary, Data: bsoncore.AppendBinary(nil, 7, column)}
}

func TestPlainBucket(t *testing.T) {
	got, err := Measurements(bucketOf(new(bsonx.Builder).Add("0", bsonx.Date(5)).Add("1", bsonx.Date(6)).Document()), series)
	if err != nil || len(got) != 2 || !bsonx.Identical(bsonx.Get(got[1], "t"), bsonx.Date(6)) {
		t.Errorf("got %v, %v", got, err)
	}
}

func TestDamagedBuckets(t *testing.T) {
	one := []byte{0x10, 0, 1, 0, 0, 0}
	for name, bucket := range map[string]bsonx.Doc{
		"no times":     bsonx.Empty,
		"no end":       bucketOf(compressed(one)),
		"no selector":  bucketOf(compressed(append(one, 0x80, 0, 0, 0, 0, 0, 0, 0, 0, 0))),
		"endless runs": bucketOf(compressed(append(append(one, bytes.Repeat([]byte{0x80, 0xff, 0, 0, 0, 0, 0, 0, 0}, 100)...), 0))),
		"no row":       bucketOf(new(bsonx.Builder).Add("-1", bsonx.Date(5)).Document()),
	} {
		if got, err := Measurements(bucket, series); err == nil {
			t.Errorf("%s: %d measurements", name, len(got))
		}
	}
}

func FuzzColumn(f *testing.F) {
	for _, column := range bsonx.Fields(bsonx.Path(readSample(f), "buckets.0.data").Data) {
		_, data := column.Binary()
		f.Add(data)
	}
	f.Fuzz(func(t *testing.T, column []byte) {
		measurements, _ := Measurements(bucketOf(compressed(column)), series)
		for _, doc := range measurements {
			if err := bsonx.Validate(doc); err != nil {
				t.Fatal(err)
			}
		}
	})
}
