package listing

import (
	"context"
	"errors"
	"maps"
	"slices"

	"github.com/mongosleuth/mongosleuth/decode"
	"github.com/mongosleuth/mongosleuth/decode/wire"
	"github.com/mongosleuth/mongosleuth/feed"
	"github.com/mongosleuth/mongosleuth/history"
	"github.com/mongosleuth/mongosleuth/internal/mongo"
)

// planner fills in a carry from a first reading of the input.
type planner struct {
	*carry
	// streams has the request of each connection's latest stream.
	streams map[*history.Conn]requestKey
	// older has the connections that began before the input, and have not named their client.
	older map[uint64]*history.Conn
	// Until the window begins, these have the operations behind the state of each open
	// connection (its latest hello), cursor and transaction. Then they are nil.
	greetings    map[*history.Conn]requestKey
	cursors      map[*history.Cursor]requestKey
	transactions map[*history.Transaction][]requestKey
}

func newPlanner(c *carry) *planner {
	c.conns, c.ops = map[uint64]bool{}, map[requestKey]bool{}
	return &planner{
		carry: c, streams: map[*history.Conn]requestKey{}, older: map[uint64]*history.Conn{}, greetings: map[*history.Conn]requestKey{},
		cursors: map[*history.Cursor]requestKey{}, transactions: map[*history.Transaction][]requestKey{},
	}
}

var errWhole = errors.New("the cut leaves nothing out")

// plan reads the input once, if it can be read again, to learn what a cut must carry.
func (j Job) plan(ctx context.Context, mode decode.Options, owners *history.Owners, c *carry) error {
	if !decode.Rereadable(j.Files...) {
		return nil
	}
	p := newPlanner(c)
	past := history.New(p.observe)
	past.Know(owners)
	_, err := feed.Read(ctx, j.Input, j.Files, mode, func(events []wire.Event, _ func() decode.Summary) error {
		if j.Filter.All() { // Only reading shows whether the input has a window of its own.
			return errWhole
		}
		past.Feed(events)
		return nil
	})
	if errors.Is(err, errWhole) {
		return nil
	}
	p.finish()
	return err
}

// finish takes the names that only the whole input shows.
func (p *planner) finish() {
	for _, id := range slices.Sorted(maps.Keys(p.older)) {
		if conn := p.older[id]; p.conns[id] && conn.Owner().Driver() != "" {
			p.unnamed = append(p.unnamed, conn)
		}
	}
}

func (p *planner) beforeWindow() bool { return p.greetings != nil }

func (p *planner) observe(event history.Event) {
	if p.beforeWindow() && !p.filter.Selection.Early(event.At.Time) {
		p.enterWindow()
	}
	switch event.Kind {
	case history.Identified:
		if event.Conn.Wire().MidStream {
			p.older[event.Conn.ID()] = event.Conn
		}
	case history.Ended:
		p.ended(event.Op)
	case history.Closing:
		delete(p.greetings, event.Conn)
	case history.Closed:
		delete(p.greetings, event.Conn)
		delete(p.streams, event.Conn)
	case history.CursorClosed, history.CursorForgotten:
		delete(p.cursors, event.Cursor)
	case history.TransactionEnded:
		delete(p.transactions, event.Transaction)
	}
}

func (p *planner) ended(op *history.Op) {
	conn, key := op.Conn(), carryKey(op)
	if namesClient(op) {
		delete(p.older, conn.ID())
	}
	if beginsStream(op) {
		p.streams[conn] = key
	} else if !op.Continuation() {
		delete(p.streams, conn)
	}
	switch {
	case !p.filter.timeless(op) || p.filter.late(start(op.Exchange()).Time):
	case !p.beforeWindow():
		p.needConn(conn)
	case op.Transaction() != nil:
		if op.Transaction().State() == history.Open {
			p.transactions[op.Transaction()] = append(p.transactions[op.Transaction()], key)
		}
	case op.OpensCursor():
		p.cursors[op.Cursor()] = key
	case conn.Closing():
	case op.Command().Has(mongo.Greets) || !op.Requested() && mongo.IsHello(op.Reply().Body):
		p.greetings[conn] = key
	}
}

// enterWindow takes what is under way.
func (p *planner) enterWindow() {
	for conn, key := range p.greetings {
		p.need(key)
		p.needConn(conn)
	}
	for _, key := range p.cursors {
		p.need(key)
	}
	for _, keys := range p.transactions {
		p.need(keys...)
	}
	p.greetings, p.cursors, p.transactions = nil, nil, nil
}

func (p *planner) need(keys ...requestKey) {
	for _, key := range keys {
		p.ops[key], p.conns[key.conn] = true, true
	}
}

// needConn takes a connection's handshake, and the request of the stream that it is in.
func (p *planner) needConn(conn *history.Conn) {
	p.conns[conn.ID()] = true
	if key, ok := p.streams[conn]; ok {
		p.need(key)
	}
}
