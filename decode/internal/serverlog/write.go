package serverlog

import (
	"slices"
	"time"

	"github.com/mongosleuth/mongosleuth/decode/wire"
)

// A slow statement of a write has an entry, and then its whole command has another. They count as one operation.

const (
	// longAfterStatements is how much longer than its slow statements a command must take to count beside them. It is the default of slowms.
	longAfterStatements = 100 * time.Millisecond
	// maxHeld bounds the commands of one millisecond that wait for their statements.
	maxHeld = 256
)

// heldWrite is a command without a statement so far. In a log that was sorted by time, one may follow in the same millisecond.
type heldWrite struct {
	conn *connection
	*wire.Exchange
}

func (c *connection) write(x *wire.Exchange, statement bool) {
	logs, at := c.member.logs, x.Reply.At.Time
	if statement {
		if i := slices.IndexFunc(logs.held, func(h heldWrite) bool { return h.conn == c && contains(h.Exchange, x.Request.Command) }); i >= 0 {
			logs.held = slices.Delete(logs.held, i, i+1)
		} else {
			c.statement, c.statementEnd = x.Request.Command, at
		}
		c.send(x)
		return
	}
	if contains(x, c.statement) && !c.statementEnd.Before(x.Request.At.Time.Add(-time.Millisecond)) {
		// The command alone shows a wait for the write concern.
		if c.statement = ""; at.Sub(c.statementEnd) >= longAfterStatements && x.Work.ReplicationWait >= longAfterStatements {
			c.send(x)
		}
		return
	}
	if len(logs.held) == maxHeld {
		logs.release()
	}
	logs.held = append(logs.held, heldWrite{c, x})
}

// contains reports whether a command can have a statement of a kind.
func contains(command *wire.Exchange, statement string) bool {
	return statement != "" && (command.Request.Command == statement || command.Request.Command == "bulkWrite")
}

// release sends the commands that were held.
func (l *Logs) release() {
	for _, h := range l.held {
		h.conn.send(h.Exchange)
	}
	clear(l.held)
	l.held = l.held[:0]
}
