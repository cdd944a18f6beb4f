package state

import (
	"net/netip"
	"time"

	"go.mongodb.org/mongo-driver/v2/bson"

	"github.com/mongosleuth/mongosleuth/decode/wire"
)

// Role is what a server says it is.
type Role string

// The roles. A member in STARTUP2 cannot be told from one in RECOVERING by its hello.
const (
	Primary    Role = "primary"
	Secondary  Role = "secondary"
	Arbiter    Role = "arbiter"
	Recovering Role = "recovering"
	Standalone Role = "standalone"
	Router     Role = "mongos"
)

// Server is one address that clients connect to.
type Server struct {
	Address netip.AddrPort
	// Name is Address as text.
	Name       string
	Role       Role
	ReplicaSet string
	// Skew is how far the server's clock is ahead of the capture's.
	Skew time.Duration
	// ClockSet is when its clock was last found to have been stepped.
	ClockSet time.Time
	Activity

	deployment  *Deployment
	process     bson.ObjectID
	processSeen time.Time
	clockShown  bool
	// connected counts its connections, selected or not. deserted is set once they have all closed.
	connected int
	deserted  bool
	// encrypted counts the open connections that cannot be read.
	encrypted      int
	encryptedUntil time.Time
}

// minClockStep is the least change of a server's skew that delay does not explain.
const minClockStep = 30 * time.Second

// showClock takes the server's time, from a reply that the capture has at another.
func (s *Server) showClock(own, at time.Time) {
	if s.clockShown && (own.Sub(at)-s.Skew).Abs() >= minClockStep {
		s.ClockSet = at
	}
	s.Skew, s.clockShown = own.Sub(at), true
}

// Deployment is the servers that share one set of data.
type Deployment struct {
	// Restart and Restore are the latest of each, or have a zero time.
	Restart, Restore Sighting

	mergedInto    *Deployment
	primary       *Server
	election      bson.ObjectID
	building      Incident
	restorers     int
	lastRestoring time.Time
	// unwatched is the end of the latest time in which a restart could have passed unnoticed.
	unwatched time.Time
}

// Deployment returns the deployment that the server is known to be part of so far.
func (s *Server) Deployment() *Deployment { return s.deployment.current() }

// EncryptedSince reports whether an unreadable connection to the server was open at or after t.
func (s *Server) EncryptedSince(t time.Time) bool {
	return s.encrypted > 0 || s.encryptedUntil.After(t)
}

func (d *Deployment) current() *Deployment {
	for d != nil && d.mergedInto != nil {
		d = d.mergedInto
	}
	return d
}

func (s *State) server(address netip.AddrPort) *Server {
	server := s.Servers.Get(address)
	if server == nil {
		server = &Server{Address: address, Name: wire.ServerName(address), deployment: new(Deployment)}
		s.Servers.Put(address, server)
	}
	return server
}

// connect notes a new connection. A server that names no process id, and that
// nothing was connected to, may have restarted meanwhile.
func (s *Server) connect(at time.Time) {
	if s.deserted && s.process.IsZero() {
		s.Deployment().unwatched = at
	}
	s.connected, s.deserted = s.connected+1, false
}

func (s *Server) disconnect() {
	s.connected--
	s.deserted = s.connected == 0
}
