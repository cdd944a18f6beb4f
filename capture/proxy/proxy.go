// Package proxy records MongoDB traffic by standing between drivers and a
// deployment. It needs no privileges and sees through TLS.
//
// Each client connection gets one upstream connection, and messages pass
// unchanged, except that the member addresses in a hello reply become the
// proxy's own. The capture shows each client talking to the real member, in
// plain text, with login payloads and passwords blanked.
//
// The proxy opens a listener for each member that it learns of. It must be able to reach the members by the names that
// they go by. A set's only member, or one given with directConnection=true, is reached by the address in --upstream
// instead.
//
// The printed URI repeats the database, and the replicaSet and authSource that came from DNS. SRV implies TLS. Behind
// NAT, ports must map one to one. Latency in the capture is that at the proxy.
package proxy

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"sync"
	"sync/atomic"
	"time"

	"github.com/mongosleuth/mongosleuth/capture"
	"github.com/mongosleuth/mongosleuth/capture/record"
)

// Options say where a [Proxy] listens and what it stands in for.
type Options struct {
	// Listen is "host:port" for the first member. The others get the next free
	// ports. Without a host it is 127.0.0.1, and port 0 picks any.
	Listen string
	// Upstream is a mongodb:// or mongodb+srv:// URI, or "env:NAME" for the one in
	// that environment variable. Its hosts and TLS options are used; its
	// credentials are not, since clients log in for themselves.
	Upstream string
	// TLS, if set, is spoken to clients.
	TLS *tls.Config
	// Advertise is the host name by which clients reach the proxy. The default is
	// the host of Listen, or the address that a client dialled if that is a wildcard.
	Advertise string
	// Log, if set, is told of each new listener and, at most once in ten
	// seconds, of a connection that failed. It is called from any goroutine.
	Log func(message string)
}

// Stats counts a [Proxy]'s traffic.
type Stats struct {
	// Stats is of the recording. Messages that it lacks were still passed on.
	record.Stats
	// Failed counts the clients that could not be connected upstream, or did not speak MongoDB's protocol.
	Failed int64
}

// Proxy is a recording proxy.
type Proxy struct {
	options  Options
	upstream upstream
	// host and port are those of Options.Listen.
	host string
	port int

	// work counts the goroutines that accept and relay.
	work    sync.WaitGroup
	clients atomic.Int64

	mu sync.Mutex
	// members are in the order in which they were first named.
	members []*member
	// byName also holds the names that members give themselves.
	byName map[string]*member
	// serving is nil before Serve, and ends with it.
	serving  context.Context
	recorder *record.Recorder
	closed   bool
	failed   int64
	lastLog  time.Time
}

// Listen opens a listener for each host of the upstream URI. Clients wait until [Proxy.Serve].
func Listen(options Options) (*Proxy, error) {
	host, port, err := parseListen(options.Listen)
	if err != nil {
		return nil, err
	}
	target, err := parseUpstream(options.Upstream)
	if err != nil {
		return nil, fmt.Errorf("upstream: %w", err)
	}
	if options.Log == nil {
		options.Log = func(string) {}
	}
	p := &Proxy{options: options, upstream: target, host: host, port: port, byName: map[string]*member{}}
	if err := p.addMembers(target.hosts); err != nil {
		p.Close()
		return nil, err
	}
	return p, nil
}

// Serve relays and records until ctx ends. Then it closes w and every
// connection, and returns the first error in writing. No such error stops or
// slows the traffic. Serve may be called once.
func (p *Proxy) Serve(ctx context.Context, w *capture.Writer) error {
	// Connections outlive the recording, so that it does not show their requests as lost.
	serving, hangUp := context.WithCancel(context.WithoutCancel(ctx))
	recorder := record.Start(w)
	p.mu.Lock()
	p.serving, p.recorder = serving, recorder
	for _, m := range p.members {
		p.work.Go(func() { p.accept(m) })
	}
	p.mu.Unlock()

	<-ctx.Done()
	p.Close()
	_, err := recorder.Close()
	hangUp()
	p.work.Wait()
	return err
}

// Close stops listening. It is needed only if [Proxy.Serve] is not called.
func (p *Proxy) Close() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.closed = true
	for _, m := range p.members {
		_ = m.listener.Close()
	}
}

// Stats returns the counts so far.
func (p *Proxy) Stats() Stats {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.recorder == nil {
		return Stats{Failed: p.failed}
	}
	return Stats{p.recorder.Stats(), p.failed}
}

// Clients counts the connections on which a client may still send.
func (p *Proxy) Clients() int64 { return p.clients.Load() }

func (p *Proxy) accept(m *member) {
	for {
		client, err := m.listener.Accept()
		if errors.Is(err, net.ErrClosed) {
			return
		}
		if err != nil {
			// Usually the process is out of file descriptors, until some connection ends.
			p.fail(err)
			time.Sleep(100 * time.Millisecond)
			continue
		}
		p.work.Go(func() {
			if err := p.relay(client, m); err != nil && p.serving.Err() == nil {
				p.fail(fmt.Errorf("client %s: %w", client.RemoteAddr(), err))
			}
		})
	}
}

// fail counts a failed connection, and logs it unless one was logged just now.
func (p *Proxy) fail(err error) {
	const logInterval = 10 * time.Second
	p.mu.Lock()
	p.failed++
	due := time.Since(p.lastLog) >= logInterval
	if due {
		p.lastLog = time.Now()
	}
	p.mu.Unlock()
	if due {
		p.options.Log(err.Error())
	}
}
