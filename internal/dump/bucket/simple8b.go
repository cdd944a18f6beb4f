package bucket

import "encoding/binary"

// simple8b reads MongoDB's form of Simple-8b: 64-bit words whose lowest bits
// select how many slots the rest is cut into.
type simple8b struct {
	words []byte
	// word holds the slots that are left. A run repeats the slot before it, and has the zero layout.
	word uint64
	left int
	layout

	slot    uint128
	skipped bool
}

// layout is the form of a slot. Its lowest zeroBits count the zeros that follow its value, in units of zeroUnit.
type layout struct{ width, zeroBits, zeroUnit uint64 }

// The widths of a slot by selector, and for selectors 7 and 8 by the four bits after it.
var (
	widths      = [16]uint64{0, 1, 2, 3, 4, 5, 6, 7, 8, 10, 12, 15, 20, 30, 60}
	widthsSeven = [16]uint64{7, 6, 7, 8, 9, 11, 14, 18, 28, 56}
	widthsEight = [16]uint64{8, 8, 9, 11, 14, 18, 28, 56, 9, 11, 14, 18, 28, 56}
)

func (s *simple8b) drained() bool { return s.left == 0 && len(s.words) == 0 }

// advance moves to the next slot, of which there must be one.
func (s *simple8b) advance() error {
	if s.left == 0 {
		s.open(binary.LittleEndian.Uint64(s.words))
		s.words = s.words[8:]
	}
	if s.left == 0 {
		return errColumn
	}
	if s.left--; s.width == 0 {
		return nil
	}
	all := uint64(1)<<s.width - 1
	slot := s.word & all
	s.word, s.skipped = s.word>>s.width, slot == all
	value, zeros := slot>>s.zeroBits, slot&(1<<s.zeroBits-1)*s.zeroUnit
	if s.slot = (uint128{value << zeros, value >> (64 - zeros)}); zeros > 64 {
		s.slot[1] = value << (zeros - 64)
	}
	return nil
}

// open takes up a word. One of no known form has no slots.
func (s *simple8b) open(word uint64) {
	const runSelector, runUnit = 15, 120
	selector, extension, used := word&0xf, word>>4&0xf, uint64(8)
	switch {
	case selector == runSelector:
		s.layout, s.left = layout{}, int(extension+1)*runUnit
		return
	case selector != 7 && selector != 8:
		s.layout, used = layout{width: widths[selector]}, 4
	case extension == 0:
		s.layout = layout{width: widths[selector]}
	case selector == 7:
		s.layout = layout{widthsSeven[extension], 4, 1}
	case extension < 8:
		s.layout = layout{widthsEight[extension], 4, 4}
	default:
		s.layout = layout{widthsEight[extension], 5, 4}
	}
	if s.word = word >> used; s.width > 0 {
		s.left = int((64 - used) / s.width)
	}
}
