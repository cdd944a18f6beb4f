package history

import (
	"iter"
	"slices"
	"sync"

	"github.com/mongosleuth/mongosleuth/decode/wire"
	"github.com/mongosleuth/mongosleuth/internal/bounded"
	"github.com/mongosleuth/mongosleuth/internal/mongo"
)

// Call is an operation at its start: a request, and all that it belongs to.
type Call struct {
	// exchange is still being written by the source. Only its request and Untimed may be read.
	exchange   *wire.Exchange
	conn       *Conn
	deployment *Deployment
	command    mongo.Command
	namespace  mongo.Namespace

	session     *Session
	transaction *Transaction
	cursor      *Cursor
	killed      []*Cursor
	awaited     bool
	slot        int32

	// prepared is set if the contents were read in advance. Otherwise studied guards them.
	prepared bool
	studied  sync.Once
	contents *contents
}

// Request is the client's message. It is empty for a reply whose request was not seen.
func (c *Call) Request() *wire.Request { return &c.exchange.Request }

// Untimed reports whether the request has the time of its reply, and may have been sent long before: see [wire.Exchange].
func (c *Call) Untimed() bool { return c.exchange.Untimed }

// Asked is where the request was seen.
func (c *Call) Asked() Sighting { return c.conn.Seen(c.exchange.Request.At) }

// Conn is the connection that carried the request.
func (c *Call) Conn() *Conn { return c.conn }

// Slot is the [Conn.Slot] that the connection had then. It stays the same when that closes.
func (c *Call) Slot() int { return int(c.slot) }

// Deployment is the one that the server was known to be part of when the call began.
func (c *Call) Deployment() *Deployment { return c.deployment }

// Command is what the request asks for. Its name may be kept.
func (c *Call) Command() mongo.Command { return c.command }

// Namespace is the request's collection, or its database if it names none. It may be kept.
func (c *Call) Namespace() mongo.Namespace { return c.namespace }

// NamespaceHash is [mongo.Namespace.Hash] of the request's namespace.
func (c *Call) NamespaceHash() uint64 { return c.read().place }

// Form is a hash that is the same for the requests of one shape in one namespace.
func (c *Call) Form() uint64 { return c.read().form }

// Search is how a query or a findAndModify finds its documents. It is zero for other commands, and must not be changed.
func (c *Call) Search() *mongo.Search { return &c.read().search }

// Awaited reports whether the server may hold the request until something happens:
// a streaming hello, or a getMore on a tailable cursor or a change stream.
func (c *Call) Awaited() bool { return c.awaited }

// Session is nil for a request outside any logical session.
func (c *Call) Session() *Session { return c.session }

// InTransaction reports whether the request is a statement, the commit or the abort of a multi-statement transaction.
func (c *Call) InTransaction() bool { return c.Request().Context.InTransaction }

// Transaction is set on a request that is [Call.InTransaction], unless a log shows it or it lacks its session.
func (c *Call) Transaction() *Transaction { return c.transaction }

// Retryable reports whether the request is a write that a server recognises when it is sent again.
func (c *Call) Retryable() bool {
	return c.session != nil && c.Request().Context.Numbered && !c.InTransaction()
}

// TxnNumber numbers a retryable write or a transaction within its session. It is 0 for other requests.
func (c *Call) TxnNumber() int64 { return c.Request().Context.TxnNumber }

// Snapshot reports whether the request reads at one cluster time.
func (c *Call) Snapshot() bool { return c.Request().Context.Snapshot }

// SeeksSecondary reports whether the request's read preference is for a secondary or the nearest member.
func (c *Call) SeeksSecondary() bool { return c.Request().Context.SeeksSecondary }

// Cursor is the cursor that a getMore reads, or nil if it was not seen to open.
func (c *Call) Cursor() *Cursor { return c.cursor }

// Killed iterates over the known cursors that a killCursors names.
func (c *Call) Killed() iter.Seq[*Cursor] { return slices.Values(c.killed) }

// NumStatements counts the inserts, updates and deletes. A request that was not captured whole has none.
func (c *Call) NumStatements() int { return len(c.parse()) }

// Statement returns the statement at a position. Apart from its namespace, it shares the request's memory.
func (c *Call) Statement(i int) mongo.Statement { return c.parse()[i] }

// Fingerprint holds the hashes of the statement at a position.
func (c *Call) Fingerprint(i int) mongo.Fingerprint { return c.read().fingerprints[i] }

// Statements iterates over the statements and their positions.
func (c *Call) Statements() iter.Seq2[int, mongo.Statement] {
	// Unlike slices.All, this literal is inlined into a caller's loop, which then allocates nothing.
	return func(yield func(int, mongo.Statement) bool) {
		for i, st := range c.parse() {
			if !yield(i, st) {
				return
			}
		}
	}
}

func (c *Call) parse() []mongo.Statement {
	if !c.command.Has(mongo.HasStatements) {
		return nil
	}
	return c.read().statements
}

// Unanswered returns the call as an operation whose outcome is unknown, for a reader that cannot wait for its end.
func (c *Call) Unanswered() *Op {
	return &Op{Call: c, exchange: &wire.Exchange{Conn: c.conn.wire, Request: *c.Request()}, cursor: c.cursor}
}

func (h *History) begin(conn *Conn, event *wire.Event) {
	x := event.Exchange
	call, prepared := event.Prepared.(*Call)
	if !prepared {
		call = new(Call).open(x)
	}
	h.place(call, conn)
	conn.calls = append(conn.calls, call)
	conn.requests++
	switch {
	case call.command.Has(mongo.Greets):
		if x.Request.Awaited {
			conn.monitor = true
			conn.monitored()
		}
	case call.command.Has(mongo.EndsSessions):
		h.endSessions(call)
	case conn.Logged(): // A log shows too few operations to follow a cursor.
	case call.command.Name == "getMore":
		h.beginGetMore(call)
	case call.command.Name == "killCursors":
		h.beginKill(call)
	}
	h.emit(Event{Kind: Began, Conn: conn, Call: call})
}

// place gives a call its connection, its session and its deployment.
func (h *History) place(call *Call, conn *Conn) {
	call.conn, call.slot = conn, int32(conn.slot)
	if conn.client == nil {
		h.identifyBy(conn, call)
	}
	conn.internal = conn.internal || fromMember(call)
	h.joinSession(call)
	joinKin(call)
	h.joinByRelay(call)
	call.deployment = conn.server.Deployment()
}

// short cuts an overlong name. The parser's names are copies already, so the others need no second one.
func short(name string) string {
	if len(name) > bounded.MaxName {
		return bounded.Clip(name)
	}
	return name
}
