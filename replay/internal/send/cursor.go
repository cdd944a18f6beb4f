package send

import (
	"bytes"
	"strings"
	"time"

	"github.com/mongosleuth/mongosleuth/history"
	"github.com/mongosleuth/mongosleuth/internal/bsonx"
	"github.com/mongosleuth/mongosleuth/internal/mongo"
	"github.com/mongosleuth/mongosleuth/replay/internal/match"
	"github.com/mongosleuth/mongosleuth/replay/internal/order"
	"github.com/mongosleuth/mongosleuth/replay/outcome"
)

// eventWait is how long one getMore waits for an event that the recording has.
const eventWait = 100 * time.Millisecond

// cursor is the target's counterpart of a recorded cursor.
type cursor struct {
	// id is 0 once the target has no more to give.
	id int64
	// collection is its name in a getMore to the target.
	collection string
	results    *match.Results
	// failure is the answer to every later getMore, if the cursor failed on the target.
	failure *Answer

	// The rest is for a change stream.

	// opener is the command that opened it, less its starting point.
	opener bsonx.Doc
	// misplaced is set if it could not start where the recorded one did.
	misplaced bool
	// missed is set once an event was waited for in vain, or is sure to be.
	missed bool
	// position is the target's token for the events that were compared so far, and latest for all that it has sent.
	position, latest bsonx.Doc
}

// failureOf is the answer to the getMores of a cursor that failed with a.
func failureOf(a Answer) *Answer {
	if a.Missing == outcome.Failover {
		return &Answer{Missing: outcome.Failover}
	}
	return &Answer{Missing: outcome.CursorFailed, Unsupported: a.Unsupported}
}

// cursor returns nil if the target's cursor was closed.
func (p *Player) cursor(recorded *history.Cursor) *cursor {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.cursors[recorded]
}

// setCursor stores the counterpart of a recorded cursor, or with nil forgets it.
func (p *Player) setCursor(recorded *history.Cursor, c *cursor) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if c == nil {
		delete(p.cursors, recorded)
	} else {
		p.cursors[recorded] = c
	}
}

// firstBatch compares the documents in a successful reply, if it opens a cursor.
func (p *Player) firstBatch(step *order.Step, r *Result, effort Effort) {
	if step.Cursor == nil {
		replayed, recorded := mongo.BatchOf(r.Reply), step.Batch().Documents
		if replayed.Documents == nil || replayed.Cursor == 0 && (recorded == nil || bytes.Equal(replayed.Documents, recorded)) {
			return
		}
	}
	c := &cursor{
		collection: strings.Clone(mongo.ParseNamespace(bsonx.Text(bsonx.Path(r.Reply, "cursor.ns"))).Collection),
		results:    p.matcherFor(effort).NewResults(step.Command, step.Body, step.Views...),
	}
	// A change stream that is invalidated in its first batch has no recorded cursor, but its tokens can be resumed from.
	if mongo.ChangeStreamOptions(step.Command, step.Body) != nil {
		c.misplaced = r.Doubt != outcome.None
		c.missed = c.misplaced
		c.opener = bsonx.WithPath(bsonx.WithPath(step.Body, streamPath+"startAfter", bsonx.Value{}), streamPath+"startAtOperationTime", bsonx.Value{})
		deployment := step.Deployment // A cursor must not keep the step in memory.
		c.results.Paired = func(recorded, replayed bsonx.Doc) {
			c.position = bsonx.Nested(bsonx.Get(replayed, "_id"))
			p.positions.addToken(deployment, bsonx.Nested(bsonx.Get(recorded, "_id")), c.position)
			p.positions.addTime(bsonx.Get(recorded, "clusterTime"), bsonx.Get(replayed, "clusterTime"))
		}
	}
	if step.Cursor != nil {
		p.setCursor(step.Cursor, c)
	}
	c.add(r.Reply)
	p.compareBatch(step, c, r, effort.Patience)
}

var okReply = new(bsonx.Builder).Add("ok", bsonx.Double(1)).Doc()

func (p *Player) getMore(step *order.Step, effort Effort) (r Result) {
	if effort.Peer != NoPeer {
		r.Fetched = &Fetched{body: step.Body}
	}
	c := p.cursor(step.Cursor)
	switch {
	case c == nil: // A killCursors came between this getMore and its reply.
		return Result{Answer: Answer{Missing: outcome.Race}}
	case c.failure != nil:
		return Result{Answer: *c.failure}
	case c.misplaced:
		r.Doubt = outcome.OlderCursor
	}
	if c.id != 0 {
		body := bsonx.WithPath(bsonx.WithPath(step.Body, "getMore", bsonx.Int64(c.id)), "collection", bsonx.String(c.collection))
		r.Answer = p.fetch(step, c, body, 0)
		if !r.OK() {
			if step.Recorded != nil && r.Reply != nil {
				r.Difference = match.Failed("getMore", step.Recorded, r.Reply)
			}
			*c = cursor{failure: failureOf(r.Answer)}
			return r
		}
		c.add(r.Reply)
		r.Fetched.add(r.Reply)
	}
	if step.Recorded != nil && !step.RecordedOK {
		r.Difference = match.Failed("getMore", step.Recorded, okReply)
		p.close(step, step.Cursor, c)
		return r
	}
	p.compareBatch(step, c, &r, effort.Patience)
	return r
}

// fetch sends a getMore. Like a driver, it resumes a change stream that a failover has closed.
func (p *Player) fetch(step *order.Step, c *cursor, getMore bsonx.Doc, wait time.Duration) Answer {
	request := requestOf(step, getMore)
	request.Awaits, request.Wait = step.Cursor != nil && step.Cursor.Query().AwaitData, wait
	a := p.target.Send(request)
	if a.Missing == outcome.Failover && c.latest != nil {
		a = p.target.Send(requestOf(step, bsonx.WithPath(c.opener, streamPath+"resumeAfter", bsonx.Document(c.latest))))
	}
	return a
}

func (c *cursor) add(reply bsonx.Doc) {
	batch := mongo.BatchOf(reply)
	c.id = batch.Cursor
	c.results.Add(batch.Documents)
	if c.opener != nil {
		c.latest = bsonx.Nested(bsonx.Path(reply, "cursor.postBatchResumeToken"))
	}
}

// compareBatch takes the documents of the recorded reply from those that the
// target has sent, and reads on where its batches were cut differently.
func (p *Player) compareBatch(step *order.Step, c *cursor, r *Result, patience time.Duration) {
	recorded := step.Batch()
	if recorded.Documents != nil {
		if c.missed {
			patience = 0
		}
		tries := 1 + int(patience/eventWait)
		last := recorded.Cursor == 0 && (step.Cursor == nil || !step.Cursor.Query().Tailable)
		c.results.Oracle = p.oracle(step)
		d := c.results.Take(recorded.Documents, last, func() bool { return p.readOn(step, c, r, &tries) })
		c.results.Oracle = nil // A cursor must not keep the step in memory.
		if d != nil && r.Difference == nil {
			r.Difference = d.Under("cursor." + recorded.Field)
		}
		if last && r.Fetched != nil && !p.loadTest {
			p.drain(step, c, r)
		}
		if c.opener != nil {
			if c.results.Waiting() == 0 && c.latest != nil {
				c.position = c.latest
			}
			p.positions.addToken(step.Deployment, bsonx.Nested(bsonx.Path(step.Recorded, "cursor.postBatchResumeToken")), c.position)
		}
	}
	// A getMore that has no recorded reply may have been followed by another.
	if step.Cursor == nil || recorded.Cursor == 0 && (recorded.Documents != nil || step.Command != "getMore") {
		p.close(step, step.Cursor, c)
	}
}

// readOn asks the target for a batch that the recording did not ask for. A
// tailable cursor never ends, so it is given only so many tries to yield something.
func (p *Player) readOn(step *order.Step, c *cursor, r *Result, tries *int) bool {
	if c.id == 0 {
		return false
	}
	if *tries == 0 {
		c.missed = true
		return false
	}
	body := new(bsonx.Builder).Add("getMore", bsonx.Int64(c.id)).Add("collection", bsonx.String(c.collection))
	wait, before := eventWait, c.results.Waiting()
	if *tries == 1 {
		wait = 0
	}
	a := p.fetch(step, c, mongo.WithContext(body, step.Body), wait)
	if !a.OK() {
		c.id, r.Missing, r.Unsupported = 0, a.Missing, a.Unsupported
		r.Fetched.breakOff()
		return false
	}
	c.add(a.Reply)
	r.Fetched.add(a.Reply)
	if c.results.Waiting() == before {
		*tries--
	}
	return true
}

// kill closes the counterparts of the cursors that a killCursors names.
func (p *Player) kill(step *order.Step) (r Result) {
	for _, recorded := range step.Killed {
		if a := p.close(step, recorded, p.cursor(recorded)); a.Reply != nil || a.Missing != outcome.None {
			r.Answer = a
		}
	}
	if step.Recorded != nil && r.Reply != nil && (!step.RecordedOK || !r.OK()) {
		r.Difference = match.Failed("killCursors", step.Recorded, r.Reply)
	}
	return r
}

// close forgets a cursor, and kills it unless the target has closed it. Either recorded or c may be nil.
func (p *Player) close(step *order.Step, recorded *history.Cursor, c *cursor) Answer {
	p.setCursor(recorded, nil)
	if c == nil || c.id == 0 {
		return Answer{}
	}
	kill := new(bsonx.Builder).Add("killCursors", bsonx.String(c.collection)).Add("cursors", bsonx.Array(bsonx.Int64(c.id)))
	body := mongo.WithContext(kill, step.Body)
	if step.Op.Namespace().DB == "" && recorded != nil { // OP_KILL_CURSORS names no database.
		body = bsonx.WithPath(body, "$db", bsonx.String(recorded.Namespace().DB))
	}
	return p.target.Send(requestOf(step, body))
}
