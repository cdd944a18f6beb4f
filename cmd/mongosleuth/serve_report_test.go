package main

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/mongo"
	"go.mongodb.org/mongo-driver/v2/mongo/options"

	"github.com/mongosleuth/mongosleuth/analyze"
	"github.com/mongosleuth/mongosleuth/analyze/finding"
)

// reportOfServe runs serve for as long as work takes, and returns its report.
func reportOfServe(t *testing.T, work func(served, *mongo.Collection), flags ...string) (report analyze.Report) {
	t.Helper()
	file := filepath.Join(t.TempDir(), "report.json")
	ctx, interrupt := context.WithCancel(t.Context())
	defer interrupt()
	stdout, printed := io.Pipe()
	go func() {
		run(ctx, slices.Concat(serveArgs, []string{"--report", file}, flags), nil, printed, io.Discard)
		printed.Close()
	}()
	s := attach(t, stdout, options.Client())
	work(s, s.client.Database("shop").Collection("orders"))
	s.disconnect()
	interrupt()
	_, _ = io.Copy(io.Discard, stdout)
	saved, err := os.ReadFile(file)
	s.check(err)
	s.check(json.Unmarshal(saved, &report))
	return report
}

// The rules hear of a request when the server has run later ones, and must go by the size that it met.
func TestServeJudgesAScanByTheSizeAtItsTime(t *testing.T) {
	report := reportOfServe(t, func(s served, orders *mongo.Collection) {
		scan := func(c *mongo.Collection) {
			for range 25 {
				s.check(c.FindOne(t.Context(), bson.M{"total": 1}).Err())
			}
		}
		fill := func(c *mongo.Collection, documents int) {
			_, err := c.InsertMany(t.Context(), slices.Repeat([]bson.M{{"total": 1}}, documents))
			s.check(err)
		}
		fill(orders, 1500)
		scan(orders)
		s.check(orders.Drop(t.Context()))

		small := orders.Database().Collection("small")
		fill(small, 600)
		scan(small)
		fill(small, 600)

		write := mongo.ClientBulkWrite{Database: "shop", Collection: "bulk", Model: mongo.NewClientInsertOneModel().SetDocument(bson.M{"total": 1})}
		_, err := s.client.BulkWrite(t.Context(), slices.Repeat([]mongo.ClientBulkWrite{write}, 1200))
		s.check(err)
		write.Model = mongo.NewClientUpdateOneModel().SetFilter(bson.M{"total": 1}).SetUpdate(bson.M{"$set": bson.M{"seen": true}})
		for range 25 {
			_, err = s.client.BulkWrite(t.Context(), []mongo.ClientBulkWrite{write})
			s.check(err)
		}
	})
	var got []string
	for _, f := range report.Findings {
		if f.Rule == "collection-scan" {
			got = append(got, fmt.Sprint(f.Namespace, " ", f.Count, " ", f.Metrics["documents"]))
		}
	}
	if slices.Sort(got); !slices.Equal(got, []string{"shop.bulk 25 1200", "shop.orders 25 1500"}) {
		t.Errorf("the scans, with their counts and sizes, are %q", got)
	}
}

func TestServeKnowsItsIndexesAndFrames(t *testing.T) {
	data, recording := filepath.Join(t.TempDir(), "data"), filepath.Join(t.TempDir(), "traffic.pcapng")
	query := func(s served, orders *mongo.Collection) {
		for range 25 {
			s.check(orders.FindOne(t.Context(), bson.M{"ref": 1}).Err())
			s.check(orders.FindOne(t.Context(), bson.M{"total": 1}).Err())
		}
	}
	fresh := reportOfServe(t, func(s served, orders *mongo.Collection) {
		_, err := orders.InsertMany(t.Context(), slices.Repeat([]bson.M{{"ref": 1, "total": 1}}, 1500))
		s.check(err)
		_, err = orders.Indexes().CreateOne(t.Context(), mongo.IndexModel{Keys: bson.M{"ref": 1}})
		s.check(err)
		query(s, orders)
	}, "--data", data)
	restarted := reportOfServe(t, query, "--data", data, "-w", recording)

	var scan finding.Finding
	for _, report := range []analyze.Report{fresh, restarted} {
		if len(report.Findings) != 1 || report.Findings[0].Rule != "collection-scan" || report.Findings[0].Count != 25 {
			t.Fatalf("found %+v, want the scans by total", report.Findings)
		}
		scan = report.Findings[0]
		state := report.Collections[0].Observed
		if !state.IndexesComplete || len(state.Indexes) != 1 || state.Documents == nil || state.Documents.Value != 1500 || scan.Evidence[0].Frame == 0 {
			t.Errorf("the state is %+v, and the evidence %+v", state, scan.Evidence[0])
		}
	}
	var listed bytes.Buffer
	run(t.Context(), []string{"decode", scan.Evidence[0].File, "--frame", fmt.Sprint(scan.Evidence[0].Frame), "--format", "jsonl"}, nil, &listed, io.Discard)
	if !bytes.Contains(listed.Bytes(), []byte(`"filter":{"total":1}`)) || !bytes.Contains(listed.Bytes(), fmt.Appendf(nil, `"frame":%d,`, scan.Evidence[0].Frame)) {
		t.Errorf("frame %d of the recording is %s", scan.Evidence[0].Frame, &listed)
	}
}
