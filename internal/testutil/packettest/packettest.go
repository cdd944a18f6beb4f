// Package packettest builds TCP conversations packet by packet, for tests that
// then drop, repeat, cut or reorder them.
package packettest

import (
	"bytes"
	"encoding/binary"
	"net/netip"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/gopacket/gopacket"
	"github.com/gopacket/gopacket/layers"
	"github.com/gopacket/gopacket/pcapgo"
)

// Epoch is when a new [Trace] begins.
var Epoch = time.Date(2026, 3, 1, 12, 0, 0, 0, time.UTC)

// Packet is one TCP segment.
type Packet struct {
	Time     time.Time
	From, To netip.Addr
	TTL      uint8
	// ID is that of the IPv4 header.
	ID      uint16
	TCP     layers.TCP
	Payload []byte
	// Snap, if positive, is how many bytes of the payload are captured.
	Snap int
}

// Trace is a series of packets. The zero value is empty.
type Trace struct {
	Packets []Packet
	// Elapsed is the time of the next packet after [Epoch], and Step what each packet adds to it.
	Elapsed, Step time.Duration
	// MSS, if positive, is the most that one packet carries.
	MSS int
	// Stamps gives packets TCP timestamps, which count the milliseconds of Elapsed.
	Stamps bool
}

// End is one end of a connection.
type End struct {
	// Next is the sequence number of the next byte.
	Next uint32
	// Full makes it advertise a zero window.
	Full  bool
	trace *Trace
	peer  *End
	addr  netip.AddrPort
}

// Join returns the ends of a connection, and sends nothing.
func (t *Trace) Join(client, server string) (*End, *End) {
	seed := uint32(len(t.Packets)+1) * 2654435761
	c := &End{Next: seed, trace: t, addr: netip.MustParseAddrPort(client)}
	c.peer = &End{Next: ^seed * 31, trace: t, peer: c, addr: netip.MustParseAddrPort(server)}
	return c, c.peer
}

// Connect is [Trace.Join] and a handshake.
func (t *Trace) Connect(client, server string) (*End, *End) {
	c, s := t.Join(client, server)
	c.Open()
	return c, s
}

// Open sends the three packets of a handshake that this end begins.
func (e *End) Open() {
	e.emit(layers.TCP{SYN: true}, nil)
	e.peer.emit(layers.TCP{SYN: true, ACK: true}, nil)
	e.Ack()
}

// Send sends data, and acknowledges all that the peer has sent.
func (e *End) Send(data []byte) {
	size := e.trace.MSS
	if size <= 0 {
		size = 60000
	}
	for payload := range slices.Chunk(data, size) {
		e.emit(layers.TCP{ACK: true}, payload)
	}
}

// Ack sends a bare acknowledgement.
func (e *End) Ack() { e.emit(layers.TCP{ACK: true}, nil) }

// Close sends a FIN.
func (e *End) Close() { e.emit(layers.TCP{FIN: true, ACK: true}, nil) }

// Reset sends a RST.
func (e *End) Reset() { e.emit(layers.TCP{RST: true, ACK: true}, nil) }

func (e *End) emit(tcp layers.TCP, payload []byte) {
	tcp.SrcPort, tcp.DstPort, tcp.Seq = layers.TCPPort(e.addr.Port()), layers.TCPPort(e.peer.addr.Port()), e.Next
	if !e.Full {
		tcp.Window = 500
	}
	if tcp.ACK {
		tcp.Ack = e.peer.Next
	}
	if e.Next += uint32(len(payload)); tcp.SYN || tcp.FIN {
		e.Next++
	}
	t := e.trace
	if t.Stamps {
		clock := binary.BigEndian.AppendUint32(nil, uint32(e.addr.Port())<<8+uint32(t.Elapsed.Milliseconds()))
		tcp.Options = []layers.TCPOption{{OptionType: layers.TCPOptionKindTimestamps, OptionData: append(clock, 0, 0, 0, 0)}}
	}
	t.Packets = append(t.Packets, Packet{
		Time: Epoch.Add(t.Elapsed), From: e.addr.Addr(), To: e.peer.addr.Addr(), TTL: 64, ID: uint16(len(t.Packets) + 1), TCP: tcp, Payload: payload,
	})
	t.Elapsed += t.Step
}

// Last is the packet most recently sent.
func (t *Trace) Last() *Packet { return &t.Packets[len(t.Packets)-1] }

// Drop removes the packet most recently sent, as a capture that missed it.
func (t *Trace) Drop() { t.Packets = t.Packets[:len(t.Packets)-1] }

// Swap exchanges the two packets most recently sent.
func (t *Trace) Swap() { slices.Reverse(t.Packets[len(t.Packets)-2:]) }

// Serialize encodes layers with their lengths filled in.
func Serialize(stack ...gopacket.SerializableLayer) []byte {
	buffer := gopacket.NewSerializeBuffer()
	if err := gopacket.SerializeLayers(buffer, gopacket.SerializeOptions{FixLengths: true}, stack...); err != nil {
		panic(err)
	}
	return buffer.Bytes()
}

// IP is the whole packet, from its IP header on.
func (p Packet) IP() []byte {
	from, to := p.From.AsSlice(), p.To.AsSlice()
	var ip gopacket.SerializableLayer = &layers.IPv6{
		Version: 6, NextHeader: layers.IPProtocolTCP, HopLimit: p.TTL, SrcIP: from, DstIP: to,
	}
	if p.From.Is4() {
		ip = &layers.IPv4{Version: 4, Protocol: layers.IPProtocolTCP, TTL: p.TTL, Id: p.ID, SrcIP: from, DstIP: to}
	}
	return Serialize(ip, &p.TCP, gopacket.Payload(p.Payload))
}

// Captured is the start of [Packet.IP] that Snap allows, and the length of the whole.
func (p Packet) Captured() ([]byte, int) {
	data := p.IP()
	if p.Snap > 0 && p.Snap < len(p.Payload) {
		return data[:len(data)-len(p.Payload)+p.Snap], len(data)
	}
	return data, len(data)
}

// Pcap encodes packets as a pcap file of raw IP.
func Pcap(packets []Packet) []byte {
	var file bytes.Buffer
	w := pcapgo.NewWriterNanos(&file)
	_ = w.WriteFileHeader(1<<18, layers.LinkTypeRaw) // a bytes.Buffer takes everything
	for _, p := range packets {
		data, length := p.Captured()
		_ = w.WritePacket(gopacket.CaptureInfo{Timestamp: p.Time, CaptureLength: len(data), Length: length}, data)
	}
	return file.Bytes()
}

// File writes content under a name in a new temporary directory, and returns its path.
func File(t testing.TB, name string, content []byte) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), name)
	if err := os.WriteFile(path, content, 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}
