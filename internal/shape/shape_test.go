package shape

import (
	"fmt"
	"strings"
	"testing"

	"go.mongodb.org/mongo-driver/v2/bson"

	"github.com/mongosleuth/mongosleuth/internal/bsonx"
	"github.com/mongosleuth/mongosleuth/internal/fieldname"
)

var cases = []struct{ command, want string }{
	{`{"find": "c"}`, `find {}`},
	{
		`{"find": "c", "filter": {"b": {"$in": [1, 2]}, "a": {"x": "$secret"}}, "sort": {"z": -1, "y": 1}, "limit": 3}`,
		`find {a: ?, b: {$in: ?}} sort {z: -1, y: 1}`,
	},
	{
		`{"count": "c", "query": {"$or": [{"a": 1}, {"a": 2}, {"b.7": {"$not": {"$gt": 1}}}], "$comment": "secret"}}`,
		`count {$or: [{a: ?}, {b.#: {$not: {$gt: ?}}}]}`,
	},
	{
		`{"update": "c", "updates": [{"q": {"_id": 1}, "u": {"$set": {"s": "$secret"}, "$inc": {"n": 1}}, "upsert": true, "multi": false}]}`,
		`update {_id: ?} {$inc: {n: ?}, $set: {s: ?}} upsert`,
	},
	{`{"findAndModify": "c", "query": {"a": 1}, "update": {"secret": 1}}`, `findAndModify {a: ?} replace`},
	{`{"delete": "c", "deletes": [{"q": {"a": {"$elemMatch": {"b": 1}}}}]}`, `delete {a: {$elemMatch: {b: ?}}}`},
	{
		`{"aggregate": "c", "pipeline": [{"$lookup": {"from": "d", "pipeline": [{"$match": {"p": "$secret"}}]}},
			{"$group": {"_id": "$k", "n": {"$max": {"$literal": "$secret"}}}}, {"$search": {"query": "$secret"}}]}`,
		`aggregate [{$lookup: {from: d, pipeline: [{$match: {p: ?}}]}}, {$group: {_id: $k, n: {$max: {$literal: ?}}}}, {$search: ?}]`,
	},
	{`{"insert": "c", "documents": [{"secret": 1}]}`, `insert`},
	{
		`{"update": "c", "updates": [{"q": {"acl.alice@corp.role": 1}, "u": {"$set": {"s.eyJhbGciSECRET": 1, "s.a b: c}": 1, "items.$[].n": 1, "items.$[e].n": 1}}}]}`,
		`update {acl.*.role: ?} {$set: {items.$[].n: ?, items.$[e].n: ?, s.*: ?}}`,
	},
	{
		`{"update": "c", "updates": [{"q": {}, "u": [{"$set": {"a": "$2b$12$hash", "b": "$5.99", "c": "$items.0.price", "d": "$$ROOT.n", "e": "$ 1, }"}}]}]}`,
		`update {} [{$set: {a: ?, b: ?, c: $items.#.price, d: $$ROOT.n, e: ?}}]`,
	},
	{`{"distinct": "c", "key": "tags.[a b]", "query": {"sort": 1}}`, `distinct tags.* {sort: ?}`},
	{
		`{"aggregate": "c", "pipeline": [{"$lookup": {"from": "my d", "localField": "m.acme-gmbh", "foreignField": "_id"}},
			{"$sort": {"z": 1, "m.x-1": -1}}, {"$out": "a-b"}]}`,
		`aggregate [{$lookup: {foreignField: _id, from: "my d", localField: m.*}}, {$sort: {z: 1, m.*: -1}}, {$out: a-b}]`,
	},
}

func parse(t testing.TB, text string) bsonx.Doc {
	t.Helper()
	var raw bson.Raw
	if err := bson.UnmarshalExtJSON([]byte(text), false, &raw); err != nil {
		t.Fatal(err)
	}
	return bsonx.Doc(raw)
}

// of is a command's shape where no map is known.
func of(command string, body bsonx.Doc) string {
	return Generalize(string(Append(nil, command, body)), "", new(fieldname.Maps))
}

func TestOf(t *testing.T) {
	for _, c := range cases {
		body := parse(t, c.command)
		name, _ := bsonx.First(body)
		if got := of(name, body); got != c.want {
			t.Errorf("%s\n got %s\nwant %s", c.command, got, c.want)
		}
		if again := Generalize(c.want, "", new(fieldname.Maps)); again != c.want {
			t.Errorf("generalizing %s again gives %s", c.want, again)
		}
	}
}

func TestGeneralizeSavedShapes(t *testing.T) {
	maps := new(fieldname.Maps)
	Learn("find {tenants.*.plan: ?}", "d.other", maps)
	for saved, want := range map[string]string{
		"update {_id: ?} {$inc: {tenants.globex.n: ?, tenants.initech.n: ?, total: ?}} upsert": "update {_id: ?} {$inc: {tenants.*.n: ?, total: ?}} upsert",
		"find {$or: [{tenants.a: ?}, {tenants.#: ?}]} sort {z: -1, tenants.b: 1}":              "find {$or: [{tenants.*: ?}]} sort {z: -1, tenants.*: 1}",
		"aggregate [{$project: {tenants: {globex: ?}, n: $tenants.globex.n}}]":                 "aggregate [{$project: {n: $tenants.*.n, tenants: {*: ?}}}]",
		"update {_id: ?} [{$set: {pw: $2b$12$hash}}]":                                          "update {_id: ?} [{$set: {pw: ?}}]",
		"find {a: ?, acl.Smith, John: ?}":                                                      "find {a: ?, acl.*: ?}",
		"find {a: ?, sessions.eyJh…":                                                           "find {a: ?…",
		"aggregate [{$set: {pw: $ab cd}}]":                                                     "aggregate [{$set: {pw: $ab…",
		"find (cut short)":                                                                     "find (cut short)",
		"(other shapes)":                                                                       "(other shapes)",
	} {
		if got := Generalize(saved, "d.c", maps); got != want {
			t.Errorf("%s\n got %s\nwant %s", saved, got, want)
		}
	}
}

func FuzzGeneralize(f *testing.F) {
	for _, c := range cases {
		f.Add(c.want)
	}
	f.Fuzz(func(t *testing.T, text string) {
		maps := new(fieldname.Maps)
		Learn(text, "d.c", maps)
		if got := Generalize(text, "d.c", maps); got != text && len(got) > MaxLength+len("…") {
			t.Errorf("shape of %d bytes", len(got))
		}
	})
}

func TestLongShapeIsCut(t *testing.T) {
	fields := make([]string, 2000)
	for i := range fields {
		fields[i] = fmt.Sprintf(`"a%d_b%c": 1`, i/26, 'a'+i%26)
	}
	got := of("find", parse(t, `{"find": "c", "filter": {`+strings.Join(fields, ",")+`}}`))
	if len(got) > MaxLength+len("…") || !strings.HasSuffix(got, "…") {
		t.Errorf("shape of %d bytes ends in %q", len(got), got[len(got)-10:])
	}
}

func FuzzOf(f *testing.F) {
	for _, c := range cases {
		f.Add([]byte(parse(f, c.command)))
	}
	f.Fuzz(func(t *testing.T, body []byte) {
		if bsonx.Validate(body) != nil {
			return
		}
		name, _ := bsonx.First(body)
		if got := of(name, body); len(got) > MaxLength+len("…") {
			t.Errorf("shape of %d bytes", len(got))
		}
	})
}
