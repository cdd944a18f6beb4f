package replay

import (
	"net/netip"
	"slices"

	"github.com/mongosleuth/mongosleuth/decode/wire"
	"github.com/mongosleuth/mongosleuth/internal/bsonx"
	"github.com/mongosleuth/mongosleuth/replay/outcome"
)

type cursorKey struct {
	server netip.AddrPort
	id     int64
}

// cursor is a recorded cursor. It keeps nothing of the exchange that opened it.
type cursor struct {
	key     cursorKey
	command string
	subject namespace
	touched []*collection
	db      *database
	// unsent is the reason for skipping the ops on it, if it was not opened.
	unsent outcome.Reason
	// doubt is what would explain a difference in any of its batches.
	doubt outcome.Reason
	// writes and overlaps are the counts of its collections and its deployment when it was opened.
	writes, overlaps uint64
	// tailing is set for a tailable cursor or a change stream, and awaits if the server holds its getMores.
	tailing, awaits bool
	// stream is set for a change stream, and looksUp if its events show a document's latest state.
	stream, looksUp bool

	twin
	chain
}

// batchOf returns the cursor id and the documents in a reply.
func batchOf(reply bsonx.Doc) (id int64, field string, batch bsonx.Doc) {
	for name, value := range bsonx.Fields(bsonx.Nested(bsonx.Get(reply, "cursor"))) {
		switch name {
		case "id":
			id, _ = bsonx.Int(value)
		case "firstBatch", "nextBatch":
			field, batch = name, bsonx.Nested(value)
		}
	}
	return id, field, batch
}

func streamOptions(r *wire.Request) bsonx.Doc {
	if r.Command != "aggregate" {
		return nil
	}
	return bsonx.Nested(bsonx.Path(r.Body, "pipeline.0.$changeStream"))
}

// joinCursors finds the cursors that a getMore or a killCursors names.
func (s *sequencer) joinCursors(o *op) {
	find := func(id bsonx.Value) *cursor {
		n, _ := bsonx.Int(id)
		c, _ := s.cursors.get(cursorKey{o.conn.Server, n})
		return c
	}
	switch o.kind {
	case kindGetMore:
		_, id := bsonx.First(o.request.Body)
		if o.cursor = find(id); o.cursor != nil {
			o.skip = o.cursor.unsent
		}
	case kindKillCursors:
		for _, id := range bsonx.Fields(bsonx.Nested(bsonx.Get(o.request.Body, "cursors"))) {
			if c := find(id); c != nil {
				o.killed, o.skip = append(o.killed, c), c.unsent
			}
		}
	}
}

// endCursors opens and closes cursors as an op's recorded reply did.
func (s *sequencer) endCursors(o *op) {
	var id int64
	if o.mayReturnCursor() {
		id, _, _ = batchOf(o.recorded())
	}
	switch {
	case o.refused:
		// Its cursor is as it was, and the client may ask again.
	case o.kind == kindKillCursors:
		for _, c := range o.killed {
			s.cursors.delete(c.key)
		}
		if len(o.killed) == 0 && (o.recorded() == nil || bsonx.Path(o.recorded(), "cursorsKilled.0").Type != bsonx.TypeMissing) {
			o.void = outcome.OlderCursor
		}
	case o.kind == kindGetMore && o.cursor == nil:
		// A request for a cursor that the recorded server did not know either can be sent as it is.
		if o.recordedCode() != codeCursorNotFound {
			o.void = outcome.OlderCursor
		}
	case o.kind == kindGetMore:
		o.cursor.read(o)
		if id == 0 && o.recorded() != nil {
			s.cursors.delete(o.cursor.key)
		}
	case id != 0:
		o.cursor = openCursor(o, id)
		s.cursors.put(o.cursor.key, o.cursor)
	}
	if o.conn.streaming = nil; id != 0 {
		o.conn.streaming = o.cursor
	}
}

func openCursor(o *op, id int64) *cursor {
	r := o.request
	c := &cursor{
		key: cursorKey{o.conn.Server, id}, command: r.Command, subject: namespace{r.DB, r.Collection},
		touched: slices.Clone(o.touched), db: o.db, doubt: o.doubt, overlaps: o.site.overlaps,
	}
	c.writes = c.writesSoFar()
	if options := streamOptions(r); options != nil {
		c.stream, c.looksUp = true, bsonx.Text(bsonx.Get(options, "fullDocument")) == "updateLookup"
	}
	c.tailing = c.stream || bsonx.Truthy(bsonx.Get(r.Body, "tailable"))
	c.awaits = c.stream || bsonx.Truthy(bsonx.Get(r.Body, "awaitData"))
	if random(r.Body) {
		c.doubt = outcome.Random
	}
	if !o.sent() {
		c.unsent = outcome.CursorNotOpened
	}
	return c
}

func (c *cursor) writesSoFar() (n uint64) {
	for _, collection := range c.touched {
		n += collection.writes
	}
	return n
}

// read passes on to a getMore what its cursor has been through.
func (c *cursor) read(o *op) {
	o.touched, o.db = c.touched, c.db
	o.suspect(c.doubt)
	switch {
	case c.tailing && (o.site.overlaps != c.overlaps || c.looksUp && o.site.writing > 0):
		// Writes that overlapped may have been applied, and so come as events, in either order.
		o.suspect(outcome.Race)
	case !c.tailing && c.writesSoFar() != c.writes:
		o.suspect(outcome.WrittenWhileOpen)
	}
	if o.recorded() == nil {
		c.doubt = outcome.NoReply
	}
}

// impliedGetMore is the request that the next reply of an exhaust stream stands in for.
func (c *cursor) impliedGetMore(x *wire.Exchange) *wire.Request {
	r := x.Request
	r.At = x.Reply.At
	if r.Command != "getMore" {
		var body bsonx.Builder
		body.Add("getMore", bsonx.Int64(c.key.id)).Add("collection", bsonx.String(r.Collection))
		r.Command, r.Body = "getMore", withContext(&body, r.Body)
	}
	return &r
}

var stableAPIFields = []string{"apiVersion", "apiStrict", "apiDeprecationErrors"}

// withContext ends a command with the session, the transaction, the Stable API
// fields and the database of another. A server holds a cursor and a transaction to those that they began with.
func withContext(command *bsonx.Builder, from bsonx.Doc) bsonx.Doc {
	for name, value := range bsonx.Fields(from) {
		switch {
		case name == "lsid" || name == "$db" || slices.Contains(stableAPIFields, name):
			command.Add(name, value)
		case name == "autocommit":
			// Without this, the number is a retryable write's own.
			command.Add("txnNumber", bsonx.Get(from, "txnNumber")).Add(name, value)
		}
	}
	return command.Doc()
}
