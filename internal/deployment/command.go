package deployment

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"syscall"
	"time"

	"github.com/mongosleuth/mongosleuth/internal/bsonx"
	"github.com/mongosleuth/mongosleuth/internal/mongo"
)

// Kind is a deployment's topology.
type Kind string

// The kinds.
const (
	Standalone Kind = "standalone"
	ReplicaSet Kind = "replica set"
	Sharded    Kind = "mongos"
)

// Do finishes a command with its database and runs it. A reply that reports any failure is an error.
func (c *Conn) Do(db string, command *bsonx.Builder) (bsonx.Doc, error) {
	return c.do(db, command, time.Time{})
}

func (c *Conn) do(db string, command *bsonx.Builder, deadline time.Time) (bsonx.Doc, error) {
	reply, err := c.Run(c.finish(db, command), deadline)
	if err != nil {
		return nil, err
	}
	if !reply.Failed() {
		return reply.Body, nil
	}
	// A write error's text quotes the document, so only its code is given.
	message := cmp.Or(bsonx.Text(bsonx.Get(reply.Body, "errmsg")), "the write failed")
	return nil, fmt.Errorf("%s (error %d)", message, reply.Code)
}

func (c *Conn) finish(db string, command *bsonx.Builder) bsonx.Doc {
	if c.in.versioned {
		command.Add("apiVersion", bsonx.String("1"))
	}
	return command.Add("$db", bsonx.String(db)).Doc()
}

func named(command string) *bsonx.Builder { return new(bsonx.Builder).Add(command, bsonx.Int32(1)) }

// probe logs in, and learns what the deployment is.
func (t *Topology) probe(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, t.inner.GetServerSelectionTimeout())
	defer cancel()
	conn, err := t.Dial(ctx, 0)
	if err != nil {
		return err
	}
	defer conn.Close()
	// Any user may list databases, so this fails only for want of a login.
	listing, err := conn.Run(conn.finish("admin", named("listDatabases").Add("nameOnly", bsonx.Bool(true))), time.Time{})
	if err == nil && listing.Code == mongo.Unauthorized && t.from.options.Auth == nil {
		return fmt.Errorf("%s requires a login: put it in the URI, or in %s and %s", t.from.Name(), UserVariable, PasswordVariable)
	}
	var hello, build bsonx.Doc
	if err == nil {
		hello, err = conn.Do("admin", named("isMaster"))
	}
	if err == nil {
		build, err = conn.Do("admin", named("buildInfo"))
	}
	if err != nil {
		return fmt.Errorf("%s does not answer as MongoDB does: %w", t.from.Name(), err)
	}
	t.Version, t.Kind = bsonx.Text(bsonx.Get(build, "version")), Standalone
	said := mongo.ReadHello(hello)
	t.Sessions = said.Sessions
	if said.Role == mongo.Router {
		t.Kind = Sharded
	} else if said.ReplicaSet != "" {
		t.Kind = ReplicaSet
	}
	return nil
}

const (
	// sessionBatch is the most sessions that drivers name in one command.
	sessionBatch = 10_000
	// endingTime is how long a server gets for each step of ending sessions.
	endingTime = 5 * time.Second
)

// EndSessions stops the requests of some sessions, aborts their transactions,
// closes their cursors and lets them expire. Each lsid is a document. It goes
// to every server that was ever dialed, since a cursor lives on one mongos, and
// outlasts its member's time as the primary.
func (t *Topology) EndSessions(ctx context.Context, lsids []bsonx.Value) error {
	// Given no sessions, killSessions kills all of the user's.
	if len(lsids) == 0 || !t.Sessions {
		return nil
	}
	var addresses []string
	for address := range t.dialed.Range {
		addresses = append(addresses, address.(string))
	}
	slices.Sort(addresses)
	failures := make([]error, len(addresses))
	var servers sync.WaitGroup
	for i, address := range addresses {
		servers.Go(func() {
			if err := t.endSessionsOn(ctx, address, lsids); err != nil {
				failures[i] = fmt.Errorf("%s: %w", address, err)
			}
		})
	}
	servers.Wait()
	return errors.Join(failures...)
}

func (t *Topology) endSessionsOn(ctx context.Context, address string, lsids []bsonx.Value) error {
	if !t.answers(address) && errors.Is(t.from.Reach(ctx, address), syscall.ECONNREFUSED) {
		return nil // The process has ended, and its sessions' cursors and transactions with it.
	}
	conn, err := t.dial(ctx, atAddress(address), endingTime)
	if err != nil {
		return err
	}
	defer conn.Close()
	for batch := range slices.Chunk(lsids, sessionBatch) {
		// endSessions alone frees nothing until the server's next sweep, minutes later.
		for _, command := range []string{"killSessions", "endSessions"} {
			if _, err := conn.do("admin", new(bsonx.Builder).Add(command, bsonx.Array(batch...)), time.Now().Add(endingTime)); err != nil {
				return err
			}
		}
	}
	return nil
}
