package record

import (
	"encoding/binary"
	"time"

	"github.com/mongosleuth/mongosleuth/decode/wire"
)

// A redacted capture stands in for its original, so it also shows what has no messages: the attempts
// to connect that failed, and of TLS without keys the times and sizes, as records that hold zeros.

const (
	recordHeader = 5
	// emptyRecord is too short to be taken for a message, and longRecord too short to be taken for a part of one.
	emptyRecord = recordHeader + 32
	longRecord  = 1<<14 + recordHeader - 1
)

// sendRecord writes one record of application data, of about a size.
func (f flows) sendRecord(at time.Time, from wire.Side, size int) {
	record := make([]byte, min(max(size, emptyRecord), longRecord))
	copy(record, "\x17\x03\x03")
	binary.BigEndian.PutUint16(record[3:], uint16(len(record)-recordHeader))
	f.sides[from].Send(at, record)
}

func (f flows) sendTurn(turn *wire.Turn) {
	f.sendRecord(turn.Asked.Time, wire.Client, turn.RequestSize)
	if turn.Ending == wire.Answered {
		f.sides[wire.Server].NoteSplit(turn.Split)
		f.sendRecord(turn.Replied.Time, wire.Server, turn.ReplySize)
	}
}

// noteTrouble leaves out the failures that a reader works out from the messages.
func (c *eventConn) noteTrouble(event wire.Event) {
	t, at := event.Trouble, event.At.Time
	if c.held != nil {
		at = c.held.At.Time
	}
	if t.Kind > wire.ClosedEarly || c.unproven {
		c.sides[max(t.Side, wire.Client)].NoteTrouble(at, t)
	}
}

// writeAttempt writes a connection that was refused, turned away or never answered.
func (e *Events) writeAttempt(t *wire.Trouble) {
	began, ended := t.Began.Time, t.Began.Time.Add(t.Lasted)
	switch t.Kind {
	case wire.Refused:
		_, fromServer := e.w.Attempt(began, t.Client, t.Server)
		fromServer.Reset(ended)
	case wire.Unanswered:
		e.w.Attempt(began, t.Client, t.Server)
	case wire.ClosedEarly, wire.TLSFailed:
		_, fromServer := e.w.Connect(began, t.Client, t.Server)
		fromServer.Reset(ended)
	}
}
