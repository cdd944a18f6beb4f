package server_test

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/mongo/options"

	"github.com/mongosleuth/mongosleuth/server"
)

// stock gives a server 15 TTL indexes, declared with three types of number, some
// before their documents and some after, and one of everything else that a dump holds.
// In each of the 15 collections, one document expires an hour after written.
func stock(t *testing.T, s *server.Server, written time.Time) {
	t.Helper()
	for i := range 15 {
		seconds := []string{`3600`, `3600.0`, `{"$numberLong": "3600"}`}[i%3]
		steps := []string{
			fmt.Sprintf(`{"createIndexes": "t%d", "indexes": [{"key": {"at": 1}, "name": "ttl", "expireAfterSeconds": %s}], "$db": "shop"}`, i, seconds),
			fmt.Sprintf(`{"insert": "t%d", "documents": [{"_id": 1, "at": {"$date": %q}}, {"_id": 2}], "$db": "shop"}`, i, written.UTC().Format(time.RFC3339)),
		}
		do(t, s, steps[i%2])
		do(t, s, steps[1-i%2])
	}
	for _, command := range []string{
		`"create": "log", "capped": true, "size": 4096, "max": 3`,
		`"insert": "log", "documents": [{"_id": 3}, {"_id": 1}]`,
		`"create": "names/É +", "collation": {"locale": "fr", "strength": 1}, "validator": {"n": {"$type": "long"}}`,
		`"insert": "names/É +", "documents": [{"_id": "é", "n": 1.5}], "bypassDocumentValidation": true`,
		`"createIndexes": "names/É +", "indexes": [{"key": {"n": -1.0}, "name": "n", "unique": true, "collation": {"locale": "simple"},
			"partialFilterExpression": {"n": {"$gt": {"$numberLong": "1"}}}}, {"key": {"a": "text"}, "name": "words", "collation": {"locale": "simple"}}]`,
		`"create": "recent", "viewOn": "log", "pipeline": [{"$limit": 1}]`,
		`"create": "empty"`,
	} {
		do(t, s, `{`+command+`, "$db": "shop"}`)
	}
	check(t, s.SetUser("app", "secret"))
}

// contents describes the options, indexes and documents of the database "shop".
func contents(t *testing.T, s *server.Server) map[string]string {
	t.Helper()
	all := map[string]string{"hash": do(t, s, `{"dbHash": 1, "$db": "shop"}`).Lookup("md5").StringValue()}
	for _, coll := range s.Collections() {
		if coll.DB == "shop" {
			all[coll.Name] = fmt.Sprint(coll.Documents, bson.Raw(coll.Options))
			for _, index := range coll.Indexes {
				all[coll.Name+"."+index.Name] = bson.Raw(index.Spec).String()
			}
		}
	}
	return all
}

func openData(t testing.TB, s *server.Server, dir string) *server.DataDir {
	t.Helper()
	data, err := s.OpenDataDir(t.Context(), dir)
	check(t, err)
	t.Cleanup(func() { _ = data.Close() })
	return data
}

// savedStock returns a stocked server and the directory that it has saved.
func savedStock(t *testing.T, options server.Options, written time.Time) (*server.Server, string) {
	t.Helper()
	s, dir := server.New(options), t.TempDir()
	data := openData(t, s, dir)
	stock(t, s, written)
	check(t, data.Save())
	check(t, data.Close())
	return s, dir
}

func TestRestartKeepsIndexesAndTheyExpire(t *testing.T) {
	now := time.Date(2026, 1, 1, 0, 0, 0, 0, time.UTC)
	clock := server.Options{Clock: func() time.Time { return now }}
	first, dir := savedStock(t, clock, now)
	second := server.New(clock)
	openData(t, second, dir)
	if diff := cmp.Diff(contents(t, first), contents(t, second)); diff != "" || !second.HasUsers() {
		t.Errorf("users: %v\n%s", second.HasUsers(), diff)
	}
	now = now.Add(62 * time.Minute)
	for i := range 15 {
		index := do(t, second, fmt.Sprintf(`{"listIndexes": "t%d", "$db": "shop"}`, i)).Lookup("cursor", "firstBatch", "1").Document()
		coll, _ := second.Collection("shop", fmt.Sprint("t", i))
		if seconds, _ := index.Lookup("expireAfterSeconds").Int32OK(); seconds != 3600 || coll.Documents != 1 {
			t.Errorf("t%d has %v and %d documents", i, index, coll.Documents)
		}
	}
}

func TestSaveRewritesOnlyWhatChangedOrWasLost(t *testing.T) {
	_, dir := savedStock(t, server.Options{}, time.Now())
	s := server.New(server.Options{})
	data := openData(t, s, dir)
	file := func(name string) os.FileInfo {
		info, err := os.Stat(filepath.Join(dir, "shop", name))
		check(t, err)
		return info
	}
	untouched := file("t0.bson")
	check(t, os.Remove(filepath.Join(dir, "shop", "t1.bson")))
	for _, command := range []string{
		`{"insert": "t2", "documents": [{}], "$db": "shop"}`,
		`{"delete": "t2", "deletes": [{"q": {"_id": 2}, "limit": 1}], "$db": "shop"}`,
		`{"dropIndexes": "t3", "index": "ttl", "$db": "shop"}`,
		`{"renameCollection": "shop.t4", "to": "shop.log", "dropTarget": true, "$db": "admin"}`,
		`{"insert": "T5", "documents": [{}], "$db": "shop"}`,
	} {
		do(t, s, command)
		check(t, data.Save())
		loaded := server.New(server.Options{})
		_, err := loaded.Load(t.Context(), dir)
		check(t, err)
		if diff := cmp.Diff(contents(t, s), contents(t, loaded)); diff != "" || !os.SameFile(untouched, file("t0.bson")) {
			t.Fatalf("after %s, t0 was rewritten or the save differs:\n%s", command, diff)
		}
	}
}

// The fixture was saved by the first release, from [stock]. It must never be regenerated.
func TestDataDirectoryOfTheFirstRelease(t *testing.T) {
	written := time.Date(2026, 1, 1, 0, 0, 0, 0, time.UTC)
	clock := server.Options{Clock: func() time.Time { return written }}
	want, s, dir := server.New(clock), server.New(clock), t.TempDir()
	stock(t, want, written)
	check(t, os.CopyFS(dir, os.DirFS("testdata/data-v1")))
	openData(t, s, dir)
	if diff := cmp.Diff(contents(t, want), contents(t, s)); diff != "" {
		t.Error(diff)
	}
	mustSend(t, as(t, listen(t, s, server.ListenOptions{}), options.Credential{Username: "app", Password: "secret"}), find)
}

func TestDataDirectoryRefusals(t *testing.T) {
	backup := t.TempDir()
	check(t, os.CopyFS(backup, os.DirFS("../testdata/corpus/restore-dump")))
	if _, err := server.New(server.Options{}).OpenDataDir(t.Context(), backup); !errors.Is(err, server.ErrForeignDirectory) {
		t.Errorf("opening a backup gave %v", err)
	}
	_, dir := savedStock(t, server.Options{}, time.Now())
	damaged := filepath.Join(dir, "shop", "t7.bson")
	check(t, os.Truncate(damaged, 0))
	if _, err := server.New(server.Options{}).OpenDataDir(t.Context(), dir); err == nil || !strings.Contains(err.Error(), damaged) {
		t.Errorf("opening a damaged directory gave %v", err)
	}
}

func TestLoad(t *testing.T) {
	s := server.New(server.Options{})
	notes, err := s.Load(t.Context(), "../internal/dump/testdata/kinds.archive")
	check(t, err)
	if view, _ := s.Collection("shop", "v"); !view.View || !s.HasUsers() || len(notes) > 0 {
		t.Errorf("view %+v, notes %q", view, notes)
	}
	if n := do(t, s, `{"count": "ts", "query": {"v": 1, "t": {"$type": "date"}}, "$db": "shop"}`).Lookup("n").Int32(); n != 2 {
		t.Errorf("the time series has %d of the 2 measurements with v: 1", n)
	}
	if code := watch(t, s, "shop", `"startAtOperationTime": {"$timestamp": {"t": 1, "i": 1}}`).code(); code != 286 {
		t.Errorf("watching the time before the dump gave %d", code)
	}
	const dump = "../testdata/corpus/restore-dump"
	if _, err := server.New(server.Options{MaxMemory: 8000}).Load(t.Context(), dump); err == nil || !strings.Contains(err.Error(), dump) {
		t.Errorf("loading past the memory limit gave %v", err)
	}
}

func TestDBHashIgnoresOrderButNotContent(t *testing.T) {
	hash := func(documents string) string {
		s := server.New(server.Options{})
		do(t, s, `{"insert": "c", "documents": [`+documents+`], "$db": "shop"}`)
		return contents(t, s)["hash"]
	}
	want := hash(`{"_id": 1, "a": [1, {"x": 1, "y": 2}], "b": 2}, {"_id": 2}`)
	if hash(`{"_id": 2}, {"_id": 1, "b": 2, "a": [1, {"y": 2, "x": 1}]}`) != want {
		t.Error("the order of fields or documents changed the hash")
	}
	for _, other := range []string{`"a": [{"x": 1, "y": 2}, 1], "b": 2`, `"a": [1, {"x": 1, "y": 2}], "b": 2.0`} {
		if hash(`{"_id": 1, `+other+`}, {"_id": 2}`) == want {
			t.Errorf("%s has the same hash", other)
		}
	}
}
