package serving

import "github.com/mongosleuth/mongosleuth/decode/wire"

// framer gives the server's events the frame numbers that findings cite. It numbers copies, since the server still reads its own.
type framer struct {
	// file is the recording, if there is one.
	file  string
	conns map[*wire.Conn]*framedConn
}

type framedConn struct {
	wire.Conn
	// pending holds the copies of the exchanges that have not ended.
	pending map[*wire.Exchange]*wire.Exchange
	// asked is the latest request, which the later replies of a stream repeat.
	asked wire.Position
}

// number returns a copy of an event that takes up the frames from first to last. A message is cited by the frame that completes it.
func (f *framer) number(event wire.Event, first, last int64) wire.Event {
	if event.Conn == nil {
		return event
	}
	event.At.File, event.At.Frame = f.file, last
	if event.Kind == wire.Opened {
		event.At.Frame = first
		opened := &framedConn{Conn: *event.Conn, pending: map[*wire.Exchange]*wire.Exchange{}}
		opened.Start = event.At
		f.conns[event.Conn] = opened
	}
	conn := f.conns[event.Conn]
	switch event.Kind {
	case wire.Requested:
		x := &wire.Exchange{Conn: &conn.Conn, Request: event.Exchange.Request}
		x.Request.At, conn.asked = event.At, event.At
		conn.pending[event.Exchange], event.Exchange = x, x
	case wire.Ended:
		event.Exchange = conn.ended(event)
	case wire.Closed:
		delete(f.conns, event.Conn)
	}
	event.Conn = &conn.Conn
	return event
}

func (c *framedConn) ended(event wire.Event) *wire.Exchange {
	x, asked := c.pending[event.Exchange], c.asked
	if x == nil {
		x = new(wire.Exchange)
	} else {
		asked = x.Request.At
		delete(c.pending, event.Exchange)
	}
	*x = *event.Exchange
	x.Conn, x.Request.At = &c.Conn, asked
	if !x.Reply.At.Time.IsZero() {
		x.Reply.At = event.At
	}
	return x
}
