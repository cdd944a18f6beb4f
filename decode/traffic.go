package decode

import (
	"bytes"
	"hash/maphash"
	"time"

	"github.com/mongosleuth/mongosleuth/capture"
	"github.com/mongosleuth/mongosleuth/decode/internal/clock"
	"github.com/mongosleuth/mongosleuth/decode/wire"
)

// traffic is the records of a capture or a recording. Unlike a log's, they can be kept and given another time.
type traffic interface {
	records
	// sample fills in all but the time of the record that was read.
	sample(peeker *capture.Peeker, s *clock.Sample)
	// keep returns that record in a form that outlives the next.
	keep() traffic
	// direct says where apply is to put the record.
	direct(d *decoder, view int32, at time.Time)
	size() int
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

func (p *packets) direct(d *decoder, view int32, at time.Time) {
	p.d, p.packet.View, p.packet.At.Time = d, view, at
}

func (p *packets) size() int { return len(p.packet.Data) }

var recordingSeed = maphash.MakeSeed()

// sample lets the order of the records stand for sequence numbers.
func (r *recording) sample(_ *capture.Peeker, s *clock.Sample) {
	conn := maphash.String(recordingSeed, r.key.session)
	s.Header = capture.Header{Conn: conn + r.key.number, From: 1, Seq: uint32(r.order), Size: 1}
	s.Read(r.message)
}

func (r *recording) keep() traffic { return new(*r) }

func (r *recording) direct(d *decoder, view int32, at time.Time) {
	r.d, r.key.view, r.at.Time = d, view, at
}

func (r *recording) size() int { return max(len(r.message), wire.HeaderSize) }
