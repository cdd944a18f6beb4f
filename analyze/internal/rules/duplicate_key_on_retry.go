package rules

import (
	"fmt"

	"github.com/mongosleuth/mongosleuth/analyze/finding"
	"github.com/mongosleuth/mongosleuth/analyze/internal/state"
	"github.com/mongosleuth/mongosleuth/decode/wire"
	"github.com/mongosleuth/mongosleuth/internal/bounded"
	"github.com/mongosleuth/mongosleuth/internal/bsonx"
)

var (
	duplicateClose = &Threshold{"close_seconds", 3, "how soon after a reply its connection must close for the reply to be in doubt. A later close counts if the retry comes this near to it, in a new session"}
	duplicateRetry = &Threshold{"retry_seconds", 120, "how long after an attempt the same write counts as its retry"}
)

var duplicateKeyOnRetry = &Rule{
	Name: "duplicate-key-on-retry", Unit: "documents",
	Title: "A retried write collides with its own first attempt",
	Doc: "An insert or upsert gets E11000 because the same client sent the same content just before, and did not hear that it " +
		"was stored: there was no reply, the connection closed right after it, or it was an error that leaves the outcome open. " +
		"The attempts may be on any connections or members. The document is stored, yet the caller is told that it failed.",
	Silent: "Other content under the same key, as in lock contention; racing upserts; two writers with one id; a conflict with " +
		"a document stored earlier; one write seen on both sides of mongos; a write whose session shows that its reply arrived.",
	Fix: "Turn on retryable writes (retryWrites=true), so that the server recognises the second attempt. If the driver has none, " +
		"treat E11000 on a retry as success once the stored document proves to be the same. Check what callers did about " +
		"these errors: --evidence all lists every _id.",
	Thresholds: []*Threshold{duplicateClose, duplicateRetry},
	causes:     []cause{{"lost-reply", sameClient}},
	start: func(e *env) checker {
		c := &duplicateChecker{
			env: e, groups: newGroups[duplicateFigures](e), latest: map[uint64]*write{},
			owners:     bounded.NewRecent[uint64, owner](maxOwners),
			doubts:     newTable[uint64, *doubt](e, maxDoubts),
			collisions: bounded.New[uint64, *collision](maxDoubts / 10),
			byContent:  bounded.NewRecent[uint64, uint64](maxDoubts / 10),
			attempts:   newTable[wire.Position, *attempt](e, maxAttempts),
			suspects:   bounded.New[uint64, *attempt](maxAttempts),
			ended:      bounded.NewRecent[uint64, struct{}](maxAttempts),
		}
		c.doubts.Evicted = func(d *doubt) { c.count(c.groups, d) }
		c.attempts.Evicted = c.dismiss
		return c
	},
}

const (
	// maxOwners is how many of the latest stored keys are remembered, to tell a genuine conflict.
	maxOwners = 50_000
	// maxDoubts is the size of MongoDB's largest batch.
	maxDoubts = 100_000
	// maxAttempts bounds the requests that those doubts belong to.
	maxAttempts = 5_000
)

// duplicateChecker pairs doubts, which are writes whose outcome their client
// did not learn, with collisions. Either can come to light first.
type duplicateChecker struct {
	quiet
	*env
	groups groups[duplicateFigures]
	// latest holds each open connection's latest write, while nothing has followed it.
	latest map[uint64]*write
	owners *bounded.Recent[uint64, owner]
	// doubts and collisions are found by the content of their statement.
	doubts     *bounded.Table[uint64, *doubt]
	collisions *bounded.Table[uint64, *collision]
	// byContent leads from content without its _id to the latest doubt.
	byContent *bounded.Recent[uint64, uint64]
	attempts  *bounded.Table[wire.Position, *attempt]
	// suspects are the attempts that only hearsay convicts, by session. ended holds the sessions that clients have ended.
	suspects *bounded.Table[uint64, *attempt]
	ended    *bounded.Recent[uint64, struct{}]
	serial   uint64
}

type duplicateFigures struct{ otherMember, replayed int64 }

func (c *duplicateChecker) Exchange(op *state.Op) {
	c.followSessions(op)
	if len(op.Statements) == 0 || op.InTransaction || op.Conn.Internal || op.Request.NoReply {
		return
	}
	w := c.latest[op.Conn.ID]
	if w == nil {
		w = new(write)
		c.latest[op.Conn.ID] = w
	}
	c.serial++
	*w = write{attempt: attempt{serial: c.serial, at: op.Asked()}, replied: op.Reply.At.Time, requests: op.Conn.Requests, statements: w.statements[:0]}
	for i := range op.Statements {
		if st := &op.Statements[i]; st.Kind == state.Insert || st.Upsert {
			c.statement(op, w, i)
		} else if st.Kind == state.Delete && st.ID.Type != bsonx.TypeMissing {
			c.owners.Delete(ownerKey(st.NS, state.Hash(st.ID)))
		}
	}
	if len(w.statements) == 0 {
		return
	}
	w.sessions = sessionsOf(op.Request.Body)
	if w.fate = fateOf(op); w.fate != "" {
		c.doubt(w)
	} else if !op.OK {
		w.statements = w.statements[:0]
	}
}

func (c *duplicateChecker) statement(op *state.Op, w *write, position int) {
	st := &op.Statements[position]
	this := content{position: position}
	if st.ID.Type != bsonx.TypeMissing {
		this.id = state.Hash(st.ID)
	}
	if st.Kind == state.Insert {
		this.hash = state.Mix(st.NS.Hash, state.HashFields(st.Document, func(name string) bool { return name == "_id" }))
	} else {
		this.hash = state.Mix(state.Mix(st.NS.Hash, state.HashFields(st.Filter, nil)), state.HashFields(st.Document, nil))
	}
	switch {
	case st.Done && (st.Kind == state.Insert || st.Upserted):
		c.own(op, st, owner{this.hash, w.serial}, this.id)
	case st.Error != nil && st.Code() == state.CodeDuplicateKey && !op.Late:
		c.collide(op, st, this)
	}
	if st.Done || op.Ending != wire.Answered || !op.Reply.OK && st.Error == nil {
		w.statements = append(w.statements, this)
	}
}

func (c *duplicateChecker) Tick() {
	c.collisions.Expire(func(col *collision) bool { return c.since(col.asked) > c.duration(duplicateRetry) })
	c.attempts.Expire(func(a *attempt) bool { return c.since(a.at.Time) > c.duration(duplicateRetry) })
	c.suspects.Expire(func(a *attempt) bool { return c.since(a.at.Time) > c.duration(duplicateRetry) })
	c.doubts.Expire(func(d *doubt) bool {
		if c.since(d.at.Time) <= c.duration(duplicateRetry) {
			return false
		}
		c.count(c.groups, d)
		return true
	})
}

func (c *duplicateChecker) count(into groups[duplicateFigures], d *doubt) {
	col := d.proof
	if col == nil || d.heard || d.refused[d.position] {
		return
	}
	otherMember := d.at.Conn.Peer != col.at.Conn.Peer
	figures := into.add(from(col.at.Conn).in(col.ns), col.at, col.ns, func() note {
		return note{
			text: fmt.Sprintf("E11000 for the same write as frame %d%s, which %s%s%s%s", d.at.Frame,
				when(otherMember, " on %s", d.at.Conn.Peer.Name), d.fate,
				when(d.repeats > 0, "; %s went unheard too", counted(d.repeats, "more attempt")),
				when(d.replayed, "; replay shows that it stored the document"),
				when(col.skipped > 0, "; the error ended the batch before its last %s", counted(int64(col.skipped), "write"))),
			values: named(col.name, col.value), related: []wire.Position{d.at.Position},
		}
	})
	if otherMember {
		figures.otherMember++
	}
	if d.replayed {
		figures.replayed++
	}
}

func (c *duplicateChecker) report(s *sheet) {
	draft := c.groups.draft()
	for _, d := range c.doubts.All() {
		c.count(draft, d)
	}
	for g := range draft.all {
		f := g.figures
		s.add(g.where, &g.tally, verdict{
			severity: finding.Error,
			summary: sentences(
				fmt.Sprintf("%s %s stored, but the caller got a duplicate-key error: the reply to the first attempt did not "+
					"reach the client, which sent the same write again and collided with itself.", counted(g.count, "document"), verb(g.count, "was", "were")),
				when(f.otherMember > 0, "For %d the two attempts went to different members.", f.otherMember)),
			metrics: metrics{"other_member": float64(f.otherMember), "confirmed_by_replay": float64(f.replayed)},
		})
	}
}

func (c *duplicateChecker) gap() Gap {
	if c.Coverage.Recorded > 0 {
		return Gap{Reason: gapRecording.Reason, Remedy: gapRecording.Remedy}
	}
	return Gap{}
}
