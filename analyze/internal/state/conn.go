package state

import (
	"fmt"
	"net/netip"
	"strings"
	"time"

	"github.com/mongosleuth/mongosleuth/decode/wire"
	"github.com/mongosleuth/mongosleuth/internal/bsonx"
	"github.com/mongosleuth/mongosleuth/internal/mongo"
)

// demandWindow is how soon after its handshake a connection must be put to
// work to count as opened for that work. It allows for a long round trip.
const demandWindow = 250 * time.Millisecond

// Conn is a connection, with what its traffic has shown.
type Conn struct {
	*wire.Conn
	// Owner is nil until [Observer.Opened].
	Owner *Client
	Peer  *Server

	// InFlight is the request that awaits its reply. Only its Request may be read.
	InFlight *wire.Exchange
	Requests int64
	// Previous is the kind of the exchange before the one that observers are being told of.
	Previous Kind
	// LastWork is when the latest request that was no handshake, heartbeat or login was made or answered.
	LastWork time.Time
	// Close is set once either side has begun to close.
	Close *Close

	// Internal is set between the members of a deployment.
	Internal bool
	// Monitor is set on a connection that streams hello replies.
	Monitor bool
	// OnDemand is set when the connection was opened for a waiting request, not to fill a pool.
	OnDemand bool
	// Refused is set when the server failed its handshake, heartbeat or login.
	Refused bool
	// Answered is set once a request has been seen with its reply.
	Answered bool
	// Damaged is set once any of its messages was lost or cut by the capture.
	Damaged bool

	logins            logins
	restoring         *Deployment
	lastReply         time.Time
	unpaired          int
	selected, counted bool
}

// Close is the beginning of a connection's end.
type Close struct {
	At    wire.Position
	By    wire.Side
	Reset bool
}

// Client is one application and driver at one address. Behind NAT, or on a
// host with several instances, that is more than one process.
type Client struct {
	clientKey
	DriverVersion string
	// Started is when it last went from no connection to one.
	Started time.Time
	Activity
	connected int
}

type clientKey struct {
	Address             netip.Addr
	Application, Driver string
}

// Same reports whether two clients can be one process. A connection older
// than the input has no names, and may belong to any client at its address.
func (c *Client) Same(other *Client) bool {
	return c.clientKey == other.clientKey || c.Address == other.Address && (c.Driver == "" || other.Driver == "")
}

// Activity counts the selected traffic of a client or a server.
type Activity struct {
	Connections, NewConnections, PeakConnections int64
	Operations, Errors                           int64
	Logins, FailedLogins                         int64
	open                                         int64
}

// Seen returns a position on this connection.
func (c *Conn) Seen(at wire.Position) Sighting { return Sighting{at, c} }

// Place names a position of the connection's input, as "frame 12" or "line 12".
func (c *Conn) Place(at wire.Position) string {
	if c.Logged() {
		return fmt.Sprint("line ", at.Frame)
	}
	return fmt.Sprint("frame ", at.Frame)
}

func (s *State) open(raw *wire.Conn) *Conn {
	conn := &Conn{Conn: raw, Peer: s.server(raw.Server)}
	s.conns[raw.ID] = conn
	s.Coverage.countConn(raw)
	conn.Peer.connect(raw.Start.Time)
	if raw.Encrypted {
		conn.Peer.encrypted++
	}
	if raw.Encrypted || raw.Logged() {
		s.identify(conn, nil)
	}
	return conn
}

// identify settles whose connection this is, from its first request if there is one.
func (s *State) identify(conn *Conn, first *wire.Request) {
	info := conn.Log.Client
	if first != nil && first.IsHello() {
		info, _ = mongo.ClientOf(first.Command, first.Body)
		conn.Internal = bsonx.Get(first.Body, "internalClient").Type != bsonx.TypeMissing
	}
	conn.Internal = conn.Internal || strings.HasPrefix(info.Driver, "NetworkInterface")
	key := clientKey{conn.Client.Addr(), Clip(info.Application), Clip(info.Driver)}
	if conn.Owner = s.Clients.Get(key); conn.Owner == nil {
		conn.Owner = &Client{clientKey: key, DriverVersion: Clip(info.DriverVersion)}
		s.Clients.Put(key, conn.Owner)
	}
	if conn.Owner.connected++; conn.Owner.connected == 1 {
		conn.Owner.Started = conn.Start.Time
	}
	conn.selected = s.Selection.Conn(conn.Client, conn.Server, info.Application)
	if s.Selected(conn.Start.Time, conn, nil) {
		s.countConn(conn)
	}
	for _, o := range s.observersOf(conn) {
		o.Opened(conn)
	}
}

func (s *State) countConn(conn *Conn) {
	conn.counted = true
	isNew := !conn.MidStream && !conn.Continued && s.Selection.Time(conn.Start.Time)
	for _, a := range conn.activities() {
		if !conn.Continued {
			a.Connections++
		}
		a.open++
		a.PeakConnections = max(a.PeakConnections, a.open)
		if isNew {
			a.NewConnections++
		}
	}
}

func (c *Conn) uncount() {
	c.Owner.connected--
	if c.counted {
		for _, a := range c.activities() {
			a.open--
		}
	}
}

func (c *Conn) activities() [2]*Activity { return [2]*Activity{&c.Owner.Activity, &c.Peer.Activity} }

func (s *State) request(conn *Conn, x *wire.Exchange) {
	request := &x.Request
	if conn.Owner == nil {
		s.identify(conn, request)
	}
	conn.InFlight = x
	conn.Requests++
	switch kind := KindOf(request.Command); {
	case kind == Hello:
		conn.Monitor = conn.Monitor || request.Awaited
		return
	case kind == Cleanup:
		s.requestCleanup(conn, request)
		return
	case kind.Housekeeping():
		return
	case conn.Logged():
		return // the few slow operations do not show how the connection is used
	case kind == GetMore:
		s.requestMore(conn, request)
	case kind == CreateIndexes:
		conn.Peer.Deployment().building = Incident{Kind: IndexBuild, At: conn.Seen(request.At), Namespace: Clip(request.Namespace())}
	}
	if conn.LastWork.IsZero() {
		conn.OnDemand = request.At.Time.Sub(conn.lastReply) < demandWindow && conn.logins.onlyHandshakes(conn.Requests-1)
	}
	conn.LastWork = request.At.Time
}

func (s *State) closing(conn *Conn, event *wire.Event) {
	if conn.Close != nil {
		return
	}
	conn.Close = &Close{At: event.At, By: event.Side, Reset: event.Reset}
	conn.Peer.disconnect()
	if conn.Owner == nil {
		return
	}
	conn.uncount()
	if conn.restoring != nil {
		conn.restoring.restorers--
	}
	if x := conn.InFlight; x != nil && KindOf(x.Request.Command) == GetMore {
		s.interruptMore(conn, &x.Request)
	}
	for _, o := range s.observersOf(conn) {
		o.Closing(conn)
	}
}

func (s *State) close(conn *Conn) {
	delete(s.conns, conn.ID)
	conn.InFlight = nil
	if conn.Close == nil {
		conn.Peer.disconnect()
	}
	if conn.Encrypted {
		conn.Peer.encrypted--
		conn.Peer.encryptedUntil = s.Now
	}
	if conn.Owner == nil {
		return
	}
	if conn.Close == nil {
		conn.uncount()
	}
	if conn.selected && !s.Selection.All() {
		s.closedSelected.Put(conn.ID, true)
	}
	for _, o := range s.observersOf(conn) {
		o.Closed(conn)
	}
}

// maxName is above the longest name that MongoDB accepts for an application or a namespace.
const maxName = 256

// Clip copies a captured name, cut to a length that a table can afford.
func Clip(name string) string { return strings.Clone(name[:min(len(name), maxName)]) }
