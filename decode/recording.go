package decode

import (
	"bufio"
	"hash/maphash"

	"github.com/mongosleuth/mongosleuth/capture"
	"github.com/mongosleuth/mongosleuth/decode/internal/clock"
	"github.com/mongosleuth/mongosleuth/decode/internal/recorded"
	"github.com/mongosleuth/mongosleuth/decode/wire"
)

// recording is one file of a server's own traffic recording.
type recording struct {
	reader *recorded.Reader
	record recorded.Record
	at     wire.Position
}

func openRecording(d *decoder, in *bufio.Reader, name string) records {
	reader := recorded.NewReader(in, name, &d.recordings.runs)
	reader.Growing = d.options.Follow && name != "-"
	return &recording{reader: reader, at: wire.Position{File: name}}
}

func (r *recording) next() (_ wire.Position, err error) {
	if r.record, err = r.reader.Next(); err == nil {
		r.at.Time, r.at.Frame = r.record.Time, r.at.Frame+1
	}
	return r.at, err
}

func (r *recording) apply(d *decoder, view int32, at wire.Position) {
	d.recordings.take(d, &r.record, view, at)
}

// sample lets the order of the records stand for sequence numbers. Where a recording may be
// several files, all its records make one stream, so that each file is seen to continue the last.
func (r *recording) sample(_ *capture.Peeker, s *clock.Sample) {
	s.Header = capture.Header{Conn: 1, From: 1, Seq: uint32(r.record.Order), Size: 1}
	if !r.record.Lifecycle {
		s.Conn = maphash.Comparable(seed, r.record.Conn)
	}
	if s.Read(r.record.Message); r.record.Untimed {
		s.Awaits = 0 // the wait was over when the request was recorded
	}
}

func (r *recording) keep() traffic { return &recording{record: r.record} }

func (r *recording) size() int { return max(len(r.record.Message), wire.HeaderSize) }
