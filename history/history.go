// Package history turns the events of a source into operations: who asked what
// of which deployment, in which session, transaction and cursor, and how it ended.
// The rules, replay and the listing all read this one account.
//
// An operation is announced twice: as a [Call] when its request is seen, and as
// an [Op] when it has ended. Neither changes afterwards, so both may be kept and
// read on any goroutine. Each keeps its messages in memory, and those messages
// are shared with the source and must not be written to.
//
// Connections, clients, servers, cursors, sessions and transactions outlive an
// operation, and only the history changes them. Their methods that speak of
// "so far" or "the latest" may be called only on the goroutine that feeds it.
package history

import (
	"net/netip"
	"time"

	"github.com/mongosleuth/mongosleuth/decode/wire"
	"github.com/mongosleuth/mongosleuth/internal/bounded"
	"github.com/mongosleuth/mongosleuth/internal/mongo"
)

// The bounds of the tables. Past one, the entry that has been unused for longest is forgotten.
const (
	MaxClients  = 10_000
	MaxServers  = 1_000
	MaxCursors  = 40_000
	MaxSessions = 40_000
)

// History follows one input. It is not safe for concurrent use.
type History struct {
	observers []func(Event)
	// at is the position of the source's event that is being handled, and now the latest time so far.
	at            wire.Position
	now, nextTick time.Time

	// conns needs no bound of its own, since a source closes each connection that it opens.
	conns        map[uint64]*Conn
	freeSlots    []int
	clients      *bounded.Table[clientKey, *Client]
	hosts        *bounded.Table[netip.Addr, *host]
	owners       *Owners
	servers      *bounded.Table[netip.AddrPort, *Server]
	deployments  *bounded.Table[string, *Deployment]
	cursors      *bounded.Table[cursorKey, *Cursor]
	sessions     *bounded.Table[mongo.SessionID, *Session]
	transactions *bounded.Table[*Transaction, *Transaction]
	// olderTails holds the cursors that were not seen to open, but have been seen to wait for data.
	olderTails *bounded.Recent[cursorKey, struct{}]
	// sessionless holds, by request id, the writes in flight that [History.joinByRelay] may yet see again.
	sessionless map[int32]*Call
}

// New returns an empty history, which tells each observer of each event in turn.
func New(observers ...func(Event)) *History {
	h := &History{
		observers:    observers,
		conns:        map[uint64]*Conn{},
		olderTails:   bounded.NewRecent[cursorKey, struct{}](MaxCursors),
		sessionless:  map[int32]*Call{},
		clients:      bounded.New[clientKey, *Client](MaxClients),
		hosts:        bounded.New[netip.Addr, *host](MaxClients),
		servers:      bounded.New[netip.AddrPort, *Server](MaxServers),
		deployments:  bounded.New[string, *Deployment](2 * MaxServers),
		cursors:      bounded.New[cursorKey, *Cursor](MaxCursors),
		sessions:     bounded.New[mongo.SessionID, *Session](MaxSessions),
		transactions: bounded.New[*Transaction, *Transaction](MaxSessions),
	}
	h.cursors.Evicted = h.forgetCursor
	h.transactions.Evicted = func(t *Transaction) { h.endTransaction(t, Abandoned) }
	return h
}

// Feed takes a source's next batch, and calls the observers before it returns.
func (h *History) Feed(events []wire.Event) {
	for i := range events {
		fetchAhead(events[i:])
		event := &events[i]
		ticked := h.advance(event)
		switch {
		case event.Notice != nil:
			h.notice(event.Notice)
		case event.Conn != nil:
			h.follow(event)
		case event.Trouble != nil:
			h.troubleAlone(event.Trouble)
		}
		if ticked {
			h.expireTransactions()
			h.expireCursors()
		}
	}
}

// advance moves the clock to an event, and reports whether that caused a tick.
func (h *History) advance(event *wire.Event) bool {
	h.at = event.At
	if event.At.Time.After(h.now) {
		h.now = event.At.Time
	}
	if event.Kind != wire.Tick && h.now.Before(h.nextTick) {
		return false
	}
	h.nextTick = h.now.Add(time.Second)
	h.emit(Event{Kind: Tick, Logged: event.Notice != nil || event.Conn != nil && event.Conn.Logged() || event.Trouble != nil && event.Trouble.Logged})
	return true
}

func (h *History) follow(event *wire.Event) {
	conn := h.conns[event.Conn.ID]
	if conn == nil {
		conn = h.open(event.Conn)
	}
	switch event.Kind {
	case wire.Requested:
		h.begin(conn, event)
	case wire.Ended:
		h.end(conn, event)
	case wire.Damaged:
		h.damage(conn, event.Side)
	case wire.Turned:
		h.emit(Event{Kind: Turned, Conn: conn, Turn: event.Turn})
	case wire.Troubled:
		h.trouble(conn, event.Trouble)
	case wire.Closing:
		h.closing(conn, event)
	case wire.Closed:
		h.close(conn)
	}
}

func (h *History) emit(event Event) {
	event.At = h.at
	if event.Conn != nil {
		event.Logged = event.Conn.Logged()
	}
	for _, observe := range h.observers {
		observe(event)
	}
}
