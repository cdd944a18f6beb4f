package command

import (
	"bytes"

	"github.com/mongosleuth/mongosleuth/internal/bsonx"
	"github.com/mongosleuth/mongosleuth/internal/dump/journal"
	"github.com/mongosleuth/mongosleuth/internal/mongo"
	"github.com/mongosleuth/mongosleuth/server/internal/errs"
)

// outcome is what one statement of a write did. Its values are parts of stored documents.
type outcome struct {
	// n counts the documents inserted, matched, upserted or deleted.
	n, modified int
	upserted    bsonx.Value
	// before and after are the last document that was matched, and what became of it.
	before, after bsonx.Doc
	// wrote is false where nothing changed.
	wrote bool
}

// What the smallest table of outcomes takes, and each outcome in a larger one.
const outcomesBytes, outcomeBytes = 1024, 224

func (o *outcome) bytes() int64 {
	return int64(outcomeBytes + len(o.upserted.Data) + cap(o.before) + cap(o.after))
}

func (c *call) isRetryableWrite() bool { return present(c.TxnNumber) && !present(c.Autocommit) }

// joinRetryableWrite starts or repeats a retryable write whose number is not too old.
func (c *call) joinRetryableWrite(number int64) error {
	switch s := c.session; {
	case number > s.number:
		c.engine.renumber(s, number)
	case s.state == earlierWrite:
		return errs.New(mongo.IncompleteTransactionHistory, "The retryable write with txnNumber %d was applied before the server restarted, and its result was not kept", number)
	case s.state != retryableWrite:
		return errs.New(mongo.IncompleteTransactionHistory, "Cannot retry a retryable write that has been converted into a transaction")
	case s.shed:
		return gone(true, mongo.IncompleteTransactionHistory, "Incomplete history detected for the retryable write with txnNumber %d", number)
	}
	return nil
}

// once runs a statement, unless an earlier request with the same txnNumber
// has, in which case its outcome is given again.
func (c *call) once(index int, run func() (outcome, error)) (outcome, error) {
	if !c.isRetryableWrite() {
		return run()
	}
	id, s := c.statementID(index), c.session
	if earlier, found := s.outcomes[id]; found {
		c.retried = append(c.retried, id)
		return earlier, nil
	}
	result, err := run()
	if err != nil || !result.wrote {
		return result, err
	}
	kept := result
	kept.upserted.Data = bytes.Clone(kept.upserted.Data)
	// Only findAndModify replies with a document, and needs to know whether there was one before.
	switch {
	case !c.fields.has("remove") && !c.fields.has("update"):
		kept.before, kept.after = nil, nil
	case !c.fields.bool("new"):
		kept.after = nil
	case kept.before != nil:
		kept.before = bsonx.Empty
	}
	s.remember(id, kept)
	c.remembered = append(c.remembered, id)
	return result, nil
}

func (s *session) remember(id int32, done outcome) {
	if s.outcomes == nil {
		s.outcomes = map[int32]outcome{}
	}
	s.forget(id)
	s.outcomes[id], s.outcomeBytes = done, s.outcomeBytes+done.bytes()
}

// forget takes back the outcome of a statement that has been undone.
func (s *session) forget(id int32) {
	if undone, found := s.outcomes[id]; found {
		s.outcomeBytes -= undone.bytes()
		delete(s.outcomes, id)
	}
}

func (e *Engine) dropOutcomes(s *session) {
	if s.outcomes, s.outcomeBytes = nil, 0; s.hold != nil {
		e.budget.free(s.hold)
	}
}

// statementID is the statement's index, unless mongos has split the batch and numbered it.
func (c *call) statementID(index int) int32 {
	if ids := c.fields.doc("stmtIds"); ids != nil && c.statementIDs == nil {
		c.statementIDs = bsonx.Values(ids)
	}
	if index < len(c.statementIDs) {
		return int32(bsonx.Clamp(c.statementIDs[index]))
	}
	return int32(c.fields.int("stmtId")) + int32(index)
}

func (c *call) addRetried() {
	if len(c.retried) == 0 {
		return
	}
	var ids bsonx.Builder
	for _, id := range c.retried {
		ids.Push(bsonx.Int32(id))
	}
	c.add("retriedStmtIds", ids.Array())
}

// hasWritten reports whether the session's latest txnNumber stands for a write that was applied.
func (s *session) hasWritten() bool {
	return s.state == txnCommitted || s.state == earlierWrite || s.state == retryableWrite && (s.shed || len(s.outcomes) > 0)
}

func (s *session) latestWrite() *journal.Session {
	return &journal.Session{ID: s.id[:], Number: s.number, Transaction: s.state == txnOpen || s.state == txnCommitted}
}

// followSession takes over a write that another member or process has applied. It knows no limit, since a retry must never be applied again.
func (e *Engine) followSession(by *journal.Session, outcomes map[int32]outcome) *session {
	s := e.sessions[sessionID(by.ID)]
	if s == nil {
		s = &session{id: sessionID(by.ID), number: -1}
		e.sessions[s.id] = s
	}
	if s.lastUse = e.now; !s.stateful {
		s.stateful = true
		e.stateful++
	}
	if s.number != by.Number || s.state != retryableWrite {
		e.renumber(s, by.Number)
	}
	if by.Transaction {
		s.state = txnCommitted
	}
	for id, done := range outcomes {
		s.remember(id, done)
	}
	e.budget.use(s.hold, s.bytes())
	return s
}

// copySession takes over all that another member knows of a session that has written.
func (e *Engine) copySession(theirs *session) {
	s := e.followSession(theirs.latestWrite(), theirs.outcomes)
	s.state, s.shed, s.lastUse = theirs.state, theirs.shed, theirs.lastUse
}
