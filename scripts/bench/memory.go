//go:build linux

package main

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net/netip"
	"os"
	"os/exec"
	"slices"
	"strings"
	"time"

	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/mongo"
	"go.mongodb.org/mongo-driver/v2/mongo/options"

	"github.com/mongosleuth/mongosleuth/analyze"
	"github.com/mongosleuth/mongosleuth/capture"
	"github.com/mongosleuth/mongosleuth/decode/wire"
	"github.com/mongosleuth/mongosleuth/internal/bsonx"
)

// The most that the process may take.
const analyzePeak, servePeak = 1500e6, 700e6

// memory measures the jobs that do not fit into --max-memory. A peak above its target is an error.
func (b *bench) memory() (rows []string) {
	add := func(job string, c cost, outcome string, target int64) {
		if c.peakBytes >= target {
			check(fmt.Errorf("%s took %v, and may take %d MB", job, c, target/1e6))
		}
		rows = append(rows, fmt.Sprintf("| %s | %v | %s | under %d MB |", job, c, outcome, target/1e6))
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
	var printed bytes.Buffer
	cmd := exec.CommandContext(b.ctx, b.binary, append([]string{"analyze", "-", "--format", "json"}, args...)...)
	cmd.Stdin, cmd.Stdout = in, &printed
	c = b.run(cmd)
	report := must(analyze.ReadReport(&printed))
	outcome = fmt.Sprintf("%d inserts reported, %d requests replayed", report.Commands["insert"], report.Replay.Matched)
	forgot := slices.ContainsFunc(report.Warnings, func(w wire.Warning) bool { return w.Code == "replay-documents-forgotten" })
	if report.Commands["insert"] != int64(s.batches()) || report.Replay.Stopped() == nil && !forgot {
		check(fmt.Errorf("%s: %s of %d inserts, with warnings %v", cmd, outcome, s.batches(), report.Warnings))
	}
	return c, outcome
}

// stream is documents for one collection with two indexes.
type stream struct{ docBytes, perBatch, bytes int }

func (s stream) batches() int { return s.bytes / s.docBytes / s.perBatch }

func (s stream) batch(n int) (docs []bsonx.Value) {
	const otherBytes = 36
	pad := bsonx.String(strings.Repeat("x", s.docBytes-otherBytes))
	for i := range s.perBatch {
		id := int32(n*s.perBatch + i)
		docs = append(docs, new(bsonx.Builder).
			Add("_id", bsonx.Int32(id)).Add("a", bsonx.Int32(id%5000)).Add("b", bsonx.Int32(id)).Add("p", pad).Document())
	}
	return docs
}

// record writes a capture of one client that inserts the documents.
func (s stream) record(out io.Writer) error {
	w, at, id := capture.NewWriter(out), time.Date(2026, 1, 1, 0, 0, 0, 0, time.UTC), int32(0)
	client, server := w.Connect(at, netip.MustParseAddrPort("192.0.2.2:40001"), netip.MustParseAddrPort("192.0.2.1:27017"))
	exchange := func(command, list string, items []bsonx.Value, reply *bsonx.Builder) {
		at, id = at.Add(2*time.Millisecond), id+1
		request := new(bsonx.Builder).Add(command, bsonx.String("events")).Add(list, bsonx.Array(items...)).Add("$db", bsonx.String("d"))
		client.Send(at, wire.AppendMsg(nil, id, 0, 0, request.Doc()))
		server.Send(at.Add(time.Millisecond), wire.AppendMsg(nil, id, id, 0, reply.Add("ok", bsonx.Int32(1)).Doc()))
	}
	for _, field := range []string{"a", "b"} {
		index := new(bsonx.Builder).Add("key", new(bsonx.Builder).Add(field, bsonx.Int32(1)).Document()).Add("name", bsonx.String(field))
		exchange("createIndexes", "indexes", []bsonx.Value{index.Document()}, new(bsonx.Builder))
	}
	for n := range s.batches() {
		exchange("insert", "documents", s.batch(n), new(bsonx.Builder).Add("n", bsonx.Int32(int32(s.perBatch))))
	}
	return w.Close()
}

// dump writes the documents as mongodump does, and returns the directory.
func (b *bench) dump(s stream) string {
	check(os.MkdirAll(b.path("dump/d"), 0o700))
	file := must(os.Create(b.path("dump/d/older.bson")))
	for n := range s.batches() {
		var docs []byte
		for _, doc := range s.batch(n) {
			docs = append(docs, doc.Data...)
		}
		must(file.Write(docs))
	}
	check(file.Close())
	return b.path("dump")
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
