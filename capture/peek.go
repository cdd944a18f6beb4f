package capture

import (
	"encoding/binary"
	"math/bits"
)

// Header is what one packet shows of its TCP connection.
type Header struct {
	// Conn and From are hashes of the addresses and ports: of both ends, and of the sender's.
	Conn, From uint64
	// Side tells the two directions apart.
	Side Direction
	// Seq is the number of the first byte of data, and Size counts the bytes, captured or not.
	Seq, Size uint32
	// Timestamp is the sender's clock, or 0 if it sends none.
	Timestamp uint32
	// Opens is set on a SYN, and Closes on a FIN or a RST.
	Opens, Closes bool
	// Payload is valid as long as the packet.
	Payload []byte
}

// Peeker reads the headers of packets and follows no connection. The zero value is ready for use.
type Peeker struct{ dissector dissector }

// Peek fills in h, and reports false if the packet completes no TCP segment.
func (p *Peeker) Peek(packet *Packet, h *Header) bool {
	s := p.dissector.dissect(packet)
	if s == nil {
		return false
	}
	h.From = s.from.hash()
	h.Conn, h.Side = h.From+s.to.hash(), 0
	if s.ascends() {
		h.Side = 1
	}
	h.Seq, h.Size, h.Timestamp = s.seq, uint32(s.payload.size()), s.timestamp
	h.Opens, h.Closes, h.Payload = s.has(flagSYN), s.has(flagFIN|flagRST), s.payload.data
	return true
}

// hash folds as wyhash does. It runs for every packet, where hash/maphash takes several times as long.
func (e *endpoint) hash() uint64 {
	fold := func(a, b uint64) uint64 {
		high, low := bits.Mul64(a^0x2d358dccaa6c78a5, b^0x8bb84b93962eacc9)
		return high ^ low
	}
	return fold(fold(binary.LittleEndian.Uint64(e.ip[:]), binary.LittleEndian.Uint64(e.ip[8:])), uint64(e.port))
}
