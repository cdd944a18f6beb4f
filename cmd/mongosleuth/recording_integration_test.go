//go:build integration

package main

import (
	"path/filepath"
	"slices"
	"testing"
	"time"

	"go.mongodb.org/mongo-driver/v2/bson"

	"github.com/mongosleuth/mongosleuth/analyze"
	"github.com/mongosleuth/mongosleuth/analyze/finding"
	"github.com/mongosleuth/mongosleuth/internal/testutil/mongotest"
)

// TestServersOwnRecording follows the manual, with a client for each insert.
func TestServersOwnRecording(t *testing.T) {
	toFile := [2]bson.D{{{Key: "startRecordingTraffic", Value: 1}, {Key: "filename", Value: "incident"}}, {{Key: "stopRecordingTraffic", Value: 1}}}
	toDirectory := [2]bson.D{
		{{Key: "startTrafficRecording", Value: 1}, {Key: "destination", Value: "incident"}, {Key: "maxFileSize", Value: 10_000}},
		{{Key: "stopTrafficRecording", Value: 1}},
	}
	for release, tc := range map[string]struct {
		start    func(testing.TB, ...string) *mongotest.Process
		commands [2]bson.D
		closes   bool
	}{"6.0": {mongotest.Older, toFile, false}, "8.0": {mongotest.Standalone, toFile, false}, "8.3": {mongotest.Newest, toDirectory, true}} {
		t.Run(release, func(t *testing.T) {
			const inserts = 60
			dir := t.TempDir()
			server := tc.start(t, "--setParameter", "trafficRecordingDirectory="+dir)
			run := func(command bson.D) {
				if err := mongotest.Connect(t, server.URI()).Database("admin").RunCommand(t.Context(), command).Err(); err != nil {
					t.Fatal(err)
				}
			}
			run(tc.commands[0])
			for i := range inserts {
				client := mongotest.Connect(t, server.URI()+"&appName=job")
				if _, err := client.Database("shop").Collection("orders").InsertOne(t.Context(), bson.M{"_id": i}); err != nil {
					t.Fatal(err)
				}
				_ = client.Disconnect(t.Context())
				time.Sleep(20 * time.Millisecond)
			}
			run(tc.commands[1])

			recording := filepath.Join(dir, "incident")
			report := analyzed(t, recording)
			churn := slices.ContainsFunc(report.Findings, func(f finding.Finding) bool { return f.Rule == "reconnect-churn" })
			if report.Commands["insert"] != inserts || report.Replay.Matched < inserts || churn != tc.closes || len(report.Findings) > 1 ||
				len(rulesWith(report, analyze.Partial)) > 1 || time.Since(report.Capture.Start).Abs() > time.Minute {
				t.Errorf("%v from %v, %+v, %+v, %+v", report.Commands, report.Capture.Start, report.Replay.Verdicts, report.Findings, report.Rules)
			}
			stdoutOf(t, 0, "replay", recording, "--target", mongotest.Standalone(t).URI(), "--allow-writes")
		})
	}
}
