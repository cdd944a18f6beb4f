package send

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/mongosleuth/mongosleuth/decode/wire"
	"github.com/mongosleuth/mongosleuth/history"
	"github.com/mongosleuth/mongosleuth/internal/bsonx"
	"github.com/mongosleuth/mongosleuth/internal/dump"
	"github.com/mongosleuth/mongosleuth/internal/mongo"
	"github.com/mongosleuth/mongosleuth/replay/outcome"
	"github.com/mongosleuth/mongosleuth/server"
)

const bufferSize = 64 << 10

// Bundled is the [Target] that runs commands on the bundled server, in process and on
// the capture's clock. Each recorded deployment has a server of its own. It is not safe for concurrent use.
type Bundled struct {
	// servers is nil once err is set.
	servers []*server.Server
	err     error
	now     time.Time
	// buffer takes each reply that fits, so that one which is as expected needs no memory of its own.
	buffer []byte
	// plan is the latest that names an index other than that on _id.
	plan string

	tap   Tap
	tapes map[*history.Conn]Tape
	// taped is the id of the last request that was given to a tape.
	taped int32
}

// NewBundled returns an empty target. All its servers share maxMemory, which may be 0 for no limit. tap may be nil.
func NewBundled(maxMemory int64, tap Tap) *Bundled {
	b := &Bundled{now: time.Unix(1, 0), buffer: make([]byte, 0, bufferSize), tap: tap, tapes: map[*history.Conn]Tape{}}
	b.servers = []*server.Server{server.New(server.Options{Clock: func() time.Time { return b.now }, MaxMemory: maxMemory})}
	return b
}

// Load gives the first deployment a dump, and returns notes on what was left out. A dump that does not fit shows in Err.
func (b *Bundled) Load(d *dump.Dump) (notes []string, err error) {
	notes, err = b.servers[0].LoadDump(context.Background(), d)
	if errors.Is(err, server.ErrMaxMemory) {
		b.servers, b.err = nil, errors.New("nothing was replayed, because the dump does not fit")
		return notes, nil
	}
	return notes, err
}

// Server returns the server of a deployment, or nil once memory has run out.
func (b *Bundled) Server(deployment int) *server.Server {
	if b.err != nil {
		return nil
	}
	for deployment >= len(b.servers) {
		b.servers = append(b.servers, b.servers[0].Sibling())
	}
	return b.servers[deployment]
}

// Holds returns the document with an _id on the server of a deployment, or nil.
func (b *Bundled) Holds(deployment int, ns mongo.Namespace, id bsonx.Value) bsonx.Doc {
	if b.err != nil || id.Type == bsonx.TypeMissing {
		return nil
	}
	return b.Server(deployment).Document(ns.DB, ns.Collection, id)
}

// Servers lists those of the deployments so far.
func (b *Bundled) Servers() []*server.Server { return b.servers }

// Empty removes a collection's documents and keeps its indexes. It reports false if there is no such collection.
func (b *Bundled) Empty(deployment int, ns mongo.Namespace) bool {
	if b.err != nil {
		return false
	}
	_, exists := b.Server(deployment).Collection(ns.DB, ns.Collection)
	if exists {
		b.Server(deployment).Empty(ns.DB, ns.Collection)
	}
	return exists
}

// Advance moves the servers' clock, but never back.
func (b *Bundled) Advance(to time.Time) {
	if to.After(b.now) {
		b.now = to
	}
}

// Send never waits. Once the memory limit could have changed a reply, it frees all data and answers no more.
func (b *Bundled) Send(r Request) Answer {
	if b.err != nil {
		return Answer{Missing: outcome.OutOfMemory}
	}
	done := b.Server(r.Deployment).Run(server.Request{Body: r.Body, IDs: r.IDs, Buffer: b.buffer})
	if done.OutOfMemory {
		b.servers, b.err = nil, fmt.Errorf("replay stopped at %s, because no more would fit", b.now.UTC().Format(time.RFC3339))
	}
	if b.tap != nil && !done.Blocked && !r.Untaped && !r.Spare {
		b.record(&r, done.Reply)
	}
	a := Answer{Reply: done.Reply, Unsupported: done.Unsupported, Plan: b.describe(done.Plan), Search: done.Search, Blocked: done.Blocked, Arbitrary: done.Arbitrary}
	if a.AsExpected = sameButTimes(a.Reply, r.Expected); a.AsExpected {
		a.Reply = r.Expected
	} else if len(a.Reply) <= cap(b.buffer) {
		a.Reply = slices.Clone(a.Reply)
	}
	return a
}

// sameButTimes reports whether a reply of the bundled server has the bytes of a recorded one, up to the cluster times at their ends.
func sameButTimes(replayed, recorded bsonx.Doc) bool {
	const lengthSize, timeField, timeSize = 4, "\x11operationTime\x00", 8
	end := len(replayed) - len(timeField) - timeSize - 1
	if end < lengthSize || end >= len(recorded) || string(replayed[end:][:len(timeField)]) != timeField || !bytes.Equal(replayed[lengthSize:end], recorded[lengthSize:end]) {
		return false
	}
	// A walk starts after the length, and so at the first field that was not compared.
	for name := range bsonx.Fields(recorded[end-lengthSize:]) {
		if name != "$clusterTime" && name != "operationTime" {
			return false
		}
	}
	return true
}

func (b *Bundled) record(r *Request, reply bsonx.Doc) {
	tape := b.tapes[r.Conn]
	if tape == nil {
		tape = b.tap(r.Conn.Wire().Client, r.Conn.Wire().Server)
		b.tapes[r.Conn] = tape
	}
	b.taped += 2
	tape.Message(wire.Client, wire.AppendCommand(nil, b.taped, r.Body))
	tape.Message(wire.Server, wire.AppendMsg(nil, b.taped+1, b.taped, 0, reply))
}

// HangUp closes the connection's tape.
func (b *Bundled) HangUp(conn *history.Conn) {
	if tape := b.tapes[conn]; tape != nil {
		tape.Close(wire.Client, false)
		delete(b.tapes, conn)
	}
}

// Err says what did not fit into the memory limit.
func (b *Bundled) Err() error { return b.err }

func (b *Bundled) describe(plan server.Plan) string {
	const prefix = "IXSCAN "
	switch {
	case plan.Index == mongo.IDIndex:
		return prefix + mongo.IDIndex
	case plan.Index != "":
		if strings.TrimPrefix(b.plan, prefix) != plan.Index {
			b.plan = prefix + plan.Index
		}
		return b.plan
	case plan.Scan:
		return "COLLSCAN"
	}
	return ""
}
