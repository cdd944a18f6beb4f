package state

import (
	"time"

	"github.com/mongosleuth/mongosleuth/decode/wire"
	"github.com/mongosleuth/mongosleuth/internal/bsonx"
)

// Op is an exchange that has ended, taken apart.
type Op struct {
	*wire.Exchange
	Conn *Conn
	Kind Kind
	// NS is the collection, or the database for a command that names none.
	// It is nil for a reply without a request.
	NS *Namespace
	// Collection is NS in the catalogue of the server's deployment. It is nil
	// where the operation is no application's use of a collection.
	Collection *Collection
	// Selected is set when the operation is to be reported.
	Selected bool
	// OK is set when the whole reply is at hand and has ok: 1.
	OK bool

	Login Login
	// Statements are the parts of a write.
	Statements []Statement
	// InTransaction is set on a write that a transaction may yet take back.
	InTransaction bool
	// Batch is the array of documents in a cursor's reply.
	Batch bsonx.Doc
	// Cursor is the cursor that was opened or read, if it was seen to open and outlived its first batch.
	Cursor *Cursor
	// Stored is set when Batch holds stored documents, and not computed ones. ReadAt is when their query began.
	Stored bool
	ReadAt time.Time
}

// Asked is where the request was seen.
func (op *Op) Asked() Sighting { return op.Conn.Seen(op.Request.At) }

// Replied is where the reply was seen.
func (op *Op) Replied() Sighting { return op.Conn.Seen(op.Reply.At) }

// Failed reports whether the client was told of an error.
func (op *Op) Failed() bool { return op.Ending == wire.Answered && !op.Late && op.Reply.Failed() }

// Unheard reports whether the request's connection ended before any reply reached the client.
func (op *Op) Unheard() bool { return op.Ending == wire.Lost || op.Ending == wire.Answered && op.Late }

// Command counts the selected requests of one command.
type Command struct{ Count int64 }

// ErrorCount counts the selected replies with one error code.
type ErrorCount struct {
	errorKey
	Name  string
	Count int64
}

type errorKey struct {
	Code               int32
	Command, Namespace string
}

func (s *State) end(conn *Conn, x *wire.Exchange) *Op {
	if conn.Owner == nil {
		s.identify(conn, &x.Request)
	}
	if conn.InFlight == x {
		conn.InFlight = nil
	}
	s.cover(conn, x)
	op := &s.op
	clear(op.Statements)
	*op = Op{Exchange: x, Conn: conn, Statements: op.Statements[:0]}
	if x.Ending != wire.Unrequested && x.Ending != wire.RequestUnseen {
		s.dissect(op)
	} else {
		op.Selected = s.Selected(x.Reply.At.Time, conn, nil)
	}
	for _, o := range s.observersOf(conn) {
		o.Exchange(op)
	}
	conn.Previous = op.Kind
	return op
}

func (s *State) dissect(op *Op) {
	op.Kind = KindOf(op.Request.Command)
	op.NS = s.namespace(op.Request.DB, op.Request.Collection)
	op.Selected = s.Selected(op.Request.At.Time, op.Conn, op.NS)
	if op.Ending == wire.Answered {
		op.OK = op.Reply.OK && !op.Reply.Partial
		op.Conn.lastReply = op.Reply.At.Time
		if !op.Kind.Housekeeping() && !op.Late && !op.Conn.Logged() {
			op.Conn.LastWork = op.Reply.At.Time
		}
	}
	followLogin(op)
	switch {
	case op.Kind == Hello:
		s.followHello(op)
	case op.Kind.Housekeeping():
	default:
		s.followRestore(op)
		s.readStatements(op)
		if !op.Conn.Logged() {
			s.followCursor(op)
			s.streams.expect(op)
		}
		s.followCatalog(op)
	}
	if op.Selected && !op.Continuation {
		s.count(op)
	}
}

func (s *State) count(op *Op) {
	if !op.Conn.counted && op.Conn.Close == nil {
		s.countConn(op.Conn)
	}
	command := s.Commands.Peek(op.Request.Command)
	if command == nil {
		command = new(Command)
		s.Commands.Put(Clip(op.Request.Command), command)
	}
	command.Count++
	op.NS.Operations++
	failed := op.Failed()
	for _, a := range op.Conn.activities() {
		a.Operations++
		if failed {
			a.Errors++
		}
		if op.Login.Begun {
			a.Logins++
		}
		if op.Login.Failed {
			a.FailedLogins++
		}
	}
	if failed {
		s.countError(op)
	}
}

func (s *State) countError(op *Op) {
	key := errorKey{int32(op.Reply.Code), op.Request.Command, op.NS.Name}
	count := s.Errors.Get(key)
	if count == nil {
		key.Command = Clip(key.Command)
		count = &ErrorCount{errorKey: key, Name: op.CodeName()}
		s.Errors.Put(key, count)
	}
	count.Count++
}

// CodeDuplicateKey is MongoDB's E11000.
const CodeDuplicateKey = 11000

// CodeName is the server's name for the reply's error code, if it gave one.
func (op *Op) CodeName() string {
	if op.Reply.Code == CodeDuplicateKey {
		return "DuplicateKey"
	}
	return Clip(bsonx.Text(op.errorField("codeName")))
}

// ErrorText is the server's message for the reply's error. It can hold values from documents.
func (op *Op) ErrorText() string { return bsonx.Text(op.errorField("errmsg")) }

func (op *Op) errorField(name string) bsonx.Value {
	switch {
	case op.Reply.WriteErrors:
		name = "writeErrors.0." + name
	case op.Reply.OK:
		name = "writeConcernError." + name
	}
	return bsonx.Path(op.Reply.Body, name)
}
