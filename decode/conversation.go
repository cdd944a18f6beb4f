package decode

import (
	"slices"
	"time"

	"github.com/mongosleuth/mongosleuth/decode/wire"
	"github.com/mongosleuth/mongosleuth/internal/mongo"
)

// maxPending bounds the requests of one connection that wait for a reply. Drivers have one.
const maxPending = 1024

// conversation pairs the messages of one connection into exchanges. It is where
// "there was no reply" is told from "the input does not show one".
type conversation struct {
	d       *decoder
	conn    *wire.Conn
	pending []pendingRequest

	// blind is set while a reply may answer a request that the input missed. It
	// lasts until a request from after the last such loss is answered, and losses counts them.
	blind  bool
	losses int
	// replyLoss is when replies were last found to be missing.
	replyLoss time.Time
	// unasked is the last request that wanted no reply.
	unasked    int32
	hasUnasked bool

	// split comes with the message in hand. waited is the time from the latest request to the connection's close.
	split, waited wire.Split
	// untimed comes with the message in hand too.
	untimed bool

	stream exhaustStream
	// closed has the sides that sent a FIN or RST, or Neither for a close by an unknown side.
	closed [wire.Server + 1]bool
	// counted has a bit for each kind of warning that has counted this connection.
	counted uint32
}

type pendingRequest struct {
	*wire.Exchange
	losses int
	// doubtful is set if its reply may have been among bytes that could not be read.
	doubtful bool
}

// exhaustStream is a series of replies in which each answers the one before.
type exhaustStream struct {
	active bool
	// origin is nil if the request that began the stream was not seen.
	origin *wire.Request
	last   int32
	// broken is set if a link of the chain may be missing.
	broken bool
}

func (d *decoder) newConversation(conn *wire.Conn, at wire.Position) *conversation {
	switch {
	case conn.Continued:
	case conn.Encrypted:
		d.tally.Encrypted++
	default:
		d.tally.Connections++
	}
	d.lastConn++
	conn.ID = d.lastConn
	d.emit(wire.Event{Kind: wire.Opened, At: at, Conn: conn})
	return &conversation{d: d, conn: conn, blind: conn.MidStream}
}

func (c *conversation) emit(kind wire.Kind, x *wire.Exchange, at wire.Position) {
	c.d.emit(wire.Event{Kind: kind, At: at, Conn: c.conn, Exchange: x})
}

func (c *conversation) end(x *wire.Exchange, ending wire.Ending, at wire.Position) {
	x.Ending = ending
	switch {
	case ending == wire.Answered && !x.Continuation && c.conn.Redacted != wire.NotRedacted:
		x.Split = c.split
	case ending == wire.Answered && !x.Continuation:
		x.Split = extend(x.Split, c.split, x.Took())
	case ending == wire.Lost || ending == wire.Unknown:
		x.Split = extend(x.Split, c.waited, c.waited.Total())
	}
	c.emit(wire.Ended, x, at)
}

// message takes a message that nothing will change. If it cannot be parsed, it counts as damage.
func (c *conversation) message(from wire.Side, raw []byte, at wire.Position) error {
	if from == wire.Client {
		return c.request(raw, at)
	}
	return c.reply(raw, at)
}

func (c *conversation) accept(m *wire.Message, raw []byte, at wire.Position) {
	m.At = at
	if c.d.options.KeepRaw {
		m.Raw = raw
	}
	c.d.tally.Messages++
	c.d.bytes += len(m.Body)
}

func (c *conversation) request(raw []byte, at wire.Position) error {
	x := c.d.stock.exchange()
	x.Conn, x.Split, x.Untimed = c.conn, c.split, c.untimed
	if err := c.d.parser.Request(raw, &x.Request); err != nil {
		c.lose(wire.Client, at)
		return err
	}
	c.accept(&x.Request.Message, raw, at)
	if x.Request.Awaited || len(c.pending) > 0 {
		unshare(&x.Request.Message)
	}
	for len(c.pending) > 0 && (c.pending[0].doubtful || len(c.pending) == maxPending) {
		if !c.pending[0].doubtful {
			c.d.tally.note(overflow, incident{at: at, detail: tooManyPending})
		}
		c.end(c.take(0).Exchange, wire.Unknown, at)
		c.goBlind()
	}
	c.emit(wire.Requested, x, at)
	// A request that had to wait for a gap of its own can come after the gap that took its reply.
	doubtful := !c.replyLoss.IsZero() && (x.Request.Partial || at.Time.Before(c.replyLoss))
	switch {
	case x.Request.NoReply:
		c.unasked, c.hasUnasked = x.Request.ID, true
		c.end(x, wire.NotAsked, at)
	case c.closed[wire.Server] && !doubtful:
		c.end(x, wire.Lost, at)
	case c.d.buffered+len(x.Request.Body) > maxBuffered:
		c.d.tally.note(overflow, incident{at: at, detail: tooMuchBuffered})
		c.end(x, wire.Unknown, at)
		c.goBlind()
	default:
		c.d.buffered += len(x.Request.Body)
		c.pending = append(c.pending, pendingRequest{x, c.losses, doubtful})
	}
	return nil
}

func (c *conversation) take(i int) pendingRequest {
	p := c.pending[i]
	c.d.buffered -= len(p.Request.Body)
	c.pending = slices.Delete(c.pending, i, i+1)
	return p
}

func (c *conversation) reply(raw []byte, at wire.Position) error {
	x, ending := c.match(wire.ParseHeader(raw).ResponseTo)
	var request *wire.Request
	if ending == wire.Answered {
		request = &x.Request
	}
	if err := c.d.parser.Reply(raw, request, &x.Reply); err != nil {
		x.Reply = wire.Reply{}
		if ending == wire.Answered && !x.Continuation {
			c.damaged(wire.Server, at)
			c.end(x, wire.Unknown, at)
			c.stream = exhaustStream{active: x.Request.Flags&wire.ExhaustAllowed != 0, origin: request, broken: true}
		} else {
			c.lose(wire.Server, at)
		}
		return err
	}
	c.accept(&x.Reply.Message, raw, at)
	if ending != wire.Unrequested {
		c.stream = exhaustStream{}
	}
	// A reply that was cut before its flags may have had more to come.
	if x.Reply.Flags&wire.MoreToCome != 0 || x.Reply.Partial && x.Request.Flags&wire.ExhaustAllowed != 0 {
		c.stream = exhaustStream{active: true, origin: request, last: x.Reply.ID}
		unshare(&x.Reply.Message) // origin keeps the whole exchange until the next reply
	}
	// A server's recording has the answer to a heartbeat that was ended by its client's close, and not the close before it.
	x.Late = c.closed[wire.Client] || x.Reply.Code == mongo.ClientDisconnect && x.Request.IsHello()
	c.end(x, ending, at)
	return nil
}

// match finds the exchange that a reply belongs to.
func (c *conversation) match(responseTo int32) (*wire.Exchange, wire.Ending) {
	s := &c.stream
	chained := s.active && responseTo == s.last
	if i := slices.IndexFunc(c.pending, func(p pendingRequest) bool { return p.Request.ID == responseTo }); i >= 0 {
		p := c.take(i)
		c.blind = c.blind && p.losses != c.losses
		return p.Exchange, wire.Answered
	}
	x := &wire.Exchange{Conn: c.conn}
	switch {
	case s.active && s.origin != nil && (chained || s.broken || responseTo == s.origin.ID):
		x.Request, x.Continuation = *s.origin, true
		return x, wire.Answered
	case c.hasUnasked && responseTo == c.unasked && !chained:
		return x, wire.Unrequested
	case c.blind || chained:
		return x, wire.RequestUnseen
	}
	return x, wire.Unrequested
}

func (c *conversation) goBlind() { c.blind, c.losses = true, c.losses+1 }

// damaged reports bytes that were lost inside a message, which is still accounted for.
func (c *conversation) damaged(side wire.Side, at wire.Position) {
	c.d.emit(wire.Event{Kind: wire.Damaged, Side: side, At: at, Conn: c.conn})
}

// lose reports that whole messages of a side may be missing here.
func (c *conversation) lose(side wire.Side, at wire.Position) {
	c.damaged(side, at)
	c.goBlind()
	if side == wire.Client {
		c.stream.broken = false
		return
	}
	c.stream.broken, c.replyLoss = true, at.Time
	c.endPending(wire.Unknown, at)
}

// doubt notes that bytes of a side were passed over, and may have been a message.
func (c *conversation) doubt(side wire.Side) {
	c.goBlind()
	for i := 0; side == wire.Server && i < len(c.pending); i++ {
		c.pending[i].doubtful = true
	}
}

func (c *conversation) endPending(ending wire.Ending, at wire.Position) {
	for _, p := range c.pending {
		if c.d.buffered -= len(p.Request.Body); p.doubtful {
			c.end(p.Exchange, wire.Unknown, at)
		} else {
			c.end(p.Exchange, ending, at)
		}
	}
	c.pending = nil
}

// closing takes a FIN or RST. After the server's, no reply can come.
func (c *conversation) closing(side wire.Side, reset bool, at wire.Position) {
	if !c.isClosing() {
		c.d.emit(wire.Event{Kind: wire.Closing, Side: side, Reset: reset, At: at, Conn: c.conn})
	}
	if c.closed[side] = true; side == wire.Server {
		c.endPending(wire.Lost, at)
	}
}

func (c *conversation) isClosing() bool { return slices.Contains(c.closed[:], true) }

// close ends the connection, and with that ending whatever is unanswered.
func (c *conversation) close(ending wire.Ending, at wire.Position) {
	c.endPending(ending, at)
	c.emit(wire.Closed, nil, at)
}
