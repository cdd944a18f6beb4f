//go:build linux

package main

import (
	"io"
	"net/netip"
	"os"
	"strings"
	"time"

	"github.com/mongosleuth/mongosleuth/capture"
	"github.com/mongosleuth/mongosleuth/decode/wire"
	"github.com/mongosleuth/mongosleuth/internal/bsonx"
)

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
