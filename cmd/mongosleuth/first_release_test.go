package main

import (
	"encoding/json"
	"os"
	"slices"
	"testing"

	"github.com/google/go-cmp/cmp"
	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/mongo"
)

// firstRelease has files that commit e86f242 wrote, and a configuration that it accepts, with all its keys. They must never be made anew.
//
// PyMongo went through the proxy to serve --data. It made a unique index on number, inserted five orders,
// set the status of one to "paid", had one insert refused as a duplicate, and read three orders.
const firstRelease = "testdata/first-release/"

const collidingRetry = "../../examples/faults/duplicate-key-on-retry.pcap.zst"

// runForJSON runs a command that must succeed, and reads its JSON.
func runForJSON(t *testing.T, result any, args ...string) {
	t.Helper()
	if err := json.Unmarshal(stdoutOf(t, statusDone, append(args, "--format", "json")...), result); err != nil {
		t.Fatal(err)
	}
}

func TestCapturesOfTheFirstRelease(t *testing.T) {
	for _, name := range []string{"serve", "proxy", "interface", "cut", "replayed"} {
		report := analyzed(t, firstRelease+"captures/"+name+".pcapng")
		got := []int64{report.Commands["insert"], report.Commands["update"], report.Commands["find"], report.Replay.Matched, int64(len(report.Findings))}
		if want := []int64{6, 1, 3, 11, 0}; !slices.Equal(got, want) {
			t.Errorf("%s: inserts, updates, finds, matched replies and findings are %v, want %v", name, got, want)
		}
	}
}

func TestReportsOfTheFirstRelease(t *testing.T) {
	const shop = firstRelease + "captures/proxy.pcapng"
	for name, tc := range map[string]struct {
		input string
		// What the report and its input must have in common.
		errors, findings int
	}{
		"analyze.json":  {shop, 1, 0},
		"serve.json":    {shop, 1, 0},
		"replay.json":   {shop, 1, 0},
		"target.json":   {shop, 1, 0},
		"shards":        {shop, 1, 0},
		"log.json":      {"../../testdata/corpus/log-scram.log.gz", 0, 2},
		"redacted.json": {collidingRetry, 1, 2},
	} {
		var result struct{ Errors, Findings []struct{ Change string } }
		runForJSON(t, &result, "compare", firstRelease+"reports/"+name, tc.input)
		changed := slices.ContainsFunc(slices.Concat(result.Errors, result.Findings), func(row struct{ Change string }) bool { return row.Change != "same" })
		if changed || len(result.Errors) != tc.errors || len(result.Findings) != tc.findings {
			t.Errorf("%s differs from its own input: %+v", name, result)
		}
	}
}

// The configuration doubles each threshold that the first release had.
func TestConfigurationOfTheFirstRelease(t *testing.T) {
	const config = firstRelease + "mongosleuth.toml"
	var rules []struct {
		Enabled    bool
		Thresholds []struct{ Value, Default float64 }
	}
	runForJSON(t, &rules, "rules", "--config", config)
	var enabled, changed int
	for _, rule := range rules {
		if rule.Enabled {
			enabled++
		}
		for _, threshold := range rule.Thresholds {
			if threshold.Value != threshold.Default {
				changed++
			}
		}
	}
	if enabled != 17 || changed != 33 {
		t.Errorf("%d rules are enabled, and %d thresholds changed", enabled, changed)
	}

	stdoutOf(t, statusTripped, "analyze", collidingRetry, "--fail-on", "warning")
	if report := analyzed(t, collidingRetry, "--fail-on", "warning", "--config", config); len(report.Findings) != 2 {
		t.Errorf("the accepted findings are %+v", report.Findings)
	}
}

func TestDataDirectoryOfTheFirstRelease(t *testing.T) {
	dir := t.TempDir()
	if err := os.CopyFS(dir, os.DirFS(firstRelease+"data")); err != nil {
		t.Fatal(err)
	}
	s, _ := spawn(t, "--data", dir)
	orders := s.client.Database("shop").Collection("orders")
	cursor, err := orders.Find(t.Context(), bson.M{})
	s.check(err)
	type order struct {
		Number int
		Status string
	}
	var got []order
	s.check(cursor.All(t.Context(), &got))
	if diff := cmp.Diff([]order{{100, "new"}, {101, "new"}, {102, "paid"}, {103, "new"}, {104, "new"}}, got); diff != "" {
		t.Error(diff)
	}
	if _, err := orders.InsertOne(t.Context(), bson.M{"number": 100}); !mongo.IsDuplicateKeyError(err) {
		t.Errorf("a duplicate in the unique index gave %v", err)
	}
}
