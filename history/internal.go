package history

import (
	"github.com/mongosleuth/mongosleuth/internal/bsonx"
	"github.com/mongosleuth/mongosleuth/internal/mongo"
)

// isMember reports whether a handshake is a server's. The legacy shell gives the same driver, but an application of its own.
func isMember(info mongo.ClientInfo) bool {
	return info.Internal() || info.Driver == "MongoDB Internal Client" && (info.Application == "" || info.Application == "OplogFetcher")
}

// fromMember reports whether a request is one that only a server sends.
func fromMember(call *Call) bool {
	conn, name, body := call.conn, call.command.Name, call.Request().Body
	switch {
	case name == "replSetHeartbeat" || name == "replSetUpdatePosition" || name == "replSetRequestVotes":
		return true
	case conn.Logged(): // A shard logs what a mongos passes on under the name of the application.
		return bsonx.Has(body, "$replData") || bsonx.Has(body, "mirrored")
	case conn.requests == 0 && (bsonx.Has(body, "mirrored") || bsonx.Has(body, "maxTimeMSOpOnly") || bsonx.Has(body, "mayBypassWriteBlocking")):
		return true
	}
	return call.Request().Context.Internal
}
