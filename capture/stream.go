package capture

import (
	"net/netip"

	"github.com/gopacket/gopacket/layers"

	"github.com/mongosleuth/mongosleuth/decode/wire"
)

// Direction is 0 for what [Conn].Ends[0] sends, and 1 for what it receives.
type Direction uint8

// Reverse is the other direction.
func (d Direction) Reverse() Direction { return d ^ 1 }

// Conn describes a TCP connection.
type Conn struct {
	// Ends has the end that opened the connection first, unless MidStream is set.
	Ends [2]netip.AddrPort
	// Start is the first packet seen.
	Start wire.Position
	// MidStream is set when the handshake was not captured.
	MidStream bool
	// View is that of its packets.
	View int32
	// Sequence is the number of the first byte from Ends[0].
	Sequence uint32
	// Entry is how far Ends[1] had come, as the first packet has it. It is zero unless MidStream is set.
	Entry Progress
	// Progress has how far each direction has come, once the connection has ended.
	Progress *[2]Progress
	// Meter has seen each packet by the time that its bytes are delivered.
	Meter *Meter
}

// Progress is how far one direction has come. A NAT seldom changes both numbers.
type Progress struct {
	// Seq is that of the next byte, and Timestamp the sender's latest TCP timestamp, or 0.
	Seq, Timestamp uint32
}

// Cause says why bytes are missing.
type Cause uint8

// The causes.
const (
	// Dropped bytes were in packets that the capture lacks.
	Dropped Cause = iota
	// Snapped bytes were cut from their packet by the snap length.
	Snapped
	// OneWay bytes were sent in a direction of which no packet was captured.
	OneWay
)

// Stream receives one connection. Each direction's bytes and gaps come exactly
// once and in order, and after whatever their sender had already received.
type Stream interface {
	// Data delivers bytes that are valid during the call.
	Data(dir Direction, data []byte, at wire.Position)
	// Gap reports bytes that were sent but not captured.
	Gap(dir Direction, size int, cause Cause, at wire.Position)
	// Finish reports a FIN or a RST. The other direction may still go on.
	Finish(dir Direction, reset bool, at wire.Position)
	// Trouble reports data that the sender in a direction had to repeat or wait for, or its zero window. Its Side is not set.
	Trouble(by Direction, t wire.Trouble, at wire.Position)
	// End is the last call. seen says of which directions a packet was captured.
	End(seen [2]bool, at wire.Position)
}

// discard is the Stream of a connection that is only a second view of another.
type discard struct{}

func (discard) Data(Direction, []byte, wire.Position)          {}
func (discard) Gap(Direction, int, Cause, wire.Position)       {}
func (discard) Finish(Direction, bool, wire.Position)          {}
func (discard) Trouble(Direction, wire.Trouble, wire.Position) {}
func (discard) End([2]bool, wire.Position)                     {}

// Stats counts what an [Assembler] could not use.
type Stats struct {
	// UnknownLinks counts packets of link types that it cannot read, such as UnknownLink.
	UnknownLinks int64
	UnknownLink  layers.LinkType
	// HeadersCut counts packets that the snap length cut before their TCP flags.
	HeadersCut int64
	// Forgotten counts connections that were ended to keep to [MaxConnections].
	Forgotten int64
}
