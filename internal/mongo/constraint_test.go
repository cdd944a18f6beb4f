package mongo_test

import (
	"slices"
	"testing"

	"github.com/mongosleuth/mongosleuth/internal/bsonx"
	"github.com/mongosleuth/mongosleuth/internal/mongo"
	"github.com/mongosleuth/mongosleuth/internal/testutil/wiretest"
)

func TestIndexAsGivenAndAsListed(t *testing.T) {
	for given, listed := range map[string]string{
		`{"key": {"k": 1.0, "u": "text", "t": "text", "z": -1}, "weights": {"w": 2}}`: `{"key": {"k": 1, "_fts": "text", "_ftsx": 1, "z": -1}, "weights": {"t": 1, "u": 1, "w": 2}}`,
		`{"key": {"c": 1}, "collation": {"locale": "en"}}`:                            `{"key": {"c": 1}, "collation": {"locale": "en", "caseLevel": false, "strength": 3, "version": "57.1"}}`,
	} {
		a, b := mongo.ReadIndexSpec(wiretest.Doc(t, "%s", given)), mongo.ReadIndexSpec(wiretest.Doc(t, "%s", listed))
		if !slices.Equal(a.Parts(), b.Parts()) || a.Traits() != b.Traits() {
			t.Errorf("%s: %v %s, listed %v %s", given, a.Parts(), a.Traits(), b.Parts(), b.Traits())
		}
	}
}

func TestIndexCountsFromMongos(t *testing.T) {
	before, after, created := mongo.IndexCounts(wiretest.Doc(t, `{"raw": {"a/h:1": {"numIndexesBefore": 1, "numIndexesAfter": 3, "createdCollectionAutomatically": true}}}`))
	if before != 1 || after != 3 || !created {
		t.Error(before, after, created)
	}
}

// Committed baselines hold these digests.
func TestDigestsStayTheSame(t *testing.T) {
	spec := mongo.ReadIndexSpec(wiretest.Doc(t, `{"key": {"user": 1}, "partialFilterExpression": {"a": {"$in": [1, "b"]}}, "collation": {"locale": "en"}}`))
	got := slices.Concat(spec.PartDigests(), spec.Conditions(), []string{spec.Traits()})
	if want := []string{"87025e67:1", "8a8415e9", "77256b6f"}; !slices.Equal(got, want) {
		t.Errorf("%q, want %q", got, want)
	}
}

func FuzzConstraints(f *testing.F) {
	f.Add([]byte(wiretest.Doc(f, `{"$jsonSchema": {"required": ["a"], "properties": {"a": {"bsonType": ["int"], "items": {}}}}, "$and": [{"b": {"$type": 2}}]}`)))
	f.Add([]byte(wiretest.Doc(f, `{"key": {"a": "text", "b": 1}, "weights": {"c": 1}, "sparse": true}`)))
	f.Fuzz(func(_ *testing.T, doc []byte) {
		if bsonx.Validate(doc) != nil {
			return
		}
		for _, c := range mongo.Constraints(doc) {
			c.Digest()
			c.Types()
		}
		spec := mongo.ReadIndexSpec(doc)
		spec.PartDigests()
		spec.Conditions()
		spec.Traits()
	})
}
