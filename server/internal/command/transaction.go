package command

import (
	"github.com/mongosleuth/mongosleuth/internal/mongo"
	"github.com/mongosleuth/mongosleuth/server/internal/errs"
)

// txnState says what a session's latest txnNumber stands for.
type txnState uint8

const (
	retryableWrite txnState = iota
	txnOpen
	txnCommitted
	txnAborted
	// earlierWrite is a retryable write that was applied before a restart, and whose results are gone.
	earlierWrite
)

var endTransactionFields = schema{{"recoveryToken", object}, {"commitTimestamp", anything}}

func (c *call) inTransaction() bool { return c.session != nil && present(c.Autocommit) }

func (c *call) endsTransaction() bool {
	return c.command.Class == mongo.ClassTransaction
}

// joinTransaction starts or continues a transaction whose number is not too old.
func (c *call) joinTransaction(number int64) error {
	e, s := c.engine, c.session
	switch starts := present(c.StartTransaction); {
	case starts && c.endsTransaction():
		return errs.New(mongo.OperationNotSupportedInTransaction, "%s cannot start a transaction", c.name)
	case starts && number == s.number:
		return errs.New(mongo.ConflictingOperationInProgress, "Only servers in a sharded cluster can start a new transaction at the active transaction number")
	case starts:
		e.renumber(s, number)
		s.state, s.began, s.txn = txnOpen, e.now, e.store.Isolate(s.id.document(), number)
		s.pin = e.store.Pin(s.hold.end)
		e.transactions[s] = struct{}{}
	case number > s.number || s.state == retryableWrite || s.state == earlierWrite:
		return errs.New(mongo.NoSuchTransaction, "Given transaction number %d does not match any in-progress transactions. The active transaction number is %d", number, s.number)
	case s.state == txnAborted:
		return gone(s.shed, mongo.NoSuchTransaction, "Transaction with { txnNumber: %d } has been aborted.", number)
	case s.state == txnCommitted && c.name != "commitTransaction":
		return errs.New(mongo.TransactionCommitted, "Transaction with { txnNumber: %d } has been committed.", number)
	}
	if s.txn != nil {
		c.txn = s.txn
	}
	return nil
}

// renumber moves a session on to a higher txnNumber, which ends whatever had the last.
func (e *Engine) renumber(s *session, number int64) {
	e.abort(s)
	s.number, s.state, s.shed, s.outcomeBytes = number, retryableWrite, false, 0
	if s.hold == nil {
		s.hold = &hold{end: func() { e.shedSession(s) }}
	}
	if len(s.outcomes) > 1 {
		s.outcomes = nil // so that a large batch's memory is not kept
	}
	clear(s.outcomes)
}

// abort discards a session's transaction, if one is open.
func (e *Engine) abort(s *session) {
	if s.state == txnOpen {
		s.txn.Rollback()
		e.totals.aborted++
		e.closeTransaction(s, txnAborted)
	}
}

func (e *Engine) closeTransaction(s *session, state txnState) {
	s.pin.Release()
	s.state, s.txn, s.pin, s.outcomes = state, nil, nil, nil
	e.budget.free(s.hold)
	delete(e.transactions, s)
	for _, cur := range s.cursors {
		if cur.inTransaction {
			e.closeCursor(cur)
		}
	}
	e.set.wake()
}

func (c *call) commitTransaction() error {
	if !c.inTransaction() {
		return errs.New(mongo.CommandFailed, "commitTransaction must be run within a transaction")
	}
	if s := c.session; s.state == txnOpen {
		s.txn.Commit()
		c.engine.totals.committed++
		c.engine.closeTransaction(s, txnCommitted)
	}
	return nil
}

func (c *call) abortTransaction() error {
	if !c.inTransaction() {
		return errs.New(mongo.CommandFailed, "abortTransaction must be run within a transaction")
	}
	c.engine.abort(c.session)
	return nil
}
