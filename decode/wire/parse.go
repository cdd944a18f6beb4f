package wire

import (
	"errors"
	"fmt"
	"strings"

	"go.mongodb.org/mongo-driver/v2/x/bsonx/bsoncore"

	"github.com/mongosleuth/mongosleuth/internal/bsonx"
	"github.com/mongosleuth/mongosleuth/internal/mongo"
)

// The bounds on the names that a [Parser] remembers.
const (
	maxNames      = 1 << 14
	maxNameLength = 256
)

var errNoCommand = errors.New("the request has an empty body")

// Parser turns messages into requests and replies. It remembers the names it
// has seen, so that most messages cost no allocation. The zero Parser is ready
// for use by one goroutine at a time.
//
// A message that is shorter than its header says is parsed as far as it goes
// and marked Partial. Bodies may share the message's memory, which must not
// change afterwards; names never do. At and Raw are left to the caller.
type Parser struct {
	names map[string]string
	// db and collection are the latest of each.
	db, collection string
}

// Request parses a message from a client into r. After an error, only r's
// ID, Op, Size and NoReply mean anything.
func (p *Parser) Request(message []byte, r *Request) error {
	*r = Request{}
	message, f, err := r.open(message)
	if err != nil {
		return err
	}
	switch r.Op {
	case OpMsg:
		r.Body, r.Flags = parseMsg(message, &f)
		r.NoReply = r.Flags&MoreToCome != 0
	case OpQuery:
		r.Body = parseQuery(&f, r)
	case OpGetMore:
		r.Body = parseGetMore(&f)
	case OpCommand:
		r.Body = parseCommand(&f)
	case OpInsert:
		r.Body, r.NoReply = parseInsert(&f), true
	case OpUpdate:
		r.Body, r.NoReply = parseUpdate(&f), true
	case OpDelete:
		r.Body, r.NoReply = parseDelete(&f), true
	case OpKillCursors:
		r.Body, r.NoReply = parseKillCursors(&f), true
	default:
		return fmt.Errorf("%v is not a request", r.Op)
	}
	if err := f.finish(); err != nil {
		return err
	}
	return p.describe(r, f.cutField)
}

// Reply parses a message from a server into r. The request that it answers is
// nil if unknown. After an error, only r's ID, ResponseTo, Op and Size mean anything.
func (p *Parser) Reply(message []byte, to *Request, r *Reply) error {
	*r = Reply{}
	message, f, err := r.open(message)
	if err != nil {
		return err
	}
	switch r.Op {
	case OpMsg:
		r.Body, r.Flags = parseMsg(message, &f)
	case OpReply:
		r.Body, r.Flags = parseReply(&f, to)
	case OpCommandReply:
		r.Body = parseCommandReply(&f)
	default:
		return fmt.Errorf("%v is not a reply", r.Op)
	}
	if err := f.finish(); err != nil {
		return err
	}
	r.judge(f.cutField)
	r.Tailing = (to == nil || to.Command == "getMore") && tailing(r)
	return nil
}

// Bodies fills in an exchange from a request and a reply that came in no message.
func (p *Parser) Bodies(request, reply bsonx.Doc, x *Exchange) error {
	x.Request.Body, x.Request.Op = request, OpMsg
	x.Reply.Body, x.Reply.Op = reply, OpMsg
	x.Reply.judge("")
	return p.describe(&x.Request, "")
}

// open reads the header into m, and returns the decompressed message and its fields.
func (m *Message) open(message []byte) ([]byte, fields, error) {
	if len(message) < HeaderSize {
		return nil, fields{}, errShort
	}
	header := ParseHeader(message)
	m.Size, m.ID, m.ResponseTo, m.Op = header.Length, header.ID, header.ResponseTo, header.Op
	if err := header.Check(); err != nil {
		return nil, fields{}, err
	}
	if len(message) > int(header.Length) {
		return nil, fields{}, errTrailing
	}
	if m.Op == OpCompressed {
		var err error
		if message, m.Compressor, err = Decompress(message); err != nil {
			return nil, fields{}, err
		}
		header = ParseHeader(message)
	}
	m.Op, m.Partial = header.Op, len(message) < int(header.Length)
	return message, fields{rest: message[HeaderSize:], partial: m.Partial}, nil
}

// describe fills in the fields that come from the request's body.
func (p *Parser) describe(r *Request, cutField string) error {
	name, subject := bsonx.First(r.Body)
	if subject.Type == 0 {
		if !r.Partial {
			return errNoCommand
		}
		if !mongo.Lookup(cutField).Known() {
			r.Command = UnknownCommand
			return nil
		}
		name = cutField
	}
	command := mongo.Lookup(name)
	r.Command = command.Name
	if !command.Known() {
		r.Command = p.intern(name)
	}
	context, db := mongo.ReadContext(r.Body)
	r.Context, r.DB = context, p.again(&p.db, db)
	switch r.Command {
	case "getMore":
		// Only a cursor that waits for data accepts a time limit here.
		r.Awaited = bsonx.Has(r.Body, "maxTimeMS")
		subject = bsonx.Get(r.Body, "collection")
	case "explain":
		name, subject = bsonx.First(bsonx.Nested(subject))
		command = mongo.Lookup(name)
	case "hello", "isMaster":
		r.Awaited = bsonx.Has(r.Body, "maxAwaitTimeMS") || r.Flags&ExhaustAllowed != 0 ||
			r.Partial && (cutField == "topologyVersion" || bsonx.Has(r.Body, "topologyVersion"))
	}
	if command.Has(mongo.OnCollection) {
		r.Collection = p.again(&p.collection, bsonx.Text(subject))
	}
	return nil
}

// again is intern for a name that is often the same as the latest.
func (p *Parser) again(latest *string, name string) string {
	if name != *latest {
		*latest = p.intern(name)
	}
	return *latest
}

func (p *Parser) intern(name string) string {
	if kept, ok := p.names[name]; ok {
		return kept
	}
	name = strings.Clone(name)
	if len(name) <= maxNameLength {
		if p.names == nil || len(p.names) == maxNames {
			p.names = map[string]string{}
		}
		p.names[name] = name
	}
	return name
}

// judge reads the verdict from the reply's body.
func (r *Reply) judge(cutField string) {
	hasCode := false
	r.OK = r.Partial && cutField != "errmsg"
	r.WriteErrors, r.WriteConcernError = cutField == "writeErrors", cutField == "writeConcernError"
	for name, value := range bsonx.Fields(r.Body) {
		switch name {
		case "ok":
			r.OK = truthy(value)
		case "code":
			hasCode = true // getLastError has ok: 1 beside its code
		case "writeErrors":
			r.WriteErrors = bsonx.Filled(bsonx.Nested(value))
		case "writeConcernError":
			r.WriteConcernError = true
		case "nErrors": // bulkWrite lists its errors in its cursor
			r.WriteErrors = r.WriteErrors || truthy(value)
		}
	}
	if hasCode || r.Failed() {
		r.Code = mongo.ErrorOf(r.Body).Code
	}
}

// tailing reports whether a reply is a change stream's, or keeps a cursor open with nothing in it.
func tailing(r *Reply) bool {
	cursor := bsonx.Nested(bsonx.Get(r.Body, "cursor"))
	if bsonx.Has(cursor, "postBatchResumeToken") {
		return true
	}
	return !r.Partial && len(bsonx.Nested(bsonx.Get(cursor, "nextBatch"))) == len(bsonx.Empty) &&
		truthy(bsonx.Get(cursor, "id"))
}

// truthy reads a flag, which peers send as a boolean or as any kind of number.
func truthy(v bsonx.Value) bool {
	if v.Type == bsoncore.TypeBoolean {
		return v.Data[0] != 0
	}
	n, _ := bsonx.Int(v)
	return n != 0
}
