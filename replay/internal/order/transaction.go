package order

import (
	"cmp"
	"slices"

	"github.com/mongosleuth/mongosleuth/history"
	"github.com/mongosleuth/mongosleuth/internal/bsonx"
	"github.com/mongosleuth/mongosleuth/internal/mongo"
	"github.com/mongosleuth/mongosleuth/replay/outcome"
)

// session is what the target has been sent in a recorded session.
type session struct {
	// txn is its latest transaction. That is kept after its end, since a commit can be sent again.
	txn *transaction
	// lastWrite is the number of the last retryable write that a standalone target was sent.
	lastWrite int64
}

// transaction is what the target has been sent of a recorded transaction.
type transaction struct {
	recorded   *history.Transaction
	deployment *deployment
	// first is its first statement, until that ends.
	first *draft
	// subject is the collection of a selected statement, by which its commit is selected.
	subject mongo.Namespace
	written []*Collection
	// doubt is what would explain a difference in any of its statements.
	doubt outcome.Reason
	// raced is set if a write ran beside its first statement.
	raced bool
	// withheld holds its writes from before the end of the dump, which has them only if it has the commit.
	withheld     []Step
	predatesDump bool
	// started is set once a statement is sent.
	started bool
	// abort is the step that would end it on the target. It is nil unless the transaction is open there.
	abort *Step
	// ended is set if the history has ended it since its latest request began.
	ended bool
}

func (t *transaction) wrote(collections []*Collection) {
	for _, c := range collections {
		if !slices.Contains(t.written, c) {
			t.written = append(t.written, c)
		}
	}
}

func (s *Sequencer) session(recorded *history.Session) *session {
	return s.sessions.Ensure(recorded, func() *session { return &session{lastWrite: -1} })
}

func (s *Sequencer) joinTransaction(d *draft) {
	recorded := d.call.Transaction()
	if recorded == nil {
		return
	}
	session := s.session(d.Session)
	if session.txn == nil || session.txn.recorded != recorded {
		s.abort(session.txn)
		session.txn = &transaction{recorded: recorded, deployment: d.deployment, first: d}
		if !recorded.FromStart() {
			session.txn.doubt = outcome.OlderCursor
		}
	}
	d.Transaction, d.txn, session.txn.ended = recorded, session.txn, false
	d.StartsTransaction = !bsonx.Has(d.Body, "startTransaction")
	d.moveTo(d.txn.deployment)
}

// beforeStatement prepares for a request in a transaction, once its recorded reply
// is known. It reports whether it has queued an abort that the request must follow.
func (s *Sequencer) beforeStatement(d *draft) (aborted bool) {
	txn, ends := d.txn, d.Class == mongo.ClassTransaction
	if txn == nil {
		return false
	}
	if txn.first == d {
		txn.first, txn.doubt, txn.raced = nil, cmp.Or(txn.doubt, d.Doubt), d.Raced
	}
	d.suspect(txn.doubt)
	d.Raced = d.Raced || txn.raced
	d.StartsTransaction = d.StartsTransaction && !txn.started && !ends && d.Code != mongo.NoSuchTransaction
	switch {
	case !d.Sent():
	case ends && !txn.started && s.options.Remote():
		d.Skip = outcome.EmptyTransaction
	case d.Code == mongo.NoSuchTransaction:
		// The recorded server had given the transaction up, so the target must too.
		aborted = txn.abort != nil
		s.abort(txn)
	case !ends && !txn.started:
		abort := d.Abort()
		txn.started, txn.abort = true, &abort
	}
	return aborted
}

// afterStatement ends a transaction on the target when it has ended in the recording.
func (s *Sequencer) afterStatement(d *draft) {
	if s.options.Standalone && d.Retryable && d.Sent() {
		s.session(d.Session).lastWrite = d.call.TxnNumber()
	}
	switch txn, ends := d.txn, d.Class == mongo.ClassTransaction; {
	case txn == nil:
	case ends && d.Sent():
		txn.abort = nil
	case ends && d.refused && !d.labelled(mongo.TransientTransactionError):
		// The client will try its commit again.
	case ends || txn.ended || d.endedTransaction():
		s.abort(txn)
	}
}

func (s *Sequencer) transactionEnded(recorded *history.Transaction) {
	if session := s.sessions.Peek(recorded.Session()); session != nil && session.txn != nil && session.txn.recorded == recorded {
		session.txn.ended = true
		s.abort(session.txn)
	}
}

// abort ends a transaction that is still open on the target, so that it blocks no other write. txn may be nil.
func (s *Sequencer) abort(txn *transaction) {
	if txn != nil && txn.abort != nil {
		s.add(*txn.abort)
		txn.abort = nil
	}
}
