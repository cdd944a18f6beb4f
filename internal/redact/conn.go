package redact

import (
	"errors"
	"slices"
	"time"

	"github.com/mongosleuth/mongosleuth/decode/wire"
	"github.com/mongosleuth/mongosleuth/internal/bounded"
	"github.com/mongosleuth/mongosleuth/internal/bsonx"
	"github.com/mongosleuth/mongosleuth/internal/mongo"
	"github.com/mongosleuth/mongosleuth/internal/secrets"
)

// maxPending bounds the requests of one connection that wait for a reply. Drivers have one.
const maxPending = 64

var errTooLarge = errors.New("the message is too large once redacted")

// Conn redacts the messages of one connection, where a request decides what its reply holds.
type Conn struct {
	r       *Redactor
	pending []question
}

// question is what is kept of a request until its last reply.
type question struct {
	// request has no body.
	request wire.Request
	// latest is the id of the latest reply of an exhaust stream, which the next one answers.
	latest int32
	// results is the place of the documents in the reply's cursor. It is nil if that is not known.
	results *place
	// field is the one whose values a distinct asks for.
	field string
}

// Conn begins a connection.
func (r *Redactor) Conn() *Conn { return &Conn{r: r} }

// Message returns a whole message in redacted form, built anew from its body: uncompressed, and as an
// OP_MSG unless it is a command in an OP_QUERY or the reply to one. One that cannot be read to its end is an error.
func (c *Conn) Message(at time.Time, from wire.Side, message []byte) ([]byte, error) {
	message, err := secrets.Blank(message)
	if err != nil {
		return nil, err
	}
	if c.r.start.IsZero() {
		c.r.start = at
	}
	w := &walk{Redactor: c.r, at: at}
	if from == wire.Client {
		message, err = c.request(w, message)
	} else {
		message, err = c.reply(w, message)
	}
	if len(message) > wire.MaxMessageSize {
		return nil, errTooLarge
	}
	return message, err
}

func (c *Conn) request(w *walk, message []byte) ([]byte, error) {
	var request wire.Request
	if err := c.r.parser.Request(message, &request); err != nil {
		return nil, err
	}
	c.r.known.meet(&request, request.Body)
	w.collection = namespaceOf(&request)
	body := w.command(bsonx.Document(request.Body)).Data
	flags := request.Flags & wire.ExhaustAllowed
	if request.NoReply {
		return wire.AppendMsg(nil, request.ID, 0, flags|wire.MoreToCome, body), nil
	}
	c.ask(request)
	if staysQuery(&request) {
		return wire.AppendQuery(nil, request.ID, bsonx.Text(bsonx.Get(body, "$db")), bsonx.Without(body, "$db")), nil
	}
	return wire.AppendMsg(nil, request.ID, 0, flags, body), nil
}

func staysQuery(request *wire.Request) bool {
	return request.Op == wire.OpQuery && !request.LegacyQuery && request.DB != ""
}

func (c *Conn) ask(request wire.Request) {
	q := question{request: request, latest: request.ID, results: resultsOf(&request)}
	q.request.Body = nil
	switch request.Command {
	case "getMore":
		_, cursor := bsonx.First(request.Body)
		if results, known := c.r.cursors.Get(bsonx.Clamp(cursor)); known {
			q.results = results
		}
	case "distinct":
		q.field = lastName(bounded.Clip(bsonx.Text(bsonx.Get(request.Body, "key"))))
	}
	if len(c.pending) == maxPending {
		c.pending = slices.Delete(c.pending, 0, 1)
	}
	c.pending = append(c.pending, q)
}

func (c *Conn) reply(w *walk, message []byte) ([]byte, error) {
	var q question
	var request *wire.Request
	to := wire.ParseHeader(message).ResponseTo
	if i := slices.IndexFunc(c.pending, func(q question) bool { return q.latest == to || q.request.ID == to }); i >= 0 {
		q, request = c.pending[i], &q.request
		c.pending = slices.Delete(c.pending, i, i+1)
	}
	var reply wire.Reply
	if err := c.r.parser.Reply(message, request, &reply); err != nil {
		return nil, err
	}
	flags := reply.Flags & wire.MoreToCome
	if q.latest = reply.ID; flags != 0 && request != nil {
		c.pending = append(c.pending, q)
	}
	if cursor := mongo.BatchOf(reply.Body).Cursor; cursor != 0 && q.results != nil {
		c.r.cursors.Put(cursor, q.results)
	}
	c.r.known.meet(&q.request, reply.Body)
	w.results, w.field, w.collection = q.results, q.field, namespaceOf(&q.request)
	if request == nil {
		w.collection = mongo.ParseNamespace(bsonx.Text(bsonx.Path(reply.Body, "cursor.ns")))
	}
	body := w.apply(replyTo(request, reply.Op), bsonx.Document(reply.Body)).Data
	if request != nil && staysQuery(request) && reply.Op == wire.OpReply {
		return wire.AppendReply(nil, reply.ID, to, body), nil
	}
	return wire.AppendMsg(nil, reply.ID, to, flags, body), nil
}
