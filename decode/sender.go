package decode

import (
	"net/netip"
	"slices"

	"github.com/mongosleuth/mongosleuth/decode/wire"
	"github.com/mongosleuth/mongosleuth/internal/bsonx"
)

// maxServers bounds the addresses remembered as MongoDB's. Past it, ports alone give the hint.
const maxServers = 1 << 14

// sender tells from a message which side sends it, and returns Neither if it is no message.
func sender(message []byte) wire.Side {
	var parser wire.Parser
	var reply wire.Reply
	if parser.Reply(message, nil, &reply) != nil {
		if parser.Request(message, &wire.Request{}) != nil {
			return wire.Neither
		}
		return wire.Client
	}
	// Only OP_MSG goes both ways. responseTo comes last, since old clients do not leave it 0.
	switch {
	case reply.Op != wire.OpMsg:
		return wire.Server
	case bsonx.Get(reply.Body, "$db").Type != 0:
		return wire.Client
	case bsonx.Get(reply.Body, "ok").Type != 0 || reply.ResponseTo != 0 && reply.ResponseTo != -1:
		return wire.Server
	}
	return wire.Client
}

// isServer reports whether an address is MongoDB's by its port, or by what it has been seen to speak.
func (d *decoder) isServer(addr netip.AddrPort) bool {
	const cosmosDB, poppyDB = 10255, 17017
	port := addr.Port()
	return port >= 27015 && port <= 27020 || port == cosmosDB || port == poppyDB ||
		slices.Contains(d.options.Ports, port) || d.servers[addr]
}

func (d *decoder) noteServer(addr netip.AddrPort, certain bool) {
	if len(d.servers) >= maxServers {
		return
	}
	was, known := d.servers[addr]
	d.servers[addr] = was || certain
	if !known {
		d.claimAttempts(addr)
	}
}
