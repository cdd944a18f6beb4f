package deployment

import (
	"context"
	"fmt"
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
	message := bsonx.Text(bsonx.Get(reply.Body, "errmsg"))
	if message == "" {
		// A write error's text quotes the document, so only its code is given.
		message = "the write failed"
	}
	return nil, fmt.Errorf("%s (error %d)", message, reply.Code)
}

func (c *Conn) finish(db string, command *bsonx.Builder) bsonx.Doc {
	if c.versioned {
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
