package replay

import (
	"bytes"
	"strings"
	"time"

	"github.com/mongosleuth/mongosleuth/internal/bsonx"
	"github.com/mongosleuth/mongosleuth/replay/internal/match"
	"github.com/mongosleuth/mongosleuth/replay/outcome"
)

// eventWait is how long one getMore waits for an event that the recording has.
const eventWait = 100 * time.Millisecond

// twin is the target's counterpart of a recorded cursor.
type twin struct {
	// id is 0 once the target has no more to give.
	id int64
	// collection is what the target wants it called in a getMore.
	collection string
	results    *match.Results
	// failure is the answer for every later op, if the cursor failed on the target.
	failure *answer
	// misplaced is set if a change stream could not start where the recorded one did.
	misplaced bool
	// missed is set once an event was waited for in vain, or is sure to be.
	missed bool
	// position is the target's token for the events taken so far, and latest for all that it has sent.
	position, latest bsonx.Doc
	// opener is the command that opened a change stream, less its starting point.
	opener bsonx.Doc
}

func (c *cursor) fail(a answer) {
	c.id, c.results = 0, nil
	c.failure = &answer{lapse: outcome.CursorFailed, unsupported: a.unsupported}
	if a.lapse == outcome.Failover {
		c.failure.lapse = outcome.Failover
	}
}

// firstBatch compares the documents in a successful reply, if it opens a cursor.
func (p *player) firstBatch(o *op, to target, r *result, patience time.Duration) {
	id, _, batch := batchOf(r.reply)
	c := o.cursor
	if c == nil {
		_, _, recorded := batchOf(o.recorded())
		if batch == nil || id == 0 && (recorded == nil || bytes.Equal(batch, recorded)) {
			return
		}
		// A change stream that is invalidated in its first batch has no cursor, but its tokens can be resumed from.
		c = &cursor{stream: streamOptions(o.request) != nil}
	}
	c.collection = strings.Clone(parseNamespace(bsonx.Text(bsonx.Path(r.reply, "cursor.ns"))).name)
	c.results, c.misplaced = p.matcher.NewResults(o.request.Command, o.request.Body), r.doubt != outcome.None
	if c.stream {
		c.missed = c.misplaced
		c.opener = bsonx.WithPath(bsonx.WithPath(o.request.Body, streamPath+"startAfter", bsonx.Value{}), streamPath+"startAtOperationTime", bsonx.Value{})
		c.results.Paired = func(recorded, replayed bsonx.Doc) { p.pairEvent(c, recorded, replayed) }
	}
	c.add(r.reply)
	p.compareBatch(o, c, to, r, patience)
}

func (p *player) getMore(o *op, to target, patience time.Duration) (r result) {
	c := o.cursor
	if c.failure != nil {
		return result{answer: *c.failure}
	}
	if c.misplaced {
		r.doubt = outcome.OlderCursor
	}
	if c.id != 0 {
		body := bsonx.WithPath(bsonx.WithPath(o.request.Body, "getMore", bsonx.Int64(c.id)), "collection", bsonx.String(c.collection))
		if r.answer = c.fetch(o, to, body, 0); r.reply == nil || !match.OK(r.reply) {
			if recorded := o.recorded(); recorded != nil && r.reply != nil {
				r.diff = match.Failed("getMore", recorded, r.reply)
			}
			c.fail(r.answer)
			return r
		}
		c.add(r.reply)
	}
	if recorded := o.recorded(); recorded != nil && !o.x.Reply.OK {
		r.diff = match.Failed("getMore", recorded, okReply)
		p.close(o, c, to)
		return r
	}
	p.compareBatch(o, c, to, &r, patience)
	return r
}

// fetch sends a getMore. Like a driver, it resumes a change stream that a failover has closed.
func (c *cursor) fetch(o *op, to target, getMore bsonx.Doc, wait time.Duration) answer {
	a := to.send(o, getMore, wait)
	if a.lapse == outcome.Failover && c.latest != nil {
		a = to.send(o, bsonx.WithPath(c.opener, streamPath+"resumeAfter", bsonx.Document(c.latest)), 0)
	}
	return a
}

var okReply = new(bsonx.Builder).Add("ok", bsonx.Double(1)).Doc()

func (c *cursor) add(reply bsonx.Doc) {
	var batch bsonx.Doc
	c.id, _, batch = batchOf(reply)
	c.results.Add(batch)
	if c.stream {
		c.latest = bsonx.Nested(bsonx.Path(reply, "cursor.postBatchResumeToken"))
	}
}

// compareBatch takes the documents of the recorded reply from those that the
// target has sent, and reads on where its batches were cut differently.
func (p *player) compareBatch(o *op, c *cursor, to target, r *result, patience time.Duration) {
	id, field, batch := batchOf(o.recorded())
	if batch != nil {
		if c.missed {
			patience = 0
		}
		tries := 1 + int(patience/eventWait)
		c.results.Oracle = p.oracle(o, to)
		diff := c.results.Take(batch, id == 0 && !c.tailing, func() bool { return c.readOn(o, to, r, &tries) })
		c.results.Oracle = nil // A cursor must not keep the exchange.
		if diff != nil && r.diff == nil {
			diff.Path = "cursor." + field + "." + diff.Path
			r.diff = diff
		}
		if c.stream {
			if c.results.Waiting() == 0 && c.latest != nil {
				c.position = c.latest
			}
			p.positions.addToken(bsonx.Nested(bsonx.Path(o.recorded(), "cursor.postBatchResumeToken")), c.position)
		}
	}
	// A getMore that has no recorded reply may have been followed by another.
	if id == 0 && (batch != nil || o.kind != kindGetMore) {
		p.close(o, c, to)
	}
}

// readOn asks the target for a batch that the recording did not ask for. A
// tailing cursor never ends, so it is given only so many tries to yield something.
func (c *cursor) readOn(o *op, to target, r *result, tries *int) bool {
	if c.id == 0 {
		return false
	}
	if *tries == 0 {
		c.missed = true
		return false
	}
	var body bsonx.Builder
	body.Add("getMore", bsonx.Int64(c.id)).Add("collection", bsonx.String(c.collection))
	wait, before := eventWait, c.results.Waiting()
	if *tries == 1 {
		wait = 0
	}
	a := c.fetch(o, to, withContext(&body, o.request.Body), wait)
	if a.reply == nil || !match.OK(a.reply) {
		c.id, r.lapse, r.unsupported = 0, a.lapse, a.unsupported
		return false
	}
	if c.add(a.reply); c.results.Waiting() == before {
		*tries--
	}
	return true
}

func (p *player) pairEvent(c *cursor, recorded, replayed bsonx.Doc) {
	c.position = bsonx.Nested(bsonx.Get(replayed, "_id"))
	p.positions.addToken(bsonx.Nested(bsonx.Get(recorded, "_id")), c.position)
	p.positions.addTime(bsonx.Get(recorded, "clusterTime"), bsonx.Get(replayed, "clusterTime"))
}

// kill closes the twins of the cursors that a killCursors names.
func (p *player) kill(o *op, to target) (r result) {
	for _, c := range o.killed {
		if a := p.close(o, c, to); a.reply != nil || a.lapse != outcome.None {
			r.answer = a
		}
	}
	if recorded := o.recorded(); recorded != nil && r.reply != nil && (!o.x.Reply.OK || !match.OK(r.reply)) {
		r.diff = match.Failed("killCursors", recorded, r.reply)
	}
	return r
}

// close kills a cursor's twin, unless the target has closed it.
func (p *player) close(o *op, c *cursor, to target) (a answer) {
	if c.id != 0 {
		var body bsonx.Builder
		body.Add("killCursors", bsonx.String(c.collection)).Add("cursors", bsonx.Array(bsonx.Int64(c.id)))
		command := withContext(&body, o.request.Body)
		if o.request.DB == "" { // OP_KILL_CURSORS names no database.
			command = bsonx.WithPath(command, "$db", bsonx.String(c.subject.db))
		}
		a = to.send(o, command, 0)
	}
	c.fail(answer{})
	c.failure.lapse = outcome.Race
	return a
}
