//go:build linux

package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"

	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/mongo"
	"go.mongodb.org/mongo-driver/v2/mongo/options"

	"github.com/mongosleuth/mongosleuth/decode/wire"
)

// The most that the process may take.
const analyzePeak, servePeak = 1500e6, 700e6

// memory measures the jobs that do not fit into --max-memory. A peak above its bound is an error.
func (b *bench) memory() (rows []string) {
	add := func(job string, c cost, outcome string, bound int64) {
		if c.peakBytes >= bound {
			check(fmt.Errorf("%s took %v, and may take %d MB", job, c, bound/1e6))
		}
		rows = append(rows, fmt.Sprintf("| %s | %v | %s |", job, c, outcome))
	}
	streamBytes := 2e9 / b.shrink
	for _, s := range []stream{{200, 1000, streamBytes}, {4e6 / b.shrink, 4, streamBytes}} {
		c, outcome := b.analyzeStream(s)
		add(fmt.Sprintf("`analyze` of %d MB of inserts, with documents of %d bytes", s.bytes/1e6, s.docBytes), c, outcome, analyzePeak)
	}
	dumped := stream{200, 1000, streamBytes / 2}
	c, outcome := b.analyzeStream(stream{200, 1000, 1e6}, "--dump", b.dump(dumped))
	add(fmt.Sprintf("`analyze --dump` with %d MB of documents", dumped.bytes/1e6), c, outcome, analyzePeak)

	limit := fmt.Sprint(200/b.shrink, "MB")
	for _, h := range holders {
		server := b.serve("--max-memory", limit)
		h.pinOldVersions(b.ctx, server.uri(), 1000/b.shrink)
		add(fmt.Sprintf("`serve --max-memory %s`, old versions held by %s", limit, h.name), server.stop(), "every update answered", servePeak)
	}
	return rows
}

// analyzeStream pipes inserts into analyze, which has to report them all and say that replay met its limit.
func (b *bench) analyzeStream(s stream, args ...string) (c cost, outcome string) {
	if b.shrink > 1 {
		args = append(args, "--max-memory", fmt.Sprint(500/b.shrink, "MB"))
	}
	in, out := io.Pipe()
	defer in.Close()
	go func() { out.CloseWithError(s.record(out)) }()
	c, report := b.analyze(in, append(args, "-")...)
	outcome = fmt.Sprintf("%d inserts reported, %d requests replayed", report.Commands["insert"], report.Replay.Matched)
	forgot := slices.ContainsFunc(report.Warnings, func(w wire.Warning) bool { return w.Code == "replay-documents-forgotten" })
	if report.Commands["insert"] != int64(s.batches()) || report.Replay.Stopped() == nil && !forgot {
		check(fmt.Errorf("analyze %v: %s of %d inserts, with warnings %v", args, outcome, s.batches(), report.Warnings))
	}
	return c, outcome
}

// holder is a way for a client to keep the present versions of documents alive.
type holder struct {
	name     string
	snapshot bool
	hold     func(ctx context.Context, coll *mongo.Collection) error
}

var holders = []holder{
	{name: "snapshot sessions", snapshot: true, hold: findOne},
	{name: "open transactions", hold: func(ctx context.Context, coll *mongo.Collection) error {
		return errors.Join(mongo.SessionFromContext(ctx).StartTransaction(), findOne(ctx, coll))
	}},
	{name: "sorted cursors", hold: func(ctx context.Context, coll *mongo.Collection) error {
		_, err := coll.Find(ctx, bson.M{}, options.Find().SetSort(bson.M{"n": 1}).SetBatchSize(1))
		return err
	}},
}

func findOne(ctx context.Context, coll *mongo.Collection) error {
	return coll.FindOne(ctx, bson.M{}).Err()
}

// pinOldVersions stores documents of 100 kB, and twelve times holds them and replaces them all.
func (h holder) pinOldVersions(ctx context.Context, uri string, documents int) {
	client := must(mongo.Connect(options.Client().ApplyURI(uri)))
	coll := client.Database("d").Collection("c")
	must(coll.InsertMany(ctx, slices.Repeat([]bson.M{{"pad": make([]byte, 100_000)}}, documents)))
	for range 12 {
		session := must(client.StartSession(options.Session().SetSnapshot(h.snapshot)))
		check(h.hold(mongo.NewSessionContext(ctx, session), coll))
		must(coll.UpdateMany(ctx, bson.M{}, bson.M{"$inc": bson.M{"n": 1}}))
	}
	check(client.Disconnect(ctx))
}
