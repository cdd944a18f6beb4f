package decode

import (
	"github.com/mongosleuth/mongosleuth/decode/wire"
)

// frameSink receives what a framer finds.
type frameSink interface {
	// message hands over a message for good. It is shorter than its header says
	// if the rest was not captured.
	message(raw []byte)
	// derailed reports that what should have been a header was none.
	derailed(err error)
	// skipped reports bytes that belong to no message that could be found.
	skipped(size int)
	// wary reports whether a message must start with a packet to be believed,
	// because the connection may be another protocol that merely carries one.
	wary() bool
}

// framer cuts one direction of a connection into messages. When it does not
// know where the next one starts, it hunts for it (resync.go).
type framer struct {
	sink  frameSink
	stock *stock
	// buf has the start of a message or, while hunting, of what may be one.
	buf []byte
	// rest is what remains of a message that a gap has spoiled.
	rest int
	// synced is set while the next boundary is known.
	synced bool
	// aligned is set if buf began with a packet, and first if it began the connection.
	aligned, first bool
	falseStarts    uint8
}

// midMessage reports whether a message has begun and not ended.
func (f *framer) midMessage() bool { return len(f.buf) > 0 }

// reserved is the memory that it holds, which is more than has come of a long message.
func (f *framer) reserved() int { return cap(f.buf) }

func (f *framer) write(data []byte) {
	for len(data) > 0 {
		switch {
		case !f.synced:
			data = f.hunt(data)
		case f.rest > 0:
			data = data[f.pass(len(data)):]
		default:
			data = f.collect(data)
		}
	}
}

// collect takes bytes up to the end of a message, and returns those after it.
func (f *framer) collect(data []byte) []byte {
	head := data
	if len(f.buf) > 0 || len(data) < wire.HeaderSize {
		n := min(len(data), max(0, wire.HeaderSize-len(f.buf)))
		if f.buf, data = append(f.buf, data[:n]...), data[n:]; len(f.buf) < wire.HeaderSize {
			return nil
		}
		head = f.buf
	}
	header := wire.ParseHeader(head)
	if err := header.Check(); err != nil {
		if len(f.buf) > 0 {
			data = append(f.buf, data...)
		}
		f.desync()
		f.sink.derailed(err)
		return data
	}
	size := int(header.Length)
	if len(f.buf) == 0 && size <= len(data) {
		f.sink.message(f.stock.keep(data[:size]))
		return data[size:]
	}
	n := min(len(data), size-len(f.buf))
	if len(f.buf)+n > cap(f.buf) {
		// Grow fast, but never far past what has really come: the length may be a lie.
		f.buf = append(make([]byte, 0, min(size, 8*(len(f.buf)+n))), f.buf...)
	}
	if f.buf = append(f.buf, data[:n]...); len(f.buf) == size {
		f.finish()
	}
	return data[n:]
}

func (f *framer) finish() {
	raw := f.buf
	f.buf = nil
	f.sink.message(raw)
}

// pass counts off bytes of a spoiled message, and returns how many were its own.
func (f *framer) pass(size int) int {
	size = min(size, f.rest)
	if f.rest -= size; f.rest == 0 {
		f.finish()
	}
	return size
}

// gap takes bytes that were not captured. It reports whether they all lay
// within one message, whose start is then still yielded.
func (f *framer) gap(size int) (contained bool) {
	f.settle()
	if f.synced && f.rest == 0 && len(f.buf) >= wire.HeaderSize {
		f.rest = int(wire.ParseHeader(f.buf).Length) - len(f.buf)
	}
	if f.rest > 0 && f.pass(size) == size {
		return true
	}
	f.desync()
	return false
}

func (f *framer) desync() { *f = framer{sink: f.sink, stock: f.stock} }
