package listing

import (
	"time"

	"github.com/mongosleuth/mongosleuth/capture"
	"github.com/mongosleuth/mongosleuth/decode/wire"
	"github.com/mongosleuth/mongosleuth/history"
	"github.com/mongosleuth/mongosleuth/internal/bsonx"
	"github.com/mongosleuth/mongosleuth/internal/mongo"
)

// carry is what a cut holds beside the operations that its filter picks, so that those can be understood:
// the handshake of each connection, the request of each stream, and what was under way when the window began.
type carry struct {
	filter *Filter
	// outlines is set for a redacted cut, which also takes turns of TLS and troubles.
	outlines bool
	// conns need their handshakes, and ops are needed themselves. Both are nil if the input could not be read ahead.
	conns map[uint64]bool
	ops   map[requestKey]bool
	// unnamed are the connections whose handshake the input lacks, though the whole of it shows their client.
	unnamed []*history.Conn

	// window is what the cut declares. It is known once begun is set.
	window capture.Window
	begun  bool
}

// takes reports whether an operation that ended at a time, and that the filter did not pick, is written all the same.
func (c *carry) takes(op *history.Op, ended time.Time) bool {
	f, asked := c.filter, start(op.Exchange()).Time
	switch {
	case f.Selection.Early(asked) && !f.Selection.Early(ended) && f.timeless(op):
		return true
	case c.conns != nil:
		return c.ops[carryKey(op)] || c.conns[op.Conn().ID()] && shakesHands(op)
	}
	return (shakesHands(op) || beginsStream(op)) && f.conn(op.Conn()) && !f.late(asked)
}

// shakesHands reports whether an operation is its connection's first hello or a step of its first login.
func shakesHands(op *history.Op) bool { return op.Login().First || namesClient(op) }

func namesClient(op *history.Op) bool {
	return op.Command().Has(mongo.Greets) && op.Conn().Requests() == 1 && !op.Continuation() && bsonx.Has(op.Request().Body, "client")
}

func beginsStream(op *history.Op) bool {
	return hasRequest(op.Exchange()) && op.Reply().Flags&wire.MoreToCome != 0
}

// carryKey is [keyOf], but tells apart the replies that have no request of their own.
func carryKey(op *history.Op) requestKey {
	if hasRequest(op.Exchange()) {
		return keyOf(op)
	}
	return requestKey{op.Conn().ID(), op.Reply().At.Frame, op.Reply().ID}
}

// beginCut settles the window, given the start of the input. Ahead of everything
// else, it gives each unnamed connection a hello that names its client and asks for no reply.
func (p *Picker) beginCut(inputStart time.Time) {
	c, chosen := p.carry, p.filter.Selection
	if since, ok := chosen.Since.Time(); ok && since.After(inputStart) {
		c.window.Since = since
	} else if ok || len(c.unnamed) > 0 {
		c.window.Since = inputStart
	}
	if until, ok := chosen.Until.Time(); ok {
		c.window.Until = until
	}
	c.begun, p.introduced = true, map[uint64]*wire.Conn{}
	at := wire.Position{Time: inputStart}
	for _, conn := range c.unnamed {
		if conn.Start().Time.Before(at.Time) { // The input is a cut itself.
			at.Time = conn.Start().Time
		}
	}
	at.Time = at.Time.Add(-time.Microsecond)
	for _, conn := range c.unnamed {
		shown := *conn.Wire()
		shown.Start, p.introduced[conn.ID()] = at, &shown
		x := &wire.Exchange{Conn: &shown, Ending: wire.NotAsked}
		x.Request.At, x.Request.Raw = at, wire.AppendMsg(nil, 0, 0, wire.MoreToCome, helloOf(conn.Owner()))
		p.emit(Picked{Event: wire.Event{Kind: wire.Opened, At: at, Conn: &shown}})
		p.emit(Picked{Event: wire.Event{Kind: wire.Requested, At: at, Conn: &shown, Exchange: x}})
	}
}

func helloOf(c *history.Client) bsonx.Doc {
	client := new(bsonx.Builder).Add("driver", new(bsonx.Builder).Add("name", bsonx.String(c.Driver())).Add("version", bsonx.String(c.DriverVersion())).Document())
	if c.Application() != "" {
		client.Add("application", bsonx.Object("name", bsonx.String(c.Application())))
	}
	return new(bsonx.Builder).Add("hello", bsonx.Int32(1)).Add("client", client.Document()).Add("$db", bsonx.String("admin")).Document().Data
}
