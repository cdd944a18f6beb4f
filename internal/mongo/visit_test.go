package mongo_test

import (
	"bytes"
	"strings"
	"testing"

	"github.com/mongosleuth/mongosleuth/internal/bsonx"
	"github.com/mongosleuth/mongosleuth/internal/mongo"
	"github.com/mongosleuth/mongosleuth/internal/testutil/wiretest"
)

// visits has, for each command, all that is not a value. Each value holds the word "secret".
var visits = map[string]string{
	`{"find": "c", "filter": {"limit": "secret"}, "limit": 5, "skip": {"a": "secret"}, "code": "secret", "$db": "d"}`: `coll="c" option=5 db="d"`,
	`{"update": "c", "updates": [{"q": {"a": "secret"}, "u": ["secret"], "multi": true}], "comment": "secret"}`:       `coll="c" option=true`,
	`{"explain": {"distinct": "c", "key": "a.b", "query": {"a": "secret"}}, "$db": "d"}`:                              `coll="c" field="a.b" db="d"`,
	`{"vendorCommand": "secret", "limit": "secret", "maxTimeMS": 7, "$db": "d"}`:                                      `option=7 db="d"`,
	`{"renameCollection": "a.b", "to": "e.f"}`:                                                                        `ns="a.b" ns="e.f"`,
	`{"listDatabases": 1, "filter": {"name": "d", "size": "secret"}}`:                                                 `option=1 db="d"`,
	`{"killCursors": "c", "cursors": [7, 8], "$db": ["secret"]}`:                                                      `coll="c" option=7 option=8`,
	`{"createUser": "secret", "pwd": "secret"}`:                                                                       ``,
	`{"createIndexes": "c", "indexes": [{"key": {"secret": 1}, "name": "i"}]}`:                                        `coll="c" name="i"`,
	`{"aggregate": 1, "pipeline": [{"$match": {"from": "secret"}},
		{"$facet": {"x": [{"$lookup": {"from": "l", "localField": "a", "let": {"v": "secret"}, "pipeline": [{"$unionWith": "u"}]}}]}},
		{"$merge": {"into": {"db": "e", "coll": "m"}}}]}`: `option=1 coll="l" field="a" coll="u" db="e" coll="m"`,
}

func TestVisit(t *testing.T) {
	labels := map[mongo.Part]string{
		mongo.PartOption: "option", mongo.PartDatabase: "db", mongo.PartCollection: "coll",
		mongo.PartNamespace: "ns", mongo.PartField: "field", mongo.PartName: "name",
	}
	for text, want := range visits {
		var got []string
		hidden := mongo.Visit(wiretest.Doc(t, "%s", text), func(part mongo.Part, v bsonx.Value) bsonx.Value {
			if part == mongo.PartValue {
				return bsonx.Null
			}
			got = append(got, labels[part]+"="+show(v))
			return v
		})
		if strings.Join(got, " ") != want || bytes.Contains(hidden, []byte("secret")) {
			t.Errorf("%s has %q, want %q; without its values it is %s", text, got, want, hidden)
		}
	}
}

// scalars counts the values at every depth that are no documents or arrays.
func scalars(v bsonx.Value) (n int) {
	if bsonx.Nested(v) == nil {
		return 1
	}
	for _, inner := range bsonx.Fields(v.Data) {
		n += scalars(inner)
	}
	return n
}

// Every value is visited exactly once, and only a value may be a document.
func FuzzVisit(f *testing.F) {
	for text := range visits {
		f.Add([]byte(wiretest.Doc(f, "%s", text)))
	}
	f.Fuzz(func(t *testing.T, body []byte) {
		if bsonx.Validate(body) != nil {
			return
		}
		visited := 0
		same := mongo.Visit(body, func(part mongo.Part, v bsonx.Value) bsonx.Value {
			if part != mongo.PartValue && bsonx.Nested(v) != nil {
				t.Errorf("%s is taken for part %d", v, part)
			}
			visited += scalars(v)
			return v
		})
		if want := scalars(bsonx.Document(body)); visited != want || &same[0] != &body[0] {
			t.Errorf("visited %d of %d values, and gave %s", visited, want, same)
		}
		if err := bsonx.Validate(mongo.Visit(body, func(mongo.Part, bsonx.Value) bsonx.Value { return bsonx.String("x") })); err != nil {
			t.Error(err)
		}
	})
}
