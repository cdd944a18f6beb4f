package order

import (
	"slices"

	"github.com/mongosleuth/mongosleuth/history"
	"github.com/mongosleuth/mongosleuth/internal/bsonx"
	"github.com/mongosleuth/mongosleuth/internal/mongo"
	"github.com/mongosleuth/mongosleuth/replay/outcome"
)

// cursor is what a recorded cursor has been through. It keeps no message in memory.
type cursor struct {
	deployment *deployment
	touched    []*Collection
	database   string
	// skip is set if the target was not sent the command that opened it.
	skip outcome.Reason
	// doubt is what would explain a difference in any of its batches.
	doubt outcome.Reason
	// random and raced describe the command that opened it.
	random, raced bool
	// writes, sent and overlaps are the counts of its collections and its deployment when it was opened.
	writes, sent, overlaps uint64
}

func (c *cursor) writesSoFar() (writes, sent uint64) {
	for _, collection := range c.touched {
		writes, sent = writes+collection.writes, sent+collection.sent
	}
	return writes, sent
}

// joinCursors finds the cursors that a getMore or a killCursors names.
func (s *Sequencer) joinCursors(d *draft) {
	if d.Class != mongo.ClassCursor {
		return
	}
	if c := s.cursors[d.call.Cursor()]; c != nil {
		d.Cursor, d.cursor, d.Skip = d.call.Cursor(), c, c.skip
		d.moveTo(c.deployment)
	}
	for killed := range d.call.Killed() {
		if c := s.cursors[killed]; c != nil {
			d.Killed, d.Skip = append(d.Killed, killed), c.skip
			d.moveTo(c.deployment)
		}
	}
}

// beginImplied drafts the getMore that a later reply of an exhaust stream stands in for. It counts as asked when that reply came.
func (s *Sequencer) beginImplied(op *history.Op) *draft {
	body := op.Request().Body
	if op.Command().Name != "getMore" {
		getMore := new(bsonx.Builder).Add("getMore", bsonx.Int64(op.Cursor().ID())).Add("collection", bsonx.String(op.Namespace().Collection))
		body = mongo.WithContext(getMore, body)
	}
	return s.start(op.Call, mongo.Lookup("getMore"), body, op.Reply().At.Time)
}

// endCursors follows what a request did to cursors, once its recorded reply is known.
func (s *Sequencer) endCursors(d *draft) {
	switch {
	case d.refused:
	case d.Command == "killCursors":
		if len(d.Killed) == 0 && (d.Recorded == nil || bsonx.Path(d.Recorded, "cursorsKilled.0").Type != bsonx.TypeMissing) {
			d.Unsendable = outcome.OlderCursor
		}
	case d.cursor != nil:
		d.readCursor()
	case d.Command == "getMore":
		// A request for a cursor that the recorded server did not know either can be sent as it is.
		if d.Code != mongo.CursorNotFound {
			d.Unsendable = outcome.OlderCursor
		}
	case d.Op.OpensCursor():
		d.Cursor = d.Op.Cursor()
		s.cursors[d.Cursor] = d.openCursor()
	}
}

func (d *draft) openCursor() *cursor {
	c := &cursor{deployment: d.deployment, touched: slices.Clone(d.Touched), database: d.Database, doubt: d.Doubt, overlaps: d.deployment.overlaps}
	c.writes, c.sent = c.writesSoFar()
	c.random, c.raced = d.Random(), d.Raced
	if c.random {
		c.doubt = outcome.Random
	}
	if !d.Sent() {
		c.skip = outcome.CursorNotOpened
	}
	return c
}

// readCursor passes on to a getMore what its cursor has been through.
func (d *draft) readCursor() {
	c, query := d.cursor, d.Cursor.Query()
	d.Touched, d.Database = c.touched, c.database
	d.suspect(c.doubt)
	d.Raced = d.Raced || c.raced
	writes, sent := c.writesSoFar()
	if c.random {
		d.Loose = outcome.Random
	} else if !query.Tailable && sent != c.sent {
		d.Loose = outcome.WrittenWhileOpen // Servers differ in how far they read ahead.
	}
	switch {
	case query.Tailable && (c.deployment.overlaps != c.overlaps || query.UpdateLookup && c.deployment.writing > 0):
		// Writes that overlapped may have been applied in either order, and their events follow that order.
		d.suspect(outcome.Race)
	case !query.Tailable && writes != c.writes:
		d.suspect(outcome.WrittenWhileOpen)
	}
	if d.Recorded == nil {
		c.doubt = outcome.NoReply
	}
}

func (s *Sequencer) forgetCursor(recorded *history.Cursor) {
	if c := s.cursors[recorded]; c != nil && c.skip == outcome.None {
		s.add(Step{Kind: ForgetCursor, Cursor: recorded, Hidden: true})
	}
	delete(s.cursors, recorded)
}
