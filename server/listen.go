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
	"strings"
	"time"

	"github.com/mongosleuth/mongosleuth/decode/wire"
	"github.com/mongosleuth/mongosleuth/server/internal/command"
	"github.com/mongosleuth/mongosleuth/server/internal/transport"
	"github.com/mongosleuth/mongosleuth/server/rehearsal"
)

// The defaults of [ListenOptions].
const (
	DefaultReplicaSet     = "rs0"
	DefaultMaxConnections = 20_000
	DefaultStallTimeout   = time.Minute
)

// ErrExposed is the refusal to let anyone on the network in without a login.
var ErrExposed = errors.New("the address can be reached from other machines, and the server has no user")

// ListenOptions configures a [Listener]. The zero value serves a
// replica set on free loopback ports.
type ListenOptions struct {
	// Address is the first member's host:port, and the others take the next ports. Port 0 picks free ones.
	Address string
	// Advertise is the host:port at which clients are told to find the server,
	// where that is not the address that they reached it on. Further members take the next ports.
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
	// Rehearse are the faults to stage. Seed picks from their ranges, and among the members.
	Rehearse []rehearsal.Plan
	Seed     uint64
	// Staged is told of each fault as it begins.
	Staged func(rehearsal.Event)
	// Observe is given all traffic, one batch at a time, with the messages'
	// Raw set. Clients wait for it only if it falls far behind.
	Observe func([]wire.Event)
	// Warn is told why a connection was refused or closed. It may be called concurrently.
	Warn func(error)
}

// Listener serves a [Server], with a TCP port for each member.
type Listener struct {
	transport *transport.Listener
	addresses []netip.AddrPort
	hosts     []string
	uri       string
	stage     *stage
}

// Listen starts to serve clients, and keeps TTL indexes and timeouts going
// until the listener is closed. Once a user exists, clients must log in.
func (s *Server) Listen(options ListenOptions) (*Listener, error) {
	address, members := cmp.Or(options.Address, "127.0.0.1:0"), s.Members()
	if options.Standalone && (members > 1 || len(options.Rehearse) > 0) {
		return nil, errors.New("a standalone server has one member, and stages no faults")
	}
	if err := s.checkPlans(options.Rehearse...); err != nil {
		return nil, err
	}
	resolved, err := net.ResolveTCPAddr("tcp", address)
	if err != nil {
		return nil, fmt.Errorf("listening on %s: %w", address, err)
	}
	node := command.Node{LoginRequired: !resolved.IP.IsLoopback() && !options.AllowAnonymous}
	if node.LoginRequired && !s.HasUsers() {
		return nil, fmt.Errorf("listening on %s: %w", address, ErrExposed)
	}
	if node.Hosts, err = advertised(options.Advertise, members); err != nil {
		return nil, err
	}
	sockets, err := listen(*resolved, members)
	if err != nil {
		return nil, err
	}
	if !options.Standalone {
		node.SetName = cmp.Or(options.ReplicaSet, DefaultReplicaSet)
	}
	l := &Listener{hosts: node.Hosts}
	for _, socket := range sockets {
		l.addresses = append(l.addresses, socket.Addr().(*net.TCPAddr).AddrPort())
	}
	switch host, _, _ := net.SplitHostPort(address); {
	case node.Hosts != nil:
	case resolved.IP == nil || resolved.IP.IsUnspecified():
		l.hosts = l.portsAt("127.0.0.1")
	default:
		// A name is kept as it was given, since a certificate may be for it.
		l.hosts = l.portsAt(host)
		node.Hosts = l.hosts
	}
	l.uri = uri(l.hosts, node.SetName, options.TLS != nil)
	if options.Warn == nil {
		options.Warn = func(error) {}
	}
	// No write goes uncounted, and no fault strikes before the ports are there.
	l.stage = newStage(s, l, options)
	l.stage.starting.Lock()
	defer l.stage.starting.Unlock()
	l.stage.add(options.Rehearse...)
	l.transport = transport.Serve(sockets, transport.Config{
		Set:            s.set,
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

// listen opens a socket for each member.
func listen(address net.TCPAddr, members int) (sockets []*net.TCPListener, err error) {
	for range members {
		socket, err := net.ListenTCP("tcp", &address)
		if err != nil {
			for _, opened := range sockets {
				opened.Close()
			}
			return nil, err
		}
		if sockets = append(sockets, socket); address.Port != 0 {
			address.Port++
		}
	}
	return sockets, nil
}

// portsAt returns each member's port with a host.
func (l *Listener) portsAt(host string) (hosts []string) {
	for _, address := range l.addresses {
		hosts = append(hosts, net.JoinHostPort(host, strconv.Itoa(int(address.Port()))))
	}
	return hosts
}

// advertised returns the address of each member, given that of the first, or nil if that is empty.
func advertised(first string, members int) (hosts []string, err error) {
	if first == "" {
		return nil, nil
	}
	host, port, _ := net.SplitHostPort(first)
	number, err := strconv.Atoi(port)
	if err != nil && members > 1 {
		return nil, fmt.Errorf("the address to advertise, %s, needs a port, from which those of the other members follow", first)
	}
	for hosts = []string{first}; len(hosts) < members; {
		hosts = append(hosts, net.JoinHostPort(host, strconv.Itoa(number+len(hosts))))
	}
	return hosts, nil
}

// defaultMaxConnections keeps what idle connections take to about half the memory limit.
func (s *Server) defaultMaxConnections() int {
	const bytesEach, least = 40_000, 1000
	if limit := s.engine().MaxMemory() / int64(s.Members()); limit > 0 {
		return int(min(max(limit/bytesEach, least), DefaultMaxConnections))
	}
	return DefaultMaxConnections
}

func uri(hosts []string, setName string, secure bool) string {
	query := url.Values{}
	if setName != "" {
		query.Set("replicaSet", setName)
	}
	if secure {
		query.Set("tls", "true")
	}
	return (&url.URL{Scheme: "mongodb", Host: strings.Join(hosts, ","), Path: "/", RawQuery: query.Encode()}).String()
}

// URI is the connection string for drivers. It holds no credentials.
func (l *Listener) URI() string { return l.uri }

// Addr is the address on which the first member listens.
func (l *Listener) Addr() netip.AddrPort { return l.addresses[0] }

// Addrs are those of all members. The caller must not change the slice.
func (l *Listener) Addrs() []netip.AddrPort { return l.addresses }

// Hosts are the host:port of each member, as in the URI. The caller must not change the slice.
func (l *Listener) Hosts() []string { return l.hosts }

// Close cuts short a fault that is being staged, ends every connection, and returns
// once the observer has had all events. The server keeps its data.
func (l *Listener) Close() error {
	l.stage.close()
	return l.transport.Close()
}
