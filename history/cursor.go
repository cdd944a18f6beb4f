package history

import (
	"net/netip"
	"time"

	"github.com/mongosleuth/mongosleuth/decode/wire"
	"github.com/mongosleuth/mongosleuth/internal/bsonx"
	"github.com/mongosleuth/mongosleuth/internal/mongo"
)

// cursorLifetime is how long an unread cursor is remembered. A server keeps one for ten minutes, or while its session lives.
const cursorLifetime = 24 * time.Hour

// Cursor is a cursor that was seen to open. It keeps no message in memory.
type Cursor struct {
	key       cursorKey
	opened    Sighting
	command   mongo.Command
	namespace mongo.Namespace
	query     mongo.Query
	session   *Session

	lastUsed                time.Time
	pause                   time.Duration
	reads                   int64
	reading, killed, closed bool
}

type cursorKey struct {
	server netip.AddrPort
	id     int64
}

// ID is the server's number for the cursor.
func (c *Cursor) ID() int64 { return c.key.id }

// Opened is the request that opened it.
func (c *Cursor) Opened() Sighting { return c.opened }

// Command is the command that opened it.
func (c *Cursor) Command() mongo.Command { return c.command }

// Namespace is that of the command that opened it.
func (c *Cursor) Namespace() mongo.Namespace { return c.namespace }

// Query is what that command asked for.
func (c *Cursor) Query() mongo.Query { return c.query }

// LastUsed is the time of its latest request or reply.
func (c *Cursor) LastUsed() time.Time { return c.lastUsed }

// Pause is how long it lay unread before its latest getMore.
func (c *Cursor) Pause() time.Duration { return c.pause }

// Reads counts its getMores so far.
func (c *Cursor) Reads() int64 { return c.reads }

// Reading reports whether its latest getMore awaits a reply, or has an end that the input does not show.
func (c *Cursor) Reading() bool { return c.reading }

// Killed reports whether a client has so far asked to kill it, or to end its session.
func (c *Cursor) Killed() bool { return c.killed || c.session != nil && c.session.ended }

func keyOf(conn *Conn, id bsonx.Value) cursorKey {
	n, _ := bsonx.Int(id)
	return cursorKey{conn.server.address, n}
}

func (h *History) beginGetMore(call *Call) {
	_, id := bsonx.First(call.Request().Body)
	cursor := h.cursors.Get(keyOf(call.conn, id))
	if cursor == nil {
		_, tailing := h.olderTails.Get(keyOf(call.conn, id))
		call.awaited = call.awaited || tailing
		return
	}
	asked := call.Request().At.Time
	cursor.pause, cursor.lastUsed, cursor.reading = asked.Sub(cursor.lastUsed), asked, true
	cursor.reads++
	call.cursor, call.awaited = cursor, call.awaited || cursor.query.Tailable
}

// beginKill marks cursors as killed before the reply comes, since the getMore that a kill interrupts is often answered first.
func (h *History) beginKill(call *Call) {
	for _, id := range bsonx.Fields(bsonx.Nested(bsonx.Get(call.Request().Body, "cursors"))) {
		if cursor := h.cursors.Get(keyOf(call.conn, id)); cursor != nil {
			cursor.killed = true
			call.killed = append(call.killed, cursor)
		}
	}
}

func (h *History) followCursor(op *Op) {
	switch cursor := op.cursor; {
	case cursor != nil:
		cursor.reading = op.Ending() == wire.Unknown
		if op.Answer() != nil {
			cursor.lastUsed = op.Reply().At.Time
		}
	case op.batch.Cursor != 0 && op.command.Name != "getMore" && !op.Continuation() && !op.Request().Partial:
		h.openCursor(op)
	case op.batch.Cursor != 0 && op.Awaited():
		h.olderTails.Put(cursorKey{op.conn.server.address, op.batch.Cursor}, struct{}{})
	}
	op.conn.streaming = nil
	if op.batch.Cursor != 0 {
		op.conn.streaming = op.cursor
	}
}

func (h *History) openCursor(op *Op) {
	key := cursorKey{op.conn.server.address, op.batch.Cursor}
	if earlier := h.cursors.Peek(key); earlier != nil {
		h.closeCursor(earlier) // The server has given its number to another.
	}
	op.cursor = &Cursor{
		key: key, opened: op.Asked(), command: op.command, namespace: op.Namespace(), session: op.session,
		query: op.read().query, lastUsed: op.Reply().At.Time,
	}
	h.cursors.Put(key, op.cursor)
}

// closeCursors closes the cursors that an operation killed, exhausted or failed on.
func (h *History) closeCursors(op *Op) {
	if op.turnedAway() {
		return
	}
	for _, cursor := range op.killed {
		h.closeCursor(cursor)
	}
	if op.cursor != nil && op.Answer() != nil && op.batch.Cursor == 0 {
		h.closeCursor(op.cursor)
	}
}

// turnedAway reports whether the server left the command undone, so that its client may send it again.
func (op *Op) turnedAway() bool {
	if op.Ending() != wire.Answered || op.Reply().OK {
		return false
	}
	return op.Code().TurnedAway() || op.Code().HeldOff() || mongo.HasLabel(op.Reply().Body, mongo.RetryableError)
}

func (h *History) closeCursor(cursor *Cursor) {
	if !cursor.closed {
		cursor.closed = true
		h.cursors.Delete(cursor.key)
		h.emit(Event{Kind: CursorClosed, Cursor: cursor})
	}
}

func (h *History) expireCursors() {
	h.cursors.Expire(func(cursor *Cursor) bool {
		if h.now.Sub(cursor.lastUsed) > cursorLifetime {
			h.closeCursor(cursor)
		}
		return cursor.closed
	})
}

func (h *History) forgetCursor(cursor *Cursor) {
	cursor.closed = true
	h.emit(Event{Kind: CursorForgotten, Cursor: cursor})
}
