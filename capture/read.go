package capture

import (
	"bufio"
	"cmp"
	"errors"
	"io"
	"math"
	"time"

	"github.com/gopacket/gopacket"
	"github.com/gopacket/gopacket/layers"
	"github.com/gopacket/gopacket/pcapgo"

	"github.com/mongosleuth/mongosleuth/decode/wire"
)

// maxPacketSize is four times the most that tcpdump captures of one packet.
const maxPacketSize = 1 << 20

// Packet is one captured frame.
type Packet struct {
	At   wire.Position
	Link layers.LinkType
	Data []byte
	// Length is the size on the wire, which a snap length makes more than len(Data).
	Length int
	// View keeps the packets of different observers apart: an [Assembler] joins only those of one view.
	View int32
}

// Reader reads a pcap or pcapng file.
type Reader struct {
	// OnKeyLog, if set, is given each TLS key log that a pcapng embeds. The text
	// is valid during the call.
	OnKeyLog func(text []byte)
	// OnDrops, if set, is told of packets that the capturing program says it lost.
	OnDrops func(count int64)
	// OnWindow, if set, is told of the window that a cut declares, before its first packet. A file that is appended to it lifts the window.
	OnWindow func(Window)

	in     *bufio.Reader
	pcap   *pcapRecords
	ng     *pcapgo.NgReader
	blocks blockFilter
	drops  map[int]uint64 // by interface, as last reported
	packet Packet
	// clock is the time of the latest packet that had one.
	clock time.Time
}

// Recognize reports whether head, at least four bytes, starts a pcap or pcapng file.
func Recognize(head []byte) bool { return isPcap(head) || isPcapng(head) }

// NewReader returns a reader whose packets carry the name of the file.
func NewReader(in io.Reader, file string) *Reader {
	return &Reader{in: bufio.NewReader(in), packet: Packet{At: wire.Position{File: file}}, clock: time.Unix(0, 0).UTC()}
}

// Next returns the next packet, which is valid until the following call. It
// returns [io.EOF] at a clean end, and [io.ErrUnexpectedEOF] if the file is cut off.
func (r *Reader) Next() (*Packet, error) {
	if err := r.readHeaders(); err != nil {
		return nil, err
	}
	var info gopacket.CaptureInfo
	var err error
	if r.ng != nil {
		r.packet.Data, info, err = r.ng.ZeroCopyReadPacketData()
		if err == nil {
			r.packet.Link = info.AncillaryData[0].(layers.LinkType)
			info.Timestamp = r.blocks.clocks[info.InterfaceIndex].convert(info.Timestamp)
		} else {
			err = cmp.Or(r.blocks.err, err)
		}
	} else {
		r.packet.Data, err = r.pcap.next(&info)
	}
	if err != nil {
		return nil, err
	}
	// A simple packet block has no time, and a damaged one may have any. Both keep the last.
	if seconds := info.Timestamp.Unix(); seconds >= 0 && seconds <= math.MaxUint32 {
		r.clock = info.Timestamp
	}
	r.packet.At.Time = r.clock
	r.packet.At.Frame++
	r.packet.Length = info.Length
	return &r.packet, nil
}

// readHeaders reads the file's header, and that of each further pcap file
// where several were concatenated.
func (r *Reader) readHeaders() error {
	for r.ng == nil {
		head, err := r.in.Peek(4)
		switch {
		case err != nil && len(head) > 0 && errors.Is(err, io.EOF):
			return io.ErrUnexpectedEOF
		case err != nil:
			return err
		case isPcap(head):
			if r.pcap, err = openPcap(r.in, head); err != nil {
				return err
			}
			r.packet.Link = r.pcap.link
		case r.pcap != nil:
			return nil
		default:
			return r.openPcapng()
		}
	}
	return nil
}
