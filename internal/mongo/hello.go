package mongo

import (
	"strings"
	"time"

	"go.mongodb.org/mongo-driver/v2/bson"

	"github.com/mongosleuth/mongosleuth/internal/bsonx"
)

// Role is what a server says it is. It is empty for a member that has no set yet.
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

// Writable reports whether a server in the role takes writes.
func (r Role) Writable() bool { return r == Primary || r == Standalone || r == Router }

// RoleOfState is the role of a member in a state such as "STARTUP2". It is empty for a state that serves no one.
func RoleOfState(state string) Role { return stateRoles[state] }

// RoleOfNumber is [RoleOfState] for a state as replSetGetStatus and heartbeats number it.
func RoleOfNumber(state bsonx.Value) Role { return RoleOfState(stateNames[bsonx.Clamp(state)]) }

var (
	stateNames = map[int64]string{1: "PRIMARY", 2: "SECONDARY", 3: "RECOVERING", 5: "STARTUP2", 7: "ARBITER"}
	stateRoles = map[string]Role{"PRIMARY": Primary, "SECONDARY": Secondary, "RECOVERING": Recovering, "STARTUP2": Recovering, "ARBITER": Arbiter}
)

// Hello is what a server says of itself in reply to hello or isMaster.
type Hello struct {
	Role Role
	// ReplicaSet is the name of its set, and Me its own name there.
	ReplicaSet, Me string
	// Hosts are the visible members that hold data, as the set names them, and Arbiters those that only vote.
	Hosts, Arbiters []string
	// Primary is the name of the member that it takes to be primary, if any.
	Primary string
	// LastWrite is the end of a member's oplog, and Committed the last entry that it knows a majority to hold.
	LastWrite, Committed OpTime
	// Version counts the changes of its process's state.
	Version int64
	// Wire is its newest version of the protocol.
	Wire int64
	// InCluster is set on a config server, and on a shard of an older release. Newer shards do not say.
	InCluster bool
	// PoppyDB is set on Morphium's server.
	PoppyDB bool
	// Process is new each time that the server starts, and holds that time. It is zero before MongoDB 4.4.
	Process bson.ObjectID
	// Election grows with each election. It is set on a primary, even while that takes no writes.
	Election bson.ObjectID
	// Clock is the server's own time, if it gave it.
	Clock time.Time
	// Sessions is set if it supports logical sessions.
	Sessions bool
}

// IsHello reports whether a reply whose request is not known answers hello or isMaster.
func IsHello(reply bsonx.Doc) bool {
	return bsonx.Has(reply, "maxWireVersion") && (bsonx.Has(reply, "isWritablePrimary") || bsonx.Has(reply, "ismaster"))
}

// MajorityByDefault reports whether a write that names no write concern waits for a majority,
// unless the set was told otherwise: from MongoDB 5.0, where no arbiter is needed to make one.
func (h *Hello) MajorityByDefault() bool {
	const wire50 = 13
	voters := len(h.Hosts) + len(h.Arbiters)
	return h.Wire >= wire50 && (len(h.Arbiters) == 0 || len(h.Hosts) > voters/2+1)
}

// ReadHello reads a reply to hello or isMaster.
func ReadHello(reply bsonx.Doc) Hello {
	var h Hello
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
			h.ReplicaSet = bsonx.Text(value)
		case "me":
			h.Me = bsonx.Text(value)
		case "hosts", "passives":
			h.Hosts = append(h.Hosts, bsonx.Texts(bsonx.Nested(value))...)
		case "arbiters":
			h.Arbiters = bsonx.Texts(bsonx.Nested(value))
		case "lastWrite":
			h.LastWrite = ReadOpTime(bsonx.Nested(bsonx.Get(bsonx.Nested(value), "opTime")))
			h.Committed = ReadOpTime(bsonx.Nested(bsonx.Get(bsonx.Nested(value), "majorityOpTime")))
		case "primary":
			h.Primary = bsonx.Text(value)
		case "maxWireVersion":
			h.Wire = bsonx.Clamp(value)
		case "configsvr", "lastCommittedOpTime":
			seconds, _, stamped := value.TimestampOK()
			h.InCluster = h.InCluster || seconds != 0 || !stamped && bsonx.Truthy(value)
		case "poppyDB":
			h.PoppyDB = bsonx.Truthy(value)
		case "electionId":
			h.Election, _ = value.ObjectIDOK()
		case "topologyVersion":
			h.Process, _ = bsonx.Get(bsonx.Nested(value), "processId").ObjectIDOK()
			h.Version = bsonx.Clamp(bsonx.Get(bsonx.Nested(value), "counter"))
		case "localTime":
			if millis, _ := value.DateTimeOK(); millis != 0 {
				h.Clock = time.UnixMilli(millis)
			}
		case "logicalSessionTimeoutMinutes":
			h.Sessions = bsonx.Truthy(value)
		}
	}
	switch {
	case router:
		h.Role = Router
	case h.ReplicaSet == "" && writable:
		h.Role = Standalone
	case h.ReplicaSet == "" || unconfigured:
	case writable:
		h.Role = Primary
	case secondary:
		h.Role = Secondary
	case arbiter:
		h.Role = Arbiter
	default:
		h.Role = Recovering
	}
	return h
}

// RewriteMembers passes each address from which drivers learn of a set's members through change.
func RewriteMembers(hello bsonx.Doc, change func(address string) string) bsonx.Doc {
	one := func(_ string, address bsonx.Value) bsonx.Value {
		if address.Type != bsonx.TypeString {
			return address
		}
		return bsonx.String(change(address.StringValue()))
	}
	return bsonx.Rewrite(hello, func(name string, value bsonx.Value) bsonx.Value {
		switch {
		case name != "hosts" && name != "passives" && name != "arbiters" && name != "primary" && name != "me":
			return value
		case value.Type == bsonx.TypeArray:
			return bsonx.Value{Type: value.Type, Data: bsonx.Rewrite(value.Data, one)}
		}
		return one(name, value)
	})
}

// ClientInfo is what a client says of itself in its first hello.
type ClientInfo struct {
	Application           string
	Driver, DriverVersion string
}

// ReadClientInfo reads the client field of a hello request. Its strings are copies.
func ReadClientInfo(client bsonx.Doc) ClientInfo {
	text := func(path string) string { return strings.Clone(bsonx.Text(bsonx.Path(client, path))) }
	return ClientInfo{
		Application: text("application.name"),
		Driver:      text("driver.name"), DriverVersion: text("driver.version"),
	}
}

// Internal reports whether the driver is one with which servers talk to each other. The legacy shell shares one of them.
func (c ClientInfo) Internal() bool {
	return strings.HasPrefix(c.Driver, "NetworkInterface") || c.Driver == "MongoDB Internal Client" && (c.Application == "" || c.Application == "OplogFetcher")
}
