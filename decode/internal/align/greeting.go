package align

import (
	"hash/maphash"
	"slices"

	"github.com/mongosleuth/mongosleuth/decode/internal/clock"
	"github.com/mongosleuth/mongosleuth/decode/wire"
	"github.com/mongosleuth/mongosleuth/internal/bsonx"
)

// GreetingOf reads a whole reply to hello, which holds the server's time and so is like no other message.
// It returns a hash of all in it that no proxy rewrites or blanks, and the server's number for the connection or 0.
func GreetingOf(message []byte) (hash uint64, connection int64, ok bool) {
	var parser wire.Parser
	var reply wire.Reply
	if clock.LocalTime(message) == 0 || parser.Reply(message, nil, &reply) != nil || reply.Partial {
		return 0, 0, false
	}
	var sum maphash.Hash
	sum.SetSeed(seed)
	for name, value := range bsonx.Fields(reply.Body) {
		switch name {
		case "hosts", "passives", "arbiters", "primary", "speculativeAuthenticate":
		case "me":
			// Members that start together can agree in all else. A proxy keeps their order.
			hosts := bsonx.Values(bsonx.Nested(bsonx.Get(reply.Body, "hosts")))
			maphash.WriteComparable(&sum, slices.IndexFunc(hosts, func(host bsonx.Value) bool { return bsonx.Identical(host, value) }))
		default:
			sum.Write(value.Data)
		}
	}
	connection, _ = bsonx.Int(bsonx.Get(reply.Body, "connectionId"))
	return sum.Sum64(), connection, true
}
