package server_test

import (
	"os"
	"testing"

	"github.com/mongosleuth/mongosleuth/server"
)

// An earlier release checked neither the geometry under an index nor the index's options. It saved a unique
// 2dsphere index over one point twice (1, 2) and invalid geometry (3 to 5), a 2d index with 99 bits, and an index on n.
func TestDataDirWithUncheckedGeometryOpens(t *testing.T) {
	s, dir := server.New(server.Options{}), t.TempDir()
	check(t, os.CopyFS(dir, os.DirFS("testdata/data-v1-geo")))
	openData(t, s, dir)
	expect := func(command, want string) {
		t.Helper()
		if got := relaxed(t, do(t, s, `{`+command+`, "$db": "shop"}`).Lookup("values")); got != want {
			t.Errorf("%s gave %s, want %s", command, got, want)
		}
	}
	const near = `"distinct": "c", "key": "_id", "query": {"g": {"$nearSphere": [0, 0]}}`
	expect(`"distinct": "c", "key": "_id"`, `[1,2,3,4,5]`)
	expect(near, `[1,2]`)
	if indexes, _ := do(t, s, `{"listIndexes": "c", "$db": "shop"}`).Lookup("cursor", "firstBatch").Array().Values(); len(indexes) != 4 {
		t.Errorf("the indexes are %v", indexes)
	}

	// An explained delete is undone, which must put the document back into the indexes that had it.
	do(t, s, `{"explain": {"delete": "c", "deletes": [{"q": {}, "limit": 0}]}, "$db": "shop"}`)
	expect(`"distinct": "c", "key": "_id", "hint": "n"`, `[1,2,3,4,5]`)

	do(t, s, `{"update": "c", "updates": [{"q": {"_id": 3}, "u": {"$set": {"n": 1}}}, {"q": {"_id": 4}, "u": {"$set": {"g": [5, 0]}}}], "$db": "shop"}`)
	do(t, s, `{"delete": "c", "deletes": [{"q": {"_id": {"$in": [1, 3, 5]}}, "limit": 0}], "$db": "shop"}`)
	expect(`"distinct": "c", "key": "_id"`, `[2,4]`)
	expect(near, `[2,4]`)
}
