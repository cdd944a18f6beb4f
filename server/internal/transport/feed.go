package transport

import (
	"sync"
	"time"

	"github.com/mongosleuth/mongosleuth/decode/wire"
	"github.com/mongosleuth/mongosleuth/server/internal/command"
)

const (
	// feedPause is how long events gather before they are handed out.
	feedPause = 20 * time.Millisecond
	// maxBacklog is the size of waiting events past which connections wait for
	// the observer. Dropping events instead would make the rules see faults.
	maxBacklog = 16 << 20
	// eventSize is about what an event takes beside its message.
	eventSize = 256
)

// feed hands the events of all connections to the observer, in order and in
// batches, on a goroutine of its own. A nil feed discards them.
type feed struct {
	observe func([]wire.Event)
	done    chan struct{}

	mu sync.Mutex
	// changed is signalled when the backlog starts, is taken, or the feed closes.
	changed sync.Cond
	backlog []wire.Event
	size    int
	// waiting are called once the observer has had the backlog.
	waiting []func()
	closed  bool
}

func startFeed(observe func([]wire.Event)) *feed {
	f := &feed{observe: observe, done: make(chan struct{})}
	f.changed.L = &f.mu
	go f.deliver()
	return f
}

// requested announces a request, and returns its exchange.
func (f *feed) requested(conn *wire.Conn, request *wire.Request) *wire.Exchange {
	if f == nil {
		return nil
	}
	x := &wire.Exchange{Conn: conn, Request: *request}
	f.add(wire.Event{Kind: wire.Requested, Conn: conn, Exchange: x})
	return x
}

// continuation is the exchange of the next reply in an exhaust stream.
func continuation(x *wire.Exchange) *wire.Exchange {
	if x == nil {
		return nil
	}
	return &wire.Exchange{Conn: x.Conn, Request: x.Request, Continuation: true}
}

// answered ends an exchange with its reply, which is parsed on delivery.
func (f *feed) answered(x *wire.Exchange, message []byte, result *command.Result, late bool) {
	if f != nil {
		x.Ending, x.Reply.Raw, x.Search, x.Sizes, x.Late = wire.Answered, message, result.Search, result.Sizes, late
		f.add(wire.Event{Kind: wire.Ended, Conn: x.Conn, Exchange: x})
	}
}

// unanswered ends an exchange without a reply. A continuation without one never was.
func (f *feed) unanswered(x *wire.Exchange, ending wire.Ending) {
	if f != nil && !x.Continuation {
		x.Ending = ending
		f.add(wire.Event{Kind: wire.Ended, Conn: x.Conn, Exchange: x})
	}
}

// add gives an event its time, and queues it.
func (f *feed) add(event wire.Event) {
	if f == nil {
		return
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	for f.size > maxBacklog {
		f.changed.Wait()
	}
	event.At.Time = time.Now()
	f.size += eventSize
	switch x := event.Exchange; event.Kind {
	case wire.Opened:
		event.Conn.Start = event.At
	case wire.Requested:
		x.Request.At = event.At
		f.size += len(x.Request.Body)
	case wire.Ended:
		f.size += len(x.Reply.Raw)
	}
	if f.backlog = append(f.backlog, event); len(f.backlog) == 1 {
		f.changed.Broadcast()
	}
}

// then calls done once the observer has had all events so far.
func (f *feed) then(done func()) {
	if f == nil {
		done()
		return
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	f.waiting = append(f.waiting, done)
	f.changed.Broadcast()
}

func (f *feed) deliver() {
	defer close(f.done)
	var parser wire.Parser
	for batch, waiting := f.take(); len(batch)+len(waiting) > 0; batch, waiting = f.take() {
		for _, event := range batch {
			if x := event.Exchange; event.Kind == wire.Ended && x.Ending == wire.Answered {
				raw := x.Reply.Raw
				if parser.Reply(raw, &x.Request, &x.Reply) != nil {
					x.Ending = wire.Unknown
				}
				x.Reply.At, x.Reply.Raw = event.At, raw
			}
		}
		if len(batch) > 0 {
			f.observe(batch)
		}
		for _, done := range waiting {
			done()
		}
		if len(waiting) == 0 {
			time.Sleep(feedPause)
		}
	}
}

// take waits for events. It returns none once the feed is closed and drained.
func (f *feed) take() (batch []wire.Event, waiting []func()) {
	f.mu.Lock()
	defer f.mu.Unlock()
	for len(f.backlog)+len(f.waiting) == 0 && !f.closed {
		f.changed.Wait()
	}
	batch, waiting, f.waiting = f.backlog, f.waiting, nil
	f.backlog, f.size = make([]wire.Event, 0, len(batch)+len(batch)/4), 0
	f.changed.Broadcast()
	return batch, waiting
}

// close returns once the observer has had every event.
func (f *feed) close() {
	if f == nil {
		return
	}
	f.mu.Lock()
	f.closed = true
	f.changed.Broadcast()
	f.mu.Unlock()
	<-f.done
}
