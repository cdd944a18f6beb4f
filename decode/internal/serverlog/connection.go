package serverlog

import (
	"fmt"
	"maps"
	"net/netip"
	"slices"
	"strings"
	"time"

	"github.com/tidwall/gjson"

	"github.com/mongosleuth/mongosleuth/capture"
	"github.com/mongosleuth/mongosleuth/decode/wire"
	"github.com/mongosleuth/mongosleuth/internal/bounded"
	"github.com/mongosleuth/mongosleuth/internal/mongo"
)

var tooManyConnections = fmt.Sprintf("a log shows over %d connections open at once, and the oldest were forgotten", capture.MaxConnections)

// connection is announced only once its client has spoken, so that probes of the port do not count.
type connection struct {
	wire.Conn
	member *member
	// peer is the other end of the socket: the client, or its load balancer.
	peer      netip.AddrPort
	announced bool
	// loggedIn is set after its first login, and repeating once the server has warned of another.
	loggedIn, repeating bool
	// statement is the command of the last slow statement of a write, until its whole command has come.
	statement    string
	statementEnd time.Time
}

// remote is the peer's address, which entries give under either of two names.
func (l *line) remote() netip.AddrPort {
	text := l.attr.Get("remote").Str
	if text == "" {
		text = l.attr.Get("client").Str
	}
	return wire.ParseAddress(text)
}

// client is the address that a load balancer has named, which only a connection's first and last entries give, or else the peer's.
func (l *line) client(peer netip.AddrPort) netip.AddrPort {
	const key = "sourceClient"
	if strings.Contains(l.attr.Raw, key[len("source"):]) && l.attr.Get(key).Str != "" { // A search is quicker from a rare letter.
		return wire.ParseAddress(l.attr.Get(key).Str)
	}
	return peer
}

func accept(l *line) {
	number := l.attr.Get("connectionId").Int()
	m := l.resolve(number)
	// The thread of a connection can write its first line before the listener does.
	if c := m.conns[number]; c != nil && c.MidStream && c.peer == l.remote() {
		return
	} else if c != nil {
		c.end(l.at, wire.Neither, false)
	}
	if number < m.accepted-maxOvertaken {
		m.clash(l)
	}
	m.add(l, number)
	m.accepted = number
}

const (
	// maxOvertaken is by how many numbers a connection may be logged late.
	maxOvertaken = 16
	// maxClashes is how many restarts a log may lack the lines of, each of which sets the numbers back once.
	maxClashes = 2
)

// clash notes that a connection's number does not fit the server's others.
func (m *member) clash(l *line) {
	if m.clashes++; m.clashes == maxClashes+1 {
		m.logs.sink.Tangled(l.at, "the entries of several servers are mixed, with nothing that tells them apart")
	}
}

func (m *member) add(l *line, number int64) *connection {
	if m.logs.open >= capture.MaxConnections {
		m.logs.sink.Overflowed(l.at, tooManyConnections)
		busiest := slices.MaxFunc(m.logs.members, func(a, b *member) int { return len(a.conns) - len(b.conns) })
		for _, old := range slices.Sorted(maps.Keys(busiest.conns))[:len(busiest.conns)/8] {
			busiest.conns[old].end(l.at, wire.Neither, false)
		}
	}
	peer := l.remote()
	c := &connection{member: m, peer: peer, Conn: wire.Conn{Client: l.client(peer), Server: m.address, Start: l.at, Source: wire.FromLog}}
	c.Log.Number = number
	m.conns[number], m.used = c, true
	m.logs.open++
	return c
}

// connection returns the one whose thread wrote the line, and announces it if need be.
func (l *line) connection() *connection {
	m := l.resolve(l.conn)
	c := m.conns[l.conn]
	if c == nil {
		c = m.add(l, l.conn)
		c.MidStream = true
	}
	if !c.announced {
		c.announced, c.Log.Client = true, clientOf(l.attr)
		c.emit(wire.Event{Kind: wire.Opened, At: l.at})
	}
	return c
}

// clientOf reads the handshake's document or else, from a slow query, the application's name.
func clientOf(attr gjson.Result) mongo.ClientInfo {
	var client mongo.ClientInfo
	attr.ForEach(func(key, value gjson.Result) bool {
		switch key.Str {
		case "appName":
			client.Application = bounded.Clip(value.Str)
		case "doc":
			driver := value.Get("driver")
			client.Application = bounded.Clip(value.Get("application.name").Str)
			client.Driver, client.DriverVersion = bounded.Clip(driver.Get("name").Str), bounded.Clip(driver.Get("version").Str)
		}
		return client == mongo.ClientInfo{}
	})
	return client
}

func describe(l *line) {
	if l.conn != 0 {
		l.connection()
	}
}

func end(l *line) {
	number := l.attr.Get("connectionId").Int()
	m := l.resolve(number)
	side := wire.Neither // the line does not say who closed
	if m.used = true; m.stopping {
		side = wire.Server
	}
	if c := m.conns[number]; c != nil {
		if c.peer.IsValid() && c.peer != l.remote() {
			m.clash(l)
		}
		c.end(l.at, side, true)
	}
}

// endAll closes every connection, as the server does when it dies. With Neither, they are only forgotten.
func (m *member) endAll(at wire.Position, side wire.Side) {
	for _, number := range slices.Sorted(maps.Keys(m.conns)) {
		m.conns[number].end(at, side, side != wire.Neither)
	}
}

func (c *connection) end(at wire.Position, side wire.Side, seen bool) {
	c.member.logs.release()
	delete(c.member.conns, c.Log.Number)
	c.member.logs.open--
	if c.announced && seen {
		c.emit(wire.Event{Kind: wire.Closing, Side: side, At: at})
	}
	if c.announced {
		c.emit(wire.Event{Kind: wire.Closed, At: at})
	}
}

func (c *connection) emit(e wire.Event) {
	e.Conn = &c.Conn
	c.member.logs.sink.Emit(e)
}

// exchange returns one that was answered at a line, for the caller to adjust and send.
func (c *connection) exchange(at wire.Position, request, reply []byte) *wire.Exchange {
	x := &wire.Exchange{Conn: &c.Conn, Ending: wire.Answered}
	x.Request.At, x.Reply.At = at, at
	if c.member.logs.parser.Bodies(request, reply, x) != nil {
		return nil
	}
	return x
}

func (c *connection) send(x *wire.Exchange) {
	c.emit(wire.Event{Kind: wire.Requested, At: x.Reply.At, Exchange: x})
	c.emit(wire.Event{Kind: wire.Ended, At: x.Reply.At, Exchange: x})
}
