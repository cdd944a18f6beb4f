package send

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/mongosleuth/mongosleuth/decode/wire"
	"github.com/mongosleuth/mongosleuth/history"
	"github.com/mongosleuth/mongosleuth/internal/bsonx"
	"github.com/mongosleuth/mongosleuth/internal/dump"
	"github.com/mongosleuth/mongosleuth/internal/mongo"
	"github.com/mongosleuth/mongosleuth/replay/outcome"
	"github.com/mongosleuth/mongosleuth/server"
)

// Bundled is the [Target] that runs commands on the bundled server, in process and on
// the capture's clock. Each recorded deployment has a server of its own. It is not safe for concurrent use.
type Bundled struct {
	// servers is nil once err is set.
	servers []*server.Server
	err     error
	now     time.Time

	tap   Tap
	tapes map[*history.Conn]Tape
	// taped is the id of the last request that was given to a tape.
	taped int32
}

// NewBundled returns an empty target. All its servers share maxMemory, which may be 0 for no limit. tap may be nil.
func NewBundled(maxMemory int64, tap Tap) *Bundled {
	b := &Bundled{now: time.Unix(1, 0), tap: tap, tapes: map[*history.Conn]Tape{}}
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
	done := b.Server(r.Deployment).Run(server.Request{Body: r.Body, IDs: r.IDs})
	if done.OutOfMemory {
		b.servers, b.err = nil, fmt.Errorf("replay stopped at %s, because no more would fit", b.now.UTC().Format(time.RFC3339))
	}
	if b.tap != nil && !done.Blocked && !r.Untaped && !r.Spare {
		b.record(&r, done.Reply)
	}
	return Answer{Reply: done.Reply, Unsupported: done.Unsupported, Plan: describePlan(done.Plan), Search: done.Search, Blocked: done.Blocked, Arbitrary: done.Arbitrary}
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

func describePlan(plan server.Plan) string {
	switch {
	case plan.Index == mongo.IDIndex:
		return "IXSCAN _id_" // The commonest by far costs no allocation.
	case plan.Index != "":
		return "IXSCAN " + plan.Index
	case plan.Scan:
		return "COLLSCAN"
	}
	return ""
}
