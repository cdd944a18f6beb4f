package serverlog

import (
	"cmp"
	"strings"
	"time"

	"github.com/tidwall/gjson"
	"go.mongodb.org/mongo-driver/v2/x/bsonx/bsoncore"

	"github.com/mongosleuth/mongosleuth/decode/wire"
	"github.com/mongosleuth/mongosleuth/internal/bounded"
	"github.com/mongosleuth/mongosleuth/internal/bsonx"
	"github.com/mongosleuth/mongosleuth/internal/mongo"
)

// slowOp is what the entry of a slow operation says.
type slowOp struct {
	kind, db, collection string
	// application is that of the client. On a shard, it is the one that a mongos names.
	application          string
	command, originating gjson.Result
	work                 wire.Work
	replyLength          int64
	took                 time.Duration
	code                 int64
	codeName, errorText  string
}

func readSlowOp(attr gjson.Result) slowOp {
	var op slowOp
	attr.ForEach(func(key, value gjson.Result) bool {
		switch key.Str {
		case "type":
			op.kind = value.Str
		case "ns":
			op.db, op.collection, _ = strings.Cut(value.Str, ".")
		case "appName":
			op.application = value.Str
		case "command":
			op.command = value
		case "originatingCommand":
			op.originating = value
		case "reslen":
			op.replyLength = value.Int()
		case "durationMillis":
			op.took = duration(value, time.Millisecond)
		case "errCode":
			op.code = value.Int()
		case "errName":
			op.codeName = value.Str
		case "errMsg":
			op.errorText = value.Str
		default:
			readWork(&op.work, key.Str, value)
		}
		return true
	})
	return op
}

// readWork takes one attribute of the entry, if it is a figure of what the operation cost.
func readWork(w *wire.Work, name string, value gjson.Result) {
	switch name {
	case "planSummary":
		w.Plan = bounded.Clip(value.Str)
	case "keysExamined":
		w.KeysExamined = max(0, value.Int())
	case "docsExamined":
		w.DocsExamined = max(0, value.Int())
	case "nreturned", "nMatched", "ndeleted":
		w.Returned = max(w.Returned, value.Int())
	case "hasSortStage":
		w.Sorted = value.Bool()
	case "writeConflicts":
		w.WriteConflicts = max(0, value.Int())
	case "locks":
		w.LockWait += lockWait(value)
	case "prepareConflictDuration", "prepareConflictDurationMillis":
		w.LockWait += duration(value, time.Millisecond)
	case "remoteOpWaitMillis":
		w.RemoteWait = duration(value, time.Millisecond)
	case "waitForWriteConcernDuration", "waitForWriteConcernDurationMillis":
		w.ReplicationWait += duration(value, time.Millisecond)
	case "flowControl":
		w.ReplicationWait += duration(value.Get(acquiring), time.Microsecond)
	}
}

const acquiring = "timeAcquiringMicros"

// lockWait sums the waits for each lock in each mode.
func lockWait(locks gjson.Result) (sum time.Duration) {
	if !strings.Contains(locks.Raw, acquiring[len("time"):]) { // A search is quicker from a rare letter.
		return 0
	}
	for _, lock := range locks.ForEach {
		for _, micros := range lock.Get(acquiring).ForEach {
			sum += duration(micros, time.Microsecond)
		}
	}
	return sum
}

func slowQuery(l *line) {
	if l.conn == 0 { // the server's own work
		return
	}
	op := readSlowOp(l.attr)
	if !l.verbatim && op.kind != "update" && op.kind != "remove" {
		op.command = nameFirst(op.command, op.collection)
	}
	c := l.connection()
	request, whole := op.request(c.Log.Client.Internal())
	x := c.exchange(l.at, request, replyOf(mongo.Code(op.code), op.codeName, op.errorText))
	if x == nil {
		return
	}
	r := &x.Request
	r.At.Time, r.Partial, x.Reply.Size = l.at.Time.Add(-op.took), !whole, int32(max(0, op.replyLength))
	work := op.work
	x.Work = &work
	if mongo.Lookup(r.Command).Has(mongo.Greets|mongo.BeginsLogin) || r.Command == "saslContinue" {
		return // handshakes and logins have entries of their own
	}
	switch r.Command {
	case "update", "delete", "insert", "bulkWrite":
		c.write(x, op.kind != "command")
		return
	case "getMore":
		r.Awaited = r.Awaited || op.originating.Get("tailable").Bool() || op.originating.Get("pipeline.0.$changeStream").Exists()
	}
	c.send(x)
}

// request rebuilds the command, and reports false if only its name is known. One that a server has relayed names its application.
func (op *slowOp) request(relayed bool) (doc []byte, whole bool) {
	doc = make([]byte, 4, 64+len(op.command.Raw))
	switch {
	case op.kind == "update":
		doc, whole = op.appendStatement(doc, "update", "updates"), true
	case op.kind == "remove":
		doc, whole = op.appendStatement(doc, "delete", "deletes"), true
	case op.kind != "command" && op.command.Get("filter").IsObject():
		doc, whole = op.appendBulkStatement(doc), true
	case op.kind != "command" && op.command.Get("insert").Type == gjson.Number: // of a bulkWrite too
		doc, whole = bsoncore.AppendStringElement(doc, "insert", op.collection), true
	case op.command.Type == gjson.String: // "unrecognized", for one that the server does not have
		doc = bsoncore.AppendStringElement(doc, "("+fieldName(bounded.Clip(op.command.Str))+")", "")
	case strings.HasPrefix(op.command.Raw, `{"$truncated"`):
		name, _, _ := strings.Cut(strings.TrimLeft(op.command.Get("$truncated").Str, "{ "), ":")
		doc = bsoncore.AppendStringElement(doc, fieldName(bounded.Clip(name)), op.collection)
	default:
		op.command.ForEach(func(key, value gjson.Result) bool {
			switch {
			case key.Str == "$db":
				op.db = cmp.Or(op.db, value.Str)
			case key.Str == "lsid" || strings.HasPrefix(key.Str, "$"): // half of most commands, and of no use here
			case len(doc) == 4 && value.Str == redacted && op.collection != "$cmd":
				doc = bsoncore.AppendStringElement(doc, fieldName(key.Str), op.collection)
			default:
				doc = appendElement(doc, key.Str, value, 1)
			}
			return true
		})
		if len(doc) == 4 {
			return bsonx.Empty, false
		}
		whole = true
	}
	if relayed && op.application != "" {
		client := bsonx.Object("application", bsonx.Object("name", bsonx.String(op.application)))
		doc = bsoncore.AppendDocumentElement(doc, "$client", client.Data)
	}
	return bsonx.End(bsoncore.AppendStringElement(doc, "$db", op.db), 0), whole
}

// redacted stands for every value in the log of a server that is told to redact it.
const redacted = "###"

func (op *slowOp) appendStatement(doc []byte, command, list string) []byte {
	doc, start := bsonx.Begin(bsoncore.AppendStringElement(doc, command, op.collection), bsonx.TypeArray, list)
	return bsonx.End(appendElement(doc, "0", op.command, 2), start)
}

// appendBulkStatement gives a statement of a client-level bulkWrite as the update or delete of its collection, which has a shape.
func (op *slowOp) appendBulkStatement(doc []byte) []byte {
	command, list := "update", "updates"
	if op.command.Get("delete").Exists() {
		command, list = "delete", "deletes"
	}
	doc, start := bsonx.Begin(bsoncore.AppendStringElement(doc, command, op.collection), bsonx.TypeArray, list)
	doc, statement := bsonx.Begin(doc, bsonx.TypeDocument, "0")
	for key, value := range op.command.ForEach {
		switch name := key.Str; {
		case name == "filter":
			doc = appendElement(doc, "q", value, 3)
		case name == "updateMods":
			doc = appendElement(doc, "u", value, 3)
		case name == "multi" && command == "delete":
			doc = bsoncore.AppendBooleanElement(doc, "limit", !value.Bool())
		case name != command:
			doc = appendElement(doc, name, value, 3)
		}
	}
	return bsonx.End(bsonx.End(doc, statement), start)
}

// replyOf makes a reply with an error or, if code is 0, without one.
func replyOf(code mongo.Code, name, message string) []byte {
	doc := bsoncore.AppendBooleanElement(make([]byte, 4, 16), "ok", code == 0)
	if code != 0 {
		doc = bsoncore.AppendStringElement(doc, "errmsg", message)
		doc = bsoncore.AppendInt32Element(doc, "code", int32(code))
		doc = bsoncore.AppendStringElement(doc, "codeName", name)
	}
	return bsonx.End(doc, 0)
}
