package state

import (
	"slices"
	"time"

	"go.mongodb.org/mongo-driver/v2/bson"

	"github.com/mongosleuth/mongosleuth/decode/wire"
	"github.com/mongosleuth/mongosleuth/internal/bsonx"
)

// hello is what a hello reply says of its server.
type hello struct {
	role              Role
	set               string
	hosts             bsonx.Doc
	process, election bson.ObjectID
	clock             int64
}

func readHello(reply bsonx.Doc) hello {
	var h hello
	var writable, secondary, arbiter, router, unconfigured bool
	for name, value := range bsonx.Fields(reply) {
		switch name {
		case "ismaster", "isWritablePrimary":
			writable = bsonx.Truthy(value)
		case "secondary":
			secondary = bsonx.Truthy(value)
		case "arbiterOnly":
			arbiter = bsonx.Truthy(value)
		case "isreplicaset":
			unconfigured = true
		case "msg":
			router = bsonx.Text(value) == "isdbgrid"
		case "setName":
			h.set = bsonx.Text(value)
		case "hosts":
			h.hosts = bsonx.Nested(value)
		case "electionId":
			h.election, _ = value.ObjectIDOK()
		case "topologyVersion":
			h.process, _ = bsonx.Get(bsonx.Nested(value), "processId").ObjectIDOK()
		case "localTime":
			h.clock, _ = value.DateTimeOK()
		}
	}
	switch {
	case router:
		h.role = Router
	case h.set == "" && writable:
		h.role = Standalone
	case h.set == "" || unconfigured:
	case writable:
		h.role = Primary
	case secondary:
		h.role = Secondary
	case arbiter:
		h.role = Arbiter
	default:
		h.role = Recovering
	}
	return h
}

func (s *State) followHello(op *Op) {
	if op.Failed() || op.Ending == wire.Lost && !op.Conn.Answered && op.Conn.Close != nil && op.Conn.Close.By == wire.Server {
		op.Conn.Refused = true
	}
	if !op.OK {
		return
	}
	server, h := op.Conn.Peer, readHello(op.Reply.Body)
	if h.clock != 0 {
		server.showClock(time.UnixMilli(h.clock), op.Reply.At.Time)
	}
	promoted := h.role == Primary && (server.Role == Secondary || server.Role == Recovering)
	if h.role != "" && (h.role != server.Role || h.set != server.ReplicaSet) {
		server.Role, server.ReplicaSet = h.role, Clip(h.set)
		s.join(server, h)
	}
	s.followProcess(op, h.process)
	if d := server.Deployment(); h.role == Primary && slices.Compare(h.election[:], d.election[:]) >= 0 {
		if d.primary == nil && promoted || d.primary != nil && (h.election != d.election || h.election.IsZero() && d.primary != server) {
			s.record(Incident{Kind: Elected, At: op.Replied()})
		}
		d.primary, d.election = server, h.election
	}
}

// join puts the members of one replica set in one deployment, and all routers in another.
// Sets are told apart by their hosts too, since so many are named rs0.
func (s *State) join(server *Server, h hello) {
	if h.role == Router {
		s.joinAs(server, string(Router))
	}
	for _, host := range bsonx.Fields(h.hosts) {
		if h.set != "" {
			s.joinAs(server, Clip(h.set+"/"+bsonx.Text(host)))
		}
	}
}

func (s *State) joinAs(server *Server, name string) {
	own := server.Deployment()
	if known := s.deployments.Get(name).current(); known == nil {
		s.deployments.Put(name, own)
	} else if known != own {
		own.mergedInto = known
	}
}
