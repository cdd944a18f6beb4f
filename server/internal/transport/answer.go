package transport

import (
	"fmt"
	"runtime/debug"

	"github.com/mongosleuth/mongosleuth/decode/wire"
	"github.com/mongosleuth/mongosleuth/internal/bsonx"
	"github.com/mongosleuth/mongosleuth/internal/mongo"
	"github.com/mongosleuth/mongosleuth/server/internal/command"
)

// maxKeptBuffer is the size up to which a connection holds on to each of its reply buffers.
const maxKeptBuffer = 16 << 10

// answer runs c.request and sends its reply or, for an exhaust stream, its replies.
func (c *connection) answer() error {
	exchange, responseTo := c.listener.feed.requested(c.info, &c.request), c.request.ID
	c.state.Streaming = false
	for {
		more, err := c.reply(exchange, responseTo, c.run())
		if err != nil || !more {
			return err
		}
		c.giveBack(&c.replyRoom)
		exchange, responseTo, c.state.Streaming = continuation(exchange), c.lastID, true
	}
}

// reply sends a result, unless the connection is to end instead, and reports whether another follows.
func (c *connection) reply(exchange *wire.Exchange, responseTo int32, result command.Result) (more bool, err error) {
	feed := c.listener.feed
	if result.Write != nil {
		c.acknowledging.Lock()
		defer c.acknowledging.Unlock()
	}
	closed := c.listener.ctx.Err() != nil
	lost := closed || result.Disconnect || c.life.Err() != nil || c.state.Context.Err() != nil || c.dropsReply(result.Reply)
	if result.Write != nil {
		effect := result.Write.Answer(c.request.NoReply || !lost && !c.closing.Load() && mongo.OK(result.Reply) && !bsonx.Has(result.Reply, "writeConcernError"))
		if exchange != nil {
			exchange.Effect = effect
		}
	}
	switch {
	case closed:
		feed.unanswered(exchange, wire.Unknown)
		return false, errHangUp
	case lost && !c.request.NoReply:
		c.end(errHangUp)
		feed.unanswered(exchange, wire.Lost)
		return false, errHangUp
	case c.request.NoReply:
		if feed.unanswered(exchange, wire.NotAsked); lost {
			c.hangUp()
		}
		return false, nil
	}
	more = c.streams(result.Reply)
	message := c.encode(responseTo, result.Reply, more)
	c.replyRoom.trim(int64(len(message)))
	// The observer must hear of a reply before anything that it causes.
	feed.answered(exchange, message, &result, c.closing.Load())
	c.listener.engine.Traffic().BytesOut.Add(int64(len(message)))
	defer c.hurry()()
	return more, c.socket.send(message)
}

// run carries out the request. A panic costs that one command.
func (c *connection) run() (result command.Result) {
	r := &c.request
	if r.Op == wire.OpQuery && !r.IsHello() {
		return refusal(mongo.UnsupportedOpQueryCommand,
			fmt.Sprintf("Unsupported OP_QUERY command: %s. The client driver may require an upgrade.", r.Command))
	}
	defer func() {
		if cause := recover(); cause != nil {
			c.listener.Warn(fmt.Errorf("a defect in the server failed a %s command: %v\n%s", r.Command, cause, debug.Stack()))
			result = refusal(mongo.InternalError, "the command failed because of a defect in the bundled server")
		}
	}()
	result = c.listener.engine.Run(command.Request{Body: r.Body, Conn: c.state, NoReply: r.NoReply, Buffer: c.body})
	if cap(result.Reply) <= maxKeptBuffer {
		c.body = result.Reply
	}
	return result
}

func refusal(code mongo.Code, message string) command.Result {
	var reply bsonx.Builder
	reply.Add("ok", bsonx.Double(0)).Add("errmsg", bsonx.String(message))
	reply.Add("code", bsonx.Int32(int32(code))).Add("codeName", bsonx.String(code.Name()))
	return command.Result{Reply: reply.Doc()}
}

// dropsReply counts the writes that took effect, and reports whether this one is to go unanswered.
func (c *connection) dropsReply(reply bsonx.Doc) bool {
	l, r := c.listener, &c.request
	if l.DropReply == 0 || r.NoReply || !mongo.OK(reply) || bsonx.Has(reply, "writeErrors") {
		return false
	}
	switch r.Command {
	case "insert", "update", "delete", "findAndModify", "bulkWrite":
		// A write in a transaction takes effect at the commit.
		if bsonx.Has(r.Body, "autocommit") {
			return false
		}
	case "commitTransaction":
	default:
		return false
	}
	return l.writes.Add(1)%int64(l.DropReply) == 0
}

// streams reports whether another reply is to follow this one unasked.
func (c *connection) streams(reply bsonx.Doc) bool {
	r := &c.request
	switch {
	case r.Op != wire.OpMsg || r.Flags&wire.ExhaustAllowed == 0 || !mongo.OK(reply):
		return false
	case r.IsHello():
		return bsonx.Has(r.Body, "maxAwaitTimeMS")
	default:
		return r.Command == "getMore" && bsonx.Truthy(bsonx.Path(reply, "cursor.id"))
	}
}

// encode frames a reply the way its request was framed. Unless there is an
// observer, the result is good only until the next call.
func (c *connection) encode(responseTo int32, body bsonx.Doc, more bool) []byte {
	const framing = 64
	out := c.out[:0]
	if size := len(body) + framing; size > cap(out) {
		out = make([]byte, 0, size)
	}
	if c.listener.feed == nil && cap(out) <= maxKeptBuffer {
		c.out = out
	}
	c.lastID++
	if c.request.Op == wire.OpQuery {
		out = wire.AppendReply(out, c.lastID, responseTo, body)
	} else {
		flags := c.request.Flags & wire.ChecksumPresent
		if more {
			flags |= wire.MoreToCome
		}
		out = wire.AppendMsg(out, c.lastID, responseTo, flags, body)
	}
	if c.request.Compressor != wire.Uncompressed {
		out = wire.AppendCompressed(nil, out, c.request.Compressor)
	}
	return out
}
