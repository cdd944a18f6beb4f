package align

import (
	"hash/maphash"
	"slices"

	"github.com/mongosleuth/mongosleuth/decode/internal/clock"
	"github.com/mongosleuth/mongosleuth/decode/wire"
	"github.com/mongosleuth/mongosleuth/internal/bsonx"
)

var greetingSeed = maphash.MakeSeed()

// Greeting is a reply to hello, which holds the server's time and so is like no other message.
type Greeting struct {
	// Sum is a hash of all in it that no proxy rewrites or blanks.
	Sum uint64
	// Connection is the server's number for the connection, or 0.
	Connection int64
}

// GreetingOf reports false unless the message is a whole reply to hello.
func GreetingOf(message []byte) (g Greeting, ok bool) {
	var parser wire.Parser
	var reply wire.Reply
	if clock.LocalTime(message) == 0 || parser.Reply(message, nil, &reply) != nil || reply.Partial {
		return g, false
	}
	var sum maphash.Hash
	sum.SetSeed(greetingSeed)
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
	g.Connection, _ = bsonx.Int(bsonx.Get(reply.Body, "connectionId"))
	g.Sum = sum.Sum64()
	return g, true
}
