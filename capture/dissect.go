package capture

import (
	"encoding/binary"

	"github.com/gopacket/gopacket/layers"

	"github.com/mongosleuth/mongosleuth/internal/bounded"
)

// Headers are read here by offset. gopacket's decoders refuse a header whose
// options the snap length has cut, and such a packet still tells us its
// sequence numbers, its size and its time.

// Link types, EtherTypes and ports that gopacket has no names for.
const (
	linkRawBSD     layers.LinkType = 12
	linkRawOpenBSD layers.LinkType = 14
	linkPKTAPApple layers.LinkType = 149
	linkPKTAP      layers.LinkType = 258

	etherOldQinQ   layers.EthernetType = 0x9100
	etherERSPANIII layers.EthernetType = 0x22eb

	portVXLAN      = 4789
	portVXLANLinux = 8472
	portGeneve     = 6081
)

// maxNesting bounds the tags and tunnels around one segment.
const maxNesting = 24

// span is the captured start of some bytes, and the count of the rest.
type span struct {
	data    []byte
	missing int
}

func (s span) size() int { return len(s.data) + s.missing }

// from drops a header. It is empty if the header is longer than the span.
func (s span) from(n int) span {
	if n <= len(s.data) {
		return span{s.data[n:], s.missing}
	}
	return span{missing: max(0, s.size()-n)}
}

// upTo drops the padding beyond a length that a header declares.
func (s span) upTo(n int) span {
	if n <= len(s.data) {
		return span{data: s.data[:n]}
	}
	return span{s.data, n - len(s.data)}
}

func (s span) uint16(at int) uint16 { return binary.BigEndian.Uint16(s.data[at:]) }
func (s span) uint32(at int) uint32 { return binary.BigEndian.Uint32(s.data[at:]) }

// dissector finds the TCP segment in a packet, through any tags, tunnels and
// fragments. Each method reads one header and reports whether a segment was found.
type dissector struct {
	stats     Stats
	datagrams *bounded.Table[datagramKey, *datagram]
	nesting   int
	segment   segment
}

// dissect returns nil if the packet completes no TCP segment. The segment is
// valid until the next call.
func (d *dissector) dissect(p *Packet) *segment {
	d.nesting, d.segment.at, d.segment.view, d.segment.unreachable = 0, p.At, p.View, ""
	if !d.link(p.Link, span{p.Data, max(0, p.Length-len(p.Data))}) {
		return nil
	}
	return &d.segment
}

// has reports whether a header of n bytes was captured.
func (d *dissector) has(s span, n int) bool {
	if len(s.data) < n && s.missing > 0 {
		d.stats.HeadersCut++
	}
	d.nesting++
	return len(s.data) >= n && d.nesting <= maxNesting
}

func (d *dissector) link(link layers.LinkType, s span) bool {
	switch link {
	case layers.LinkTypeEthernet:
		return d.ethernet(s)
	case layers.LinkTypeLinuxSLL:
		return d.typed(s, 14, 16)
	case layers.LinkTypeLinuxSLL2:
		return d.typed(s, 0, 20)
	case layers.LinkTypeNull, layers.LinkTypeLoop:
		return d.ip(s.from(4)) // the address family differs by system and byte order
	case layers.LinkTypeRaw, layers.LinkTypeIPv4, layers.LinkTypeIPv6, linkRawBSD, linkRawOpenBSD:
		return d.ip(s)
	case linkPKTAP, linkPKTAPApple:
		return d.has(s, 12) && d.link(layers.LinkType(binary.LittleEndian.Uint16(s.data[8:])),
			s.from(int(binary.LittleEndian.Uint16(s.data))))
	}
	d.stats.UnknownLinks++
	d.stats.UnknownLink = link
	return false
}

func (d *dissector) ethernet(s span) bool { return d.typed(s, 12, 14) }

// typed reads a header of the given size that has an EtherType at typeAt.
func (d *dissector) typed(s span, typeAt, size int) bool {
	return d.has(s, typeAt+2) && d.network(layers.EthernetType(s.uint16(typeAt)), s.from(size))
}

func (d *dissector) network(kind layers.EthernetType, s span) bool {
	switch kind {
	case layers.EthernetTypeIPv4, layers.EthernetTypeIPv6:
		return d.ip(s)
	case layers.EthernetTypeDot1Q, layers.EthernetTypeQinQ, etherOldQinQ:
		return d.typed(s, 2, 4)
	case layers.EthernetTypeTransparentEthernetBridging:
		return d.ethernet(s)
	case layers.EthernetTypeERSPAN:
		return d.ethernet(s.from(8))
	case etherERSPANIII:
		return d.has(s, 12) && d.ethernet(s.from(12+8*int(s.data[11]&1)))
	case layers.EthernetTypeMPLSUnicast:
		if !d.has(s, 4) {
			return false
		}
		if lastLabel := s.data[2]&1 != 0; lastLabel {
			kind = layers.EthernetTypeIPv4
		}
		return d.network(kind, s.from(4))
	}
	return false
}

func (d *dissector) ip(s span) bool {
	if !d.has(s, 20) {
		return false
	}
	switch s.data[0] >> 4 {
	case 4:
		return d.ipv4(s)
	case 6:
		return d.has(s, 40) && d.ipv6(s)
	}
	return false
}

func (d *dissector) ipv4(s span) bool {
	const moreFragments, offsetMask = 0x2000, 0x1fff
	header, protocol := int(s.data[0]&15)*4, layers.IPProtocol(s.data[9])
	d.segment.from.setIPv4(s.data[12:16])
	d.segment.to.setIPv4(s.data[16:20])
	d.segment.hops = s.data[8]
	id, fragment := s.uint16(4), s.uint16(6)
	d.segment.id = id
	if total := int(s.uint16(2)); total != 0 { // segmentation offload leaves it 0
		s = s.upTo(total)
	}
	if fragment&(moreFragments|offsetMask) != 0 {
		return d.fragment(protocol, uint32(id), int(fragment&offsetMask)*8, fragment&moreFragments != 0, s.from(header))
	}
	return header >= 20 && d.transport(protocol, s.from(header))
}

func (d *dissector) ipv6(s span) bool {
	d.segment.from.ip, d.segment.to.ip = [16]byte(s.data[8:]), [16]byte(s.data[24:])
	d.segment.hops, d.segment.id = s.data[7], 0
	payload := s.from(40)
	if size := int(s.uint16(4)); size != 0 { // 0 in a jumbogram
		payload = payload.upTo(size)
	}
	return d.transport(layers.IPProtocol(s.data[6]), payload)
}

func (d *dissector) transport(protocol layers.IPProtocol, s span) bool {
	switch protocol {
	case layers.IPProtocolTCP:
		return d.has(s, 14) && d.segment.read(s)
	case layers.IPProtocolICMPv4, layers.IPProtocolICMPv6:
		d.icmp(protocol, s)
	case layers.IPProtocolUDP:
		return d.has(s, 8) && d.tunnel(s.uint16(2), s.from(8))
	case layers.IPProtocolGRE:
		return d.has(s, 4) && d.gre(s)
	case layers.IPProtocolIPv4, layers.IPProtocolIPv6:
		return d.ip(s)
	case layers.IPProtocolIPv6Routing:
		d.route(s)
		fallthrough
	case layers.IPProtocolIPv6HopByHop, layers.IPProtocolIPv6Destination:
		return d.has(s, 2) && d.transport(layers.IPProtocol(s.data[0]), s.from(8+8*int(s.data[1])))
	case layers.IPProtocolAH:
		return d.has(s, 2) && d.transport(layers.IPProtocol(s.data[0]), s.from(8+4*int(s.data[1])))
	case layers.IPProtocolIPv6Fragment:
		return d.has(s, 8) &&
			d.fragment(layers.IPProtocol(s.data[0]), s.uint32(4), int(s.uint16(2)&^7), s.data[3]&1 != 0, s.from(8))
	}
	return false
}

// route takes the last stop of a routing header for the destination. Until it is reached, the IPv6 header has only the next.
func (d *dissector) route(s span) {
	const homeAddress, segmentRouting = 2, 4 // Both have the last stop first.
	if len(s.data) >= 24 && s.data[1] >= 2 && s.data[3] > 0 && (s.data[2] == homeAddress || s.data[2] == segmentRouting) {
		d.segment.to.ip = [16]byte(s.data[8:])
	}
}

func (d *dissector) tunnel(port uint16, s span) bool {
	switch port {
	case portVXLAN, portVXLANLinux:
		return d.ethernet(s.from(8))
	case portGeneve:
		return d.has(s, 4) && d.typed(s, 2, 8+4*int(s.data[0]&0x3f))
	}
	return false
}

func (d *dissector) gre(s span) bool {
	const hasChecksum, hasKey, hasSequence = 0x80, 0x20, 0x10
	size, kind := 4, layers.EthernetType(s.uint16(2))
	for _, field := range [...]byte{hasChecksum, hasKey, hasSequence} {
		if s.data[0]&field != 0 {
			size += 4
		}
	}
	if kind == layers.EthernetTypeERSPAN && s.data[0]&hasSequence == 0 {
		return d.ethernet(s.from(size)) // type I has no header of its own
	}
	return d.network(kind, s.from(size))
}
