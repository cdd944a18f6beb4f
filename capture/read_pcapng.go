package capture

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"math"
	"time"

	"github.com/gopacket/gopacket/pcapgo"
)

// The limits on a pcapng file. The size of a block is Wireshark's limit.
const (
	maxBlockSize  = 16 << 20
	maxInterfaces = 1 << 16
)

// The types of pcapng block.
const (
	sectionBlock        = 0x0a0d0d0a
	interfaceBlock      = 1
	obsoletePacketBlock = 2
	simplePacketBlock   = 3
	statisticsBlock     = 5
	enhancedPacketBlock = 6
	journalBlock        = 9
	secretsBlock        = 10
	customBlock         = 0x00000bad
	privateCustomBlock  = 0x40000bad
)

const (
	blockOverhead = 12 // the type, and the length before and after
	keyLogSecrets = 0x544c534b
)

func isPcapng(head []byte) bool { return bytes.HasPrefix(head, []byte("\n\r\r\n")) }

func (r *Reader) openPcapng() (err error) {
	r.drops = map[int]uint64{}
	r.blocks = blockFilter{reader: r, order: binary.LittleEndian}
	r.ng, err = pcapgo.NewNgReader(&r.blocks, pcapgo.NgReaderOptions{
		WantMixedLinkType:  true,
		StatisticsCallback: r.noteStatistics,
		SectionEndCallback: r.endSection,
	})
	return cmp.Or(r.blocks.err, err)
}

// noteStatistics reports the growth of an interface's running total of drops, or a [Window].
func (r *Reader) noteStatistics(id int, stats pcapgo.NgInterfaceStatistics) {
	if r.packet.At.Frame == 0 && stats.PacketsReceived == pcapgo.NgNoValue64 && r.OnWindow != nil {
		r.OnWindow(Window{r.windowTime(id, stats.StartTime), r.windowTime(id, stats.EndTime)})
	}
	total := stats.PacketsDropped
	if total > r.drops[id] && total <= math.MaxUint32 && r.OnDrops != nil { // "no value" is all ones
		r.OnDrops(int64(total - r.drops[id]))
		r.drops[id] = total
	}
}

// endSection is called where another file has been appended.
func (r *Reader) endSection([]pcapgo.NgInterface, pcapgo.NgSectionInfo) {
	if clear(r.drops); r.OnWindow != nil {
		r.OnWindow(Window{})
	}
}

// windowTime is zero for an end that the window does not have.
func (r *Reader) windowTime(id int, t time.Time) time.Time {
	if t = r.blocks.clocks[id].convert(t); t.Unix() <= 0 {
		return time.Time{}
	}
	return t
}

// blockFilter passes pcapgo the blocks it needs, one at a time and only once
// their lengths are checked. pcapgo trusts lengths, keeps every name record in
// memory, and does not hand out decryption secrets.
type blockFilter struct {
	reader  *Reader
	order   binary.ByteOrder
	clocks  []interfaceClock // by interface
	block   bytes.Buffer
	limited io.LimitedReader
	// err is kept because pcapgo takes a cut at the start of a block for a clean end.
	err error
}

func (f *blockFilter) Read(p []byte) (int, error) {
	for f.block.Len() == 0 {
		f.err = f.readBlock()
		if f.err != nil {
			f.block.Reset()
			return 0, f.err
		}
	}
	return f.block.Read(p)
}

func (f *blockFilter) readBlock() error {
	head, err := f.reader.in.Peek(blockOverhead)
	if errors.Is(err, io.EOF) && len(head) > 0 {
		return io.ErrUnexpectedEOF
	} else if err != nil {
		return err
	}
	if isPcapng(head) {
		f.order, f.clocks = binary.LittleEndian, nil
		if head[8] == 0x1a {
			f.order = binary.BigEndian
		}
	}
	kind, size := f.order.Uint32(head), f.order.Uint32(head[4:])
	if size < blockOverhead || size > maxBlockSize || size%4 != 0 {
		return fmt.Errorf("a block claims %d bytes (the limit is %d)", size, maxBlockSize)
	}
	f.limited = io.LimitedReader{R: f.reader.in, N: int64(size)}
	if _, err := f.block.ReadFrom(&f.limited); err != nil {
		return err
	}
	block := f.block.Bytes()
	if len(block) < int(size) {
		return io.ErrUnexpectedEOF
	}
	if f.order.Uint32(block[size-4:]) != size {
		return errors.New("a block's two lengths differ")
	}
	return f.inspect(kind, block[8:size-4])
}

// inspect checks a block's body, and discards the block unless pcapgo needs it.
func (f *blockFilter) inspect(kind uint32, body []byte) error {
	switch kind {
	case statisticsBlock, simplePacketBlock:
		return nil
	case sectionBlock:
		return f.checkVersion(body)
	case interfaceBlock:
		return f.addInterface(body)
	case enhancedPacketBlock, obsoletePacketBlock:
		if len(body) < 20 || f.order.Uint32(body[12:]) > uint32(min(len(body)-20, maxPacketSize)) {
			return fmt.Errorf("a packet is longer than its block, or than %d bytes", maxPacketSize)
		}
		return nil
	case secretsBlock:
		if len(body) >= 8 && f.order.Uint32(body) == keyLogSecrets && f.reader.OnKeyLog != nil {
			f.reader.OnKeyLog(body[8:][:min(f.order.Uint32(body[4:]), uint32(len(body)-8))])
		}
	case journalBlock, customBlock, privateCustomBlock:
		f.reader.packet.At.Frame++ // Wireshark numbers these as frames
	}
	f.block.Reset()
	return nil
}

// checkVersion lets a section of version 1.2 pass for 1.0. Some programs wrote that number, and the format is the same.
func (f *blockFilter) checkVersion(body []byte) error {
	if len(body) < 16 {
		return errors.New("a section's header is too short")
	}
	if major, minor := f.order.Uint16(body[4:]), f.order.Uint16(body[6:]); major != 1 || minor != 0 && minor != 2 {
		return fmt.Errorf("pcapng version %d.%d is not known, only 1.0 and 1.2", major, minor)
	}
	f.order.PutUint16(body[6:], 0)
	return nil
}

// addInterface takes the clock of an interface, and cuts the options off its block.
func (f *blockFilter) addInterface(body []byte) error {
	const fixed, size = 8, blockOverhead + 8
	if len(body) < fixed {
		return errors.New("an interface's block is too short")
	} else if len(f.clocks) == maxInterfaces {
		return fmt.Errorf("more than %d interfaces", maxInterfaces)
	}
	f.clocks = append(f.clocks, clockIn(body[fixed:], f.order))
	f.block.Truncate(size)
	f.order.PutUint32(f.block.Bytes()[4:], size)
	f.order.PutUint32(f.block.Bytes()[size-4:], size)
	return nil
}
