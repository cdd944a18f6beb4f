// Package flows sorts operations into flows. A flow is what one client asks of one
// server in one namespace with one shape, so its operations should fare alike.
package flows

import (
	"github.com/mongosleuth/mongosleuth/analyze/internal/rule"
	"github.com/mongosleuth/mongosleuth/history"
	"github.com/mongosleuth/mongosleuth/internal/bsonx"
)

// Fact gives each operation its flow.
var Fact = &rule.Fact[*Flows]{Name: "flows", Start: start}

// Key is the hash of a flow.
type Key uint64

// Flows is the state of [Fact].
type Flows struct {
	// paths holds the hash of each connection's client and server.
	paths *rule.PerConn[Key]
	shape []byte
}

func start(p *rule.Pass) *Flows {
	f := &Flows{paths: rule.NewPerConn[Key](p)}
	rule.On(p, rule.Identified, func(conn *history.Conn) { *f.paths.Of(conn) = pathOf(conn, conn.Client().Application()) })
	return f
}

func pathOf(conn *history.Conn, application string) Key {
	return Key(bsonx.HashText(conn.Client().Address().String() + " " + conn.Server().Name() + " " + application))
}

// Shape is a request's shape as it spells it, which is not for showing before [rule.Settings.Generalize].
// It lasts until another request is asked about.
func (f *Flows) Shape(call *history.Call) []byte {
	f.shape = call.AppendShape(f.shape[:0])
	return f.shape
}

// Of is the flow of a request on a connection that is still open.
func (f *Flows) Of(call *history.Call) Key { return f.Path(call.Conn()).With(call.Form()) }

// Nameless is the flow that a request would be of on a connection whose handshake was not seen.
func (f *Flows) Nameless(call *history.Call) Key { return pathOf(call.Conn(), "").With(call.Form()) }

// Path is the key of all that a connection's client asks of its server.
func (f *Flows) Path(conn *history.Conn) Key { return *f.paths.Of(conn) }

// With narrows a flow by one more trait.
func (k Key) With(trait uint64) Key { return Key(bsonx.Mix(uint64(k), trait)) }
