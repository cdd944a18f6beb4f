package seed

import (
	"testing"

	"github.com/mongosleuth/mongosleuth/internal/bsonx"
	"github.com/mongosleuth/mongosleuth/internal/testutil/wiretest"
)

// undone lists a document, the filter and the update that made it, and the document before.
var undone = [][4]string{
	{`{"_id": 1, "n": 5, "a": {"b": 1.5}}`, `{}`, `{"$inc": {"n": 2, "a.b": -1}}`, `{"_id": 1, "n": 3, "a": {"b": 2.5}}`},
	{`{"_id": 1, "l": [1, 2, 3]}`, `{}`, `{"$push": {"l": {"$each": [2, 3]}}}`, `{"_id": 1, "l": [1]}`},
	{`{"_id": 1, "l": [1, 2, 3]}`, `{}`, `{"$push": {"l": {"$each": [1], "$position": 0}}}`, `{"_id": 1, "l": [2, 3]}`},
	{`{"_id": 1, "state": "taken", "by": 7}`, `{"state": {"$in": ["new", "failed"]}}`, `{"$set": {"state": "taken", "by": 7}}`, `{"_id": 1, "state": "new"}`},
	{`{"_id": 1, "at": 9}`, `{"at": {"$lt": 5}}`, `{"$set": {"at": 9}, "$setOnInsert": {"x": 1}}`, `{"_id": 1, "at": 4}`},
	{`{"_id": 1, "v": 2, "x": 1}`, `{"_id": 1, "v": 1}`, `{"v": 2, "x": 1}`, `{"_id": 1, "v": 1, "x": 1}`},
}

func TestUndo(t *testing.T) {
	for _, c := range undone {
		doc := func(i int) bsonx.Doc { return wiretest.Doc(t, "%s", c[i]) }
		if got := undo(doc(0), doc(1), doc(2)); !bsonx.Identical(bsonx.Document(got), bsonx.Document(doc(3))) {
			t.Errorf("%s before %s is %s", c[0], c[2], got)
		}
	}
}

func FuzzUndo(f *testing.F) {
	for _, c := range undone {
		f.Add([]byte(wiretest.Doc(f, "%s", c[0])), []byte(wiretest.Doc(f, "%s", c[1])), []byte(wiretest.Doc(f, "%s", c[2])))
	}
	f.Fuzz(func(t *testing.T, after, filter, update []byte) {
		if bsonx.Validate(after) != nil || bsonx.Validate(filter) != nil || bsonx.Validate(update) != nil {
			return
		}
		for _, doc := range []bsonx.Doc{undo(after, filter, update), overlay(sketchOf(bsonx.Int32(1), filter), after)} {
			if err := bsonx.Validate(doc); err != nil {
				t.Fatal(err)
			}
		}
	})
}
