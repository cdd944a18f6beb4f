package history

import (
	"cmp"
	"slices"

	"github.com/mongosleuth/mongosleuth/decode/wire"
	"github.com/mongosleuth/mongosleuth/internal/mongo"
)

const (
	// maxNamed bounds the named clients that are remembered for one address.
	maxNamed = 32
	// maxOwners bounds the connections in [Owners].
	maxOwners = 200_000
)

// host is what is known of one client address.
type host struct {
	// named lists the clients that have shaken hands. crowded is set if there were too many to list.
	named   []*Client
	crowded bool
	// cut is set once a connection older than the input has ended in a way that makes a driver start its monitors again.
	cut bool
}

// kin is a set of connections that have shared sessions. A session never leaves the pool of the client that made it.
type kin struct {
	joined *kin
	// client is nil until one of the connections has shaken hands.
	client *Client
}

func (k *kin) root() *kin {
	for k.joined != nil {
		if next := k.joined.joined; next != nil {
			k.joined = next
		}
		k = k.joined
	}
	return k
}

// Nameless reports whether the connection's handshake, in which its client names itself, came before the input.
func (c *Conn) Nameless() bool { return c.older != nil }

// Owner is the client that the connection is so far taken to belong to. That is [Conn.Client] unless the connection is
// [Conn.Nameless]. Then it is the named client with which it shares sessions, or else the only one at its address that can be as old.
func (c *Conn) Owner() *Client {
	if proven := c.ProvenOwner(); proven != nil {
		return proven
	}
	if !c.Nameless() || c.client.host.crowded {
		return cmp.Or(c.presumed, c.client)
	}
	owner := c.client
	for _, named := range c.client.host.named {
		if !c.mayBelongTo(named) {
			continue
		}
		if owner != c.client {
			return c.client
		}
		owner = named
	}
	return owner
}

// ProvenOwner is the named client with which a nameless connection has so far shared sessions, or nil.
func (c *Conn) ProvenOwner() *Client {
	if !c.Nameless() {
		return nil
	}
	return c.older.root().client
}

func (c *Conn) mayBelongTo(named *Client) bool {
	// A log gives the application with each slow operation, but the driver only in the handshake.
	if application := c.client.Application(); application != "" {
		return named.Application() == application
	}
	return named.internal == c.internal && (named.old || !named.newcomer)
}

func (h *History) newClient(key clientKey, version string, internal bool) *Client {
	at := h.hosts.Ensure(key.address, func() *host { return new(host) })
	client := &Client{key: key, driverVersion: version, host: at, internal: internal}
	client.kin.client = client
	switch i := slices.IndexFunc(at.named, func(c *Client) bool { return c.key == key }); {
	case key.driver == "":
	case i >= 0:
		at.named[i] = client
	case len(at.named) == maxNamed:
		at.crowded = true
	default:
		at.named = append(at.named, client)
	}
	return client
}

// joinKin notes that a call's connection belongs to the same client as the last that used its session.
func joinKin(call *Call) {
	conn, session := call.conn, call.session
	if session == nil || conn.internal {
		return
	}
	conn.worked = true
	if !conn.Nameless() && conn.client.Driver() == "" {
		return
	}
	this := &conn.client.kin
	if conn.Nameless() {
		this = conn.older.root()
	}
	// Both sides of a proxy show one session, from two addresses.
	if session.kin != nil && session.host == conn.client.host {
		unite(session.kin.root(), this)
	}
	session.kin, session.host = this, conn.client.host
}

func unite(a, b *kin) {
	if a.client != nil {
		a, b = b, a
	}
	if a == b || a.client != nil {
		return
	}
	a.joined = b
	if b.client != nil {
		b.client.old = true
	}
}

// monitored notes that a client has begun to monitor a server. A process that is older than the
// input has its monitors already, so unless it has lost them this is another, such as a shell or a migration.
func (c *Conn) monitored() {
	if client := c.client; !c.wire.MidStream && !client.monitors {
		client.monitors, client.newcomer = true, !client.host.cut
	}
}

// noteCut takes a connection that begins to close. A pool that closes an idle connection keeps its monitors.
func (c *Conn) noteCut() {
	if c.Nameless() && (c.close.By != wire.Client || !c.worked || c.InFlight() != nil) {
		c.client.host.cut = true
	}
}

// Owners learns, in a first pass over an input, whose its nameless connections are. Its zero value is ready for use.
type Owners struct {
	conns map[uint64]*Conn
}

// Observe takes the next event of the first pass.
func (o *Owners) Observe(event Event) {
	if event.Kind != Identified || !event.Conn.Nameless() || len(o.conns) == maxOwners {
		return
	}
	if o.conns == nil {
		o.conns = map[uint64]*Conn{}
	}
	o.conns[event.Conn.ID()] = event.Conn
}

// Know makes each nameless connection its owner's from the start. The history must be fed what the first pass was. Nil knows nothing.
func (h *History) Know(owners *Owners) { h.owners = owners }

// recall gives what the handshake of a connection older than the input said, as far as a first pass has shown.
func (h *History) recall(conn *Conn, shown mongo.ClientInfo) mongo.ClientInfo {
	if h.owners == nil || h.owners.conns[conn.ID()] == nil {
		conn.older = new(kin)
		return shown
	}
	owner := h.owners.conns[conn.ID()].Owner()
	return mongo.ClientInfo{Application: owner.Application(), Driver: owner.Driver(), DriverVersion: owner.DriverVersion()}
}
