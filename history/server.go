package history

import (
	"net/netip"
	"time"

	"go.mongodb.org/mongo-driver/v2/bson"

	"github.com/mongosleuth/mongosleuth/decode/wire"
	"github.com/mongosleuth/mongosleuth/internal/bounded"
	"github.com/mongosleuth/mongosleuth/internal/mongo"
)

// minClockStep is the least change of a server's skew that delay does not explain.
const minClockStep = 30 * time.Second

// Server is one address that clients connect to.
type Server struct {
	address    netip.AddrPort
	name       string
	deployment *Deployment
	// same is set once this address has proved to be another name of that server.
	same *Server

	// identified is set once it has answered a hello.
	identified bool
	role       mongo.Role
	replicaSet string
	// process is its latest process id, and processSeen when that was last shown, by the server's own clock.
	process     bson.ObjectID
	processSeen time.Time
	skew        time.Duration
	clockShown  bool
	clockSet    time.Time
}

// Address is where the server listens.
func (s *Server) Address() netip.AddrPort { return s.address }

// Name is the address as text, or the name that a log gives.
func (s *Server) Name() string {
	if s.named() {
		return s.Member().name
	}
	return s.name
}

// Member is the one server that stands for all of this one's names so far: its address in a capture,
// its name in its replica set and the name that its log was given.
func (s *Server) Member() *Server {
	for s.same != nil {
		s = s.same
	}
	return s
}

// Deployment is the deployment that the server is known to be part of so far.
func (s *Server) Deployment() *Deployment { return s.deployment.Current() }

// Role is the latest that it gave.
func (s *Server) Role() mongo.Role { return s.role }

// ReplicaSet is the latest name that it gave for its set.
func (s *Server) ReplicaSet() string { return s.replicaSet }

// ShowsRestarts reports whether it has so far given a process id, by which a restart can be told.
func (s *Server) ShowsRestarts() bool { return !s.process.IsZero() }

// Skew is how far its clock was ahead of the input's, in its latest hello.
func (s *Server) Skew() time.Duration { return s.skew }

// ClockSet is the latest time that its clock was found to have been stepped.
func (s *Server) ClockSet() time.Time { return s.clockSet }

// Greeting is a server's reply to hello, and how it differs from the one before.
type Greeting struct {
	mongo.Hello
	// Was is the role that the server had until then.
	Was mongo.Role
	// Leader is the server that it names as primary, or nil.
	Leader *Server
	// OtherProcess is set if another process answered at this address before.
	OtherProcess bool
	// Restarted is set if this process also began after that one was last seen. Otherwise two servers may share the address.
	Restarted bool
	// RunningSince is a time of the input by which the process had begun, if Restarted is set.
	RunningSince time.Time
}

// Greeting reports false unless the operation is a hello that [Op.Ran], or the reply to one that
// was not seen, as on a monitor's connection that is older than the input.
func (op *Op) Greeting() (Greeting, bool) {
	if op.greeting == nil {
		return Greeting{}, false
	}
	return *op.greeting, true
}

func (h *History) server(address netip.AddrPort) *Server {
	server := h.servers.Ensure(address, func() *Server {
		return &Server{address: address, name: wire.ServerName(address), deployment: new(Deployment)}
	})
	if server.named() {
		return server.Member()
	}
	return server
}

// named reports whether only a name is known of the server, and no address.
func (s *Server) named() bool { return s.address.Addr().WithZone("").IsUnspecified() }

// callItself takes a server's name in its replica set, by which the other members and the logs know it.
func (h *History) callItself(server *Server, name string) {
	h.server(wire.ParseMember(name))
	switch alias := h.servers.Peek(wire.ParseMember(name)); {
	case alias.Member() == server.Member():
	case server.named(), alias.identified && alias.process == server.process:
		h.merge(server.Member(), alias)
	case !alias.identified:
		h.merge(alias, server)
	}
}

func (h *History) merge(alias, server *Server) {
	if alias.same == nil {
		h.join(alias.Deployment(), server.Deployment())
	}
	alias.same = server.Member()
}

func greets(op *Op) bool {
	if op.Requested() {
		return op.command.Has(mongo.Greets) && op.Ran()
	}
	return op.Reply().OK && !op.Reply().Partial && mongo.IsHello(op.Reply().Body)
}

func (h *History) followHello(op *Op) {
	if !greets(op) {
		return
	}
	server, at := op.conn.server, op.Reply().At.Time
	g := &Greeting{Hello: mongo.ReadHello(op.Reply().Body), Was: server.role}
	if !server.identified {
		server.same = nil // Another server only goes by this one's address, as behind a NAT.
	}
	op.greeting, server.identified, server.Deployment().identified = g, true, true
	if !g.Clock.IsZero() {
		server.showClock(g.Clock, at)
	}
	if g.Role != "" && (g.Role != server.role || g.ReplicaSet != server.replicaSet) {
		server.role, server.replicaSet = g.Role, bounded.Clip(g.ReplicaSet)
		h.joinByRole(server, g.Role, g.ReplicaSet, g.Hosts)
	}
	if !g.Process.IsZero() {
		h.showProcess(server, g, at)
	}
	if g.Me != "" {
		h.callItself(server, g.Me)
	}
	if g.Primary != "" {
		g.Leader = h.server(wire.ParseMember(g.Primary)).Member()
	}
}

func (h *History) showProcess(server *Server, g *Greeting, at time.Time) {
	if g.Process != server.process {
		// A process id holds the time at which its process began, in whole seconds.
		const slack = 2 * time.Second
		g.OtherProcess = server.ShowsRestarts()
		g.Restarted = g.OtherProcess && g.Process.Timestamp().Add(slack).After(server.processSeen)
		g.RunningSince = at
		if begun := g.Process.Timestamp().Add(slack - server.skew); server.clockShown && begun.Before(at) {
			g.RunningSince = begun
		}
		h.joinByName(server, "process "+g.Process.Hex()) // One process can have several addresses, as on both sides of a proxy.
	}
	server.process, server.processSeen = g.Process, at.Add(server.skew)
}

// showClock takes the server's own time, from a reply that the input has at another.
func (s *Server) showClock(own, at time.Time) {
	if s.clockShown && (own.Sub(at)-s.skew).Abs() >= minClockStep {
		s.clockSet = at
	}
	s.skew, s.clockShown = own.Sub(at), true
}

func (h *History) notice(n *wire.Notice) {
	server := h.server(n.Server)
	if n.Self != "" {
		h.callItself(server, n.Self)
		server = h.server(n.Server)
	}
	var witness *Server
	if n.Witness.IsValid() {
		witness = h.server(n.Witness)
		h.join(server.Deployment(), witness.Deployment())
	}
	if n.Kind == wire.InState {
		server.role = mongo.RoleOfState(n.State)
	}
	if n.Kind == wire.InState || n.Kind == wire.Configured {
		if n.Set != "" {
			server.replicaSet = n.Set
		}
		h.joinByRole(server, server.role, n.Set, n.Hosts)
	}
	standIn := &Conn{wire: &wire.Conn{Server: n.Server, Source: wire.FromLog}, client: new(Client), server: server, slot: -1}
	h.emit(Event{Kind: Noticed, Conn: standIn, Notice: n, Witness: witness})
}
