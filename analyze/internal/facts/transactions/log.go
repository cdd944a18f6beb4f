package transactions

import (
	"slices"

	"github.com/mongosleuth/mongosleuth/decode/wire"
	"github.com/mongosleuth/mongosleuth/history"
)

func (s *Transactions) noticed(e history.Event) {
	if e.Notice.Kind != wire.TransactionAborted {
		return
	}
	at := e.Conn.Seen(e.At)
	if t := s.latest[e.Notice.Session]; t != nil && (t.Outcome == Open || t.Outcome == Vanished) {
		t.Outcome, t.Ended = Expired, at
		return
	}
	s.expiry = at
}

// infer makes a stand-in for the transaction behind a logged write that was retried again and again for a long time.
func (s *Transactions) infer(op *history.Op) {
	took, _ := op.Latency()
	if op.InTransaction() || op.Conn().Internal() {
		return
	}
	held := s.heldThroughout(op)
	if took < minWait {
		return
	}
	at := op.Replied()
	expired := s.expiry.Conn != nil && s.expiry.Conn.Server() == at.Conn.Server() && at.Time.Sub(s.expiry.Time).Abs() < prompt
	if !retried(op) && (!expired || !locked(op)) {
		return
	}
	if w, ok := s.Wait(op); ok && !w.For.Unseen {
		return
	}
	i := slices.IndexFunc(s.all, func(t *Transaction) bool { return t.Unseen && t.reaches(at.Conn) && t.explains(op) })
	if i >= 0 {
		if t := s.all[i]; op.Asked().Time.Before(t.since) {
			t.Began, t.since = op.Asked(), op.Asked().Time
		}
		return
	}
	if !held && !expired {
		return
	}
	t := &Transaction{Began: op.Asked(), Ended: at, Outcome: Over, Unseen: true, since: op.Asked().Time, active: at.Time}
	if expired {
		t.Outcome, t.Ended = Expired, s.expiry
	}
	t.use(op.Namespace())
	s.add(t)
}

// heldThroughout notes a logged write to one document. It reports whether the log shows no other getting through while it ran.
func (s *Transactions) heldThroughout(op *history.Op) bool {
	if op.NumStatements() != 1 || op.Outcome() != history.OK {
		return false
	}
	st := op.Statement(0)
	key := Key(&st)
	if key == 0 || st.Multi {
		return false
	}
	writes, _ := s.written.Get(key)
	wait := span{op.Asked().Time, op.Replied().Time}
	held := writes.silence(wait) > wait.length()-prompt
	writes.add(wait.to)
	s.written.Put(key, writes)
	return held
}

// explains reports whether a logged operation was let through when an Unseen transaction ended.
func (t *Transaction) explains(op *history.Op) bool {
	return op.Replied().Time.Sub(t.Ended.Time).Abs() < prompt && op.Asked().Time.Before(t.Ended.Time) &&
		(retried(op) && t.uses(op.Namespace()) || t.Outcome == Expired && (retried(op) || locked(op)))
}

// retried reports whether a log shows that the server tried a write many times.
func retried(op *history.Op) bool {
	const many = 25
	return op.Work() != nil && op.Work().WriteConflicts >= many
}

// locked reports whether a log shows that an operation spent most of its time waiting for a lock.
func locked(op *history.Op) bool { return op.Work() != nil && op.Work().LockWait > op.Split().Server/2 }
