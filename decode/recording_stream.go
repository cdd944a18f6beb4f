package decode

import (
	"bytes"
	"encoding/binary"

	"github.com/mongosleuth/mongosleuth/decode/internal/recorded"
	"github.com/mongosleuth/mongosleuth/decode/wire"
)

// recordedStream follows the exhaust streams of a recorded connection. For each reply after the first,
// the server hands itself the request again under the ids of the last reply, and records that too.
type recordedStream struct {
	// last is the latest reply, if more may follow it.
	last wire.Header
	// unknown is set until the first message of a connection that is older than its recording.
	unknown bool
}

// asSent returns a message as it crossed the wire, or nil if it never did.
func (s *recordedStream) asSent(from wire.Side, record *recorded.Record) []byte {
	message, before := record.Message, *s
	header := wire.ParseHeader(message)
	flags, plain := wire.Flags(0), header.Op == wire.OpMsg && len(message) >= wire.HeaderSize+4
	if plain {
		flags = wire.Flags(binary.LittleEndian.Uint32(message[wire.HeaderSize:]))
	}
	*s = recordedStream{}
	exhaust := flags&wire.ExhaustAllowed != 0
	switch {
	case from == wire.Server:
		if !plain || flags&wire.MoreToCome != 0 {
			s.last = header
		}
	case header.ResponseTo == 0:
	case header.ID == before.last.ID && header.ResponseTo == before.last.ResponseTo,
		exhaust && (before.unknown || header.ResponseTo == before.last.ID):
		return nil
	case exhaust && record.Untimed:
		// A request that is recorded with its reply has the ids of that reply already.
		message = bytes.Clone(message)
		binary.LittleEndian.PutUint32(message[4:], uint32(header.ResponseTo))
		return wire.Relink(message, 0)
	}
	return message
}
