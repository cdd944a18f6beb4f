package transactions

import (
	"slices"

	"github.com/mongosleuth/mongosleuth/decode/wire"
	"github.com/mongosleuth/mongosleuth/history"
	"github.com/mongosleuth/mongosleuth/internal/mongo"
)

// Retried is the fewest write conflicts in a logged write that chance does not explain.
const Retried = 3

// insistent is about as many write conflicts as the server's retries make in 100 ms.
const insistent = 25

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

// infer makes a stand-in for the transaction behind a logged operation that waited, or extends one.
func (s *Transactions) infer(op *history.Op) {
	if op.InTransaction() || op.Conn().Internal() || op.Work() == nil {
		return
	}
	asked, at, held := op.Asked(), op.Replied(), s.heldThroughout(op)
	if op.Split().Server < minWait || conflicts(op) < Retried && !locked(op) {
		return
	}
	if w, ok := s.Wait(op); ok && !w.For.Unseen {
		return
	}
	timedOut := held && op.Code() == mongo.MaxTimeMSExpired
	for _, t := range slices.Backward(s.all) {
		if !t.Unseen || !t.reaches(at.Conn) {
			continue
		}
		// So far its waiters have only timed out, so it may be open still.
		if t.lasting && held && t.uses(op.Namespace()) && asked.Time.Sub(t.Ended.Time) < longEnough {
			t.Ended, t.active, t.lasting = at, at.Time, timedOut
		}
		if t.explains(op) {
			if asked.Time.Before(t.since) {
				t.Began, t.since = asked, asked.Time
			}
			return
		}
	}
	t := &Transaction{Began: asked, Ended: at, Outcome: Over, Unseen: true, since: asked.Time, active: at.Time, lasting: timedOut}
	switch e := s.expiry; {
	case e.Conn != nil && e.Conn.Server() == at.Conn.Server() && asked.Time.Before(e.Time) && at.Time.Sub(e.Time) < draining:
		t.Outcome, t.Ended, t.lasting = Expired, e, false
	case !timedOut && (!held || conflicts(op) < insistent):
		return
	}
	t.use(op.Namespace())
	s.add(t)
}

// heldThroughout notes a logged write to one document. It reports whether the log shows no other getting through while it ran.
func (s *Transactions) heldThroughout(op *history.Op) bool {
	if op.NumStatements() != 1 {
		return false
	}
	st := op.Statement(0)
	key := Key(&st)
	if key == 0 || st.Multi {
		return false
	}
	writes, _ := s.written.Get(key)
	wait := span{op.Asked().Time, op.Replied().Time}
	held := writes.silence(wait) > wait.length()*3/4
	if op.Outcome() == history.OK {
		writes.add(wait.to)
		s.written.Put(key, writes)
	}
	return held
}

// explains reports whether a logged operation waited until an Unseen transaction ended.
func (t *Transaction) explains(op *history.Op) bool {
	after := op.Replied().Time.Sub(t.Ended.Time)
	if after < -prompt || after > draining || !op.Asked().Time.Before(t.Ended.Time) {
		return false
	}
	return conflicts(op) >= Retried && t.uses(op.Namespace()) || t.Outcome == Expired && locked(op)
}

func conflicts(op *history.Op) int64 {
	if op.Work() == nil {
		return 0
	}
	return op.Work().WriteConflicts
}

// locked reports whether a log shows that an operation spent most of its time waiting for a lock.
func locked(op *history.Op) bool { return op.Work() != nil && op.Work().LockWait > op.Split().Server/2 }
