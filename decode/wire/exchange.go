package wire

import (
	"time"

	"go.mongodb.org/mongo-driver/v2/x/bsonx/bsoncore"

	"github.com/mongosleuth/mongosleuth/internal/mongo"
)

// Message is a request or a reply, whatever opcode carried it.
//
// Body and Raw are never written to or reused, but may be slices of a much
// larger block: clone whatever outlives the exchange.
type Message struct {
	// At is the packet that completed the message.
	At Position
	// Body is the message as one OP_MSG body: decompressed, with document
	// sequences folded in as arrays and legacy opcodes translated. It is valid
	// BSON at every depth.
	Body bsoncore.Document
	// Raw is the message as sent, if the source was asked to keep it.
	Raw []byte
	// Size is the length on the wire.
	Size           int32
	ID, ResponseTo int32
	// Op is the opcode, from inside OP_COMPRESSED if Compressor is set.
	Op         OpCode
	Flags      Flags
	Compressor Compressor
	// Partial is set when part of the message was not captured. Body then
	// holds only the fields that were, and a missing field proves nothing.
	Partial bool
}

// Request is a message from a client, with the fields that every stage needs.
type Request struct {
	Message
	// Command is MongoDB's spelling of the command's name, or [UnknownCommand].
	Command string
	// Collection is empty for a command that names none. Either may be
	// empty in a Partial request.
	DB, Collection string
	// Context is read here because the search for DB passes over the same fields.
	Context mongo.Context
	// NoReply is set when the request asks for none: moreToCome, or a legacy write.
	NoReply bool
	// Awaited is set when the request itself shows that the server may hold it until
	// something happens: a streaming hello, or a getMore with a time to wait.
	Awaited bool
	// LegacyQuery is set on a find that was sent as an OP_QUERY on the
	// collection itself, and is answered with bare documents.
	LegacyQuery bool
}

// Reply is a message from a server, with its verdict.
type Reply struct {
	Message
	// Code is the command's error code, or else that of its first write error
	// or its write concern error.
	Code mongo.Code
	// OK is the reply's ok field. It does not mean success: see [Reply.Failed].
	// A Partial reply that shows no error counts as OK.
	OK                bool
	WriteErrors       bool
	WriteConcernError bool
	// Tailing is set on the reply to a getMore when it shows that the cursor
	// waits for data, which the request does not always tell.
	Tailing bool
}

// Failed reports whether the command, or any part of it, failed.
func (r *Reply) Failed() bool { return !r.OK || r.WriteErrors || r.WriteConcernError }

// Ending says how an exchange ended.
type Ending uint8

// The endings.
const (
	// Unknown means that the input cannot tell: it ended first, has a gap
	// where the reply would be, or holds one direction only.
	Unknown Ending = iota
	// Answered means that Reply is set.
	Answered
	// NotAsked means that the request wanted no reply.
	NotAsked
	// Lost means that the connection ended, and the server had sent no reply.
	Lost
	// Unrequested is a reply to no request, or to one that asked for none,
	// where the input would have shown the request. Request is not set.
	Unrequested
	// RequestUnseen is a reply whose request the input missed. Request is not set.
	RequestUnseen
)

// Exchange is a request and its reply.
type Exchange struct {
	Conn    *Conn
	Request Request
	Reply   Reply
	Ending  Ending
	// Continuation is set on the second and later replies of an exhaust
	// stream. Each is an exchange of its own, so that a stream lasting days
	// holds no memory; Request repeats the one that began the stream.
	Continuation bool
	// Late is set when the reply came after the client had begun to close.
	Late bool
	// Untimed is set where a server recorded the request only with its reply, as 8.3 does. Request.At is then
	// not when it came. Such a recording lacks logins, and every request that got no reply.
	Untimed bool
	// Split is zero unless packets show where the time went. Without a reply, it reaches to the first close or the end of the input.
	Split Split
	// Work is set where a server's log says what the operation cost.
	Work *Work
	// Search and Sizes are known only in the bundled server's own traffic.
	Search Search
	Sizes  []Size
	// Effect is set for a write to the bundled replica set, while that keeps account of them.
	Effect *Effect
}

// Size is how many documents a collection held when a command on it had run. Its name may be kept.
type Size struct {
	Namespace mongo.Namespace
	Documents int64
}

// Effect is what the bundled server knows of a write, whatever its client heard.
type Effect struct {
	// Request is the number under which a rehearsal lists it, and 0 if there is nothing to list.
	Request uint64
	// Listed is set if a rehearsal lists it, and AtRisk if a rollback may yet make it so.
	Listed, AtRisk bool
}

// Took is the time from request to reply, or 0 if the exchange lacks either or is Untimed.
func (x *Exchange) Took() time.Duration {
	if x.Ending != Answered || x.Untimed {
		return 0
	}
	return max(0, x.Reply.At.Time.Sub(x.Request.At.Time))
}

// Namespace is "db.collection", or the database alone. A database that was
// not captured shows as "?".
func (r *Request) Namespace() string {
	return mongo.Namespace{DB: r.DB, Collection: r.Collection}.String()
}

// UnknownCommand is the command of a Partial request whose name was not captured.
const UnknownCommand = "(unknown)"

// IsHello reports whether the request is a handshake or a heartbeat, under either name.
func (r *Request) IsHello() bool { return r.Command == "hello" || r.Command == "isMaster" }
