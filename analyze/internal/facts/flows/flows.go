// Package flows sorts operations into flows. A flow is what one client asks of one
// server in one namespace with one shape, so its operations should fare alike.
package flows

import (
	"github.com/cespare/xxhash/v2"

	"github.com/mongosleuth/mongosleuth/analyze/internal/rule"
	"github.com/mongosleuth/mongosleuth/history"
	"github.com/mongosleuth/mongosleuth/internal/bsonx"
	"github.com/mongosleuth/mongosleuth/internal/shape"
)

// Fact works out each operation's shape and flow once, when it is first asked for.
var Fact = &rule.Fact[*Flows]{Name: "flows", Start: start}

// Key is the hash of a flow.
type Key uint64

// Flows is the state of [Fact]. Its zero value gives only shapes.
type Flows struct {
	// paths holds the hash of each connection's client and server.
	paths *rule.PerConn[Key]
	// shape and key are those of call.
	call  *history.Call
	shape []byte
	key   Key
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
	if call == f.call {
		return f.shape
	}
	f.call, f.key = call, 0
	if r := call.Request(); r.Partial {
		f.shape = append(append(f.shape[:0], r.Command...), shape.CutShort...)
	} else {
		f.shape = shape.Append(f.shape[:0], r.Command, r.Body)
	}
	return f.shape
}

// Of is the flow of a request on a connection that is still open.
func (f *Flows) Of(call *history.Call) Key {
	f.Shape(call)
	if f.key == 0 {
		f.key = f.on(f.Path(call.Conn()), call)
	}
	return f.key
}

// Nameless is the flow that a request would be of on a connection whose handshake was not seen.
func (f *Flows) Nameless(call *history.Call) Key { return f.on(pathOf(call.Conn(), ""), call) }

func (f *Flows) on(path Key, call *history.Call) Key {
	return path.With(call.Namespace().Hash()).With(xxhash.Sum64(f.Shape(call)))
}

// Path is the key of all that a connection's client asks of its server.
func (f *Flows) Path(conn *history.Conn) Key { return *f.paths.Of(conn) }

// With narrows a flow by one more trait.
func (k Key) With(trait uint64) Key { return Key(bsonx.Mix(uint64(k), trait)) }
