// Package duplicatekey is the rule duplicate-key-on-retry: a retried write collides with its own first attempt.
package duplicatekey

import (
	"fmt"

	"github.com/mongosleuth/mongosleuth/analyze/internal/facts/catalog"
	"github.com/mongosleuth/mongosleuth/analyze/internal/facts/coverage"
	"github.com/mongosleuth/mongosleuth/analyze/internal/rule"
	"github.com/mongosleuth/mongosleuth/decode/wire"
	"github.com/mongosleuth/mongosleuth/history"
	"github.com/mongosleuth/mongosleuth/internal/bounded"
	"github.com/mongosleuth/mongosleuth/internal/bsonx"
	"github.com/mongosleuth/mongosleuth/internal/mongo"
	"github.com/mongosleuth/mongosleuth/internal/words"
)

var (
	duplicateClose = rule.NewThreshold("close_seconds", 3, "how soon after a reply its connection must close for the reply to be in doubt. A later close counts if the retry comes this near to it, in a new session")
	duplicateRetry = rule.NewThreshold("retry_seconds", 120, "how long after an attempt the same write counts as its retry")
)

// Rule is duplicate-key-on-retry.
var Rule = &rule.Rule{
	Name: "duplicate-key-on-retry", Unit: "documents",
	Title: "A retried write collides with its own first attempt",
	Doc: "An insert or upsert gets E11000 because the same client sent the same content just before, and did not hear that it " +
		"was stored: there was no reply, the connection closed right after it, or it was an error, such as a timeout or a kill, that leaves the outcome open. " +
		"The attempts may be on any connections or members. The document is stored, yet the caller is told that it failed.",
	Silent: "Other content under the same key, as in lock contention; racing upserts; two writers with one id; a conflict with " +
		"a document stored earlier; one write seen on both sides of mongos; a write whose session shows that its reply arrived.",
	Fix: "Use retryable writes where they apply, and otherwise treat E11000 on a retry as success once the stored document proves " +
		"to be the same. Check what callers did about these errors: --evidence all lists every _id.",
	Thresholds: []*rule.Threshold{duplicateClose, duplicateRetry},
	Causes:     []rule.Cause{{Rule: "lost-reply", Key: rule.SameClient}},
	Requires:   rule.Facts{catalog.Fact, coverage.Fact},
	Start:      start,
}

func start(p *rule.Pass) rule.Checker {
	c := &checker{
		Pass: p, catalog: catalog.Fact.Of(p), coverage: coverage.Fact.Of(p), groups: rule.NewGroups[figures](p),
		latest:        rule.NewPerConn[write](p),
		owners:        bounded.NewLog[uint64, owner](maxOwners),
		doubts:        rule.NewTable[uint64, *doubt](p, maxDoubts),
		collisions:    bounded.New[uint64, *collision](maxDoubts / 10),
		byContent:     bounded.NewRecent[uint64, uint64](maxDoubts / 10),
		attempts:      rule.NewTable[wire.Position, *attempt](p, maxAttempts),
		suspects:      bounded.New[mongo.SessionID, *attempt](maxAttempts),
		endedSessions: bounded.NewRecent[mongo.SessionID, struct{}](maxAttempts),
	}
	rule.Settle(p, c.doubts, func(d *doubt) bool { return c.pastRetry(d.attempt) }, func(d *doubt) { c.count(c.groups, d) })
	c.attempts.Evicted = c.dismiss
	rule.On(p, rule.Ended, c.ended)
	rule.On(p, rule.Closing, c.closing)
	rule.On(p, rule.Tick, c.tick)
	rule.On(p, rule.Replayed, c.replayed)
	return c
}

const (
	// maxOwners is how many of the latest stored keys are remembered, to tell a genuine conflict.
	maxOwners = 50_000
	// maxDoubts is the size of MongoDB's largest batch.
	maxDoubts = 100_000
	// maxAttempts bounds the requests that those doubts belong to.
	maxAttempts = 5_000
)

// checker pairs doubts, which are writes whose outcome their client
// did not learn, with collisions. Either can come to light first.
type checker struct {
	*rule.Pass
	catalog  *catalog.Catalog
	coverage *coverage.Coverage
	groups   rule.Groups[figures]
	// latest holds each open connection's latest write, while nothing has followed it.
	latest *rule.PerConn[write]
	// owners has the zero owner for a key that was deleted.
	owners *bounded.Log[uint64, owner]
	// doubts and collisions are found by the content of their statement.
	doubts     *bounded.Table[uint64, *doubt]
	collisions *bounded.Table[uint64, *collision]
	// byContent leads from content without its _id to the latest doubt.
	byContent *bounded.Recent[uint64, uint64]
	attempts  *bounded.Table[wire.Position, *attempt]
	// suspects holds, by session, the attempts that are in doubt only because their connection closed after the reply.
	suspects      *bounded.Table[mongo.SessionID, *attempt]
	endedSessions *bounded.Recent[mongo.SessionID, struct{}]
	// serial numbers the writes.
	serial uint64
	buffer []byte
}

func (c *checker) ended(op *history.Op) {
	c.followSessions(op)
	if op.NumStatements() == 0 || op.InTransaction() || op.Conn().Internal() || op.Request().NoReply {
		return
	}
	w := c.latest.Of(op.Conn())
	c.serial++
	*w = write{attempt: attempt{serial: c.serial, at: op.Asked()}, replied: op.Reply().At.Time, requests: op.Conn().Requests(), statements: w.statements[:0]}
	for i, st := range op.Statements() {
		if st.Action == mongo.Insert || st.Upsert {
			c.statement(op, w, &st, i)
		} else if st.Action == mongo.Delete && st.ID.Type != bsonx.TypeMissing {
			c.owners.Put(c.ownerKey(st.Namespace, bsonx.Hash(st.ID)), owner{})
		}
	}
	if len(w.statements) == 0 {
		return
	}
	w.sessions = sessionsOf(op)
	w.fate = fateOf(op)
	w.told = w.fate != "" && !op.Unheard()
	w.avoidable = (!w.told || op.Code().Retriable()) && op.Retrying() == history.RetryOff
	if w.fate != "" {
		c.doubt(w)
	} else if !op.Ran() {
		w.statements = w.statements[:0]
	}
}

func (c *checker) statement(op *history.Op, w *write, st *mongo.Statement, position int) {
	result := op.Result(position)
	this := content{position: position, hash: bsonx.Mix(op.Fingerprint(position).Namespace, op.Fingerprint(position).Content)}
	if st.ID.Type != bsonx.TypeMissing {
		this.id = bsonx.Hash(st.ID)
	}
	switch {
	case result.Done && (st.Action == mongo.Insert || result.Inserted()):
		c.own(st, owner{this.hash, w.serial}, this.id)
	case result.Error != nil && mongo.ErrorOf(result.Error).Code == mongo.DuplicateKey && !op.Unheard():
		c.collide(op, st, this)
	}
	if result.Done || op.Ending() != wire.Answered || !op.Reply().OK && result.Error == nil {
		w.statements = append(w.statements, this)
	}
}

func (c *checker) pastRetry(a *attempt) bool { return c.Since(a.at.Time) > c.Duration(duplicateRetry) }

func (c *checker) tick(history.Event) {
	c.collisions.Expire(func(col *collision) bool { return c.Since(col.asked) > c.Duration(duplicateRetry) })
	c.attempts.Expire(c.pastRetry)
	c.suspects.Expire(c.pastRetry)
}

func (c *checker) count(into rule.Groups[figures], d *doubt) {
	col := d.proof
	if col == nil || d.heard || d.refused[d.position] {
		return
	}
	otherMember := d.at.Conn.Server() != col.at.Conn.Server()
	f := into.Add(rule.From(col.at.Conn).In(col.ns), col.at, func() rule.Note {
		return rule.Note{
			Text: fmt.Sprintf("E11000 for the same write as frame %d%s, which %s%s%s%s", d.at.Frame,
				words.When(otherMember, " on %s", d.at.Conn.Server().Name()), d.fate,
				words.When(d.repeats > 0, "; %s went unheard too", words.Counted(d.repeats, "more attempt")),
				words.When(d.replayed, "; replay shows that it stored the document"),
				words.When(col.skipped > 0, "; the error ended the batch before its last %s", words.Counted(int64(col.skipped), "write"))),
			Values: rule.Named(col.name, col.value), Related: []wire.Position{d.at.Position},
		}
	})
	if f.retry.Conn == nil || col.at.Time.Before(f.retry.Time) {
		f.attempt, f.retry = d.at, col.at
	}
	if otherMember {
		f.otherMember++
	}
	if d.replayed {
		f.replayed++
	}
	if d.told {
		f.told++
	}
	if d.avoidable {
		f.avoidable++
	}
}

func (c *checker) Report(s *rule.Sheet) {
	draft := c.groups.Draft()
	for _, d := range c.doubts.All() {
		c.count(draft, d)
	}
	for g := range draft.All {
		s.Add(g.Where, &g.Tally, explain(g))
	}
}

func (c *checker) Gap() rule.Gap {
	return c.coverage.RecordingGap()
}
