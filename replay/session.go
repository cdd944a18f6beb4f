package replay

import (
	"slices"
	"time"

	"github.com/mongosleuth/mongosleuth/decode/wire"
	"github.com/mongosleuth/mongosleuth/internal/bsonx"
	"github.com/mongosleuth/mongosleuth/replay/outcome"
)

// transactionLifetime is how long MongoDB lets a transaction live by default.
// One that has been idle this long has been aborted by the recorded server.
const transactionLifetime = time.Minute

type sessionID [16]byte

func sessionIDOf(lsid bsonx.Doc) (id sessionID, ok bool) {
	_, data, ok := bsonx.Get(lsid, "id").BinaryOK()
	return id, ok && copy(id[:], data) == len(id)
}

// session is a recorded logical session.
type session struct {
	id  sessionID
	txn *transaction
	// lastWrite is the transaction number of its last retryable write.
	lastWrite int64
	chain
}

// transaction is a recorded multi-statement transaction.
type transaction struct {
	session *session
	number  int64
	conn    *wire.Conn
	site    *site
	// context is the fields that each of its commands must carry.
	context bsonx.Doc
	// first is its first statement, until that ends.
	first *op
	// subject is the collection of a selected statement, by which its commit is selected.
	subject namespace
	written []*collection
	used    time.Time
	// doubt is what would explain a difference in any of its statements.
	doubt outcome.Reason
	// lapse is the same for what befell it on the target. The ledger keeps it.
	lapse outcome.Reason
	// started is set once a statement is sent, and open until it is ended on the target.
	started, open bool

	// A pass keeps these: the statements that it has yet to send, and whether one is in flight.
	unstarted []*op
	busy      bool
}

func (t *transaction) wrote(collections []*collection) {
	for _, c := range collections {
		if !slices.Contains(t.written, c) {
			t.written = append(t.written, c)
		}
	}
}

// sessions follows the recorded sessions and their transactions.
type sessions struct {
	byID recent[sessionID, *session]
	// transactions holds those that are open, oldest first, and some that have ended since swept.
	transactions []*transaction
	swept        time.Time
}

func (s *sequencer) joinSession(o *op, h *header) {
	number, numbered := bsonx.Int(h.txnNumber)
	if !numbered && !s.live() {
		return
	}
	id, ok := sessionIDOf(h.lsid)
	if !ok {
		return
	}
	if o.session, ok = s.byID.get(id); !ok {
		o.session = &session{id: id, lastWrite: -1}
		s.byID.put(id, o.session)
	}
	txn := o.session.txn
	if txn != nil && numbered && number > txn.number {
		s.abandon(txn)
		o.session.txn, txn = nil, nil
	}
	o.retryable, o.txnNumber = numbered && !h.transaction, number
	if !numbered || !h.transaction {
		return
	}
	if txn == nil || txn.number != number {
		txn = &transaction{session: o.session, number: number, conn: o.conn.Conn, site: o.site, first: o}
		if !h.starts {
			txn.doubt = outcome.OlderCursor
		}
		o.session.txn = txn
	}
	o.txn, o.begins = txn, !h.starts
	txn.used = s.now
}

// beforeStatement prepares for an op in a transaction, once its recorded reply
// is known. It reports whether the op must now come last in the queue.
func (s *sequencer) beforeStatement(o *op) (moved bool) {
	txn := o.txn
	if txn == nil {
		return false
	}
	if txn.first == o {
		txn.first = nil
		if txn.doubt == outcome.None {
			txn.doubt = o.doubt
		}
	}
	o.suspect(txn.doubt)
	if !txn.started {
		txn.context = withContext(new(bsonx.Builder), o.request.Body)
	}
	switch {
	case !o.sent():
	case o.kind == kindEndTransaction && !txn.started && s.live():
		o.skip = outcome.EmptyTransaction
	case o.recordedCode() == codeNoSuchTransaction:
		// The recorded server had given the transaction up, so the target must too.
		moved = txn.open
		s.abandon(txn)
		o.begins = false
		return moved
	}
	o.begins = o.begins && !txn.started && o.kind != kindEndTransaction
	if o.sent() && !txn.started && o.kind != kindEndTransaction {
		txn.started, txn.open = true, true
		s.transactions = append(s.transactions, txn)
	}
	return false
}

// afterStatement ends a transaction on the target when it has ended in the recording.
func (s *sequencer) afterStatement(o *op) {
	txn := o.txn
	switch {
	case txn == nil:
	case o.kind == kindEndTransaction && o.sent():
		txn.open = false
	case o.kind == kindEndTransaction && o.refused && !o.labelled("TransientTransactionError"):
		// The client will try its commit again.
	case o.kind == kindEndTransaction || o.endedTransaction():
		s.abandon(txn)
	}
}

// endSessions abandons the transactions of the sessions that a request ends, if it ends any.
func (s *sequencer) endSessions(r *wire.Request) {
	if r.Command != "endSessions" && r.Command != "killSessions" {
		return
	}
	_, list := bsonx.First(r.Body)
	for _, lsid := range bsonx.Fields(bsonx.Nested(list)) {
		id, _ := sessionIDOf(bsonx.Nested(lsid))
		if session, ok := s.byID.get(id); ok && session.txn != nil {
			s.abandon(session.txn)
		}
	}
}

// expireTransactions abandons idle transactions, looking once in each second of the capture.
func (s *sequencer) expireTransactions() {
	if len(s.transactions) == 0 || s.now.Sub(s.swept) < time.Second {
		return
	}
	s.swept = s.now
	s.transactions = slices.DeleteFunc(s.transactions, func(txn *transaction) bool {
		if s.now.Sub(txn.used) > transactionLifetime {
			s.abandon(txn)
		}
		return !txn.open
	})
}

func (s *sequencer) abandonAll() {
	for _, txn := range s.transactions {
		s.abandon(txn)
	}
}

// abandon aborts a transaction that the recording will not end, so that it blocks no other write.
func (s *sequencer) abandon(txn *transaction) {
	if !txn.open {
		return
	}
	txn.open = false
	abort := txn.abort()
	s.queue.push(abort)
	s.hangUp(abort.conn)
}

// abort makes up an abortTransaction. It gets a connection of its own: the
// transaction's may be closed, or be the very one that is blocked.
func (t *transaction) abort() *op {
	x := &wire.Exchange{Conn: t.conn, Request: wire.Request{Command: "abortTransaction", DB: "admin"}}
	x.Request.Body = bsonx.WithPath(withContext(new(bsonx.Builder).Add("abortTransaction", bsonx.Int32(1)), t.context), "$db", bsonx.String("admin"))
	return &op{
		x: x, request: &x.Request, command: commands["abortTransaction"], conn: &connection{Conn: t.conn},
		site: t.site, session: t.session, txn: t, hidden: true, ended: true,
	}
}
