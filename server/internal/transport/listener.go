// Package transport puts each member of a replica set on a TCP port.
//
// Each connection has one goroutine that reads a request, runs it and writes
// the reply, so nothing that a client sends or fails to read holds up another.
// The exception is large messages, which take turns when memory is short.
package transport

import (
	"context"
	"crypto/tls"
	"errors"
	"net"
	"sync"
	"sync/atomic"
	"time"

	"github.com/mongosleuth/mongosleuth/decode/wire"
	"github.com/mongosleuth/mongosleuth/server/internal/command"
)

// Config says how connections are served. Only TLS and Observe may be nil.
type Config struct {
	Set *command.Set
	// Node has no Hosts where those are to be the address that a client has reached, with each member's port.
	Node command.Node
	TLS  *tls.Config
	// MaxConnections is the number past which new ones to a member are closed at once.
	MaxConnections int
	// Stall is how long a client may pause before its first message, within a
	// message, or in reading a reply.
	Stall time.Duration
	// DropReply is n where the reply to every nth write is dropped, or 0.
	DropReply int
	Observe   func([]wire.Event)
	Warn      func(error)
}

// Listener serves the connections of all members.
type Listener struct {
	Config
	ports  []*port
	ctx    context.Context
	cancel context.CancelFunc
	tasks  sync.WaitGroup
	// feed is nil where nobody observes.
	feed                *feed
	writes, connections atomic.Int64
	// requests and replies are nil where memory has no limit.
	requests, replies *room
}

// Serve answers the clients of each member's socket until [Listener.Close].
func Serve(sockets []*net.TCPListener, config Config) *Listener {
	l, limit := &Listener{Config: config}, config.Set.Leader().MaxMemory()
	l.requests, l.replies = newRoom(limit), newRoom(limit)
	l.ctx, l.cancel = context.WithCancel(context.Background())
	if config.Observe != nil {
		l.feed = startFeed(config.Observe)
	}
	for i, member := range l.Set.Members() {
		l.ports = append(l.ports, &port{Listener: l, engine: member, address: sockets[i].Addr().(*net.TCPAddr)})
		member.Tick() // so that the first handshake has a cluster time
	}
	for i, p := range l.ports {
		p.open(sockets[i])
		p.engine.OnRollback(p.hangUp)
	}
	l.tasks.Go(l.tick)
	return l
}

// Shut closes a member's port.
func (l *Listener) Shut(member int) { _ = l.ports[member].shut() }

// HangUp ends a member's connections, without waiting for them.
func (l *Listener) HangUp(member int) { l.ports[member].hangUp() }

// Reopen takes the port of a member that was shut again. Its clients wait until serve is called.
func (l *Listener) Reopen(member int) (serve func(), err error) {
	socket, err := l.ports[member].bind()
	return func() { l.ports[member].open(socket) }, err
}

// Close ends every connection, and returns once the observer has had all events.
func (l *Listener) Close() (err error) {
	l.cancel()
	for _, p := range l.ports {
		err = errors.Join(err, p.shut())
	}
	l.tasks.Wait()
	l.feed.close()
	return err
}

// tick keeps expiry and the observer's clock going while no client speaks.
func (l *Listener) tick() {
	seconds := time.Tick(time.Second)
	for {
		select {
		case <-seconds:
			for _, member := range l.Set.Members() {
				member.Tick()
			}
			l.feed.add(wire.Event{Kind: wire.Tick})
		case <-l.ctx.Done():
			return
		}
	}
}
