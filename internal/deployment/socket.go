package deployment

import (
	"bufio"
	"context"
	"net"
	"sync"
	"time"

	"github.com/mongosleuth/mongosleuth/decode/wire"
)

// readBuffer lets most replies arrive in one system call.
const readBuffer = 16 << 10

// sockets dials for the driver, and can take a connection back from it after
// the handshake and login. The driver starts a goroutine for each read and each
// write, which costs more than all else that a replay does with a request.
type sockets struct {
	dialer net.Dialer
	mu     sync.Mutex
	open   map[ends]*socket
}

// ends are a connection's own address, and the server's as the driver spells it.
type ends struct{ local, server string }

// socket is a TCP connection without TLS.
type socket struct {
	net.Conn
	from *sockets
	ends ends
	// reader is set once the socket is taken.
	reader *bufio.Reader
}

func (s *sockets) DialContext(ctx context.Context, network, address string) (net.Conn, error) {
	conn, err := s.dialer.DialContext(ctx, network, address)
	if err != nil || network != "tcp" {
		return conn, err
	}
	dialed := &socket{Conn: conn, from: s, ends: ends{conn.LocalAddr().String(), address}}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.open[dialed.ends] = dialed
	return dialed, nil
}

// take returns a connection for the caller alone to read and write, or nil.
func (s *sockets) take(ends ends) *socket {
	s.mu.Lock()
	defer s.mu.Unlock()
	taken := s.open[ends]
	if taken != nil {
		taken.reader = bufio.NewReaderSize(taken.Conn, readBuffer)
	}
	return taken
}

func (s *socket) Close() error {
	s.from.mu.Lock()
	if s.from.open[s.ends] == s {
		delete(s.from.open, s.ends)
	}
	s.from.mu.Unlock()
	return s.Conn.Close()
}

// exchange sends a message and returns the next that comes. The deadline may be zero, for none.
func (s *socket) exchange(message []byte, deadline time.Time) ([]byte, error) {
	if err := s.SetDeadline(deadline); err != nil {
		return nil, err
	}
	if _, err := s.Write(message); err != nil {
		return nil, err
	}
	return wire.Read(s.reader)
}
