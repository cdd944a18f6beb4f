package rules

import (
	"fmt"
	"slices"
	"time"

	"github.com/mongosleuth/mongosleuth/analyze/internal/state"
	"github.com/mongosleuth/mongosleuth/decode/wire"
	"github.com/mongosleuth/mongosleuth/internal/bsonx"
	"github.com/mongosleuth/mongosleuth/internal/plain"
	"github.com/mongosleuth/mongosleuth/replay/outcome"
)

// attempt is one request that tried to store documents.
type attempt struct {
	serial uint64
	at     state.Sighting
	sessions
	hearsay
	// fate ends the sentence "the attempt of frame N ...".
	fate string
	// replayed is set when replay has run it on complete data, and refused lists the statements that failed there.
	replayed bool
	refused  map[int]bool
	doubts   []uint64
}

type write struct {
	attempt
	replied    time.Time
	requests   int64
	statements []content
}

type doubt struct {
	*attempt
	content
	// repeats counts later attempts that went unheard too.
	repeats int64
	proof   *collision
}

// fateOf says why the client cannot know whether a write was applied, or is empty if it can.
func fateOf(op *state.Op) string {
	switch {
	case op.Ending == wire.Lost:
		return "got no reply"
	case op.Unheard():
		return "was answered after its client had given up"
	case op.Ending != wire.Answered:
		return ""
	case op.Reply.WriteConcernError:
		return "got a write concern error"
	case !op.Reply.OK && slices.Contains(inconclusiveCodes, int32(op.Reply.Code)):
		return fmt.Sprintf("was interrupted by error %d", op.Reply.Code)
	}
	return ""
}

// inconclusiveCodes are timeouts, network errors, step-downs and shutdowns, which can follow a write that was applied.
var inconclusiveCodes = []int32{6, 7, 50, 89, 91, 189, 262, 9001, 11600, 11602}

// doubt notes that the client may send the write again.
func (c *duplicateChecker) doubt(w *write) {
	if len(w.statements) == 0 {
		return
	}
	a := new(attempt)
	*a = w.attempt
	c.attempts.Put(a.at.Position, a)
	for _, this := range w.statements {
		d := c.doubts.Peek(this.whole())
		if d != nil && (d.proof != nil || !w.acknowledged()) && d.at.Conn.Owner.Same(a.at.Conn.Owner) {
			d.repeats++
			continue
		}
		col := c.collisions.Peek(this.whole())
		if col != nil && col.asked.Before(a.at.Time) && !w.acknowledged() {
			continue // it had been refused before this attempt
		}
		d, a.doubts = &doubt{attempt: a, content: this}, append(a.doubts, this.whole())
		c.doubts.Put(this.whole(), d)
		c.byContent.Put(this.hash, this.whole())
		c.pair(d, col)
	}
	w.statements = w.statements[:0]
}

// dismiss forgets the doubts of an attempt that nothing has collided with.
func (c *duplicateChecker) dismiss(a *attempt) {
	for _, key := range a.doubts {
		if d := c.doubts.Peek(key); d != nil && d.attempt == a && d.proof == nil {
			c.doubts.Delete(key)
		}
	}
}

func (w *write) acknowledged() bool { return !w.replied.IsZero() }

func (c *duplicateChecker) Closing(conn *state.Conn) {
	w := c.latest[conn.ID]
	if w == nil || w.requests != conn.Requests {
		return
	}
	wait := conn.Close.At.Time.Sub(w.replied)
	w.hearsay = hearsay{closed: conn.Close.At.Time, timedOut: wait > c.duration(duplicateClose)}
	if _, ended := c.ended.Get(w.session); ended || w.timedOut && (w.session == 0 || wait > c.duration(duplicateRetry)) {
		return
	}
	w.fate = fmt.Sprintf("was answered, but its connection closed %s later", plain.Duration(max(0, wait)))
	c.doubt(w)
}

func (c *duplicateChecker) Closed(conn *state.Conn) { delete(c.latest, conn.ID) }

// outcome learns from replay what a doubted attempt did, where the replayed data is known to be the real data.
func (c *duplicateChecker) outcome(o *outcome.Outcome) {
	if c.attempts.Len() == 0 || !o.Complete || !bsonx.Truthy(bsonx.Get(o.Reply, "ok")) {
		return
	}
	a := c.attempts.Peek(o.Op.Exchange().Request.At)
	if a == nil || a.at.Conn.Conn != o.Op.Exchange().Conn || o.Op.Exchange().Ending != wire.Lost {
		return
	}
	a.replayed, a.refused = true, map[int]bool{}
	for _, failure := range bsonx.Fields(bsonx.Nested(bsonx.Get(o.Reply, "writeErrors"))) {
		position, _ := bsonx.Int(bsonx.Get(bsonx.Nested(failure), "index"))
		a.refused[int(position)] = true
	}
}
