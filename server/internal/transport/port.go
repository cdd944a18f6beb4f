package transport

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"sync"
	"time"

	"github.com/mongosleuth/mongosleuth/server/internal/command"
)

const (
	// acceptPause is the wait before a port is tried again.
	acceptPause = 50 * time.Millisecond
	// reopenTries lets a short connection end that was given the port while it was shut.
	reopenTries = 100
)

// port is where one member is reached.
type port struct {
	*Listener
	engine  *command.Engine
	address *net.TCPAddr

	mu sync.Mutex
	// socket is nil while the port is shut.
	socket net.Listener
	// life ends, by end, when the connections so far are to be closed.
	life context.Context
	end  context.CancelFunc
}

func (p *port) open(socket net.Listener) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.socket = socket
	p.life, p.end = context.WithCancel(p.ctx)
	p.tasks.Go(func() { p.accept(socket) })
}

func (p *port) bind() (net.Listener, error) {
	_ = p.shut() // It is open if the member was down before the listener began.
	for try := 1; ; try++ {
		socket, err := net.ListenTCP("tcp", p.address)
		if err == nil || try == reopenTries {
			return socket, err
		}
		time.Sleep(acceptPause)
	}
}

func (p *port) shut() error {
	p.mu.Lock()
	defer p.mu.Unlock()
	socket := p.socket
	if p.socket = nil; socket == nil {
		return nil
	}
	return socket.Close()
}

// hangUp ends the connections so far.
func (p *port) hangUp() {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.end(); p.socket != nil {
		p.life, p.end = context.WithCancel(p.ctx)
	}
}

func (p *port) currentLife() context.Context {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.life
}

// node is the set as it is shown to a client that has reached an address.
func (p *port) node(reached netip.Addr) command.Node {
	node := p.Node
	if node.Hosts == nil {
		for _, each := range p.ports {
			node.Hosts = append(node.Hosts, netip.AddrPortFrom(reached, each.address.AddrPort().Port()).String())
		}
	}
	return node
}

func (p *port) accept(listening net.Listener) {
	// refusing makes a run of refusals one warning.
	refusing := false
	refuse := func(err error) {
		if !refusing {
			p.Warn(fmt.Errorf("refusing new connections: %w", err))
		}
		refusing = true
	}
	traffic := p.engine.Traffic()
	traffic.Allowed.Add(int64(p.MaxConnections))
	defer traffic.Allowed.Add(-int64(p.MaxConnections))
	for {
		socket, err := listening.Accept()
		switch {
		case errors.Is(err, net.ErrClosed):
			return
		case err != nil:
			// Usually there is no file descriptor, until a connection ends.
			refuse(err)
			time.Sleep(acceptPause)
		case traffic.Open.Load() >= int64(p.MaxConnections):
			traffic.Rejected.Add(1)
			refuse(fmt.Errorf("the limit of %d open connections is reached", p.MaxConnections))
			socket.Close()
		default:
			refusing = false
			traffic.Open.Add(1)
			c := newConnection(p, socket)
			p.tasks.Go(func() {
				defer traffic.Open.Add(-1)
				c.serve()
			})
		}
	}
}
