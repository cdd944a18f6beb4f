package server_test

import (
	"os"
	"testing"
	"time"

	"github.com/mongosleuth/mongosleuth/server"
)

// unchecked is a server on a data directory of an earlier release, which took documents and indexes that MongoDB refuses.
type unchecked struct {
	*testing.T
	server *server.Server
	now    time.Time
}

func openUnchecked(t *testing.T) *unchecked {
	u, dir := &unchecked{T: t, now: time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)}, t.TempDir()
	u.server = server.New(server.Options{Clock: func() time.Time { return u.now }})
	check(t, os.CopyFS(dir, os.DirFS("testdata/data-v1-unchecked")))
	openData(t, u.server, dir)
	return u
}

func (u *unchecked) do(fields string) {
	u.Helper()
	do(u, u.server, `{`+fields+`, "$db": "shop"}`)
}

// expect holds the _ids that a query finds.
func (u *unchecked) expect(collection, query, want string) {
	u.Helper()
	reply := do(u, u.server, `{"distinct": "`+collection+`", "key": "_id", "query": `+query+`, "$db": "shop"}`)
	if got := relaxed(u, reply.Lookup("values")); got != want {
		u.Errorf("%s in %s gave %s, want %s", query, collection, got, want)
	}
}

func TestUncheckedIndexesAreKept(t *testing.T) {
	u := openUnchecked(t)
	for collection, want := range map[string]int{"c": 4, "words": 3, "odd": 3, "series": 4} {
		if indexes, _ := do(t, u.server, `{"listIndexes": "`+collection+`", "$db": "shop"}`).Lookup("cursor", "firstBatch").Array().Values(); len(indexes) != want {
			t.Errorf("the indexes of %s are %v", collection, indexes)
		}
	}
	// This one has a text index with an unknown language and a weight of 0.
	u.do(`"insert": "odd", "documents": [{"_id": 2, "s": "coffee"}]`)
	u.expect("odd", `{}`, `[1,2]`)
	// This time series has a bucketRoundingSeconds without a span.
	u.expect("rounded", `{}`, `[1]`)
}

// The collection has a unique 2dsphere index over one point twice (1, 2) and invalid geometry (3 to 5), and a 2d index with 99 bits.
func TestUncheckedGeometryIsKept(t *testing.T) {
	const near = `{"g": {"$nearSphere": [0, 0]}}`
	u := openUnchecked(t)
	u.expect("c", `{}`, `[1,2,3,4,5]`)
	u.expect("c", near, `[1,2]`)

	// An explained delete is undone, which must put each document back into the index on n.
	u.do(`"explain": {"delete": "c", "deletes": [{"q": {}, "limit": 0}]}`)
	u.expect("c", `{"n": null}`, `[1,2,3,4,5]`)

	u.do(`"update": "c", "updates": [{"q": {"_id": 3}, "u": {"$set": {"n": 1}}}, {"q": {"_id": 4}, "u": {"$set": {"g": [5, 0]}}}]`)
	u.do(`"delete": "c", "deletes": [{"q": {"_id": {"$in": [1, 3, 5]}}, "limit": 0}]`)
	u.expect("c", `{}`, `[2,4]`)
	u.expect("c", near, `[2,4]`)
}

// The text index and the 2d index have inherited a collation, and document 2 has an unknown language.
func TestUncheckedLanguageIsKept(t *testing.T) {
	const tea = `{"$text": {"$search": "tea"}}`
	u := openUnchecked(t)
	u.expect("words", `{}`, `[1,2]`)
	u.expect("words", tea, `[1]`)
	u.expect("words", `{"g": {"$near": [0, 0]}}`, `[1]`)
	u.do(`"update": "words", "updates": [{"q": {"_id": 2}, "u": {"$unset": {"language": 1}}}]`)
	u.expect("words", tea, `[1,2]`)
}

// The series has a measurement of 2020, a TTL of 0 on another field than the time, and one of 63 years on the time.
func TestUncheckedSeriesExpiresByItsTimeAlone(t *testing.T) {
	u := openUnchecked(t)
	u.expect("series", `{}`, `[1]`)
	u.now = u.now.AddDate(10, 0, 0)
	u.expect("series", `{}`, `[1]`)
	u.now = u.now.AddDate(50, 0, 0)
	u.expect("series", `{}`, `[]`)
}
