package transport

import (
	"bufio"
	"encoding/binary"
	"net"
	"sync/atomic"
	"time"

	"github.com/mongosleuth/mongosleuth/decode/wire"
)

const (
	// readBuffer lets most requests be read with one system call.
	readBuffer = 8 << 10
	// writeStep is how much of a reply a client must take in one stall time.
	writeStep = 256 << 10
)

// socket moves whole messages. A client may be idle between them for any
// length of time, but may not stall within one.
type socket struct {
	conn   net.Conn
	buffer *bufio.Reader
	stall  time.Duration
	// deadline is that of writes.
	deadline time.Time
	// due is set while the client owes bytes.
	due bool
	// moved counts the bytes read and written.
	moved atomic.Int64
}

func newSocket(conn net.Conn, stall time.Duration) *socket {
	s := &socket{conn: conn, stall: stall, due: true}
	s.buffer = bufio.NewReaderSize(s, readBuffer)
	// This covers a TLS handshake, which writes before any reply does.
	s.allowWrite()
	return s
}

// allowWrite gives a write the stall time, or a little more. Moving the deadline for each reply would take longer than many commands.
func (s *socket) allowWrite() {
	if time.Until(s.deadline) < s.stall {
		s.deadline = time.Now().Add(s.stall + s.stall/64)
		_ = s.conn.SetWriteDeadline(s.deadline)
	}
}

// Read fills the buffer. Setting a deadline fails only on a closed connection,
// which the read or write after it reports.
func (s *socket) Read(p []byte) (int, error) {
	if s.due {
		_ = s.conn.SetReadDeadline(time.Now().Add(s.stall))
		defer func() { _ = s.conn.SetReadDeadline(time.Time{}) }()
	}
	n, err := s.conn.Read(p)
	s.moved.Add(int64(n))
	return n, err
}

// await returns once the next message has begun.
func (s *socket) await() error {
	_, err := s.buffer.Peek(1)
	return err
}

// nextSize returns the size of a message that has begun, with what it decompresses to.
// It is 0 for one that [socket.receive] will refuse.
func (s *socket) nextSize() (int64, error) {
	// A compressed message goes on with the inner opcode and size.
	const innerSizeAt = wire.HeaderSize + 4
	s.due = true
	head, err := s.buffer.Peek(wire.HeaderSize)
	if err != nil {
		return 0, err
	}
	header := wire.ParseHeader(head)
	valid := header.Check() == nil
	switch size := int64(header.Length); {
	case !valid:
		return 0, nil
	case header.Op != wire.OpCompressed || size < innerSizeAt+4:
		return size, nil
	default:
		if head, err = s.buffer.Peek(innerSizeAt + 4); err != nil {
			return 0, err
		}
		return size + int64(binary.LittleEndian.Uint32(head[innerSizeAt:])), nil
	}
}

// receive reads a message that has begun.
func (s *socket) receive() ([]byte, error) {
	s.due = true
	message, err := wire.Read(s.buffer)
	s.due = false
	return message, err
}

func (s *socket) send(message []byte) error {
	for len(message) > 0 {
		s.allowWrite()
		n, err := s.conn.Write(message[:min(len(message), writeStep)])
		if err != nil {
			return err
		}
		message = message[n:]
		s.moved.Add(int64(n))
	}
	return nil
}
