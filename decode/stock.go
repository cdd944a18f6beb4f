package decode

import (
	"bytes"

	"github.com/mongosleuth/mongosleuth/decode/wire"
)

const (
	// blockSize is how much memory small messages share, and so how much one of them can keep in use.
	blockSize = 4 << 10
	maxShared = blockSize / 2
	// blanksAtOnce is how many exchanges are made together.
	blanksAtOnce = 64
)

// stock gets memory for many messages at once. New memory is in no cache, and a
// processor fetches a run of it in little more time than one piece.
type stock struct {
	block  []byte
	blanks [blanksAtOnce]*wire.Exchange
	// left counts the blanks that have not been taken.
	left int
}

// keep returns a copy of a message.
func (s *stock) keep(message []byte) []byte {
	size := len(message)
	if size > maxShared {
		return bytes.Clone(message)
	}
	if size > len(s.block) {
		s.block = make([]byte, blockSize)
	}
	kept := s.block[:size:size]
	s.block = s.block[copy(kept, message):]
	return kept
}

// unshare gives a message that may wait long a copy of its own. A connection then keeps at most one block in use, and seldom for long.
func unshare(m *wire.Message) {
	if len(m.Body) <= maxShared {
		m.Body, m.Raw = bytes.Clone(m.Body), bytes.Clone(m.Raw)
	}
}

// exchange returns a zero exchange. Each is allocated alone, or one that stays would keep the others' messages.
func (s *stock) exchange() *wire.Exchange {
	if s.left == 0 {
		for i := range s.blanks {
			s.blanks[i] = new(wire.Exchange)
		}
		s.left = len(s.blanks)
	}
	next := &s.blanks[len(s.blanks)-s.left]
	x := *next
	*next, s.left = nil, s.left-1
	return x
}
