package record

import (
	"net/netip"
	"time"

	"github.com/mongosleuth/mongosleuth/capture"
	"github.com/mongosleuth/mongosleuth/decode/wire"
)

// Events writes events whose messages have their Raw bytes. It is not safe for concurrent use.
type Events struct {
	w       *capture.Writer
	conns   map[*wire.Conn]*eventConn
	omitted int64
}

type eventConn struct {
	flows
	closing bool
	// unproven is set on an encrypted connection before its first turn. Its close is held back, since
	// that may turn out to be a failure, which must be noted while the connection lasts.
	unproven bool
	held     *wire.Event
	// replyUnseen is set when the input could not tell whether a request was answered.
	replyUnseen bool
	// lastReply is the id of the latest reply that was written.
	lastReply int32
}

// NewEvents returns an Events that writes to w, which the caller closes.
func NewEvents(w *capture.Writer) *Events {
	return &Events{w: w, conns: map[*wire.Conn]*eventConn{}}
}

// Omitted counts the messages that were cut short or malformed, and became gaps.
func (e *Events) Omitted() int64 { return e.omitted }

// Write adds one event.
func (e *Events) Write(event wire.Event) {
	switch outlines := e.w.Redacts(); {
	case event.Kind == wire.Opened && (!event.Conn.Encrypted || outlines):
		e.open(event.Conn, event.At.Time)
	case event.Kind == wire.Troubled && event.Conn == nil && outlines:
		e.writeAttempt(event.Trouble)
	}
	conn := e.conns[event.Conn]
	if conn == nil {
		return
	}
	// Without a gap, a connection that goes on or closes would show the reply as lost.
	if conn.replyUnseen && (event.Kind == wire.Requested || event.Kind == wire.Closing || conn.closing) {
		conn.replyUnseen = false
		conn.sides[wire.Server].Skip(event.At.Time, wire.HeaderSize)
	}
	switch event.Kind {
	case wire.Requested:
		if event.Exchange.Untimed {
			conn.sides[wire.Client].NoteUntimed()
		}
		e.send(conn, wire.Client, &event.Exchange.Request.Message)
	case wire.Ended:
		if x := event.Exchange; x.Reply.Size > 0 {
			e.reply(conn, x)
		} else if x.Ending == wire.Unknown {
			conn.replyUnseen = true
		}
	case wire.Turned:
		conn.unproven = conn.unproven && event.Turn.Ending != wire.Answered
		conn.sendTurn(event.Turn)
	case wire.Troubled:
		conn.noteTrouble(event)
	case wire.Damaged:
		conn.sides[event.Side].Skip(event.At.Time, wire.HeaderSize)
	case wire.Closing:
		conn.closing = true
		if conn.unproven {
			conn.held = new(event)
		} else {
			conn.close(event.At.Time, event.Side, event.Reset)
		}
	case wire.Closed:
		if held := conn.held; held != nil {
			conn.close(held.At.Time, held.Side, held.Reset)
		}
		if conn.closing {
			conn.finish(event.At.Time)
		}
		delete(e.conns, event.Conn)
	}
}

// reply links a stream's reply to the one before it in the output, since those between may have been left out.
func (e *Events) reply(conn *eventConn, x *wire.Exchange) {
	m := x.Reply.Message
	if x.Continuation && !m.Partial && m.ResponseTo != x.Request.ID && m.ResponseTo != conn.lastReply {
		m.Raw = wire.Relink(m.Raw, conn.lastReply)
	}
	conn.lastReply = m.ID
	conn.sides[wire.Server].NoteSplit(x.Split)
	e.send(conn, wire.Server, &m)
}

func (e *Events) open(c *wire.Conn, at time.Time) {
	e.w.Inherit(c.Redacted)
	client, server := c.Client, c.Server
	if client.Port() == 0 && server.Port() == 0 { // A Unix socket has no ports, by which packets tell connections and their ends apart.
		const usual, ephemeral = 27017, 1 << 15
		client, server = netip.AddrPortFrom(client.Addr(), uint16(ephemeral+c.ID%ephemeral)), netip.AddrPortFrom(server.Addr(), usual)
	}
	conn := &eventConn{flows: openFlows(e.w, c.Start.Time, client, server, c.MidStream)}
	if c.Encrypted {
		conn.unproven = true
		conn.sendRecord(at, wire.Client, 0)
	}
	e.conns[c] = conn
}

func (e *Events) send(conn *eventConn, from wire.Side, m *wire.Message) {
	if !conn.send(m.At.Time, from, m.Raw) {
		e.omitted++
	}
}
