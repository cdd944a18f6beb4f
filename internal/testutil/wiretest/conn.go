package wiretest

import (
	"cmp"
	"net/netip"
	"time"

	"github.com/mongosleuth/mongosleuth/decode/wire"
	"github.com/mongosleuth/mongosleuth/internal/bsonx"
)

// Conn is a connection of a [Script].
type Conn struct {
	*wire.Conn
	s *Script
	// Last is its latest exchange.
	Last                      *wire.Exchange
	pending, closing, untimed bool
}

// Connect opens a connection and shakes hands.
func (s *Script) Connect(client Client) *Conn {
	s.t.Helper()
	c := s.Dial(client)
	if !client.MidStream && !client.Encrypted {
		internal := ""
		if client.Internal {
			internal = `, "internalClient": {"maxWireVersion": 25}`
		}
		c.Send(`{"hello": 1, "client": {"application": {"name": %q}, "driver": {"name": "test", "version": "1.0"}}%s, "$db": "admin"}`, client.Application, internal)
		c.Reply("%s", cmp.Or(client.Hello, `{"isWritablePrimary": true}`))
	}
	return c
}

// Dial opens a connection and sends nothing.
func (s *Script) Dial(client Client) *Conn {
	s.conns++
	c := &Conn{s: s, untimed: client.Untimed, Conn: &wire.Conn{
		ID:     s.conns,
		Client: netip.AddrPortFrom(netip.MustParseAddr(cmp.Or(client.Address, DefaultAddress)), uint16(30000+s.conns%30000)),
		Server: netip.MustParseAddrPort(cmp.Or(client.Server, DefaultServer)),
		Start:  s.next(), Source: client.Source, MidStream: client.MidStream, Encrypted: client.Encrypted, Synthetic: client.Synthetic,
		Redacted: client.Redacted, Lifecycle: client.Untimed,
	}}
	s.open[c.ID] = c
	c.emit(wire.Event{Kind: wire.Opened, At: c.Start})
	return c
}

func (c *Conn) emit(event wire.Event) {
	event.Conn = c.Conn
	c.s.events = append(c.s.events, event)
}

// Send writes a request, which then awaits [Conn.Reply] or the end of the connection.
func (c *Conn) Send(format string, args ...any) *Conn {
	c.s.t.Helper()
	return c.send(0, Doc(c.s.t, format, args...))
}

// Post writes a request that asks for no reply.
func (c *Conn) Post(format string, args ...any) {
	c.s.t.Helper()
	c.send(wire.MoreToCome, Doc(c.s.t, format, args...)).finish(wire.NotAsked, c.Last.Request.At)
}

func (c *Conn) send(flags wire.Flags, body bsonx.Doc) *Conn {
	c.s.t.Helper()
	x := &wire.Exchange{Conn: c.Conn, Untimed: c.untimed}
	message := wire.AppendMsg(nil, int32(c.s.frame), 0, flags, withDefault(body, "$db", bsonx.String(DefaultDB)))
	if err := c.s.parser.Request(message, &x.Request); err != nil {
		c.s.t.Fatal(err)
	}
	x.Request.At = c.s.next()
	c.Last, c.pending = x, true
	c.emit(wire.Event{Kind: wire.Requested, At: x.Request.At, Exchange: x})
	return c
}

// Reply answers the pending request, with ok: 1 unless the document has its own.
// If none is pending, the reply is unrequested.
func (c *Conn) Reply(format string, args ...any) *Conn {
	c.s.t.Helper()
	x, ending := c.Last, wire.Answered
	var request *wire.Request
	if c.pending {
		request = &x.Request
	} else {
		x, ending = &wire.Exchange{Conn: c.Conn}, wire.Unrequested
	}
	body := withDefault(Doc(c.s.t, format, args...), "ok", bsonx.Double(1))
	if err := c.s.parser.Reply(wire.AppendMsg(nil, 0, x.Request.ID, 0, body), request, &x.Reply); err != nil {
		c.s.t.Fatal(err)
	}
	x.Reply.At, x.Late, c.Last = c.s.next(), c.closing, x
	c.finish(ending, x.Reply.At)
	return c
}

// Batch answers with a cursor and the documents, which are separated by commas.
func (c *Conn) Batch(cursor int64, format string, args ...any) *Conn {
	c.s.t.Helper()
	name := "firstBatch"
	if c.Last.Request.Command == "getMore" {
		name = "nextBatch"
	}
	return c.Reply(`{"cursor": {"id": {"$numberLong": "%d"}, %q: [`+format+`]}}`, append([]any{cursor, name}, args...)...)
}

// Fail answers with an error.
func (c *Conn) Fail(code int, text string) *Conn {
	c.s.t.Helper()
	return c.Reply(`{"ok": 0, "code": %d, "errmsg": %q}`, code, text)
}

func (c *Conn) finish(ending wire.Ending, at wire.Position) {
	c.Last.Ending, c.pending = ending, false
	c.emit(wire.Event{Kind: wire.Ended, At: at, Exchange: c.Last})
}

// Gap loses some of what one side sent, and with it the reply to a pending request.
func (c *Conn) Gap(side wire.Side) {
	at := c.s.next()
	c.emit(wire.Event{Kind: wire.Damaged, Side: side, At: at})
	if c.pending {
		c.finish(wire.Unknown, at)
	}
}

// Turn is a request and, after the time of split, its reply on an encrypted connection.
func (c *Conn) Turn(requestSize int, split wire.Split) *Conn {
	turn := &wire.Turn{Asked: c.s.next(), Ending: wire.Answered, RequestSize: requestSize, ReplySize: 100, Split: split}
	c.s.Wait(split.Total())
	turn.Replied = c.s.next()
	c.emit(wire.Event{Kind: wire.Turned, At: turn.Replied, Turn: turn})
	return c
}

// Trouble is a trouble that begins now, and is reported once it has lasted.
func (c *Conn) Trouble(t wire.Trouble, lasts time.Duration) *Conn {
	t.Began, t.Lasted = c.s.next(), lasts
	c.s.Wait(lasts)
	c.emit(wire.Event{Kind: wire.Troubled, At: c.s.next(), Trouble: &t})
	return c
}

// HalfClose sends one side's FIN. A reply may still follow.
func (c *Conn) HalfClose(by wire.Side) *Conn {
	if !c.closing {
		c.closing = true
		c.emit(wire.Event{Kind: wire.Closing, Side: by, At: c.s.next()})
	}
	return c
}

// Close ends the connection. A pending request is lost.
func (c *Conn) Close(by wire.Side) { c.HalfClose(by).end(wire.Lost) }

func (c *Conn) end(pending wire.Ending) {
	at := c.s.next()
	if c.pending {
		c.finish(pending, at)
	}
	delete(c.s.open, c.ID)
	c.emit(wire.Event{Kind: wire.Closed, At: at})
}

func withDefault(doc bsonx.Doc, name string, value bsonx.Value) bsonx.Doc {
	if bsonx.Has(doc, name) {
		return doc
	}
	return bsonx.End(bsonx.AppendField(doc[:len(doc)-1], name, value), 0)
}
