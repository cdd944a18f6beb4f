package decode

import (
	"net/netip"
	"slices"
	"time"

	"github.com/mongosleuth/mongosleuth/decode/wire"
	"github.com/mongosleuth/mongosleuth/internal/bsonx"
)

// How far events are held back while a connection's twin may yet appear. The time
// allows for the clocks of the server and of the capturing host.
const (
	twinTime   = 10 * time.Second
	twinEvents = 100_000
	twinBytes  = 32 << 20
)

// overlap lets each connection through once where a log and a capture both show
// it. The capture's account stands for as long as it lasts, unless TLS hides it.
type overlap struct {
	tally *tally
	send  func(wire.Event)

	held      []wire.Event
	heldBytes int
	accounts  map[*wire.Conn]*overlapConn
	// single has the accounts that have no twin yet, by what their twin would share.
	single map[twinKey][]*overlapConn
	// addresses gives a logged server the address at which it was captured.
	addresses map[netip.AddrPort]netip.AddrPort
	// failures has the held events of connections that failed, by client, and told those of logs that a capture tells too.
	failures map[netip.AddrPort]wire.Event
	told     map[*wire.Trouble]bool
}

// overlapConn is a connection as one input shows it.
type overlapConn struct {
	conn *wire.Conn
	twin *overlapConn
	keys []twinKey
	// slow has a log's latest slow operations, whose costs only it can tell.
	slow slowOps
	// shown is the connection as it has been announced, and nil while it is held or suppressed.
	shown *wire.Conn
	// announced and closing are set once its opening and its close have been passed on,
	// and over once all of it has had its turn.
	announced, closing, over bool
}

// twinKey is the client's address or else, for a capture behind NAT or a proxy, the server's number for the connection.
type twinKey struct {
	logged bool
	client netip.AddrPort
	number int64
}

func newOverlap(t *tally, send func(wire.Event)) *overlap {
	return &overlap{
		tally: t, send: send,
		accounts: map[*wire.Conn]*overlapConn{}, single: map[twinKey][]*overlapConn{}, addresses: map[netip.AddrPort]netip.AddrPort{},
		failures: map[netip.AddrPort]wire.Event{}, told: map[*wire.Trouble]bool{},
	}
}

func (a *overlapConn) logged() bool { return a.conn.Logged() }

func (o *overlap) take(e wire.Event) {
	switch a := o.accounts[e.Conn]; {
	case e.Kind == wire.Opened:
		a = &overlapConn{conn: e.Conn}
		o.accounts[e.Conn] = a
		if e.Conn.Client.Port() != 0 {
			o.seek(a, twinKey{client: e.Conn.Client})
		}
		o.seekNumber(a, e.Conn.Log.Number)
	case e.Kind == wire.Ended && a != nil && len(a.keys) < 2 && e.Exchange.Request.IsHello():
		number, _ := bsonx.Int(bsonx.Get(e.Exchange.Reply.Body, "connectionId"))
		o.seekNumber(a, number)
	case e.Kind == wire.Ended && a != nil && e.Exchange.Work != nil && a.twin != nil && !a.twin.conn.Encrypted && !a.twin.over:
		a.slow.add(e.Exchange)
	case e.Kind == wire.Troubled:
		o.pairFailure(e)
	}
	o.held, o.heldBytes = append(o.held, e), o.heldBytes+weight(e)
	o.release(e.At.Time)
}

func weight(e wire.Event) int {
	if e.Kind != wire.Ended {
		return 0
	}
	return len(e.Exchange.Request.Body) + len(e.Exchange.Reply.Body)
}

func (o *overlap) seekNumber(a *overlapConn, number int64) {
	// Each member counts for itself, so a number means something only beside a time.
	if number != 0 && a.twin == nil && !a.conn.MidStream {
		o.seek(a, twinKey{number: number})
	}
}

// seek pairs an account with the other input's that began closest to it, or lists it as single.
func (o *overlap) seek(a *overlapConn, key twinKey) {
	apart := func(b *overlapConn) time.Duration { return a.conn.Start.Time.Sub(b.conn.Start.Time).Abs() }
	var twin *overlapConn
	key.logged = !a.logged()
	for _, b := range o.single[key] {
		joined := b.conn.MidStream && a.conn.Start.Time.Before(b.conn.Start.Time) || a.conn.MidStream
		if (apart(b) <= twinTime || joined) && (twin == nil || apart(b) < apart(twin)) {
			twin = b
		}
	}
	key.logged = a.logged()
	if twin == nil {
		o.single[key], a.keys = append(o.single[key], a), append(a.keys, key)
		return
	}
	o.unlist(a)
	o.unlist(twin)
	a.twin, twin.twin = twin, a
	if !a.logged() {
		a, twin = twin, a
	}
	if !twin.conn.Encrypted {
		o.tally.Connections--
	}
	if key.number == 0 && len(o.addresses) < maxServers {
		o.addresses[a.conn.Server] = twin.conn.Server
	}
}

func (o *overlap) unlist(a *overlapConn) {
	for _, key := range a.keys {
		o.single[key] = slices.DeleteFunc(o.single[key], func(b *overlapConn) bool { return b == a })
		if len(o.single[key]) == 0 {
			delete(o.single, key)
		}
	}
	a.keys = nil
}

// release passes on the events that have waited long enough.
func (o *overlap) release(now time.Time) {
	for len(o.held) > 0 && (now.Sub(o.held[0].At.Time).Abs() > twinTime || len(o.held) > twinEvents || o.heldBytes > twinBytes) {
		o.releaseOne()
	}
}

func (o *overlap) flush() {
	for len(o.held) > 0 {
		o.releaseOne()
	}
}

func (o *overlap) releaseOne() {
	e := o.held[0]
	o.held[0], o.held, o.heldBytes = wire.Event{}, o.held[1:], o.heldBytes-weight(e)
	a := o.accounts[e.Conn]
	if e.Kind == wire.Troubled && !o.releaseTrouble(e) {
		return
	}
	if a == nil {
		if e.Notice != nil {
			e.Notice.Server = o.address(e.Notice.Server)
		}
		o.send(e)
		return
	}
	if e.Kind == wire.Opened && !a.yields() || e.Kind != wire.Closed && a.resumes() {
		o.show(a, e)
	}
	if a.shown != nil && e.Kind != wire.Opened {
		e.Conn = a.shown
		if e.Kind == wire.Requested && a.logged() {
			e.Exchange.Conn = a.shown
		}
		if e.Kind == wire.Ended && !a.logged() && a.twin != nil {
			a.twin.slow.lend(e.Exchange)
		}
		a.closing = a.closing || e.Kind == wire.Closing
		o.send(e)
	} else if a.shown == nil {
		o.passTransport(a, e)
	}
	if e.Kind == wire.Closed {
		a.over, a.shown = true, nil
		o.unlist(a)
		delete(o.accounts, a.conn)
	}
}

// yields reports whether an account is suppressed from its start.
func (a *overlapConn) yields() bool {
	switch twin := a.twin; {
	case twin == nil:
		return false
	case !a.logged():
		return a.conn.Encrypted || twin.closing
	case twin.conn.Encrypted:
		return twin.announced
	default:
		// The log speaks until a capture that joins in mid-stream takes over.
		return !twin.conn.MidStream || twin.announced
	}
}

// resumes reports whether the log is to speak again, because the capture has ended and the connection has not.
func (a *overlapConn) resumes() bool {
	return a.shown == nil && a.logged() && a.twin != nil && a.twin.announced && a.twin.over && !a.twin.closing
}

// show announces an account, in the place of its twin if that came first.
func (o *overlap) show(a *overlapConn, e wire.Event) {
	conn, twin := a.conn, a.twin
	if a.logged() {
		copied := *conn
		conn = &copied
		conn.Server, conn.Encrypted = o.address(conn.Server), twin != nil && twin.conn.Encrypted
	} else if twin != nil {
		conn.Log.Number = twin.conn.Log.Number
	}
	switch {
	case twin == nil:
	case twin.shown != nil:
		o.send(wire.Event{Kind: wire.Closed, At: e.At, Conn: twin.shown})
		twin.shown, conn.Continued = nil, true
	case twin.announced:
		conn.Continued, conn.MidStream = true, true
	}
	a.shown, a.announced = conn, true
	o.send(wire.Event{Kind: wire.Opened, At: e.At, Conn: conn})
}

func (o *overlap) address(logged netip.AddrPort) netip.AddrPort {
	if captured, ok := o.addresses[logged]; ok {
		return captured
	}
	return logged
}
