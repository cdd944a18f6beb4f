package server

import (
	"cmp"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"net/url"
	"strconv"
	"time"

	"github.com/mongosleuth/mongosleuth/decode/wire"
	"github.com/mongosleuth/mongosleuth/server/internal/command"
	"github.com/mongosleuth/mongosleuth/server/internal/transport"
)

// The defaults of [ListenOptions].
const (
	DefaultReplicaSet     = "rs0"
	DefaultMaxConnections = 20_000
	DefaultStallTimeout   = time.Minute
)

// ErrExposed is the refusal to let anyone on the network in without a login.
var ErrExposed = errors.New("the address can be reached from other machines, and the server has no user")

// ListenOptions configures a [Listener]. The zero value serves a one-member
// replica set on a free loopback port.
type ListenOptions struct {
	// Address is host:port. Port 0 picks a free one.
	Address string
	// Advertise is the host:port at which clients are told to find the server,
	// where that is not the address that they reached it on.
	Advertise  string
	ReplicaSet string
	// Standalone makes the server no member of a replica set, and so one
	// without transactions, retryable writes and change streams.
	Standalone bool
	// TLS, if set, is required of every client.
	TLS *tls.Config
	// AllowAnonymous permits an address beyond loopback while there is no user.
	AllowAnonymous bool
	// MaxConnections is the number past which new ones are closed at once. If it
	// is zero, a small [Options.MaxMemory] lowers the default.
	MaxConnections int
	// StallTimeout is how long a client may pause before its first message,
	// within a message, or in reading a reply.
	StallTimeout time.Duration
	// DropReply, if it is n, has every nth write applied and its connection
	// closed instead of answered.
	DropReply int
	// Observe is given all traffic, one batch at a time, with the messages'
	// Raw set. Clients wait for it only if it falls far behind.
	Observe func([]wire.Event)
	// Warn is told why a connection was refused or closed. It may be called concurrently.
	Warn func(error)
}

// Listener serves a [Server] on a TCP port.
type Listener struct {
	transport *transport.Listener
	address   netip.AddrPort
	uri       string
}

// Listen starts to serve clients, and keeps TTL indexes and timeouts going
// until the listener is closed. Once a user exists, clients must log in.
func (s *Server) Listen(options ListenOptions) (*Listener, error) {
	address := cmp.Or(options.Address, "127.0.0.1:0")
	resolved, err := net.ResolveTCPAddr("tcp", address)
	if err != nil {
		return nil, fmt.Errorf("listening on %s: %w", address, err)
	}
	node := command.Node{Host: options.Advertise, LoginRequired: !resolved.IP.IsLoopback() && !options.AllowAnonymous}
	if node.LoginRequired && !s.HasUsers() {
		return nil, fmt.Errorf("listening on %s: %w", address, ErrExposed)
	}
	socket, err := net.ListenTCP("tcp", resolved)
	if err != nil {
		return nil, err
	}
	l := &Listener{address: socket.Addr().(*net.TCPAddr).AddrPort()}
	if !options.Standalone {
		node.SetName = cmp.Or(options.ReplicaSet, DefaultReplicaSet)
	}
	host, _, _ := net.SplitHostPort(address)
	if resolved.IP == nil || resolved.IP.IsUnspecified() {
		host = "127.0.0.1"
	} else if node.Host == "" {
		// A name is kept as it was given, since a certificate may be for it.
		node.Host = net.JoinHostPort(host, strconv.Itoa(int(l.address.Port())))
	}
	l.uri = uri(cmp.Or(node.Host, net.JoinHostPort(host, strconv.Itoa(int(l.address.Port())))), node.SetName, options.TLS != nil)
	if options.Warn == nil {
		options.Warn = func(error) {}
	}
	l.transport = transport.Serve(socket, transport.Config{
		Engine:         s.engine,
		Node:           node,
		TLS:            options.TLS,
		MaxConnections: cmp.Or(options.MaxConnections, s.defaultMaxConnections()),
		Stall:          cmp.Or(options.StallTimeout, DefaultStallTimeout),
		DropReply:      options.DropReply,
		Observe:        options.Observe,
		Warn:           options.Warn,
	})
	return l, nil
}

// defaultMaxConnections keeps what idle connections take to about half the memory limit.
func (s *Server) defaultMaxConnections() int {
	const bytesEach, least = 40_000, 1000
	if limit := s.engine.MaxMemory(); limit > 0 {
		return int(min(max(limit/bytesEach, least), DefaultMaxConnections))
	}
	return DefaultMaxConnections
}

func uri(host, setName string, secure bool) string {
	query := url.Values{}
	if setName != "" {
		query.Set("replicaSet", setName)
	}
	if secure {
		query.Set("tls", "true")
	}
	return (&url.URL{Scheme: "mongodb", Host: host, Path: "/", RawQuery: query.Encode()}).String()
}

// URI is the connection string for drivers. It holds no credentials.
func (l *Listener) URI() string { return l.uri }

// Addr is the address that is listened on.
func (l *Listener) Addr() netip.AddrPort { return l.address }

// Close ends every connection, and returns once the observer has had all
// events. The server keeps its data.
func (l *Listener) Close() error { return l.transport.Close() }
