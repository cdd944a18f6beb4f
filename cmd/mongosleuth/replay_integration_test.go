//go:build integration

package main

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/mongo"

	"github.com/mongosleuth/mongosleuth/analyze"
	"github.com/mongosleuth/mongosleuth/analyze/compare"
	"github.com/mongosleuth/mongosleuth/capture"
	"github.com/mongosleuth/mongosleuth/capture/record"
	"github.com/mongosleuth/mongosleuth/decode/wire"
	"github.com/mongosleuth/mongosleuth/internal/bsonx"
	"github.com/mongosleuth/mongosleuth/internal/deployment"
	"github.com/mongosleuth/mongosleuth/internal/testutil/mongotest"
	"github.com/mongosleuth/mongosleuth/internal/testutil/wiretest"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// replayExactly holds that every request with a result gets the recorded one.
func replayExactly(t *testing.T, name, uri string) {
	t.Helper()
	args := []string{"replay", filepath.Join(corpusDir, name+".pcap.zst"), "--target", uri, "--speed", "max", "--allow-writes", "--allow-drop", "--format", "json"}
	dump := filepath.Join(corpusDir, name+".archive.gz")
	if _, err := os.Stat(dump); err == nil {
		args = append(args, "--dump", dump)
	}
	report, err := analyze.ReadReport(bytes.NewReader(stdoutOf(t, statusDone, args...)))
	must(t, err)
	if r := report.Replay; r.Differed+r.Unverifiable > 0 || r.Matched < 600 || r.Skipped > 10 {
		t.Errorf("%+v, unverifiable for %v; first %+v", r.Verdicts, r.UnverifiableReasons, r.Shapes[0])
	}
}

func TestReplayTwiceOnMongod(t *testing.T) {
	for name, start := range map[string]func(testing.TB, ...string) *mongotest.Process{
		"replay-shop": mongotest.Standalone, "replay-analytics": mongotest.Standalone,
		"replay-midlife": mongotest.Standalone, "replay-jobs": mongotest.ReplicaSet,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			uri := start(t).URI()
			replayExactly(t, name, uri)
			client := mongotest.Connect(t, uri)
			names, err := client.ListDatabaseNames(t.Context(), bson.M{"name": bson.M{"$nin": bson.A{"admin", "config", "local"}}})
			must(t, err)
			for _, db := range names {
				must(t, client.Database(db).Drop(t.Context()))
			}
			replayExactly(t, name, uri)
		})
	}
}

func TestReplayThroughMongos(t *testing.T) {
	router, config := mongotest.Mongos(t)
	replayExactly(t, "replay-shop", router.URI())

	// A second router leads to the same data.
	second := mongotest.Start(t, "mongos", "--configdb", mongotest.SetName+"/"+config.Addr)
	var stderr bytes.Buffer
	args := []string{"replay", corpusDir + "/replay-shop.pcap.zst", "--target", router.URI(), "--against", second.URI(), "--speed", "max"}
	if status := run(t.Context(), args, nil, io.Discard, &stderr); status != statusFailed || !strings.Contains(stderr.String(), "the same deployment") {
		t.Errorf("status %d: %s", status, &stderr)
	}
}

// recordRequests runs commands on the database shop, and saves the traffic as a capture.
func recordRequests(t *testing.T, uri, path string, requests []string) {
	t.Helper()
	parsed, err := deployment.Parse(uri)
	must(t, err)
	target, err := parsed.Connect(t.Context())
	must(t, err)
	defer target.Close()
	conn, err := target.Dial(t.Context(), 0)
	must(t, err)
	defer conn.Close()
	w, err := capture.Create(path, capture.WriterOptions{})
	must(t, err)
	recorder := record.Start(w)
	tape := recorder.Open(conn.Addresses())
	conn.Observe = tape.Message
	for _, request := range requests {
		_, err := conn.Do("shop", new(bsonx.Builder).AddAll(wiretest.Doc(t, "%s", request)))
		must(t, err)
	}
	tape.Close(wire.Client, false)
	_, err = recorder.Close()
	must(t, err)
}

func TestCompareReplaysOnMongod(t *testing.T) {
	uri, dir := mongotest.Standalone(t).URI(), t.TempDir()
	items := mongotest.Connect(t, uri).Database("shop").Collection("items")
	docs := make([]bson.D, 100_000)
	for i := range docs {
		docs[i] = bson.D{{Key: "_id", Value: i}, {Key: "sku", Value: i}, {Key: "serial", Value: i}, {Key: "price", Value: 10}}
	}
	_, err := items.InsertMany(t.Context(), docs)
	must(t, err)
	_, err = items.Indexes().CreateMany(t.Context(), []mongo.IndexModel{{Keys: bson.M{"sku": 1}}, {Keys: bson.M{"serial": 1}}})
	must(t, err)

	var requests []string
	for i := range 40 {
		for _, format := range []string{
			`{"find": "items", "filter": {"sku": %d}}`, `{"count": "items", "query": {"sku": %d}}`,
			`{"find": "items", "filter": {"serial": 1%03d}}`, `{"find": "items", "filter": {"_id": 2%03d}}`,
		} {
			requests = append(requests, fmt.Sprintf(format, i))
		}
	}
	workload := filepath.Join(dir, "workload.pcapng")
	recordRequests(t, uri, workload, requests)

	replayed := func(name string) string {
		path := filepath.Join(dir, name+".json")
		stdoutOf(t, statusDone, "replay", workload, "--target", uri, "--allow-recorded-target", "--speed", "max", "-o", path)
		return path
	}
	baseline := replayed("baseline")
	compared := func(status int, name string) (result compare.Result) {
		// A scan takes tens of milliseconds. The floor is above what a busy machine adds to a lookup.
		must(t, json.Unmarshal(stdoutOf(t, status, "compare", baseline, replayed(name), "--fail-on-latency", "--latency-floor", "8ms", "--format", "json"), &result))
		return result
	}
	if same := compared(statusDone, "same"); len(same.Shapes) != 4 || len(same.Replies) > 0 {
		t.Errorf("the same setup: %+v", same)
	}

	_, err = items.UpdateByID(t.Context(), 2007, bson.M{"$inc": bson.M{"price": 1}})
	must(t, err)
	changed := compared(statusTripped, "changed")
	if r := changed.Replies; len(changed.Regressions) != 1 || len(r) != 1 || r[0].Shape != "find {_id: ?}" || r[0].After != 1 || r[0].First.Path != "cursor.firstBatch.0.price" {
		t.Errorf("a changed document: %q, %+v", changed.Regressions, r)
	}
	_, err = items.UpdateByID(t.Context(), 2007, bson.M{"$inc": bson.M{"price": -1}})
	must(t, err)

	must(t, items.Indexes().DropOne(t.Context(), "sku_1"))
	unindexed := compared(statusTripped, "unindexed")
	slower := slices.DeleteFunc(unindexed.Shapes, func(s compare.Shape) bool { return !s.Regression || !strings.Contains(s.Shape, "{sku: ?}") })
	if len(slower) != 2 || len(unindexed.Regressions) != 2 {
		t.Errorf("without the index: %q", unindexed.Regressions)
	}
}
