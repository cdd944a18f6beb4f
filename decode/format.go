package decode

import (
	"bufio"
	"bytes"

	"github.com/mongosleuth/mongosleuth/capture"
	"github.com/mongosleuth/mongosleuth/decode/internal/clock"
	"github.com/mongosleuth/mongosleuth/decode/wire"
)

// records is one input as a series of timed records: packets, recorded
// messages or log lines. Reading is apart from applying, so that the merger
// can choose which input's record comes next.
type records interface {
	// next reads a record and says where it is. It returns io.EOF at a clean end,
	// and io.ErrUnexpectedEOF if the input ends inside a record.
	next() (wire.Position, error)
	// apply turns that record into events, through decoder.emit. at has its time on the common clock.
	apply(d *decoder, view int32, at wire.Position)
}

// traffic is the records of a capture or a recording. Unlike a log's, they can be kept and given another time.
type traffic interface {
	records
	// sample fills in all but the time of the record that was read.
	sample(peeker *capture.Peeker, s *clock.Sample)
	// keep returns that record in a form that outlives the next.
	keep() traffic
	size() int
}

// open starts to read a capture or a recording. State that spans files, such as
// open connections, belongs in the decoder, and is ended by its finish method.
func (f form) open(d *decoder, in *bufio.Reader, name string) records {
	if f == recordedForm {
		return openRecording(d, in, name)
	}
	return openPackets(d, in, name)
}

// packets is a pcap or pcapng file, or a [Live] input.
type packets struct {
	read   func() (*capture.Packet, error)
	packet *capture.Packet
}

func openPackets(d *decoder, in *bufio.Reader, name string) records {
	reader := capture.NewReader(in, name)
	reader.OnKeyLog = func(text []byte) { d.keys.Add(text) }
	reader.OnDrops = func(count int64) { d.tally.dropped += count }
	if !d.options.NoWindow {
		reader.OnWindow = func(w capture.Window) { d.tally.Window = w }
	}
	return &packets{read: reader.Next}
}

func (p *packets) next() (at wire.Position, err error) {
	packet, err := p.read()
	if err != nil {
		return at, err
	}
	// A file's is always the same. Storing it again would take this cache line from a core that reads its neighbours.
	if p.packet != packet {
		p.packet = packet
	}
	return packet.At, nil
}

func (p *packets) apply(d *decoder, view int32, at wire.Position) {
	p.packet.View, p.packet.At = view, at
	d.tally.Packets++
	d.assembler.Add(p.packet)
}

func (p *packets) sample(peeker *capture.Peeker, s *clock.Sample) {
	if !peeker.Peek(p.packet, &s.Header) {
		s.Header = capture.Header{}
	}
	s.Read(s.Payload)
}

func (p *packets) keep() traffic {
	packet := *p.packet
	packet.Data = bytes.Clone(packet.Data)
	return &packets{packet: &packet}
}

func (p *packets) size() int { return len(p.packet.Data) }
