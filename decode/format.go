package decode

import (
	"bufio"
	"bytes"
	"errors"
	"io"

	"github.com/mongosleuth/mongosleuth/capture"
	"github.com/mongosleuth/mongosleuth/decode/internal/clock"
	"github.com/mongosleuth/mongosleuth/decode/internal/input"
	"github.com/mongosleuth/mongosleuth/decode/internal/serverlog"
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

// formatOf returns what opens an input of which head is the unpacked start, or nil if that shows no known kind.
// State that spans files, such as open connections, belongs in the decoder, and is ended by its finish method.
func formatOf(head []byte) func(d *decoder, in *bufio.Reader, name string) records {
	switch {
	case capture.Recognize(head):
		return openPackets
	case isRecording(head):
		return openRecording
	case serverlog.Recognize(head):
		return openLog
	}
	return nil
}

// Recognize reports whether head, the unpacked start of a file, begins a capture, a server's recording or its log.
func Recognize(head []byte) bool { return formatOf(head) != nil }

var (
	errEmpty   = errors.New("the file is empty")
	errUnknown = errors.New("not a pcap, a pcapng, a server's traffic recording or its log")
)

// mistakes names what people bring by mistake, by how it starts.
var mistakes = []struct{ magic, message string }{
	{"\xfd7zXZ", "compressed with xz, and only gzip and zstd are read: pipe it in with xz -dc"},
	{"BZh", "compressed with bzip2, and only gzip and zstd are read: pipe it in with bzip2 -dc"},
	{"\x04\x22\x4d\x18", "compressed with lz4, and only gzip and zstd are read: pipe it in with lz4 -dc"},
	{"PK\x03\x04", "a zip archive: unpack it first"},
	{"\x6d\xe2\x99\x81", "a mongodump archive, not a capture: pass it with --dump"},
	{"tcpdump: ", "a capture mixed with tcpdump's messages: record it without a terminal (no -t for ssh, docker or kubectl) and without 2>&1"},
	{"{\n  \"t\": {", "a server log that was reformatted, and only one entry to a line is read: pipe it in with jq -c ."},
	{"\xff\xfe", "UTF-16 text, not a capture: PowerShell's > rewrites binary output, so let the capturing program write the file (-w)"},
}

// openRecords recognises an input by its content, of which it looks at more each time up to input.BufferSize.
func openRecords(d *decoder, in *input.Input, name string) (records, error) {
	content, err := in.Unpack()
	if err != nil {
		return nil, err
	}
	var head []byte
	for err == nil && len(head) < input.BufferSize {
		_, err = content.Peek(len(head) + 1)
		head, _ = content.Peek(content.Buffered())
		if open := formatOf(head); open != nil {
			opened := open(d, content, name)
			if isLog(opened) && !d.options.Logs {
				return nil, errLogUnwanted
			}
			return opened, nil
		}
	}
	if err != nil && !errors.Is(err, io.EOF) {
		return nil, err
	}
	return nil, unrecognized(head)
}

func unrecognized(head []byte) error {
	if len(head) == 0 {
		return errEmpty
	}
	for _, m := range mistakes {
		if bytes.HasPrefix(head, []byte(m.magic)) {
			return errors.New(m.message)
		}
	}
	return errUnknown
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
	p.packet, err = p.read()
	if err != nil {
		return at, err
	}
	return p.packet.At, nil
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
