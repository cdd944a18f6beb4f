package capture

import (
	"bytes"
	"cmp"
	"io"
	"os"
	"sync"
	"time"

	"github.com/gopacket/gopacket"
	"github.com/gopacket/gopacket/layers"
	"github.com/gopacket/gopacket/pcapgo"

	"github.com/mongosleuth/mongosleuth/decode/wire"
	"github.com/mongosleuth/mongosleuth/internal/redact"
)

// flushSize is how much a [Writer] gathers before it writes.
const flushSize = 256 << 10

// WriterStats counts what a [Writer] has done.
type WriterStats struct {
	// Packets and Bytes reached the output.
	Packets, Bytes int64
	// Lost packets did not, because writing failed.
	Lost int64
	// Err is the first such failure.
	Err error
}

// Writer writes IP packets as pcapng. Only [Writer.Stats] is safe for concurrent use.
//
// A failed write costs the packets in it and no more: a file is cut back to its
// last whole packet, and recording resumes once there is room again. So the
// methods that add packets return no error. [Writer.Stats] and
// [Writer.Close] have it.
type Writer struct {
	out io.Writer
	// file is out, if this Writer opened it.
	file *os.File
	// size is how much of out has been written.
	size int64
	// ring is set when files rotate.
	ring *ring
	tee  Tap
	// redactor is set if only redacted traffic may be written, and inherited by [Writer.Inherit].
	redactor  *redact.Redactor
	inherited wire.Redaction

	encoder *pcapgo.NgWriter
	header  []byte
	pending bytes.Buffer
	// waiting counts the packets in pending.
	waiting int64

	// scratch is where every [Flow] builds its packets, and sequence the latest initial sequence number.
	scratch  gopacket.SerializeBuffer
	sequence uint32

	mu    sync.Mutex
	stats WriterStats
}

// NewWriter returns a Writer to a stream, which it does not close.
func NewWriter(out io.Writer) *Writer { return NewRedactingWriter(out, wire.NotRedacted) }

// NewRedactingWriter is [NewWriter] with the Redact of [WriterOptions].
func NewRedactingWriter(out io.Writer, level wire.Redaction) *Writer {
	w := &Writer{out: out, scratch: gopacket.NewSerializeBuffer()}
	if level != wire.NotRedacted {
		w.redactor = redact.New(level)
	}
	// The encoder writes to memory, which cannot fail.
	w.encoder, _ = pcapgo.NewNgWriterInterface(&w.pending,
		pcapgo.NgInterface{LinkType: layers.LinkTypeRaw},
		pcapgo.NgWriterOptions{SectionInfo: pcapgo.NgSectionInfo{Application: "mongosleuth", Comment: redactionComments[level]}})
	_ = w.encoder.Flush()
	w.header = bytes.Clone(w.pending.Bytes())
	w.pending.Reset()
	return w
}

// Tap receives what a [Writer] is given, through methods of the same names.
type Tap interface {
	// WritePacket must not keep packet.
	WritePacket(at time.Time, packet []byte, length int)
	WriteDrops(at time.Time, dropped int64)
	Flush()
}

// Tee makes w give every packet to tap too, and flush it whenever w flushes.
func (w *Writer) Tee(tap Tap) { w.tee = tap }

// WritePacket adds an IPv4 or IPv6 packet that had length bytes on the wire. A redacting Writer refuses it.
func (w *Writer) WritePacket(at time.Time, packet []byte, length int) {
	if w.redactor != nil {
		w.count(WriterStats{Lost: 1, Err: errNotRedacted})
		return
	}
	w.writePacket(at, packet, length)
}

func (w *Writer) writePacket(at time.Time, packet []byte, length int) {
	if r := w.ring; r != nil {
		if r.due(at, max(w.size, int64(len(w.header)))+int64(w.pending.Len()+len(packet)+packetOverhead)) {
			w.rotate()
		}
		r.current.First, r.current.Last = cmp.Or(r.current.First, at), at
	}
	info := gopacket.CaptureInfo{Timestamp: at, CaptureLength: len(packet), Length: max(length, len(packet))}
	_ = w.encoder.WritePacket(info, packet)
	_ = w.encoder.Flush()
	w.waiting++
	if w.tee != nil {
		w.tee.WritePacket(at, packet, length)
	}
	if w.pending.Len() >= flushSize {
		w.Flush()
	}
}

// WriteDrops records how many packets the capture has missed so far, where
// Wireshark and capinfos show it.
func (w *Writer) WriteDrops(at time.Time, dropped int64) {
	_ = w.encoder.WriteInterfaceStats(0, pcapgo.NgInterfaceStatistics{
		LastUpdate: at, PacketsReceived: pcapgo.NgNoValue64, PacketsDropped: uint64(dropped),
	})
	_ = w.encoder.Flush()
	if w.tee != nil {
		w.tee.WriteDrops(at, dropped)
	}
}

// Window is the span of time that a cut is about. Its packets outside of that only explain those inside. Either end may be zero.
type Window struct{ Since, Until time.Time }

// Declare records a window as the start and end of the capture. It must precede the first packet.
func (w *Writer) Declare(window Window) {
	// Two cuts of one connection must not seem to repeat each other's bytes.
	w.sequence += uint32(window.Since.UnixMicro()) * 0x9e3779b1
	_ = w.encoder.WriteInterfaceStats(0, pcapgo.NgInterfaceStatistics{
		LastUpdate: cmp.Or(window.Since, window.Until), StartTime: window.Since, EndTime: window.Until,
		PacketsReceived: pcapgo.NgNoValue64, PacketsDropped: pcapgo.NgNoValue64,
	})
	_ = w.encoder.Flush()
}

// Flush writes out the packets gathered so far.
func (w *Writer) Flush() {
	if err := w.writePending(); err != nil {
		w.count(WriterStats{Lost: w.waiting, Err: err})
	} else {
		w.count(WriterStats{Packets: w.waiting})
	}
	w.pending.Reset()
	w.waiting = 0
	if w.tee != nil {
		w.tee.Flush()
	}
}

func (w *Writer) writePending() error {
	if w.out == nil {
		if err := w.openNext(); err != nil {
			return err
		}
	}
	if w.size == 0 {
		if err := w.write(w.header); err != nil {
			return err
		}
	}
	return w.write(w.pending.Bytes())
}

// write adds whole blocks to the output, or none.
func (w *Writer) write(blocks []byte) error {
	if len(blocks) == 0 {
		return nil
	}
	n, err := w.out.Write(blocks)
	if err == nil {
		w.size += int64(n)
		w.count(WriterStats{Bytes: int64(n)})
	} else if n > 0 && !w.cutBack() {
		// Whatever followed half a block would be unreadable.
		w.out = failedWriter{err}
	}
	return err
}

// cutBack removes what a failed write left at the end of a file.
func (w *Writer) cutBack() bool {
	if w.file == nil || w.file.Truncate(w.size) != nil {
		return false
	}
	_, err := w.file.Seek(w.size, io.SeekStart)
	return err == nil
}

type failedWriter struct{ err error }

func (f failedWriter) Write([]byte) (int, error) { return 0, f.err }

// Stats returns the counts so far. Packets not yet flushed are in none of them.
func (w *Writer) Stats() WriterStats {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.stats
}

func (w *Writer) count(more WriterStats) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.stats.Packets += more.Packets
	w.stats.Bytes += more.Bytes
	w.stats.Lost += more.Lost
	w.stats.Err = cmp.Or(w.stats.Err, more.Err)
}

// Close flushes, closes the file that [Create] opened, and returns the first error in writing.
func (w *Writer) Close() error {
	w.Flush()
	w.closeFile()
	return w.Stats().Err
}

func (w *Writer) closeFile() {
	if w.file == nil {
		return
	}
	w.count(WriterStats{Err: w.file.Close()})
	if r := w.ring; r != nil && r.Finished != nil && !r.current.First.IsZero() {
		r.current.Path, r.current.Size = w.file.Name(), w.size
		r.Finished(r.current)
	}
	w.out, w.file, w.size = nil, nil, 0
}
