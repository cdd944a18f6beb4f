package transport

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"net/netip"
	"os"
	"sync"
	"sync/atomic"
	"time"

	"github.com/mongosleuth/mongosleuth/decode/wire"
	"github.com/mongosleuth/mongosleuth/server/internal/command"
)

// errHangUp ends a connection on purpose, for a failpoint or a dropped reply.
var errHangUp = errors.New("the server hung up")

// hurriedShare is the part of the stall time that a client has while others wait for its room.
const hurriedShare = 12

var errTooSlow = errors.New("it was too slow with a large message while others waited for memory")

// connection is one client's connection.
type connection struct {
	listener *port
	// life ends when the server, or the member, has done with the connection.
	life   context.Context
	hangUp context.CancelFunc
	raw    net.Conn
	socket *socket
	info   *wire.Conn
	state  *command.Conn
	cancel context.CancelFunc
	parser wire.Parser

	// request is the one being answered.
	request wire.Request
	lastID  int32
	// requestRoom and replyRoom are the memory that it has set aside for them.
	requestRoom, replyRoom share
	// body is the buffer for a reply, and out for its message.
	body, out []byte
	// watched delivers the result of the read that watch began, if it did.
	watched chan error
	// closing is set once either side has begun to close.
	closing atomic.Bool
	// over is closed with the socket.
	over chan struct{}
	// acknowledging keeps the connection open from the moment that a ledger takes a write for answered until the reply is sent.
	acknowledging sync.Mutex
}

func newConnection(l *port, raw net.Conn) *connection {
	c := &connection{listener: l, raw: raw, over: make(chan struct{})}
	c.life, c.hangUp = context.WithCancel(l.currentLife())
	conn := raw
	if l.TLS != nil {
		conn = tls.Server(raw, l.TLS)
	}
	c.socket = newSocket(conn, l.Stall)
	c.requestRoom.room, c.replyRoom.room = l.requests, l.replies
	c.info = &wire.Conn{ID: uint64(l.connections.Add(1)), Client: address(raw.RemoteAddr()), Server: address(raw.LocalAddr()), Source: wire.FromServer}
	c.state = &command.Conn{ID: l.engine.Traffic().Created.Add(1), Client: c.info.Client.String(), Node: l.node(c.info.Server.Addr()), Waiting: c.watch}
	c.state.Left = func() bool { return c.closing.Load() || c.life.Err() != nil }
	if l.replies != nil {
		c.state.Replies = &c.replyRoom
	}
	c.state.Context, c.cancel = context.WithCancel(c.life)
	return c
}

func address(addr net.Addr) netip.AddrPort {
	tcp := addr.(*net.TCPAddr).AddrPort()
	return netip.AddrPortFrom(tcp.Addr().Unmap(), tcp.Port())
}

func (c *connection) serve() {
	l := c.listener
	l.feed.add(wire.Event{Kind: wire.Opened, Conn: c.info})
	dismissed := make(chan struct{})
	stop := context.AfterFunc(c.life, func() {
		defer close(dismissed)
		c.dismiss()
	})
	var err error
	for err == nil {
		if err = c.receive(); err == nil {
			err = c.answer()
		}
		c.request = wire.Request{}
		c.giveBack(&c.requestRoom)
		c.giveBack(&c.replyRoom)
	}
	c.end(err)
	c.socket.conn.Close()
	close(c.over)
	if c.watched != nil {
		<-c.watched
	}
	c.cancel()
	if !stop() {
		<-dismissed
	}
	c.hangUp()
	l.feed.add(wire.Event{Kind: wire.Closed, Conn: c.info})
}

// dismiss ends a connection whose life is over. Unless the whole server is closing, it goes on reading until
// the client notices, so that a ledger hears of each write that was sent in vain.
func (c *connection) dismiss() {
	defer c.raw.Close()
	// A client that does not read its reply must not hold up the end.
	late := time.AfterFunc(time.Second, func() { c.raw.Close() })
	c.acknowledging.Lock()
	c.end(errHangUp)
	_ = c.raw.(*net.TCPConn).CloseWrite()
	c.acknowledging.Unlock()
	late.Stop()
	select {
	case <-c.over:
	case <-c.listener.ctx.Done():
	case <-time.After(c.listener.Stall):
	}
}

// receive reads the next request into c.request.
func (c *connection) receive() (err error) {
	if c.watched != nil {
		err, c.watched = <-c.watched, nil
	} else {
		err = c.socket.await()
	}
	if err != nil {
		return err
	}
	message, err := c.read()
	if err != nil {
		return err
	}
	traffic := c.listener.engine.Traffic()
	traffic.Requests.Add(1)
	traffic.BytesIn.Add(int64(len(message)))
	if err := c.parser.Request(message, &c.request); err != nil {
		return err
	}
	c.request.Raw = message
	return check(&c.request)
}

// read reads a message that has begun, once there is room for it.
func (c *connection) read() ([]byte, error) {
	if c.requestRoom.room != nil {
		size, err := c.socket.nextSize()
		if err == nil && size > command.SmallMessage {
			// Parsing copies a message to fold its document sequences in.
			err = c.requestRoom.take(c.life, 2*size)
		}
		if err != nil {
			return nil, err
		}
	}
	defer c.hurry()()
	return c.socket.receive()
}

// hurry closes the connection if, until the result is called, it holds room
// that others wait for and its client is too slow.
func (c *connection) hurry() (stop func()) {
	if c.requestRoom.held+c.replyRoom.held == 0 {
		return func() {}
	}
	requests, replies := c.requestRoom, c.replyRoom
	ctx, stop := context.WithCancel(context.Background())
	go func() {
		for {
			moved := c.socket.moved.Load()
			select {
			case <-ctx.Done():
				return
			case <-time.After(c.listener.Stall / hurriedShare):
			}
			if c.socket.moved.Load()-moved < writeStep && (requests.wanted() || replies.wanted()) {
				c.end(errTooSlow)
				c.raw.Close()
				return
			}
		}
	}()
	return stop
}

// giveBack frees a share once the observer is done with the message too.
func (c *connection) giveBack(s *share) {
	if s.held > 0 {
		used := *s
		s.held = 0
		c.listener.feed.then(func() { used.trim(0) })
	}
}

// check refuses what the parser reads for the sake of captures, but MongoDB 8.0 does not take.
func check(r *wire.Request) error {
	switch {
	case r.Partial:
		return errors.New("a message is shorter than it says")
	case r.Op != wire.OpMsg && r.Op != wire.OpQuery:
		return fmt.Errorf("%v is no longer part of MongoDB", r.Op)
	}
	return nil
}

// watch reads ahead while a command waits, to learn when the client goes. As
// in MongoDB, that ends a request for news, but a write is still carried out.
func (c *connection) watch() {
	c.replyRoom.trim(0) // A command that waits has no reply yet.
	if c.watched != nil {
		return
	}
	watched, awaited := make(chan error, 1), c.request.Awaited
	c.watched = watched
	go func() {
		err := c.socket.await()
		if err != nil {
			c.end(err)
			if awaited {
				c.cancel()
			}
		}
		watched <- err
	}()
}

// end reports, once, which side is ending the connection and why.
func (c *connection) end(err error) {
	l := c.listener
	if c.closing.Swap(true) || l.ctx.Err() != nil {
		return
	}
	event := wire.Event{Kind: wire.Closing, Conn: c.info, Side: wire.Server}
	_, broken := errors.AsType[*net.OpError](err)
	switch {
	case errors.Is(err, errHangUp) || c.life.Err() != nil:
	case errors.Is(err, errTooSlow):
		l.Warn(fmt.Errorf("closed the connection from %s: %w", c.info.Client, err))
	case errors.Is(err, os.ErrDeadlineExceeded):
		l.Warn(fmt.Errorf("closed the connection from %s: it stalled for %v", c.info.Client, l.Stall))
	case errors.Is(err, io.EOF), errors.Is(err, io.ErrUnexpectedEOF), broken:
		event.Side, event.Reset = wire.Client, broken
	default:
		// A failed TLS handshake has cost no message.
		if secure, ok := c.socket.conn.(*tls.Conn); !ok || secure.ConnectionState().HandshakeComplete {
			l.feed.add(wire.Event{Kind: wire.Damaged, Conn: c.info, Side: wire.Client})
		}
		l.Warn(fmt.Errorf("closed the connection from %s: %w", c.info.Client, err))
	}
	l.feed.add(event)
}
