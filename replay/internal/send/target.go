// Package send plays steps on a target and compares the replies with the recorded
// ones. It keeps the target's side of each connection, session and cursor. It finds
// differences, but does not say whether they count.
package send

import (
	"net/netip"
	"time"

	"github.com/mongosleuth/mongosleuth/decode/wire"
	"github.com/mongosleuth/mongosleuth/history"
	"github.com/mongosleuth/mongosleuth/internal/bsonx"
	"github.com/mongosleuth/mongosleuth/internal/mongo"
	"github.com/mongosleuth/mongosleuth/replay/outcome"
)

// Target runs commands: it is the bundled server, or a deployment.
type Target interface {
	// Send runs one command and returns when it has ended.
	Send(Request) Answer
	// HangUp closes the counterpart of a recorded connection, if there is one.
	HangUp(*history.Conn)
	// Err is why the target can take no more commands, or nil.
	Err() error
}

// Request is a command for a [Target].
type Request struct {
	// Body is in the terms of the recording, apart from cursor ids and the positions of change streams and snapshots.
	Body bsonx.Doc
	// IDs are those that the upserts must insert, by the position of their statement.
	IDs map[int]bsonx.Value
	// Deployment, Conn and Spare are as in [order.Step].
	Deployment int
	Conn       *history.Conn
	Spare      bool
	// Expected, if set, is a reply that the target may give in place of its own, if those differ only in their cluster times.
	Expected bsonx.Doc
	// Untaped keeps it from the [Tap].
	Untaped bool

	// Awaits is set on a getMore that a server holds until there is data. It may be held for Wait.
	Awaits bool
	Wait   time.Duration
	// Idempotent is set if sending it twice does no harm, and Retryable if a replica set would recognise the second time.
	Idempotent, Retryable bool
	InTransaction         bool
	// RecordedCode and RecordedLatency say what to expect.
	RecordedCode    mongo.Code
	RecordedLatency time.Duration
}

// Answer is a target's response to one command.
type Answer struct {
	// Reply is nil if there was none, and Missing then says why.
	Reply   bsonx.Doc
	Missing outcome.Reason

	// The bundled server sets these.

	// AsExpected is set if Reply is [Request.Expected].
	AsExpected bool
	// Blocked is set if nothing was done, since an open transaction is in the way.
	Blocked bool
	// Arbitrary is set if a write took one of several documents, and the recorded server may have taken another.
	Arbitrary bool
	// Unsupported and Plan are the Feature and the Plan of an [outcome.Outcome].
	Unsupported, Plan string
	Search            wire.Search

	// A deployment sets these.

	SentAt  time.Time
	Latency time.Duration
}

// OK reports whether there is a reply with ok: 1.
func (a *Answer) OK() bool { return mongo.OK(a.Reply) }

// Tap is called for each connection to a target, perhaps from several goroutines.
type Tap func(client, server netip.AddrPort) Tape

// Tape receives the traffic of one connection.
type Tape interface {
	// Message takes a whole wire message, to keep.
	Message(from wire.Side, message []byte)
	Close(by wire.Side, reset bool)
}

// Nowhere is the [Target] of a dry run.
type Nowhere struct{}

// Send sends nothing.
func (Nowhere) Send(Request) Answer { return Answer{Missing: outcome.DryRun} }

// HangUp has no connection to close.
func (Nowhere) HangUp(*history.Conn) {}

// Err is always nil.
func (Nowhere) Err() error { return nil }
