package deployment

// This file uses the driver's experimental packages, because its public API
// refuses commands that carry a session id of their own.

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"sync"
	"time"

	"go.mongodb.org/mongo-driver/v2/mongo/options"
	"go.mongodb.org/mongo-driver/v2/x/mongo/driver"
	"go.mongodb.org/mongo-driver/v2/x/mongo/driver/description"
	"go.mongodb.org/mongo-driver/v2/x/mongo/driver/mnet"
	"go.mongodb.org/mongo-driver/v2/x/mongo/driver/topology"
	"go.mongodb.org/mongo-driver/v2/x/mongo/driver/wiremessage"

	"github.com/mongosleuth/mongosleuth/decode/wire"
	"github.com/mongosleuth/mongosleuth/internal/bsonx"
	"github.com/mongosleuth/mongosleuth/internal/mongo"
)

// maxConnecting is how many connections may be in their handshake at once.
const maxConnecting = 32

// electionTime is how long a replica set gets to choose a new primary, at least.
const electionTime = 30 * time.Second

// Topology follows a deployment's servers, and opens connections that carry
// raw commands. It is safe for concurrent use.
type Topology struct {
	from    *Deployment
	inner   *topology.Topology
	sockets sockets
	// Version is the release of the server that answered first.
	Version string
	Kind    Kind
	// Sessions is set if it has logical sessions.
	Sessions bool
	// versioned is set if it requires an API version on every command.
	versioned bool
	// dialed has the address of each server that a connection has gone to as a key.
	dialed sync.Map
}

var errUnversioned = errors.New("the server requires an API version")

// Connect reaches the deployment and logs in. Unlike a driver it does not wait
// for a server to come up: it fails as soon as every one has.
func (d *Deployment) Connect(ctx context.Context) (*Topology, error) {
	t, err := d.connect(ctx, false)
	if errors.Is(err, errUnversioned) {
		// Releases before 5.0 know no API version, so it is given only on demand.
		return d.connect(ctx, true)
	}
	return t, err
}

func (d *Deployment) connect(ctx context.Context, versioned bool) (*Topology, error) {
	// A caller holds each connection for as long as it likes, so the pool must not run out.
	settings := d.Options().SetMaxPoolSize(0).SetMinPoolSize(0).SetMaxConnecting(maxConnecting)
	t := &Topology{from: d, sockets: sockets{open: map[ends]*socket{}}, versioned: versioned}
	if versioned {
		settings.SetServerAPIOptions(options.ServerAPI(options.ServerAPIVersion1))
	}
	if settings.ServerMonitoringMode == nil {
		// A streaming monitor can miss the call to stop, and then holds up Close for ten seconds.
		settings.SetServerMonitoringMode("poll")
	}
	if settings.TLSConfig == nil {
		settings.SetDialer(&t.sockets)
	}
	config, err := topology.NewConfig(settings, nil)
	if err == nil {
		t.inner, err = topology.New(config)
	}
	if err == nil {
		err = t.inner.Connect()
	}
	if err != nil {
		return nil, d.Scrub(err)
	}
	var refusal driver.Error
	err = t.awaitAnswer(ctx)
	switch {
	case err == nil:
		err = t.probe(ctx)
	case errors.As(err, &refusal) && mongo.Code(refusal.Code) == mongo.APIVersionRequired:
		err = errUnversioned
	default:
		err = fmt.Errorf("cannot reach %s: %w", d.Name(), d.Scrub(err))
	}
	if err != nil {
		t.Close()
		return nil, err
	}
	return t, nil
}

// awaitAnswer waits until one server has answered, or all have failed.
func (t *Topology) awaitAnswer(ctx context.Context) error {
	changes, err := t.inner.Subscribe()
	if err != nil {
		return err
	}
	defer func() { _ = t.inner.Unsubscribe(changes) }()
	ctx, cancel := context.WithTimeout(ctx, t.inner.GetServerSelectionTimeout())
	defer cancel()
	for {
		// A subscription misses a change that comes while it is set up, so it serves only to wake this loop.
		servers := t.inner.Description().Servers
		var failures []error
		for _, server := range servers {
			if server.Kind != description.Unknown {
				return nil
			}
			if server.LastError != nil {
				failures = append(failures, server.LastError)
			}
		}
		if len(servers) == 0 {
			return errors.New("its servers do not belong to one deployment, or not to the replicaSet that it names")
		}
		if len(failures) == len(servers) {
			return errors.Join(failures...)
		}
		select {
		case <-ctx.Done():
			return errors.New("no server answered in time")
		case <-changes.Updates:
		}
	}
}

// Close ends every connection.
func (t *Topology) Close() {
	ctx, cancel := context.WithCancel(context.Background())
	cancel() // so that connections in use are not waited for
	_ = t.inner.Disconnect(ctx)
}

// Member is a server of a deployment.
type Member struct {
	Address string
	// Process identifies the running server, under whatever address. It is zero if unknown.
	Process [12]byte
}

// Members lists the servers known so far, and those that they name.
func (t *Topology) Members() (members []Member) {
	for _, server := range t.inner.Description().Servers {
		member := Member{Address: server.Addr.String()}
		if server.TopologyVersion != nil {
			member.Process = server.TopologyVersion.ProcessID
		}
		members = append(members, member)
		for _, host := range slices.Concat(server.Hosts, server.Passives) {
			members = append(members, Member{Address: strings.ToLower(host)})
		}
	}
	return members
}

// selector picks the primary, or one mongos by its number.
type selector uint32

func (s selector) SelectServer(whole description.Topology, servers []description.Server) ([]description.Server, error) {
	if whole.Kind == description.TopologyKindSingle {
		return servers, nil
	}
	usable := slices.DeleteFunc(slices.Clone(servers), func(s description.Server) bool { return !takesWrites(s.Kind) })
	if len(usable) == 0 {
		return nil, nil
	}
	slices.SortFunc(usable, func(a, b description.Server) int { return strings.Compare(string(a.Addr), string(b.Addr)) })
	chosen := uint32(s) % uint32(len(usable))
	return usable[chosen : chosen+1], nil
}

// atAddress picks one server, whatever its role.
type atAddress string

func (a atAddress) SelectServer(_ description.Topology, servers []description.Server) ([]description.Server, error) {
	return slices.DeleteFunc(slices.Clone(servers), func(s description.Server) bool {
		return s.Addr.String() != string(a) || s.Kind == description.Unknown
	}), nil
}

// kindOf is a server's role in the description that servers are selected by. The driver also keeps one with each
// server, but that is updated later, and not at all when another member is found to be the new primary.
func (t *Topology) kindOf(address string) description.ServerKind {
	servers := t.inner.Description().Servers
	for i := range servers {
		if string(servers[i].Addr) == address {
			return servers[i].Kind
		}
	}
	return description.Unknown
}

// answers reports whether a server passed its latest check.
func (t *Topology) answers(address string) bool { return t.kindOf(address) != description.Unknown }

func takesWrites(kind description.ServerKind) bool {
	return kind == description.ServerKindRSPrimary || kind == description.ServerKindStandalone ||
		kind == description.ServerKindMongos || kind == description.ServerKindLoadBalancer
}

// Conn is one connection, for one goroutine at a time.
type Conn struct {
	// ctx ends the connection, unless unwatch has been called.
	ctx     context.Context
	unwatch func() bool
	in      *Topology
	address string
	server  *topology.SelectedServer
	conn    *mnet.Connection
	// socket is nil where only the driver can read and write: under TLS, or on a Unix socket.
	socket *socket
	kind   description.ServerKind
	parser wire.Parser
	// Observe, if set, is given each message, uncompressed and to keep.
	Observe func(from wire.Side, message []byte)
}

// Dial opens a connection to the primary, and waits for one if there is none.
// Where there are several mongos, the same affinity leads to the same one.
// The connection lasts until ctx is done.
func (t *Topology) Dial(ctx context.Context, affinity uint32) (*Conn, error) {
	return t.dial(ctx, selector(affinity), max(electionTime, t.inner.GetServerSelectionTimeout()))
}

func (t *Topology) dial(ctx context.Context, pick description.ServerSelector, patience time.Duration) (*Conn, error) {
	selecting, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	for {
		server, err := t.inner.SelectServer(selecting, pick)
		if _, one := pick.(atAddress); err != nil && one {
			return nil, errors.New("it does not answer")
		}
		if err != nil {
			return nil, fmt.Errorf("%s has no server that takes writes: %w", t.from.Name(), t.from.Scrub(err))
		}
		conn, err := server.Connection(selecting)
		if err == nil {
			address := conn.Address().String()
			c := &Conn{ctx: ctx, in: t, address: address, server: server.(*topology.SelectedServer), conn: conn, kind: t.kindOf(address)}
			t.dialed.Store(address, true)
			c.socket = t.sockets.take(ends{c.localAddress(), address})
			c.unwatch = context.AfterFunc(ctx, func() {
				if c.socket != nil {
					_ = c.socket.Close()
				}
			})
			return c, nil
		}
		// Once a first connection has worked, a failure is most likely a server going down.
		if t.Kind == "" || selecting.Err() != nil {
			return nil, fmt.Errorf("cannot connect or log in to %s: %w", t.from.Name(), t.from.Scrub(err))
		}
		select {
		case <-selecting.Done():
		case <-time.After(100 * time.Millisecond):
		}
	}
}

// Run sends a command, which names its $db, and returns the reply. The deadline
// may be zero, for none. After an error, or a reply that says the server has lost its role,
// [Conn.Usable] is false.
func (c *Conn) Run(command bsonx.Doc, deadline time.Time) (*wire.Reply, error) {
	message := wire.AppendCommand(make([]byte, 0, len(command)+32), wiremessage.NextRequestID(), command)
	if c.Observe != nil {
		c.Observe(wire.Client, message)
	}
	reply := new(wire.Reply)
	compressed, err := c.conn.CompressWireMessage(message, nil)
	if len(compressed) <= wire.MaxMessageSize {
		message = compressed
	}
	if err == nil {
		message, err = c.exchange(message, deadline)
	}
	if err == nil {
		err = c.parser.Reply(message, nil, reply)
	}
	if err != nil {
		if c.ctx.Err() == nil && (deadline.IsZero() || time.Now().Before(deadline)) {
			c.server.ProcessError(driver.Error{Labels: []string{driver.NetworkError}, Wrapped: err}, c.conn)
		}
		c.kind = description.Unknown
		return nil, c.in.from.Scrub(err)
	}
	if c.Observe != nil {
		c.Observe(wire.Server, wire.AppendMsg(nil, reply.ID, reply.ResponseTo, 0, reply.Body))
	}
	if !reply.OK && c.server.ProcessError(driver.ExtractErrorFromServerResponse(reply.Body), c.conn) != driver.NoChange {
		c.kind = description.Unknown
	}
	return reply, nil
}

func (c *Conn) exchange(message []byte, deadline time.Time) ([]byte, error) {
	if c.socket != nil {
		reply, err := c.socket.exchange(message, deadline)
		if err != nil {
			// The driver looks for this type to learn that a server is down.
			err = topology.ConnectionError{ConnectionID: c.conn.ID(), Wrapped: cmp.Or(c.ctx.Err(), err)}
		}
		return reply, err
	}
	ctx := c.ctx
	if !deadline.IsZero() {
		var cancel context.CancelFunc
		ctx, cancel = context.WithDeadline(ctx, deadline)
		defer cancel()
	}
	if err := c.conn.Write(ctx, message); err != nil {
		return nil, err
	}
	return c.conn.Read(ctx)
}

func (c *Conn) localAddress() string {
	return c.conn.ReadWriteCloser.(*topology.Connection).LocalAddress().String()
}

// Usable reports whether the connection works, and its server still has the role that it had.
func (c *Conn) Usable() bool {
	return c.kind != description.Unknown && !c.conn.Stale() && c.in.kindOf(c.address) == c.kind
}

// TakesWrites is false on a direct connection to a secondary.
func (c *Conn) TakesWrites() bool { return takesWrites(c.kind) }

// Addresses returns the two ends of the connection. A server known by name has only its port.
func (c *Conn) Addresses() (client, server netip.AddrPort) {
	client, _ = netip.ParseAddrPort(c.localAddress())
	server, err := netip.ParseAddrPort(c.address)
	if err != nil {
		server, _ = netip.ParseAddrPort("0.0.0.0" + c.address[max(0, strings.LastIndexByte(c.address, ':')):])
	}
	return client, server
}

// Close ends the connection. It is never reused.
func (c *Conn) Close() {
	c.unwatch()
	_ = c.conn.ReadWriteCloser.(*topology.Connection).Expire()
}
