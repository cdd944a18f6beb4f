package listing

import (
	"time"

	"github.com/mongosleuth/mongosleuth/decode/wire"
)

// How far later traffic is held back behind a request that has no reply yet.
// Past any of these it goes ahead, and the request follows with its reply.
const (
	maxHeldEvents = 20_000
	maxHeldBytes  = 32 << 20
	maxHeldTime   = 30 * time.Second
)

// Picked is an event that a [Filter] passed. Its exchange has ended, so all of
// it may be read, even on a Requested event.
type Picked struct {
	wire.Event
	// Application is what the connection's handshake gave as its name.
	Application string
}

// Picker filters events and keeps their order. Since the verdict on a request
// may depend on its reply, it holds back what lies between the two.
//
// What it passes is a stream of events in its own right: a connection is opened
// before its first picked message, and closed only if it was opened.
type Picker struct {
	filter *Filter
	emit   func(Picked)
	conns  map[*wire.Conn]*pickedConn

	// held slides along room, and moves back to its start rather than grow.
	held, room []heldEvent
	heldBytes  int64
	// released counts the events that have left held.
	released int
	// waiting has the requests that have not ended, each with its place in the whole stream.
	waiting map[*wire.Exchange]int
}

type pickedConn struct {
	application string
	// streaming is set while the replies of a picked request may go on.
	streaming bool

	// shown is the connection as it was passed on, if it has been.
	shown *wire.Conn
	// skipped is set once any of its traffic has been left out.
	skipped bool
}

type verdict uint8

const (
	picked verdict = iota
	undecided
	rejected
)

type heldEvent struct {
	wire.Event
	conn    *pickedConn
	size    int32
	verdict verdict
}

// NewPicker returns a Picker that calls emit with each event that filter passes.
func NewPicker(filter *Filter, emit func(Picked)) *Picker {
	return &Picker{filter: filter, emit: emit, conns: map[*wire.Conn]*pickedConn{}, waiting: map[*wire.Exchange]int{}}
}

// Feed takes the next batch. A source ends every exchange, so nothing is held after its last.
func (p *Picker) Feed(events []wire.Event) {
	for _, event := range events {
		switch event.Kind {
		case wire.Tick:
		case wire.Opened:
			p.conns[event.Conn] = &pickedConn{}
		case wire.Requested:
			p.requested(event)
		case wire.Ended:
			p.ended(event)
		case wire.Closed:
			p.hold(event, 0, picked)
			delete(p.conns, event.Conn)
		default:
			p.hold(event, 0, picked)
		}
		p.release(event.At.Time)
	}
}

func (p *Picker) requested(event wire.Event) {
	request := &event.Exchange.Request
	if client, ok := request.ClientInfo(); ok {
		p.conns[event.Conn].application = client.Application
	}
	p.waiting[event.Exchange] = p.released + len(p.held)
	p.hold(event, weight(&request.Message), undecided)
}

func (p *Picker) ended(event wire.Event) {
	x, conn := event.Exchange, p.conns[event.Conn]
	verdict := rejected
	if (!x.Continuation || conn.streaming || p.filter.pinpoints()) && p.filter.exchange(x, conn.application) {
		verdict = picked
	}
	if x.Continuation && verdict == picked && !conn.streaming {
		// The gap stands for the request, so that this reply does not seem unasked for. On a
		// connection not shown yet it is left out, and a start in mid-stream says the same.
		p.hold(wire.Event{Kind: wire.Damaged, Side: wire.Client, At: event.At, Conn: event.Conn}, 0, picked)
	}
	conn.streaming = verdict == picked

	if place, ok := p.waiting[x]; ok {
		delete(p.waiting, x)
		if place >= p.released {
			p.held[place-p.released].verdict = verdict
		} else {
			p.hold(wire.Event{Kind: wire.Requested, At: x.Request.At, Conn: event.Conn, Exchange: x}, weight(&x.Request.Message), verdict)
		}
	}
	p.hold(event, weight(&x.Reply.Message), verdict)
}

// weight is the memory that a message takes, which compression makes far more than its size on the wire.
func weight(m *wire.Message) int32 { return max(m.Size, int32(len(m.Body))) }

func (p *Picker) hold(event wire.Event, size int32, v verdict) {
	if len(p.held) == cap(p.held) {
		if len(p.room) < 2*len(p.held)+1 {
			p.room = make([]heldEvent, 4*len(p.held)+64)
		}
		n := copy(p.room, p.held)
		clear(p.held)
		p.held = p.room[:n]
	}
	p.held = append(p.held, heldEvent{event, p.conns[event.Conn], size, v})
	p.heldBytes += int64(size)
}

// release passes on the events at the front that need not, or cannot, wait any longer.
func (p *Picker) release(now time.Time) {
	for len(p.held) > 0 {
		first := &p.held[0]
		switch first.verdict {
		case picked:
			p.pass(first.Event, first.conn)
		case rejected:
			first.conn.skipped = true
		case undecided:
			if len(p.held) <= maxHeldEvents && p.heldBytes <= maxHeldBytes && now.Sub(first.At.Time) <= maxHeldTime {
				return
			}
		}
		p.heldBytes -= int64(first.size)
		*first = heldEvent{}
		p.held = p.held[1:]
		p.released++
	}
}

func (p *Picker) pass(event wire.Event, conn *pickedConn) {
	if event.Exchange == nil && !p.wantsLifecycle(event, conn) {
		return
	}
	if conn.shown == nil {
		conn.shown = event.Conn
		if conn.skipped {
			joined := *event.Conn
			joined.MidStream, joined.Start = true, event.At
			conn.shown = &joined
		}
		p.emit(Picked{wire.Event{Kind: wire.Opened, At: event.At, Conn: conn.shown}, conn.application})
	}
	event.Conn = conn.shown
	p.emit(Picked{event, conn.application})
}

// wantsLifecycle decides on a gap or a close. A connection that carried no
// message at all is shown too, unless the filter asks for some.
func (p *Picker) wantsLifecycle(event wire.Event, conn *pickedConn) bool {
	if conn.shown != nil {
		return event.Kind == wire.Closed || p.filter.Selection.Time(event.At.Time)
	}
	return !conn.skipped && !p.filter.looksInside() && p.filter.conn(event.Conn, conn.application) && p.filter.Selection.Time(event.At.Time)
}
