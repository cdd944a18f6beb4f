//go:build integration

package main

import (
	"bytes"
	"path/filepath"
	"slices"
	"testing"

	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/mongo"

	"github.com/mongosleuth/mongosleuth/analyze"
	"github.com/mongosleuth/mongosleuth/internal/testutil/mongotest"
)

func TestReplayIsHarmlessAndFaithfulOnMongod(t *testing.T) {
	uri := mongotest.ReplicaSet(t).URI()
	client := mongotest.Connect(t, uri)
	replayed := func(t *testing.T, name string, flags ...string) *analyze.Replay {
		t.Helper()
		args := []string{"replay", filepath.Join("../../testdata/cases/replay", name), "--target", uri, "--speed", "max", "--format", "json"}
		report, err := analyze.ReadReport(bytes.NewReader(stdoutOf(t, statusDone, slices.Concat(args, flags)...)))
		must(t, err)
		return &report.Replay
	}
	matches := func(t *testing.T, want int64, r *analyze.Replay) {
		t.Helper()
		if r.Matched != want || r.Differed+r.Unverifiable > 0 {
			t.Errorf("%+v, want %d matched", r.Verdicts, want)
		}
	}
	fill := func(t *testing.T, c *mongo.Collection, n int) {
		t.Helper()
		docs := make([]bson.M, n)
		for i := range docs {
			docs[i] = bson.M{"_id": i}
		}
		_, err := c.InsertMany(t.Context(), docs)
		must(t, err)
	}
	holds := func(t *testing.T, c *mongo.Collection, filter bson.M, want int64) {
		t.Helper()
		if n, err := c.CountDocuments(t.Context(), filter); n != want || err != nil {
			t.Errorf("%s has %d documents like %v, want %d: %v", c.Name(), n, filter, want, err)
		}
	}

	for name, replacement := range map[string]int64{"out.pcap": 0, "other-targets.pcap": 1} {
		t.Run("replacing a collection/"+name, func(t *testing.T) {
			db := client.Database("p")
			for flag, want := range map[string]int64{"--allow-drop=false": 50, "--allow-drop": replacement} {
				must(t, db.Drop(t.Context()))
				fill(t, db.Collection("victim"), 50)
				fill(t, db.Collection("c"), 1)
				replayed(t, name, "--allow-writes", flag)
				holds(t, db.Collection("victim"), bson.M{}, want)
			}
		})
	}
	t.Run("a 20 MB batch", func(t *testing.T) {
		matches(t, 3, replayed(t, "big-batch.pcapng.zst", "--allow-writes", "--allow-drop"))
		holds(t, client.Database("big").Collection("c"), bson.M{}, 20_000)
	})
	t.Run("a write refused as overloaded", func(t *testing.T) {
		matches(t, 3, replayed(t, "overload.pcapng", "--allow-writes"))
		holds(t, client.Database("ov").Collection("c"), bson.M{"n": 1}, 3)
	})
	t.Run("an abort under the Stable API", func(t *testing.T) {
		matches(t, 4, replayed(t, "stable-api.pcapng", "--allow-writes", "--timeout", "8s"))
	})
	t.Run("cursors left open", func(t *testing.T) {
		fill(t, client.Database("q").Collection("c"), 1000)
		matches(t, 50, replayed(t, "cursors.pcap"))
		status, err := client.Database("admin").RunCommand(t.Context(), bson.M{"serverStatus": 1}).Raw()
		must(t, err)
		if open := status.Lookup("metrics", "cursor", "open", "total").AsInt64(); open != 0 {
			t.Errorf("%d cursors are open", open)
		}
	})
}
