package transport

import (
	"net/netip"
	"time"

	"github.com/mongosleuth/mongosleuth/analyze/internal/rule"
	"github.com/mongosleuth/mongosleuth/history"
)

// MaxHosts bounds the client addresses that are remembered, and likewise the paths.
const MaxHosts = 4096

// Path is the way between a client's address and a server. The network treats all its connections alike.
type Path struct {
	Client netip.Addr
	Server netip.AddrPort
}

// PathOf returns the path of a connection, which may be a stand-in.
func PathOf(conn *history.Conn) Path { return Path{conn.Wire().Client.Addr(), conn.Server().Address()} }

// Where groups by a connection's path. [Transport.Named] adds the application to it.
func Where(conn *history.Conn) rule.Where {
	return rule.Where{Client: conn.Wire().Client.Addr()}.To(conn)
}

// host is what the connections from one address have said of themselves.
type host struct {
	application, driver string
	// mixed is set once they have named several applications.
	mixed bool
	// member is set by a connection from a server, and client by any other that names a driver.
	member, client bool
}

func (t *Transport) identified(conn *history.Conn) {
	c := conn.Client()
	h := t.hosts.Ensure(c.Address(), func() *host { return new(host) })
	switch {
	case conn.Internal():
		h.member = true
	case c.Driver() == "":
	case !h.client:
		h.client, h.application, h.driver = true, c.Application(), c.Driver()
	case h.application != c.Application():
		h.mixed = true
	}
	if !conn.Wire().MidStream {
		t.reached.Put(PathOf(conn), conn.Start().Time)
	}
}

// Known reports whether an address has had a connection that carried a request.
func (t *Transport) Known(client netip.Addr) bool { return t.hosts.Peek(client) != nil }

// Internal reports whether a connection is between servers. One that has not said so is judged by the others from its address.
func (t *Transport) Internal(conn *history.Conn) bool {
	h := t.hosts.Peek(conn.Wire().Client.Addr())
	return conn.Internal() || conn.Client().Driver() == "" && h != nil && h.member && !h.client
}

// RunsServer reports whether a server has connected from an address.
func (t *Transport) RunsServer(client netip.Addr) bool {
	h := t.hosts.Peek(client)
	return h != nil && h.member
}

// Named adds the application that runs at the client's address, if there is only one.
func (t *Transport) Named(w rule.Where) rule.Where {
	if h := t.hosts.Peek(w.Client); h != nil && !h.mixed {
		w.Application, w.Driver = h.application, h.driver
	}
	return w
}

// Reached is when the latest new connection got through on a path, or zero.
func (t *Transport) Reached(path Path) time.Time { return t.reached.Peek(path) }
