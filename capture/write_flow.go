package capture

import (
	"net/netip"
	"slices"
	"time"

	"github.com/gopacket/gopacket"
	"github.com/gopacket/gopacket/layers"

	"github.com/mongosleuth/mongosleuth/decode/wire"
)

// maxSyntheticPayload leaves room for the headers in an IP packet's 16-bit length.
const maxSyntheticPayload = 65000

// syntheticWindow is in every header, and together with the lack of timestamps tells these packets from a kernel's.
const syntheticWindow = 0xffff

// Flow is one direction of a synthetic TCP connection: it turns bytes that were
// seen without their packets into packets that Wireshark and this package read.
type Flow struct {
	w    *Writer
	peer *Flow
	from netip.AddrPort
	// next is the sequence number of the next byte.
	next uint32
	// closed is set after this side's FIN, or a reset by either.
	closed bool
	mark   mark
}

// Connect writes the handshake of a new connection and returns its two directions.
func (w *Writer) Connect(at time.Time, client, server netip.AddrPort) (fromClient, fromServer *Flow) {
	fromClient, fromServer = w.Attempt(at, client, server)
	fromServer.emit(at, layers.TCP{SYN: true, ACK: true, Options: windowScale}, nil)
	fromClient.emit(at, layers.TCP{ACK: true}, nil)
	return fromClient, fromServer
}

// windowScale is the largest, with which Wireshark does not take a long message for a stall.
var windowScale = []layers.TCPOption{{OptionType: layers.TCPOptionKindWindowScale, OptionData: []byte{14}}}

// Attempt is [Writer.Connect] for a connection that is not accepted. It writes the client's SYN.
func (w *Writer) Attempt(at time.Time, client, server netip.AddrPort) (fromClient, fromServer *Flow) {
	fromClient, fromServer = w.Join(client, server)
	fromClient.emit(at, layers.TCP{SYN: true, Options: windowScale}, nil)
	return fromClient, fromServer
}

// Join is [Writer.Connect] for a connection whose start was not seen. It writes nothing.
func (w *Writer) Join(client, server netip.AddrPort) (fromClient, fromServer *Flow) {
	if w.redactor != nil {
		client, server = w.redactor.Address(client), w.redactor.Address(server)
	}
	fromClient = &Flow{w: w, from: client, next: w.initialSequence(), mark: mark{level: w.redaction()}}
	fromServer = &Flow{w: w, from: server, next: w.initialSequence(), mark: mark{level: w.redaction()}, peer: fromClient}
	fromClient.peer = fromServer
	return fromClient, fromServer
}

// Send writes data as sent in this direction.
func (f *Flow) Send(at time.Time, data []byte) {
	for payload := range slices.Chunk(data, maxSyntheticPayload) {
		f.emit(at, layers.TCP{ACK: true, PSH: true}, payload)
	}
	f.mark.split = wire.Split{}
}

// Skip records that n bytes were sent but not captured. Readers see a gap,
// and so do not take a missing message for one that was never sent.
func (f *Flow) Skip(at time.Time, n int64) {
	// Further ahead, a sequence number would seem to lie behind.
	const longestGap = 1 << 29
	f.next += uint32(min(n, longestGap))
	f.peer.emit(at, layers.TCP{ACK: true}, nil)
}

// Close writes this side's FIN, unless it has closed already.
func (f *Flow) Close(at time.Time) {
	if !f.closed {
		f.emit(at, layers.TCP{FIN: true, ACK: true}, nil)
		f.closed = true
	}
}

// Reset writes an RST from this side, which ends both directions.
func (f *Flow) Reset(at time.Time) {
	if !f.closed || !f.peer.closed {
		f.emit(at, layers.TCP{RST: true, ACK: true}, nil)
		f.closed, f.peer.closed = true, true
	}
}

// emit completes a header that has only its flags and options, and writes the segment.
func (f *Flow) emit(at time.Time, header layers.TCP, payload []byte) {
	header.SrcPort, header.DstPort = layers.TCPPort(f.from.Port()), layers.TCPPort(f.peer.from.Port())
	header.Seq, header.Window = f.next, syntheticWindow
	if header.ACK {
		header.Ack = f.peer.next
	}
	if f.mark.level != wire.NotRedacted || f.mark.untimed {
		header.Options = append([]layers.TCPOption{f.mark.option()}, header.Options...)
	}
	f.next += uint32(len(payload))
	if header.SYN || header.FIN {
		f.next++
	}
	packet := buildPacket(f.w.scratch, f.from.Addr(), f.peer.from.Addr(), &header, payload)
	f.w.writePacket(at, packet, len(packet))
}

// initialSequence differs for every flow, which is how readers tell apart
// connections that use the same ports.
func (w *Writer) initialSequence() uint32 {
	w.sequence += 0x9e3779b1
	return w.sequence
}

// buildPacket returns a packet that is valid until the buffer is used again.
func buildPacket(buffer gopacket.SerializeBuffer, from, to netip.Addr, header *layers.TCP, payload []byte) []byte {
	var ip interface {
		gopacket.NetworkLayer
		gopacket.SerializableLayer
	}
	source, target := from.As16(), to.As16()
	if from.Unmap().Is4() && to.Unmap().Is4() {
		ip = &layers.IPv4{Version: 4, TTL: 64, Flags: layers.IPv4DontFragment, Protocol: layers.IPProtocolTCP, SrcIP: source[12:], DstIP: target[12:]}
	} else {
		ip = &layers.IPv6{Version: 6, HopLimit: 64, NextHeader: layers.IPProtocolTCP, SrcIP: source[:], DstIP: target[:]}
	}
	// These fail only on addresses of the wrong length and payloads too long.
	_ = header.SetNetworkLayerForChecksum(ip)
	_ = gopacket.SerializeLayers(buffer, gopacket.SerializeOptions{FixLengths: true, ComputeChecksums: true}, ip, header, gopacket.Payload(payload))
	return buffer.Bytes()
}
