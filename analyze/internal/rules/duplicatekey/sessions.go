package duplicatekey

import (
	"time"

	"github.com/mongosleuth/mongosleuth/history"
	"github.com/mongosleuth/mongosleuth/internal/bsonx"
	"github.com/mongosleuth/mongosleuth/internal/mongo"
)

// A capture at the server cannot show whether a reply reached the client, but
// sessions can: after a network error a driver discards the session, so one
// that is used again or ended has heard its reply.

// sessions ties a request to others. Each hash is 0 where there is none.
type sessions struct {
	session mongo.SessionID
	// retry is the same for the attempts of one retryable write.
	retry uint64
}

func sessionsOf(op *history.Op) sessions {
	s := sessions{session: op.Session().ID()}
	if op.TxnNumber() != 0 {
		s.retry = bsonx.Mix(uint64(s.session), uint64(op.TxnNumber()))
	}
	return s
}

// closure describes an attempt that is in doubt only because its connection closed after the reply.
type closure struct {
	// closed is zero for any other doubt.
	closed time.Time
	// timedOut is set when the close came so late that only a socket timeout would link it to the reply.
	timedOut bool
	// heard is set once the session has shown that the reply arrived.
	heard bool
}

func (c *checker) followSessions(op *history.Op) {
	if op.Command().Name == "endSessions" {
		for session := range mongo.EndedSessions(op.Request().Body) {
			c.endedSessions.Put(session, struct{}{})
			if a := c.suspects.Peek(session); a != nil {
				a.heard = true
			}
		}
	} else if c.suspects.Len() > 0 {
		this := sessionsOf(op)
		if a := c.suspects.Peek(this.session); a != nil && (a.retry == 0 || a.retry != this.retry) {
			a.heard = true
		}
	}
}

// mayBeRetry reports whether a collision looks like the reaction of a client that missed the attempt's reply.
func (c *checker) mayBeRetry(a *attempt, col *collision) bool {
	if a.closed.IsZero() || a.session == 0 {
		return true
	}
	if _, ended := c.endedSessions.Get(a.session); ended || col.session == a.session {
		return false
	}
	// A timeout is followed at once by the first retry, and the process lives on.
	return !a.timedOut || col.first.Sub(a.closed).Abs() <= c.Duration(duplicateClose) && !col.at.Conn.Client().Started().After(a.at.Time)
}
