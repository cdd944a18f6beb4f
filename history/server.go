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
func (s *Server) Name() string { return s.name }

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
	// OtherProcess is set if another process answered at this address before.
	OtherProcess bool
	// Restarted is set if this process also began after that one was last seen. Otherwise two servers may share the address.
	Restarted bool
}

// Greeting reports false unless the operation is a hello that [Op.Ran].
func (op *Op) Greeting() (Greeting, bool) {
	if op.greeting == nil {
		return Greeting{}, false
	}
	return *op.greeting, true
}

func (h *History) server(address netip.AddrPort) *Server {
	return h.servers.Ensure(address, func() *Server {
		return &Server{address: address, name: wire.ServerName(address), deployment: new(Deployment)}
	})
}

func (h *History) followHello(op *Op) {
	if !op.command.Has(mongo.Greets) || !op.Ran() {
		return
	}
	server, at := op.conn.server, op.Reply().At.Time
	g := &Greeting{Hello: mongo.ReadHello(op.Answer()), Was: server.role}
	op.greeting, server.identified, server.Deployment().identified = g, true, true
	if !g.Clock.IsZero() {
		server.showClock(g.Clock, at)
	}
	if g.Role != "" && (g.Role != server.role || g.ReplicaSet != server.replicaSet) {
		server.role, server.replicaSet = g.Role, bounded.Clip(g.ReplicaSet)
		h.joinByRole(server, g.Role, g.ReplicaSet, g.Hosts)
	}
	if g.Process.IsZero() {
		return
	}
	if g.Process != server.process {
		// A process id holds the time at which its process began, in whole seconds.
		const slack = 2 * time.Second
		g.OtherProcess = server.ShowsRestarts()
		g.Restarted = g.OtherProcess && g.Process.Timestamp().Add(slack).After(server.processSeen)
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
	if n.Kind == wire.InState {
		server.role = mongo.RoleOfState(n.State)
		if n.Set != "" {
			server.replicaSet = n.Set
		}
		h.joinByRole(server, server.role, n.Set, n.Hosts)
	}
	standIn := &Conn{wire: &wire.Conn{Server: n.Server, Source: wire.FromLog}, client: new(Client), server: server, slot: -1}
	h.emit(Event{Kind: Noticed, Conn: standIn, Notice: n})
}
