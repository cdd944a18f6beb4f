package history

import (
	"github.com/cespare/xxhash/v2"

	"github.com/mongosleuth/mongosleuth/decode/wire"
	"github.com/mongosleuth/mongosleuth/internal/bsonx"
	"github.com/mongosleuth/mongosleuth/internal/mongo"
	"github.com/mongosleuth/mongosleuth/internal/shape"
)

// Prepare reads from a batch's messages all that does not depend on earlier events, and leaves it in the
// events for [History.Feed]. Any number of batches can be prepared at once, but only one history may take each.
// A history reads the same from events that were not prepared, when it is first asked for.
func Prepare(events []wire.Event) {
	// New memory is in no cache, and is fetched much faster in a loop that does nothing else.
	for i := range events {
		switch event := &events[i]; {
		case event.Exchange == nil, event.Conn.Logged(): // A log takes longer to decode than to follow.
		case event.Kind == wire.Requested:
			both := new(preparedCall)
			both.contents = &both.room
			event.Prepared = &both.Call
		case event.Kind == wire.Ended:
			event.Prepared = new(Op)
		}
	}
	var room []byte
	for i := range events {
		switch blank := events[i].Prepared.(type) {
		case *Call:
			blank.open(events[i].Exchange)
			room, blank.prepared = blank.study(room), true
		case *Op:
			blank.open(events[i].Exchange)
		}
	}
}

// preparedCall is a call next to its contents, so that another core fetches both at once.
type preparedCall struct {
	Call
	room contents
}

// open begins a call with what its request says alone.
func (c *Call) open(x *wire.Exchange) *Call {
	request := &x.Request
	c.exchange, c.awaited, c.command = x, request.Awaited, mongo.Lookup(short(request.Command))
	c.namespace.DB, c.namespace.Collection = short(request.DB), short(request.Collection)
	return c
}

// contents is what takes a walk through a request to learn.
type contents struct {
	statements   []mongo.Statement
	fingerprints []mongo.Fingerprint
	// place is the hash of the namespace, and form that of the namespace and the shape.
	place, form uint64
	search      mongo.Search
	query       mongo.Query
}

func (c *Call) read() *contents {
	if !c.prepared {
		c.studyOnce()
	}
	return c.contents
}

func (c *Call) studyOnce() {
	const usualShape = 128
	c.studied.Do(func() {
		c.contents = new(contents)
		c.study(make([]byte, 0, usualShape))
	})
}

// study fills in the contents. It writes the shape in room, which it returns for the next call.
func (c *Call) study(room []byte) []byte {
	found, name, body := c.contents, c.command.Name, c.Request().Body
	room = c.AppendShape(room[:0])
	found.place = c.namespace.Hash()
	found.form = bsonx.Mix(found.place, xxhash.Sum64(room))
	if c.command.Has(mongo.Queries) || name == "findAndModify" {
		found.search = mongo.ReadSearch(name, body)
	}
	if !c.command.Has(mongo.HasStatements) {
		found.query = mongo.ReadQuery(name, body)
	} else if !c.Request().Partial {
		found.statements = mongo.Statements(name, c.namespace, body)
		found.fingerprints = make([]mongo.Fingerprint, len(found.statements))
		for i := range found.statements {
			st, place := &found.statements[i], found.place
			if st.Namespace != c.namespace {
				place = st.Namespace.Hash()
			}
			found.fingerprints[i] = st.Fingerprint(place)
		}
	}
	return room
}

// AppendShape appends the request's shape as it spells it: see [shape.Append].
func (c *Call) AppendShape(dst []byte) []byte {
	request := c.Request()
	if request.Partial {
		return append(append(dst, request.Command...), shape.CutShort...)
	}
	return shape.Append(dst, request.Command, request.Body)
}

// open begins an operation with what its exchange says alone.
func (op *Op) open(x *wire.Exchange) *Op {
	op.exchange, op.took = x, x.Took()
	answer, command := op.Answer(), x.Request.Command
	if answer == nil {
		return op
	}
	writes := mongo.LayoutOf(command) != nil
	if writes {
		op.counts = mongo.CountsOf(command, x.Request.Body, answer)
	}
	// Of the commands with statements, only bulkWrite returns a cursor.
	if x.Reply.OK && (!writes || command == "bulkWrite") && !x.Conn.Logged() {
		op.batch = mongo.BatchOf(answer)
		op.returned = bsonx.Len(op.batch.Documents)
	}
	return op
}
