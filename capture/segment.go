package capture

import (
	"bytes"
	"encoding/binary"
	"net/netip"

	"github.com/gopacket/gopacket/layers"

	"github.com/mongosleuth/mongosleuth/decode/wire"
)

// The flags of a TCP header.
const (
	flagFIN = 1 << 0
	flagSYN = 1 << 1
	flagRST = 1 << 2
	flagPSH = 1 << 3
	flagACK = 1 << 4
)

// endpoint is an address and port. Unlike netip.AddrPort it is plain bytes, and so quick to hash.
type endpoint struct {
	ip   [16]byte
	port uint16
}

func (e *endpoint) setIPv4(ip []byte) {
	e.ip = [16]byte{10: 0xff, 11: 0xff, 12: ip[0], 13: ip[1], 14: ip[2], 15: ip[3]}
}

func (e *endpoint) isIPv4() bool { return [12]byte(e.ip[:]) == [12]byte{10: 0xff, 11: 0xff} }

func (e endpoint) addrPort() netip.AddrPort {
	return netip.AddrPortFrom(netip.AddrFrom16(e.ip).Unmap(), e.port)
}

// connKey is the two ends of a connection, in the same order for both directions.
// VLANs and tunnels are no part of it, so a packet seen on two of them counts once.
type connKey struct {
	low, high endpoint
	view      int32
}

// segment is what reassembly needs of a TCP packet.
type segment struct {
	at       wire.Position
	from, to endpoint
	seq, ack uint32
	flags    uint8
	// hops is the time to live.
	hops uint8
	// window is not scaled, and id is 0 in IPv6.
	window, id uint16
	// timestamp is the sender's clock and echo the last that it had from its peer. Both are 0 without that option.
	timestamp, echo uint32
	view            int32
	payload         span
	// unreachable is the ICMP error that quotes the segment. Only its ends and seq are known then.
	unreachable string
	// mark is nil on a packet that a kernel sent.
	mark *mark
}

// read fills in the segment from a TCP header of which 14 bytes or more were captured.
func (s *segment) read(tcp span) bool {
	header := int(tcp.data[12]>>4) * 4
	s.from.port, s.to.port = tcp.uint16(0), tcp.uint16(2)
	s.seq, s.ack, s.flags = tcp.uint32(4), tcp.uint32(8), tcp.data[13]
	s.payload, s.window = tcp.from(header), syntheticWindow
	if len(tcp.data) >= 16 {
		s.window = tcp.uint16(14)
	}
	options := tcp.upTo(header).from(20).data
	s.timestamp, s.echo = timestampOption(options)
	s.mark = markIn(options)
	if s.has(flagSYN) {
		s.seq++ // from here on, seq is always that of the first byte of data
	}
	return header >= 20 && header <= tcp.size()
}

func timestampOption(options []byte) (value, echo uint32) {
	for len(options) >= 10 {
		switch options[0] {
		case layers.TCPOptionKindTimestamps:
			return binary.BigEndian.Uint32(options[2:]), binary.BigEndian.Uint32(options[6:])
		case layers.TCPOptionKindNop:
			options = options[1:]
		default:
			options = options[min(len(options), max(2, int(options[1]))):]
		}
	}
	return 0, 0
}

func (s *segment) has(flag uint8) bool { return s.flags&flag != 0 }

// carries reports whether the segment takes up sequence space.
func (s *segment) carries() bool { return s.payload.size() > 0 || s.has(flagSYN|flagFIN) }

// ascends is true for one direction of a connection and false for the other.
func (s *segment) ascends() bool {
	return s.from.port < s.to.port || s.from.port == s.to.port && bytes.Compare(s.from.ip[:], s.to.ip[:]) < 0
}

func (s *segment) key() connKey {
	if s.ascends() {
		return connKey{s.from, s.to, s.view}
	}
	return connKey{s.to, s.from, s.view}
}

// distance is how far sequence number a is after b, across any wrap.
func distance(a, b uint32) int64 { return int64(int32(a - b)) }
