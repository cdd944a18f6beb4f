package capture

import (
	"time"

	"github.com/gopacket/gopacket/layers"

	"github.com/mongosleuth/mongosleuth/decode/wire"
)

const (
	// unansweredAfter is how long a SYN is waited for. A kernel has sent it three times by then.
	unansweredAfter = 4 * time.Second
	// promptClose is how soon after the SYN a server's reset turns away a client that has sent nothing yet.
	promptClose = time.Second
)

// Attempt is a connection that failed before it carried anything.
type Attempt struct {
	wire.Trouble
	// Sequence is [Conn].Sequence.
	Sequence uint32
	// At is where the failure showed.
	At wire.Position
}

// unanswered reports whether nothing has followed the connection's SYN.
func (c *connection) unanswered() bool { return !c.midStream && c.stream == nil && !c.halves[1].known }

// fail reports an attempt, once.
func (c *connection) fail(kind wire.TroubleKind, reason string, at wire.Position) {
	if c.failed || c.owner.OnFailure == nil {
		return
	}
	c.failed = true
	t := wire.Trouble{
		Kind: kind, Side: wire.Server, Client: c.ends[0].addrPort(), Server: c.ends[1].addrPort(),
		Began: c.start, Lasted: max(0, at.Time.Sub(c.start.Time)), Reason: reason, Synthetic: c.meter.redaction != wire.NotRedacted,
	}
	if kind == wire.Unanswered && c.last.Sub(c.start.Time) >= minResendGap {
		t.Count = 1
	}
	c.owner.OnFailure(Attempt{t, c.halves[0].base, at})
}

// resetUnused takes a RST on a connection that has carried nothing.
func (c *connection) resetUnused(s *segment) {
	switch {
	case c.midStream || c.direction(s) == 0:
		c.failed = true
	case c.unanswered():
		c.fail(wire.Refused, "", s.at)
	case s.at.Time.Sub(c.start.Time) < promptClose:
		c.fail(wire.ClosedEarly, "", s.at)
	}
}

// awaitAnswer reports a SYN that has gone unanswered. At the end it is enough that it was sent again.
func (c *connection) awaitAnswer(now wire.Position, ending bool) {
	if c.unanswered() && (now.Time.Sub(c.start.Time) >= unansweredAfter || ending && c.last.Sub(c.start.Time) >= unansweredAfter/2) {
		c.fail(wire.Unanswered, "", now)
	}
}

// rejected takes the segment that an ICMP error quotes.
func (a *Assembler) rejected(s *segment) {
	if c := a.connections[s.key()]; c != nil && !c.ended && c.unanswered() && s.seq+1 == c.halves[0].base {
		c.fail(wire.Refused, s.unreachable, s.at)
	}
}

// icmp reads a "destination unreachable" that quotes a TCP header, and leaves its ports and sequence number in the segment.
func (d *dissector) icmp(protocol layers.IPProtocol, s span) {
	const header, quoted = 8, 8
	if len(s.data) < header+20+quoted {
		return
	}
	kind, code, ip := s.data[0], s.data[1], s.from(header)
	var tcp span
	var reason string
	switch {
	case protocol == layers.IPProtocolICMPv4 && kind == layers.ICMPv4TypeDestinationUnreachable && layers.IPProtocol(ip.data[9]) == layers.IPProtocolTCP:
		d.segment.from.setIPv4(ip.data[12:16])
		d.segment.to.setIPv4(ip.data[16:20])
		tcp, reason = ip.from(int(ip.data[0]&15)*4), unreachableV4[code]
	case protocol == layers.IPProtocolICMPv6 && kind == layers.ICMPv6TypeDestinationUnreachable && len(ip.data) >= 40 && layers.IPProtocol(ip.data[6]) == layers.IPProtocolTCP:
		d.segment.from.ip, d.segment.to.ip = [16]byte(ip.data[8:]), [16]byte(ip.data[24:])
		tcp, reason = ip.from(40), unreachableV6[code]
	}
	if len(tcp.data) >= quoted && reason != "" {
		q := &d.segment
		q.from.port, q.to.port, q.seq = tcp.uint16(0), tcp.uint16(2), tcp.uint32(4)
		q.flags, q.payload, q.unreachable = 0, span{}, reason
	}
}

const (
	noRoute    = "ICMP network unreachable"
	noHost     = "ICMP host unreachable"
	noPort     = "ICMP port unreachable"
	prohibited = "ICMP administratively prohibited"
)

// The reasons, by ICMP code.
var (
	unreachableV4 = map[byte]string{0: noRoute, 1: noHost, 3: noPort, 9: prohibited, 10: prohibited, 13: prohibited}
	unreachableV6 = map[byte]string{0: noRoute, 1: prohibited, 3: noHost, 4: noPort, 5: prohibited, 6: prohibited}
)
