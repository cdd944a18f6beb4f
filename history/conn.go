package history

import (
	"net/netip"
	"time"

	"github.com/mongosleuth/mongosleuth/decode/wire"
	"github.com/mongosleuth/mongosleuth/internal/bounded"
	"github.com/mongosleuth/mongosleuth/internal/bsonx"
	"github.com/mongosleuth/mongosleuth/internal/mongo"
)

// Conn is a connection between a client and a server.
type Conn struct {
	wire   *wire.Conn
	client *Client
	server *Server
	slot   int

	// presumed is set on a stand-in from an address that has just one named client.
	presumed *Client
	// older is nil unless the connection is nameless. worked is set once it has carried a session.
	older  *kin
	worked bool

	internal, monitor bool
	requests          int64
	close             *Close
	logins            logins
	// calls holds the requests that await their replies, oldest first. Few clients send more than one at a time.
	calls []*Call
	// streaming is the cursor that the next reply of an exhaust stream would continue.
	streaming *Cursor
}

// Close is the beginning of a connection's end.
type Close struct {
	At    wire.Position
	By    wire.Side
	Reset bool
}

// Wire is the connection as its source describes it.
func (c *Conn) Wire() *wire.Conn { return c.wire }

// ID is the connection's number in reports.
func (c *Conn) ID() uint64 { return c.wire.ID }

// Slot is a small number that no other open connection has, by which to keep state in a slice.
// It is -1 once the connection is [Closed], and may be read only on the goroutine that feeds the history.
func (c *Conn) Slot() int { return c.slot }

// Start is where the connection was first seen.
func (c *Conn) Start() wire.Position { return c.wire.Start }

// Logged reports whether the connection is known from a server log.
func (c *Conn) Logged() bool { return c.wire.Logged() }

// Client is nil until the connection is [Identified], and then never changes. To name a client, use [Conn.Owner].
func (c *Conn) Client() *Client { return c.client }

// Server is the other end.
func (c *Conn) Server() *Server { return c.server }

// Internal reports whether the client has so far shown itself to be a server too: a mongos, or a member of the same set.
func (c *Conn) Internal() bool { return c.internal }

// Monitor reports whether a driver has so far used the connection to stream hello replies.
func (c *Conn) Monitor() bool { return c.monitor }

// Requests counts the calls so far.
func (c *Conn) Requests() int64 { return c.requests }

// InFlight is the latest call that awaits its reply, or nil.
func (c *Conn) InFlight() *Call {
	if len(c.calls) == 0 {
		return nil
	}
	return c.calls[len(c.calls)-1]
}

// Closing reports whether either side has so far begun to close.
func (c *Conn) Closing() bool { return c.close != nil }

// Close is zero unless the connection is [Conn.Closing].
func (c *Conn) Close() Close {
	if c.close == nil {
		return Close{}
	}
	return *c.close
}

// Seen returns a position on this connection.
func (c *Conn) Seen(at wire.Position) Sighting { return Sighting{at, c} }

// Client is one application and driver at one address. Behind NAT, or on a
// host with several instances, that is more than one process.
type Client struct {
	key           clientKey
	driverVersion string
	started       time.Time
	connections   int

	host               *host
	kin                kin
	internal, monitors bool
	// newcomer is set if it seems to have started during the input, and old if sessions prove that it did not.
	newcomer, old bool
}

type clientKey struct {
	address             netip.Addr
	application, driver string
}

// Address is where the client connects from.
func (c *Client) Address() netip.Addr { return c.key.address }

// Application is the name that its handshakes give, if any.
func (c *Client) Application() string { return c.key.application }

// Driver is empty for connections whose handshake was not seen.
func (c *Client) Driver() string { return c.key.driver }

// DriverVersion is the version that its first handshake gave.
func (c *Client) DriverVersion() string { return c.driverVersion }

// Started is the latest time that it went from no connection to one.
func (c *Client) Started() time.Time { return c.started }

// Same reports whether two clients can be one process. A connection older
// than the input has no names, and may belong to any client at its address.
func (c *Client) Same(other *Client) bool {
	return c.key == other.key || c.Address() == other.Address() && (c.Driver() == "" || other.Driver() == "")
}

func (h *History) open(raw *wire.Conn) *Conn {
	conn := &Conn{wire: raw, server: h.server(raw.Server), slot: len(h.conns)}
	if last := len(h.freeSlots) - 1; last >= 0 {
		conn.slot, h.freeSlots = h.freeSlots[last], h.freeSlots[:last]
	}
	h.conns[raw.ID] = conn
	h.emit(Event{Kind: Opened, Conn: conn})
	if raw.Encrypted || raw.Logged() {
		h.identify(conn, raw.Log.Client)
	}
	return conn
}

// identifyBy settles whose connection this is from its first request, since only a first hello may describe its client.
func (h *History) identifyBy(conn *Conn, first *Call) {
	var info mongo.ClientInfo
	if first.command.Has(mongo.Greets) {
		body := first.Request().Body
		info = mongo.ReadClientInfo(bsonx.Nested(bsonx.Get(body, "client")))
		conn.internal = bsonx.Get(body, "internalClient").Type != bsonx.TypeMissing
	}
	h.identify(conn, info)
}

func (h *History) identify(conn *Conn, info mongo.ClientInfo) {
	if conn.wire.MidStream && info.Driver == "" && (!conn.wire.Encrypted || conn.Logged()) {
		info = h.recall(conn, info)
	}
	conn.internal = conn.internal || isMember(info)
	key := clientKey{conn.wire.Client.Addr(), bounded.Clip(info.Application), bounded.Clip(info.Driver)}
	client := h.clients.Ensure(key, func() *Client { return h.newClient(key, bounded.Clip(info.DriverVersion), conn.internal) })
	if conn.close == nil {
		client.connections++
	}
	if client.connections <= 1 {
		client.started = conn.Start().Time
	}
	conn.client = client
	h.emit(Event{Kind: Identified, Conn: conn})
}

func (h *History) damage(conn *Conn, side wire.Side) {
	if side != wire.Server {
		conn.logins.users = nil // The lost bytes may have held a logout.
	}
	h.emit(Event{Kind: Damaged, Conn: conn, Side: side})
}

func (h *History) closing(conn *Conn, event *wire.Event) {
	if conn.close != nil {
		return
	}
	conn.close = &Close{At: event.At, By: event.Side, Reset: event.Reset}
	if conn.client != nil {
		conn.client.connections--
		conn.noteCut()
	}
	if call := conn.InFlight(); call != nil && call.cursor != nil {
		call.cursor.reading = false
	}
	h.emit(Event{Kind: Closing, Conn: conn})
}

func (h *History) close(conn *Conn) {
	delete(h.conns, conn.ID())
	conn.calls, conn.streaming = nil, nil
	if conn.client != nil && conn.close == nil {
		conn.client.connections--
	}
	h.emit(Event{Kind: Closed, Conn: conn})
	h.freeSlots, conn.slot = append(h.freeSlots, conn.slot), -1
}
