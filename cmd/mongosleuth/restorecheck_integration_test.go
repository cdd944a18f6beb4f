//go:build integration

package main

import (
	"encoding/json"
	"slices"
	"strings"
	"testing"

	"go.mongodb.org/mongo-driver/v2/bson"

	"github.com/mongosleuth/mongosleuth/analyze/restore"
	"github.com/mongosleuth/mongosleuth/internal/testutil/mongotest"
	"github.com/mongosleuth/mongosleuth/internal/testutil/poll"
)

func restoreCheck(t *testing.T, status int, args ...string) (result restore.Result) {
	t.Helper()
	if err := json.Unmarshal(stdoutOf(t, status, append([]string{"restore-check", "--format", "json"}, args...)...), &result); err != nil {
		t.Fatal(err)
	}
	return result
}

// mendIndexes checks that a restore without indexes fails on just those named, and passes after its suggested lines.
func mendIndexes(t *testing.T, dump, uri string, lost ...string) {
	t.Helper()
	mongotest.Run(t, "mongorestore", "--uri", uri, "--drop", "--noIndexRestore", dump)
	var named, lines []string
	for _, f := range restoreCheck(t, statusTripped, dump, uri, "--scan").Findings {
		named, lines = append(named, string(f.Kind)+" "+f.Namespace+" "+f.Index), append(lines, f.Fix)
	}
	for i := range lost {
		lost[i] = "index-missing " + lost[i]
	}
	if slices.Sort(named); !slices.Equal(named, lost) {
		t.Fatalf("found %q, want %q", named, lost)
	}
	mongotest.Shell(t, uri, "--eval", strings.Join(lines, "\n"))
	if found := restoreCheck(t, statusDone, dump, uri, "--hash").Findings; len(found) > 0 {
		t.Errorf("after the suggested lines: %+v", found)
	}
}

func TestRestoreCheckOnMongod(t *testing.T) {
	const dump = corpusDir + "/restore-dump"
	uri := mongotest.Standalone(t, "--setParameter", "ttlMonitorSleepSecs=1").URI()
	mendIndexes(t, dump, uri, "bus.locks until_1", "bus.msg to_1_prio_-1", "bus.msg topic_1", "bus.msg ts_1", "bus.users login_1")

	mongotest.Run(t, "mongorestore", "--uri", uri, "--drop", dump)
	bus := mongotest.Connect(t, uri).Database("bus")
	poll.Until(t, "the TTL monitor", func() bool {
		return slices.ContainsFunc(restoreCheck(t, statusDone, dump, uri, "--hash").Collections, func(c restore.Collection) bool { return c.Content.Expired > 0 })
	})
	restoreCheck(t, statusDone, dump, uri)

	if _, err := bus.Collection("users").DeleteOne(t.Context(), bson.M{}); err != nil {
		t.Fatal(err)
	}
	for _, args := range [][]string{{dump, uri}, {dump, uri, "--hash"}} {
		if found := restoreCheck(t, statusTripped, args...).Findings; len(found) != 1 || found[0].Kind != "documents-missing" {
			t.Errorf("%v: %+v", args, found)
		}
	}
	if result := restoreCheck(t, statusFailed, uri, "--hash", "--timeout", "1ns"); !strings.Contains(result.Unfinished, "--timeout") {
		t.Errorf("unfinished: %q", result.Unfinished)
	}
}

func TestSuggestedLinesRebuildAwkwardIndexes(t *testing.T) {
	uri := mongotest.Standalone(t).URI()
	db := mongotest.Connect(t, uri).Database("odd")
	for _, text := range []string{
		`{"create": "a\"b", "collation": {"locale": "de", "strength": 2}, "validator": {"x": {"$type": "int"}}}`,
		`{"createIndexes": "a\"b", "indexes": [
			{"name": "1 \");db.dropDatabase()//", "key": {"x": 1, "0": -1}, "unique": true, "collation": {"locale": "simple"}},
			{"name": "2", "key": {"at": 1}, "expireAfterSeconds": 60, "partialFilterExpression": {"n": {"$gt": {"$numberLong": "9007199254740993"}}, "at": {"$gt": {"$date": "2020-01-01T00:00:00Z"}}}},
			{"name": "3", "key": {"title": "text", "body": "text"}, "weights": {"title": 5}, "collation": {"locale": "simple"}},
			{"name": "4", "key": {"$**": 1}, "wildcardProjection": {"a": 1}},
			{"name": "5", "key": {"place": "2dsphere"}, "hidden": true}]}`,
		`{"create": "view", "viewOn": "a\"b", "pipeline": [{"$match": {"x": 1}}], "collation": {"locale": "de", "strength": 2}}`,
		`{"create": "capped", "capped": true, "size": 4096}`,
		`{"create": "clustered", "clusteredIndex": {"key": {"_id": 1}, "unique": true}}`,
	} {
		var command bson.D
		if err := bson.UnmarshalExtJSON([]byte(text), false, &command); err != nil {
			t.Fatal(err)
		}
		if err := db.RunCommand(t.Context(), command).Err(); err != nil {
			t.Fatal(err)
		}
	}
	dump := t.TempDir()
	mongotest.Run(t, "mongodump", "--uri", uri, "--out", dump)
	mendIndexes(t, dump, uri, `odd.a"b 1 ");db.dropDatabase()//`, `odd.a"b 2`, `odd.a"b 3`, `odd.a"b 4`, `odd.a"b 5`)
}
