package duplicatekey

import (
	"fmt"
	"time"

	"github.com/mongosleuth/mongosleuth/decode/wire"
	"github.com/mongosleuth/mongosleuth/history"
	"github.com/mongosleuth/mongosleuth/internal/mongo"
	"github.com/mongosleuth/mongosleuth/internal/words"
	"github.com/mongosleuth/mongosleuth/replay/outcome"
)

// attempt is one request that tried to store documents.
type attempt struct {
	serial uint64
	at     history.Sighting
	sessions
	closure
	// fate ends the sentence "the attempt of frame N ...".
	fate string
	// told is set if the client got an error, and avoidable if a driver would have retried the write, had it been retryable.
	told, avoidable bool
	// replayed is set when replay has run it on complete data, and refused lists the statements that failed there.
	replayed bool
	refused  map[int]bool
	doubts   []uint64
}

// write is a connection's latest attempt, which comes into doubt if the connection closes next.
type write struct {
	attempt
	replied    time.Time
	requests   int64
	statements []content
}

// doubt is a statement whose client did not learn its outcome.
type doubt struct {
	*attempt
	content
	// repeats counts later attempts that went unheard too.
	repeats int64
	proof   *collision
}

// fateOf says why the client cannot know whether a write was applied, or is empty if it can.
func fateOf(op *history.Op) string {
	switch {
	case op.Ending() == wire.Lost:
		return "got no reply"
	case op.Unheard():
		return "was answered after its client had given up"
	case op.Ending() != wire.Answered:
		return ""
	case op.Reply().WriteConcernError:
		return "got a write concern error"
	case op.Code().Inconclusive(): // In a batch it can be the error of one statement.
		return fmt.Sprintf("was interrupted by error %d", op.Code())
	}
	return ""
}

// doubt notes that the client may send the write again.
func (c *checker) doubt(w *write) {
	a := new(w.attempt)
	c.attempts.Put(a.at.Position, a)
	for _, this := range w.statements {
		d := c.doubts.Peek(this.whole())
		if d != nil && (d.proof != nil || !w.acknowledged()) && d.at.Conn.Client().Same(a.at.Conn.Client()) {
			d.repeats++
			continue
		}
		col := c.collisions.Peek(this.whole())
		if col != nil && col.asked.Before(a.at.Time) && !w.acknowledged() {
			continue // The statement was being refused before this attempt was made.
		}
		d, a.doubts = &doubt{attempt: a, content: this}, append(a.doubts, this.whole())
		c.doubts.Put(this.whole(), d)
		c.byContent.Put(this.hash, this.whole())
		c.pair(d, col)
	}
	w.statements = w.statements[:0]
}

// dismiss forgets the doubts of an attempt that nothing has collided with.
func (c *checker) dismiss(a *attempt) {
	for _, key := range a.doubts {
		if d := c.doubts.Peek(key); d != nil && d.attempt == a && d.proof == nil {
			c.doubts.Delete(key)
		}
	}
}

func (w *write) acknowledged() bool { return !w.replied.IsZero() }

func (c *checker) closing(conn *history.Conn) {
	w := c.latest.Of(conn)
	if len(w.statements) == 0 || w.requests != conn.Requests() {
		return
	}
	wait := conn.Close().At.Time.Sub(w.replied)
	w.closure = closure{closed: conn.Close().At.Time, timedOut: wait > c.Duration(duplicateClose)}
	if _, ended := c.endedSessions.Get(w.session); ended || w.timedOut && (w.session == 0 || wait > c.Duration(duplicateRetry)) {
		return
	}
	w.fate = fmt.Sprintf("was answered, but its connection closed %s later", words.Duration(max(0, wait)))
	c.doubt(w)
}

// replayed learns from replay what a doubted attempt did, where the replayed data is known to be the real data.
func (c *checker) replayed(o *outcome.Outcome) {
	if c.attempts.Len() == 0 || !o.Complete || !mongo.OK(o.Reply) {
		return
	}
	a := c.attempts.Peek(o.Op.Request().At)
	if a == nil || a.at.Conn != o.Op.Conn() || o.Op.Ending() != wire.Lost {
		return
	}
	a.replayed, a.refused = true, map[int]bool{}
	for i, result := range mongo.Results(o.Op.Command().Name, o.Op.Request().Body, o.Reply, o.Op.NumStatements()) {
		if result.Error != nil {
			a.refused[i] = true
		}
	}
}
