package capture

import (
	"bufio"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"slices"
	"time"

	"github.com/gopacket/gopacket"
	"github.com/gopacket/gopacket/layers"
	"github.com/gopacket/gopacket/pcapgo"
)

const recordHeaderSize = 16

var errEmptyRecord = errors.New("a packet record is empty")

// pcapRecords reads the packets of a pcap file where they lie in the buffer. gopacket's reader copies each.
type pcapRecords struct {
	in        *bufio.Reader
	link      layers.LinkType
	bigEndian bool
	tick      time.Duration
	// large holds a packet that does not fit into the buffer.
	large []byte
}

func isPcap(head []byte) bool {
	switch string(head[:min(4, len(head))]) {
	case "\xd4\xc3\xb2\xa1", "\xa1\xb2\xc3\xd4", "\x4d\x3c\xb2\xa1", "\xa1\xb2\x3c\x4d":
		return true
	}
	return false
}

// openPcap reads the header of a file that begins with magic.
func openPcap(in *bufio.Reader, magic []byte) (*pcapRecords, error) {
	const nanosecondMagic = 0xa1b23c4d
	p := &pcapRecords{in: in, bigEndian: magic[0] == 0xa1, tick: time.Microsecond}
	if p.number(magic) == nanosecondMagic {
		p.tick = time.Nanosecond
	}
	header, err := pcapgo.NewReader(in)
	if err != nil {
		return nil, fmt.Errorf("pcap header: %w", err)
	}
	p.link = header.LinkType()
	return p, nil
}

func (p *pcapRecords) number(field []byte) int64 {
	if p.bigEndian {
		return int64(binary.BigEndian.Uint32(field))
	}
	return int64(binary.LittleEndian.Uint32(field))
}

// next returns a packet that is valid until more is read.
func (p *pcapRecords) next(info *gopacket.CaptureInfo) ([]byte, error) {
	header, err := p.take(recordHeaderSize)
	if err != nil {
		return nil, err
	}
	captured, length := p.number(header[8:]), p.number(header[12:])
	switch {
	case captured > maxPacketSize:
		return nil, fmt.Errorf("capture length exceeds snap length: %d > %d", captured, maxPacketSize)
	case captured > length:
		return nil, fmt.Errorf("capture length exceeds original packet length: %d > %d", captured, length)
	case length == 0:
		return nil, errEmptyRecord // a crash leaves a run of zeros
	}
	info.Timestamp, info.Length = time.Unix(p.number(header), p.number(header[4:])*int64(p.tick)).UTC(), int(length)
	return p.take(int(captured))
}

func (p *pcapRecords) take(size int) (data []byte, err error) {
	if size > p.in.Size() {
		p.large = slices.Grow(p.large[:0], size)[:size]
		data = p.large
		_, err = io.ReadFull(p.in, data)
	} else if data, err = p.in.Peek(size); err == nil {
		_, err = p.in.Discard(size)
	}
	if err != nil && errors.Is(err, io.EOF) {
		err = io.ErrUnexpectedEOF
	}
	return data, err
}
