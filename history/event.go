package history

import (
	"fmt"

	"github.com/mongosleuth/mongosleuth/decode/wire"
)

// Kind says what an [Event] reports.
type Kind uint8

// The kinds of event.
const (
	// Tick comes when a second of the input's time has passed, ahead of what
	// happened then. A live source also ticks while nothing happens.
	Tick Kind = iota
	// Opened is a new connection. Its client is not known yet.
	Opened
	// Identified comes before a connection's first operation, once its client is known.
	// For a connection that is encrypted or from a log, it directly follows Opened.
	Identified
	// Began announces a Call. Exactly one Ended follows it.
	Began
	// Ended completes an Op. No Began comes before a reply without a request, nor before the later replies of an exhaust stream.
	Ended
	// Damaged reports that bytes sent by Side are missing from the input.
	Damaged
	// Closing is a connection's first FIN or RST. A late reply may still follow.
	Closing
	// Closed is a connection's last event. With no Closing before it, the input ended while it was open.
	Closed
	// CursorClosed follows the operation that exhausted or killed a Cursor, or in which it failed. It also comes for one that lay unread for a day.
	CursorClosed
	// CursorForgotten takes the place of CursorClosed for a Cursor that has had to make room for others.
	CursorForgotten
	// TransactionEnded reports that a Transaction was committed, aborted or abandoned.
	TransactionEnded
	// Joined reports that a Deployment has proved to be part of another, which its Current method now returns.
	Joined
	// Noticed is a Notice from a server's log. Its Conn is a stand-in that only names the server.
	Noticed
	// Turned completes a Turn of an encrypted connection.
	Turned
	// Troubled reports a Trouble below the messages. For a connection that is not
	// Identified, its Conn is a stand-in that only names both ends, and has no slot.
	Troubled
)

// Event is one step of a history. Each kind sets the fields that its comment names.
type Event struct {
	Kind Kind
	// Logged is set if a server log shows it, rather than traffic.
	Logged bool
	Side   wire.Side
	At     wire.Position
	// Conn is set from Opened to Closed, and from Noticed to Troubled.
	Conn        *Conn
	Call        *Call
	Op          *Op
	Cursor      *Cursor
	Transaction *Transaction
	Deployment  *Deployment
	Notice      *wire.Notice
	// Witness is the server whose log has a Notice about another.
	Witness *Server
	Turn    *wire.Turn
	Trouble *wire.Trouble
}

// Sighting is where something was seen, and on which connection.
type Sighting struct {
	wire.Position
	Conn *Conn
}

// String is "frame 12", or "line 12" in a log.
func (s Sighting) String() string {
	if s.Conn.Logged() {
		return fmt.Sprint("line ", s.Frame)
	}
	return fmt.Sprint("frame ", s.Frame)
}
