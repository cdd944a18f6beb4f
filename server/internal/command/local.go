package command

import (
	"github.com/mongosleuth/mongosleuth/internal/bsonx"
	"github.com/mongosleuth/mongosleuth/internal/mongo"
	"github.com/mongosleuth/mongosleuth/server/internal/errs"
)

// Do runs a command of the server's own in process, and returns its failure,
// or that of its first write, as an error. The caller must not have the lock.
func (e *Engine) Do(db string, body *bsonx.Builder) (bsonx.Doc, error) {
	result := e.Run(Request{Body: body.Add("$db", bsonx.String(db)).Doc()})
	failure := bsonx.Nested(bsonx.Path(result.Reply, "writeErrors.0"))
	if !bsonx.Truthy(bsonx.Get(result.Reply, "ok")) {
		failure = result.Reply
	}
	if failure == nil {
		return result.Reply, nil
	}
	return nil, &errs.Error{
		Code:        mongo.Code(bsonx.Clamp(bsonx.Get(failure, "code"))),
		Message:     bsonx.Text(bsonx.Get(failure, "errmsg")),
		Unsupported: result.Unsupported,
		OutOfMemory: result.OutOfMemory,
	}
}

// begin starts a document with its first field.
func begin(name string, v bsonx.Value) *bsonx.Builder { return new(bsonx.Builder).Add(name, v) }
