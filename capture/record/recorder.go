package record

import (
	"errors"
	"net/netip"
	"sync"
	"time"

	"github.com/mongosleuth/mongosleuth/capture"
	"github.com/mongosleuth/mongosleuth/decode/wire"
)

const (
	// maxBacklog is how many bytes may wait for the disk. It holds the largest message.
	maxBacklog = 64 << 20
	// entryCost is what an entry counts for, beside its message.
	entryCost = 256
	// writeInterval gathers messages, so that a busy connection does not cost a write for each.
	writeInterval = 10 * time.Millisecond
)

// closeTimeout is how long [Recorder.Close] waits for the disk.
const closeTimeout = 5 * time.Second

var errStalled = errors.New("the output is not taking any data")

// Stats counts what a [Recorder] was given.
type Stats struct {
	Connections, Messages int64
	// Dropped messages found the backlog full, and Malformed ones could not be
	// blanked. Both are gaps in the capture.
	Dropped, Malformed int64
}

// Recorder writes live connections on a goroutine of its own. It is safe for
// concurrent use, and only Close ever waits for the disk.
type Recorder struct {
	w    *capture.Writer
	wake chan struct{}
	done chan error

	mu    sync.Mutex
	queue []entry
	// backlog and unwritten are the bytes and the messages queued or being written.
	backlog, unwritten int64
	stats              Stats
	closed             bool
}

// Conn is one connection being recorded.
type Conn struct {
	r              *Recorder
	client, server netip.AddrPort

	// These belong to r.mu.
	queued, ended bool
	missed        gaps

	// flows belongs to the writing goroutine.
	flows flows
}

// gaps are the bytes that each side sent and the backlog had no room for.
type gaps [wire.Server + 1]int64

// entry is an Opened, a message (Requested, whichever side sent it), a Closing or a Closed.
type entry struct {
	kind    wire.Kind
	side    wire.Side
	reset   bool
	at      time.Time
	conn    *Conn
	message []byte
	// missed came before this entry.
	missed gaps
}

// Start returns a Recorder that writes to w, and closes it in the end.
func Start(w *capture.Writer) *Recorder {
	r := &Recorder{w: w, wake: make(chan struct{}, 1), done: make(chan error, 1)}
	go r.run()
	return r
}

// Open records a new connection.
func (r *Recorder) Open(client, server netip.AddrPort) *Conn {
	c := &Conn{r: r, client: client, server: server}
	c.add(entry{kind: wire.Opened})
	return c
}

// Message records a whole message, which must not be changed afterwards.
func (c *Conn) Message(from wire.Side, message []byte) {
	c.add(entry{kind: wire.Requested, side: from, message: message})
}

// Closing records that one side has closed. The other may still send.
func (c *Conn) Closing(by wire.Side, reset bool) {
	c.add(entry{kind: wire.Closing, side: by, reset: reset})
}

// Close records the end of the connection, begun by one side.
func (c *Conn) Close(by wire.Side, reset bool) {
	c.add(entry{kind: wire.Closed, side: by, reset: reset})
}

func (c *Conn) add(e entry) {
	r := c.r
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.closed || c.ended {
		return
	}
	c.ended = e.kind == wire.Closed
	switch e.kind {
	case wire.Opened:
		r.stats.Connections++
	case wire.Requested:
		r.stats.Messages++
	}
	// A connection in the capture must end there. That is bounded too: once the backlog is full, no more get in.
	mustAdd := c.queued && (e.kind == wire.Closing || e.kind == wire.Closed)
	if r.backlog+e.cost() > maxBacklog && !mustAdd {
		c.missed[e.side] += int64(len(e.message))
		r.stats.Dropped += e.messages()
		return
	}
	e.at, e.conn, e.missed = time.Now(), c, c.missed
	c.queued, c.missed = true, gaps{}
	r.queue = append(r.queue, e)
	r.backlog += e.cost()
	r.unwritten += e.messages()
	r.signal()
}

func (e *entry) cost() int64 { return int64(entryCost + len(e.message)) }

func (e *entry) messages() int64 { return int64(min(1, len(e.message))) }

func (r *Recorder) signal() {
	select {
	case r.wake <- struct{}{}:
	default:
	}
}

func (r *Recorder) run() {
	r.w.Flush()
	for closed := false; !closed; {
		<-r.wake
		time.Sleep(writeInterval)
		r.mu.Lock()
		batch := r.queue
		r.queue, closed = nil, r.closed
		r.mu.Unlock()
		for i := range batch {
			r.write(&batch[i])
		}
		r.w.Flush()
	}
	r.done <- r.w.Close()
}

func (r *Recorder) write(e *entry) {
	c := e.conn
	if c.flows.sides[wire.Client] == nil {
		c.flows = openFlows(r.w, e.at, c.client, c.server, e.kind != wire.Opened)
	}
	for side, n := range e.missed {
		if n > 0 {
			c.flows.sides[side].Skip(e.at, n)
		}
	}
	malformed := false
	switch e.kind {
	case wire.Requested:
		malformed = !c.flows.send(e.at, e.side, e.message)
	case wire.Closing:
		c.flows.close(e.at, e.side, e.reset)
	case wire.Closed:
		c.flows.close(e.at, e.side, e.reset)
		c.flows.finish(e.at)
	}

	r.mu.Lock()
	defer r.mu.Unlock()
	r.backlog -= e.cost()
	r.unwritten -= e.messages()
	e.message = nil
	if malformed {
		r.stats.Malformed++
	}
}

// Stats returns the counts so far.
func (r *Recorder) Stats() Stats {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.stats
}

// Close writes the backlog, closes the writer and returns its first error. It
// gives up on an output that takes nothing for five seconds. Connections that
// are still open stay open in the capture, and record no more.
func (r *Recorder) Close() (Stats, error) {
	r.mu.Lock()
	r.closed = true
	r.signal()
	r.mu.Unlock()
	for {
		before := r.w.Stats().Bytes
		select {
		case err := <-r.done:
			return r.Stats(), err
		case <-time.After(closeTimeout):
		}
		if r.w.Stats().Bytes == before {
			r.mu.Lock()
			r.stats.Dropped += r.unwritten
			r.mu.Unlock()
			return r.Stats(), errStalled
		}
	}
}
