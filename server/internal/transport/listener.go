// Package transport puts the command engine on a TCP port.
//
// Each connection has one goroutine that reads a request, runs it and writes
// the reply, so nothing that a client sends or fails to read holds up another.
// The exception is large messages, which take turns when memory is short.
package transport

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"sync"
	"sync/atomic"
	"time"

	"github.com/mongosleuth/mongosleuth/decode/wire"
	"github.com/mongosleuth/mongosleuth/server/internal/command"
)

// Config says how connections are served. Only TLS and Observe may be nil.
type Config struct {
	Engine *command.Engine
	Node   command.Node
	TLS    *tls.Config
	// MaxConnections is the number past which new ones are closed at once.
	MaxConnections int
	// Stall is how long a client may pause before its first message, within a
	// message, or in reading a reply.
	Stall time.Duration
	// DropReply is n where the reply to every nth write is dropped, or 0.
	DropReply int
	Observe   func([]wire.Event)
	Warn      func(error)
}

// Listener serves the connections of one port.
type Listener struct {
	Config
	socket net.Listener
	ctx    context.Context
	cancel context.CancelFunc
	tasks  sync.WaitGroup
	// feed is nil where nobody observes.
	feed   *feed
	writes atomic.Int64
	// requests and replies are nil where memory has no limit.
	requests, replies *room
}

// Serve answers the clients of socket until [Listener.Close].
func Serve(socket net.Listener, config Config) *Listener {
	l := &Listener{Config: config, socket: socket}
	l.requests, l.replies = newRoom(l.Engine.MaxMemory()), newRoom(l.Engine.MaxMemory())
	l.ctx, l.cancel = context.WithCancel(context.Background())
	if config.Observe != nil {
		l.feed = startFeed(config.Observe)
	}
	l.Engine.Tick() // so that the first handshake has a cluster time
	l.tasks.Go(l.accept)
	l.tasks.Go(l.tick)
	return l
}

// Close ends every connection, and returns once the observer has had all events.
func (l *Listener) Close() error {
	l.cancel()
	err := l.socket.Close()
	l.tasks.Wait()
	l.feed.close()
	return err
}

func (l *Listener) accept() {
	// refusing makes a run of refusals one warning.
	refusing := false
	refuse := func(err error) {
		if !refusing {
			l.Warn(fmt.Errorf("refusing new connections: %w", err))
		}
		refusing = true
	}
	traffic := l.Engine.Traffic()
	traffic.Allowed.Add(int64(l.MaxConnections))
	defer traffic.Allowed.Add(-int64(l.MaxConnections))
	for {
		socket, err := l.socket.Accept()
		switch {
		case errors.Is(err, net.ErrClosed):
			return
		case err != nil:
			// Usually there is no file descriptor, until a connection ends.
			refuse(err)
			time.Sleep(50 * time.Millisecond)
		case traffic.Open.Load() >= int64(l.MaxConnections):
			traffic.Rejected.Add(1)
			refuse(fmt.Errorf("the limit of %d open connections is reached", l.MaxConnections))
			socket.Close()
		default:
			refusing = false
			traffic.Open.Add(1)
			c := newConnection(l, socket, traffic.Created.Add(1))
			l.tasks.Go(func() {
				defer traffic.Open.Add(-1)
				c.serve()
			})
		}
	}
}

// tick keeps expiry and the observer's clock going while no client speaks.
func (l *Listener) tick() {
	seconds := time.Tick(time.Second)
	for {
		select {
		case <-seconds:
			l.Engine.Tick()
			l.feed.add(wire.Event{Kind: wire.Tick})
		case <-l.ctx.Done():
			return
		}
	}
}
