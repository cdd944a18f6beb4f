package command

import (
	"slices"
	"sync"

	"github.com/mongosleuth/mongosleuth/internal/bsonx"
	"github.com/mongosleuth/mongosleuth/internal/mongo"
	"github.com/mongosleuth/mongosleuth/server/internal/errs"
)

// maxPooledReply is the largest reply buffer that is kept for the next call.
const maxPooledReply = 64 << 10

var calls = sync.Pool{New: func() any { return &call{space: new(workspace)} }}

// Run answers one command. The reply is the caller's to keep.
func (e *Engine) Run(request Request) Result {
	c := calls.Get().(*call)
	c.Request, c.engine, c.reply = request, e, append(c.reply, 0, 0, 0, 0)
	c.dispatch()
	c.confirm()
	result := c.result
	result.Write = c.write
	result.Reply = bsonx.End(c.reply, 0)
	var buffer []byte
	if cap(result.Reply) <= maxPooledReply {
		buffer, result.Reply = result.Reply[:0], append(slices.Grow(request.Buffer[:0], len(result.Reply)), result.Reply...)
	}
	clear(c.fields)
	fields, space := c.fields[:0], c.space.next()
	*c = call{}
	c.reply, c.fields, c.space = buffer, fields, space
	calls.Put(c)
	return result
}

func (c *call) dispatch() {
	err := c.parse()
	if err == nil {
		err = c.admit()
	}
	if err == nil && c.spec.has(unlocked) && !c.is(mongo.TakesWriteConcern) {
		c.finish(c.spec.run(c))
		c.addClusterTime()
		c.hangUpIf(c.engine.view.Load().state == down)
		return
	}
	c.forward()
	e := c.engine
	e.lock()
	defer e.mu.Unlock()
	e.running, c.reign = c, e.reign
	if err == nil {
		err = c.awaitReplication(c.execute())
		c.noteRefusal(err)
	}
	c.finish(err)
	c.addClusterTime()
	c.account()
	c.hangUpIf(e.state == down)
	e.running = nil
}

func (c *call) hangUpIf(wanted bool) {
	c.result.Disconnect = c.result.Disconnect || wanted && c.Conn != nil
}

// parse finds the command, and sorts its fields into generic ones and its own.
func (c *call) parse() error {
	c.name, c.arg = bsonx.First(c.Body)
	c.command = mongo.Lookup(c.name)
	c.spec = commands[c.command.Name]
	if c.spec == nil {
		return errs.New(mongo.CommandNotFound, "no such command: '%s'", c.name)
	}
	if c.spec.has(lasting) {
		c.space.body = append(c.space.body[:0], c.Body...)
		c.Body = c.space.body
		c.name, c.arg = bsonx.First(c.Body)
	}
	first := true
	for name, value := range bsonx.Fields(c.Body) {
		var err error
		switch {
		case first:
			first = false
		case c.Take(name, value):
		case c.spec.fields == nil:
			c.fields = append(c.fields, namedValue{name, value})
		default:
			c.fields, err = c.spec.fields.accept(c.fields, c.name, name, value)
			if err != nil {
				return err
			}
		}
	}
	c.db = bsonx.Text(c.DB)
	if c.is(mongo.AdminOnly) && c.db != "admin" {
		return errs.New(mongo.Unauthorized, "%s may only be run against the admin database.", c.name)
	}
	return c.spec.fields.complete(c.fields, c.name)
}

// Do runs a command of the server's own in process, and returns its failure,
// or that of its first write, as an error. The caller must not have the lock.
func (e *Engine) Do(db string, body *bsonx.Builder) (bsonx.Doc, error) {
	return e.Create(db, body, nil)
}

// Create is [Engine.Do] for a command that makes a collection, which gets the UUID if there is one.
func (e *Engine) Create(db string, body *bsonx.Builder, uuid []byte) (bsonx.Doc, error) {
	result := e.Run(Request{Body: body.Add("$db", bsonx.String(db)).Doc(), UUID: uuid})
	if failure := mongo.ErrorOf(result.Reply); failure != (mongo.Error{}) {
		return nil, &errs.Error{Code: failure.Code, Message: failure.Message, Unsupported: result.Unsupported, OutOfMemory: result.OutOfMemory}
	}
	return result.Reply, nil
}
