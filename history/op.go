package history

import (
	"slices"
	"sync"
	"time"

	"github.com/mongosleuth/mongosleuth/decode/wire"
	"github.com/mongosleuth/mongosleuth/internal/bsonx"
	"github.com/mongosleuth/mongosleuth/internal/mongo"
)

// Outcome is what the client learned of an operation.
type Outcome uint8

// The outcomes.
const (
	// Unknown means that no reply reached the client, or that the input does not show all of it. The server may have done the work.
	Unknown Outcome = iota
	// OK means that the command and all its statements succeeded.
	OK
	// Failed means that the client was told of an error: of the command, of a statement, or of the write concern.
	Failed
)

// Op is an operation at its end.
type Op struct {
	*Call
	exchange *wire.Exchange
	cursor   *Cursor
	batch    mongo.Batch
	returned int
	counts   mongo.Counts
	took     time.Duration
	login    *Login
	greeting *Greeting

	judged  sync.Once
	results []mongo.Result
}

// Exchange is the request and the reply as the source gave them.
func (op *Op) Exchange() *wire.Exchange { return op.exchange }

// Reply is the server's message. It is empty if there was none.
func (op *Op) Reply() *wire.Reply { return &op.exchange.Reply }

// Replied is where the reply was seen.
func (op *Op) Replied() Sighting { return op.conn.Seen(op.exchange.Reply.At) }

// Ending says whether there was a request and a reply, and why not.
func (op *Op) Ending() wire.Ending { return op.exchange.Ending }

// Requested reports whether the input shows a request. If not, the operation is a reply alone.
func (op *Op) Requested() bool {
	return op.Ending() != wire.Unrequested && op.Ending() != wire.RequestUnseen
}

// Continuation reports whether this is a later reply of an exhaust stream. Its request repeats the one that began the stream.
func (op *Op) Continuation() bool { return op.exchange.Continuation }

// Latency is the time from request to reply. It reports false where that is unknown or says nothing of the server's speed.
func (op *Op) Latency() (time.Duration, bool) {
	if !op.Direct() || op.Untimed() {
		return 0, false
	}
	return op.took, true
}

// Took is [wire.Exchange.Took].
func (op *Op) Took() time.Duration { return op.took }

// Direct reports whether the server answered the request as soon as it could, rather than when something happened.
func (op *Op) Direct() bool {
	return op.Ending() == wire.Answered && !op.Continuation() && !op.Awaited()
}

// Awaited is [Call.Awaited], given also what the reply shows.
func (op *Op) Awaited() bool { return op.awaited || op.Reply().Tailing }

// Outcome is what the client learned.
func (op *Op) Outcome() Outcome {
	switch x := op.exchange; {
	case x.Ending != wire.Answered || x.Late:
		return Unknown
	case x.Reply.Failed():
		return Failed
	case x.Reply.Partial:
		return Unknown
	}
	return OK
}

// Unheard reports whether the connection ended before any reply reached the client.
func (op *Op) Unheard() bool {
	return op.Ending() == wire.Lost || op.Ending() == wire.Answered && op.exchange.Late
}

// Answer is the body of the reply, even one that came too late for the client. It is nil if the input lacks any of it.
func (op *Op) Answer() bsonx.Doc {
	if op.Ending() != wire.Answered || op.Reply().Partial {
		return nil
	}
	return op.Reply().Body
}

// Ran reports whether the [Op.Answer] has ok: 1. Some of the statements may still have failed.
func (op *Op) Ran() bool { return op.Answer() != nil && op.Reply().OK }

// Code is the command's error code, or else that of its first write error or its write concern error.
func (op *Op) Code() mongo.Code { return op.Reply().Code }

// Failure is the error that [Op.Code] belongs to. A write error has a name only if it is a duplicate key.
func (op *Op) Failure() mongo.Error {
	failure := mongo.ErrorOf(op.Reply().Body)
	if op.Code() == mongo.DuplicateKey {
		failure.Name = mongo.DuplicateKey.Name()
	}
	return failure
}

// Result is what the [Op.Answer] shows of the statement at a position.
func (op *Op) Result(i int) mongo.Result {
	if op.Answer() == nil {
		return mongo.Result{}
	}
	if op.Reply().OK && !op.Reply().WriteErrors && !op.Statement(i).Upsert && op.command.Name != "bulkWrite" {
		return mongo.Result{Done: true}
	}
	op.judged.Do(func() {
		op.results = mongo.Results(op.command.Name, op.Request().Body, op.Answer(), op.NumStatements())
	})
	return op.results[i]
}

// Counts is what the [Op.Answer] to a command with statements says of the documents. It is zero without one.
func (op *Op) Counts() mongo.Counts { return op.counts }

// Returned counts the documents in the [Op.Batch].
func (op *Op) Returned() int { return op.returned }

// Batch is the cursor's id and documents in a reply that [Op.Ran].
func (op *Op) Batch() mongo.Batch { return op.batch }

// Cursor is the cursor that the operation opened or read. It is nil if the first batch was the only one, or if the cursor was not seen to open.
func (op *Op) Cursor() *Cursor { return op.cursor }

// OpensCursor reports whether [Op.Cursor] is new.
func (op *Op) OpensCursor() bool { return op.cursor != op.Call.cursor }

// Query describes the command that the batch comes from: for a getMore, the one that opened its cursor.
func (op *Op) Query() mongo.Query {
	if op.cursor != nil {
		return op.cursor.query
	}
	return op.read().query
}

func (h *History) end(conn *Conn, event *wire.Event) {
	x := event.Exchange
	call := conn.takeCall(x)
	if call == nil {
		call = new(Call).open(x)
		h.place(call, conn)
		if x.Continuation {
			call.cursor = conn.streaming
		}
	}
	if h.sessionless[x.Request.ID] == call {
		delete(h.sessionless, x.Request.ID)
	}
	op, prepared := event.Prepared.(*Op)
	if !prepared {
		op = new(Op).open(x)
	}
	op.Call, op.cursor = call, call.cursor
	if op.Requested() {
		conn.logins.follow(op)
		h.followCursor(op)
	}
	h.followHello(op)
	h.emit(Event{Kind: Ended, Conn: conn, Op: op})
	h.closeCursors(op)
	h.followTransaction(op)
}

// takeCall removes the call of an exchange from those in flight. It returns nil if the exchange had no Began.
func (c *Conn) takeCall(x *wire.Exchange) *Call {
	for i, call := range c.calls {
		if call.exchange == x {
			c.calls = slices.Delete(c.calls, i, i+1)
			return call
		}
	}
	return nil
}
