package decode

import (
	"bytes"
	"encoding/binary"

	"github.com/mongosleuth/mongosleuth/decode/wire"
)

// After a gap or a mid-stream start, the next true message is one that parses
// and that is followed by another header or by the end of the packet. The second
// test keeps out a message that is merely stored inside a document.

// maxFalseStarts bounds the messages that are parsed in vain before the bytes
// in hand are dropped, so that crafted bytes cannot make hunting quadratic.
const maxFalseStarts = 8

type verdict uint8

const (
	implausible verdict = iota
	unparsable
	undecided
	genuine
)

// hunt looks for a message. Once it has found one it returns the bytes from there on.
func (f *framer) hunt(data []byte) []byte {
	if len(f.buf) >= wire.HeaderSize && !f.first && judge(data, false) == genuine && isWhole(data) {
		// A whole message, alone in its packet, outweighs a candidate that is still incomplete.
		f.sink.skipped(len(f.buf))
		f.buf = nil
	}
	window, packetStart := data, len(f.buf)
	if packetStart > 0 {
		f.buf = append(f.buf, data...)
		window = f.buf
	}
	at, found := f.scan(window, packetStart)
	f.aligned, f.first = at == packetStart || at == 0 && f.aligned, f.first && at == 0
	if at > 0 {
		f.sink.skipped(at)
	}
	switch {
	case found:
		f.buf, f.synced = nil, true
		return window[at:]
	case packetStart == 0 || at > len(window)/2:
		f.buf = bytes.Clone(window[at:])
	default:
		f.buf = window[at:]
	}
	return nil
}

// scan returns the first offset at which a message starts, or yet may.
func (f *framer) scan(window []byte, packetStart int) (at int, found bool) {
	wary := f.sink.wary()
	for ; at+wire.HeaderSize <= len(window); at++ {
		largeOpcode := window[at+15]|window[at+14] != 0
		if largeOpcode || wary && at != packetStart && (at > 0 || !f.aligned) {
			continue
		}
		switch judge(window[at:], f.first && at == 0) {
		case genuine:
			return at, true
		case undecided:
			return at, false
		case unparsable:
			if f.falseStarts = (f.falseStarts + 1) % maxFalseStarts; f.falseStarts == 0 {
				return len(window), false
			}
		}
	}
	return at, false
}

// settle decides on a candidate when a gap cuts it short. It can no longer be
// tested in full, so it must have begun with its packet.
func (f *framer) settle() {
	const enough = 26 // to the length of an OP_MSG's body
	if f.synced || len(f.buf) == 0 {
		return
	}
	held := f.buf
	if f.aligned && len(held) >= enough && parses(held[:min(len(held), int(int32At(held, 0)))]) {
		f.buf, f.synced = nil, true
		f.write(held)
	}
}

// judge says whether data starts with a message. At a known boundary, what follows does not matter.
func judge(data []byte, boundary bool) verdict {
	if len(data) < wire.HeaderSize || !plausible(data) {
		return implausible
	}
	size := int(int32At(data, 0))
	if size > len(data) {
		return undecided
	}
	switch after := data[size:]; {
	case boundary || len(after) == 0:
	case len(after) < wire.HeaderSize:
		return undecided
	case !headersFollow(after):
		return implausible
	}
	if !parses(data[:size]) {
		return unparsable
	}
	return genuine
}

// maxChain is how many following headers are checked.
const maxChain = 64

// headersFollow reports whether data is a chain of plausible messages, as far as it goes.
func headersFollow(data []byte) bool {
	for i := 0; i < maxChain && len(data) >= wire.HeaderSize; i++ {
		if !plausible(data) {
			return false
		}
		data = data[min(len(data), int(int32At(data, 0))):]
	}
	return true
}

func parses(message []byte) bool { return sender(message) != wire.Neither }

// plausible reports whether nothing in the first fields speaks against a
// message. It is cheap, and keeps a false start from being waited for.
func plausible(data []byte) bool {
	header := wire.ParseHeader(data)
	if !header.Op.Known() || header.Check() != nil {
		return false
	}
	size := int64(header.Length)
	within := func(at int, low, high int64) bool {
		return at+4 > len(data) || int64(int32At(data, at)) >= low && int64(int32At(data, at)) <= high
	}
	switch header.Op {
	case wire.OpMsg:
		const knownFlags = wire.ChecksumPresent | wire.MoreToCome | wire.ExhaustAllowed
		return size >= 26 && (len(data) < 21 || wire.Flags(int32At(data, 16))&0xffff&^knownFlags == 0 && data[20] <= 3) &&
			(len(data) < 21 || data[20] == 2 || within(21, 5, size-21))
	case wire.OpReply:
		return size >= 36 && within(16, 0, 15) && within(28, 0, 1<<31) &&
			(size == 36 && within(32, 0, 0) || size > 36 && within(32, 1, (size-36)/5) && within(36, 5, size-36))
	case wire.OpCompressed:
		return size > 25 && (len(data) < 25 || wire.OpCode(int32At(data, 16)).Known() && data[24] <= 3) &&
			within(20, 1, wire.MaxMessageSize)
	case wire.OpCommandReply:
		return size >= 26 && within(16, 5, size-21)
	case wire.OpCommand:
		return size >= 30 && startsName(data[16:])
	case wire.OpKillCursors:
		return size >= 32 && size%8 == 0 && within(16, 0, 0) && within(20, (size-24)/8, (size-24)/8)
	default:
		return size >= 29 && within(16, 0, 255) && startsName(data[min(20, len(data)):])
	}
}

// startsName reports whether data may start with the name of a database.
func startsName(data []byte) bool {
	for i, b := range data[:min(len(data), 4)] {
		if b <= ' ' {
			return b == 0 && i > 0
		}
	}
	return true
}

func int32At(data []byte, at int) int32 { return int32(binary.LittleEndian.Uint32(data[at:])) }
