package listing

import (
	"time"

	"github.com/mongosleuth/mongosleuth/decode/wire"
	"github.com/mongosleuth/mongosleuth/history"
)

// How far later traffic is held back behind a request that has no reply yet.
// Past any of these it goes ahead, and the request follows with its reply.
const (
	maxHeldEvents = 20_000
	maxHeldBytes  = 32 << 20
	maxHeldTime   = 30 * time.Second
)

// Picked is an event that a [Filter] passed. Its operation has ended, even on a Requested event.
type Picked struct {
	wire.Event
	// Op is nil for an event that concerns the connection alone.
	Op *history.Op
	// Carried is set, in a cut, on an operation that the filter did not pick.
	Carried bool
	// size is the memory of its message.
	size int32
}

// Picker filters events and keeps their order. Since the verdict on a request
// may depend on its reply, it holds back what lies between the two.
//
// What it passes is a stream of events in its own right: a connection is opened
// before its first picked message, and closed only if it was opened.
type Picker struct {
	filter  *Filter
	emit    func(Picked)
	history *history.History
	conns   map[*history.Conn]*pickedConn
	// open finds a connection for the stand-in that a trouble may come with.
	open map[*wire.Conn]*history.Conn

	// carry is set for a cut, and introduced has the connections that it opened at its start, to name them.
	carry      *carry
	introduced map[uint64]*wire.Conn

	// held slides along room, and moves back to its start rather than grow.
	held, room []heldEvent
	heldBytes  int64
	// released counts the events that have left held.
	released int
	// waiting has the requests that have not ended, each with its place in the whole stream.
	waiting map[*history.Call]int
}

type pickedConn struct {
	*history.Conn
	// streaming is set while the replies of a picked request may go on.
	streaming bool
	// awaited counts the requests that have been passed on, and their ends not yet.
	awaited int

	// shown is the connection as it was passed on, if it has been.
	shown *wire.Conn
	// skipped is set once any of its traffic has been left out.
	skipped bool
}

type verdict uint8

const (
	picked verdict = iota
	// carried is passed on for the sake of what is picked.
	carried
	undecided
	rejected
)

type heldEvent struct {
	at   wire.Position
	conn *pickedConn
	op   *history.Op
	// exchange and asked repeat what op says, which is in no cache any more when it has been held.
	exchange *wire.Exchange
	turn     *wire.Turn
	trouble  *wire.Trouble
	size     int32
	kind     wire.Kind
	side     wire.Side
	reset    bool
	asked    bool
	verdict  verdict
}

// NewPicker returns a Picker that calls emit with each event that filter passes.
func NewPicker(filter *Filter, emit func(Picked)) *Picker {
	p := &Picker{filter: filter, emit: emit, conns: map[*history.Conn]*pickedConn{}, waiting: map[*history.Call]int{}, open: map[*wire.Conn]*history.Conn{}}
	p.history = history.New(p.observe)
	return p
}

// Feed takes a source's next batch. A source ends every exchange, so nothing is held after its last.
func (p *Picker) Feed(events []wire.Event) { p.history.Feed(events) }

func (p *Picker) observe(event history.Event) {
	switch event.Kind {
	case history.Opened:
		p.conns[event.Conn] = &pickedConn{Conn: event.Conn, shown: p.introduced[event.Conn.ID()]}
		p.open[event.Conn.Wire()] = event.Conn
	case history.Began:
		p.waiting[event.Call] = p.released + len(p.held)
		p.hold(heldEvent{kind: wire.Requested, at: event.At, size: weight(&event.Call.Request().Message), verdict: undecided}, event.Conn)
	case history.Ended:
		p.ended(event.Op, event.At)
	case history.Turned, history.Troubled:
		p.outline(event)
	case history.Damaged:
		p.hold(heldEvent{kind: wire.Damaged, at: event.At, side: event.Side}, event.Conn)
	case history.Closing:
		end := event.Conn.Close()
		p.hold(heldEvent{kind: wire.Closing, at: event.At, side: end.By, reset: end.Reset}, event.Conn)
	case history.Closed:
		p.hold(heldEvent{kind: wire.Closed, at: event.At}, event.Conn)
		delete(p.conns, event.Conn)
		delete(p.open, event.Conn.Wire())
	}
	p.release(event.At.Time)
}

func (p *Picker) ended(op *history.Op, at wire.Position) {
	conn := p.conns[op.Conn()]
	verdict := rejected
	if (!op.Continuation() || conn.streaming || p.filter.pinpoints()) && p.filter.operation(op) {
		verdict = picked
	} else if p.carry != nil && (!op.Continuation() || conn.streaming) && p.carry.takes(op, at.Time) {
		verdict = carried
	}
	if op.Continuation() && verdict == picked && !conn.streaming {
		// A gap takes the place of the request that was left out, so that this reply does not seem unasked for.
		p.hold(heldEvent{kind: wire.Damaged, at: at, side: wire.Client}, op.Conn())
	}
	conn.streaming = verdict != rejected || conn.streaming && op.Continuation()

	if place, ok := p.waiting[op.Call]; ok {
		delete(p.waiting, op.Call)
		if place >= p.released {
			request := &p.held[place-p.released]
			request.op, request.exchange, request.verdict = op, op.Exchange(), verdict
		} else {
			p.hold(heldEvent{kind: wire.Requested, at: op.Request().At, op: op, size: weight(&op.Request().Message), verdict: verdict}, op.Conn())
		}
	}
	p.hold(heldEvent{kind: wire.Ended, at: at, op: op, size: weight(&op.Reply().Message), verdict: verdict}, op.Conn())
}

// weight is the memory that a message takes, which compression makes far more than its size on the wire.
func weight(m *wire.Message) int32 { return max(m.Size, int32(len(m.Body))) }

func (p *Picker) hold(event heldEvent, conn *history.Conn) {
	if len(p.held) == cap(p.held) {
		if len(p.room) < 2*len(p.held)+1 {
			p.room = make([]heldEvent, 4*len(p.held)+64)
		}
		n := copy(p.room, p.held)
		clear(p.held)
		p.held = p.room[:n]
	}
	if event.conn = p.conns[conn]; event.op != nil {
		event.exchange, event.asked = event.op.Exchange(), hasRequest(event.op.Exchange())
	}
	p.held = append(p.held, event)
	p.heldBytes += int64(event.size)
}

// release passes on the events at the front that need not, or cannot, wait any longer.
func (p *Picker) release(now time.Time) {
	for len(p.held) > 0 {
		first := &p.held[0]
		switch first.verdict {
		case picked, carried:
			p.pass(first)
		case rejected:
			first.conn.skipped = true
		case undecided:
			if len(p.held) <= maxHeldEvents && p.heldBytes <= maxHeldBytes && now.Sub(first.at.Time) <= maxHeldTime {
				return
			}
		}
		p.heldBytes -= int64(first.size)
		*first = heldEvent{}
		p.held = p.held[1:]
		p.released++
	}
}

func (p *Picker) pass(held *heldEvent) {
	conn := held.conn
	if held.op == nil && !p.wantsLifecycle(held) {
		return
	}
	if conn.shown == nil {
		conn.shown = conn.Wire()
		if conn.skipped || p.filter.Selection.Early(held.at.Time) {
			joined := *conn.Wire()
			joined.MidStream, joined.Start = true, held.at
			conn.shown = &joined
		}
		p.emit(Picked{Event: wire.Event{Kind: wire.Opened, At: held.at, Conn: conn.shown}})
	}
	event := wire.Event{Kind: held.kind, Side: held.side, Reset: held.reset, At: held.at, Conn: conn.shown, Turn: held.turn, Trouble: held.trouble}
	event.Exchange = held.exchange
	if held.kind == wire.Requested {
		conn.awaited++
	} else if held.kind == wire.Ended && held.asked {
		conn.awaited--
	}
	p.emit(Picked{event, held.op, held.verdict == carried, held.size})
}

// wantsLifecycle decides on a gap or a close. A connection that carried no
// message at all is shown too, unless the filter asks for some.
func (p *Picker) wantsLifecycle(held *heldEvent) bool {
	conn, inTime := held.conn, p.filter.Selection.Time(held.at.Time)
	if conn.shown != nil {
		// After the window, only the fate of a request from inside it is of interest.
		return held.kind == wire.Closed || inTime || conn.awaited > 0 || held.kind == wire.Closing && p.filter.Selection.Early(held.at.Time)
	}
	return !conn.skipped && !p.filter.looksInside() && p.filter.conn(conn.Conn) && inTime
}
