package history

import (
	"time"

	"github.com/mongosleuth/mongosleuth/decode/wire"
	"github.com/mongosleuth/mongosleuth/internal/mongo"
)

// transactionLifetime is how long MongoDB lets a transaction live by default.
const transactionLifetime = time.Minute

// Session is a logical session, which can span connections and servers.
type Session struct {
	id    mongo.SessionID
	ended bool
	// server is where an application last used it.
	server *Server
	// kin and host are those of the connection that last used it.
	kin  *kin
	host *host
	// transaction is its latest, open or not, since a commit can be sent again.
	transaction *Transaction
}

// ID is 0 for a nil session.
func (s *Session) ID() mongo.SessionID {
	if s == nil {
		return 0
	}
	return s.id
}

// Transaction is a multi-statement transaction. It keeps no message in memory.
type Transaction struct {
	session   *Session
	number    int64
	fromStart bool

	lastUsed time.Time
	state    TransactionState
}

// TransactionState says whether a transaction is open, or how it ended.
type TransactionState uint8

// The states.
const (
	Open TransactionState = iota
	Committed
	// Aborted is by its client, or by the server with an error that says so.
	Aborted
	// Abandoned is a transaction whose end was not seen. Its session has
	// moved on or ended, or it lay idle for longer than a server allows.
	Abandoned
)

// Session is the session that the transaction runs in.
func (t *Transaction) Session() *Session { return t.session }

// FromStart reports whether the input shows the request that began the transaction.
func (t *Transaction) FromStart() bool { return t.fromStart }

// State is its state so far.
func (t *Transaction) State() TransactionState { return t.state }

func (h *History) joinSession(call *Call) {
	id := call.Request().Context.Session
	if id == 0 {
		return
	}
	session := h.sessions.Ensure(id, func() *Session { return &Session{id: id} })
	call.session = session
	// A log lags behind the traffic, and a mongos passes its client's session on to the shards.
	if call.conn.Logged() || call.conn.internal {
		return
	}
	h.joinBySession(session.server, call.conn.server)
	session.server = call.conn.server
	if call.Request().Context.Numbered {
		h.joinTransaction(call)
	}
}

func (h *History) joinTransaction(call *Call) {
	session := call.session
	txn := session.transaction
	if txn != nil && call.TxnNumber() > txn.number {
		h.endTransaction(txn, Abandoned)
		session.transaction, txn = nil, nil
	}
	if !call.InTransaction() {
		return
	}
	if txn == nil || txn.number != call.TxnNumber() {
		txn = &Transaction{session: session, number: call.TxnNumber(), fromStart: call.Request().Context.StartsTransaction}
		session.transaction = txn
		h.transactions.Put(txn, txn)
	}
	h.transactions.Get(txn) // This keeps the table in order of last use.
	txn.lastUsed, call.transaction = h.now, txn
}

// followTransaction ends a transaction once a reply proves that it is over.
func (h *History) followTransaction(op *Op) {
	if op.transaction == nil || op.Ending() != wire.Answered {
		return
	}
	switch reply := op.Reply(); {
	case reply.OK && op.command.Name == "commitTransaction":
		h.endTransaction(op.transaction, Committed)
	case reply.OK && op.command.Name == "abortTransaction",
		reply.Failed() && (op.Code() == mongo.NoSuchTransaction || mongo.HasLabel(reply.Body, mongo.TransientTransactionError)):
		h.endTransaction(op.transaction, Aborted)
	}
}

func (h *History) endSessions(call *Call) {
	for id := range mongo.EndedSessions(call.Request().Body) {
		session := h.sessions.Peek(id)
		if session == nil {
			continue
		}
		session.ended = true
		h.sessions.Delete(id)
		if session.transaction != nil {
			h.endTransaction(session.transaction, Abandoned)
		}
	}
}

func (h *History) expireTransactions() {
	h.transactions.Expire(func(txn *Transaction) bool {
		if h.now.Sub(txn.lastUsed) > transactionLifetime {
			h.endTransaction(txn, Abandoned)
		}
		return txn.state != Open
	})
}

func (h *History) endTransaction(txn *Transaction, state TransactionState) {
	if txn.state == Open {
		txn.state = state
		h.transactions.Delete(txn)
		h.emit(Event{Kind: TransactionEnded, Transaction: txn})
	}
}
