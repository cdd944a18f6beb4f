package transactions

import (
	"slices"
	"time"

	"github.com/mongosleuth/mongosleuth/analyze/internal/rule"
	"github.com/mongosleuth/mongosleuth/decode/wire"
	"github.com/mongosleuth/mongosleuth/history"
	"github.com/mongosleuth/mongosleuth/internal/bsonx"
	"github.com/mongosleuth/mongosleuth/internal/mongo"
)

const (
	// minWait is the least time that counts as waiting.
	minWait = 200 * time.Millisecond
	// longEnough is how long a transaction must be open to be called a blocker.
	longEnough = time.Second
	// prompt is the time within which a waiter finishes once it is let through. The server retries it every 100 ms.
	prompt = 500 * time.Millisecond
	// draining is how long a busy server may take to let all waiters through.
	draining = 2 * time.Second
	// defaultLifetime is the default of transactionLifetimeLimitSeconds. A server takes up to half as long again to act on it.
	defaultLifetime = time.Minute
)

// Wait is an operation that a transaction held up, or made fail.
type Wait struct {
	For  *Transaction
	Took time.Duration
	// Statement is the position of the statement whose document the transaction holds. It is -1 for
	// an operation that is the transaction's Queued command, or waits behind that.
	Statement int
	// Inferred is set if only the timing shows that it is the same document.
	Inferred bool
}

// Blocker returns the transaction that an ended operation waited for, or failed because of.
// It is nil if there is none that had been open for a second.
func (s *Transactions) Blocker(op *history.Op) *Transaction {
	w, ok := s.Wait(op)
	if !ok || w.For.Duration() < longEnough {
		return nil
	}
	return w.For
}

// Wait is [Transactions.Blocker] with more detail, and for a transaction of any age.
// An operation without a reply has waited until now.
func (s *Transactions) Wait(op *history.Op) (Wait, bool) {
	if len(s.all) == 0 || !op.Requested() || op.Ending() == wire.NotAsked || op.Awaited() || op.Conn().Internal() {
		return Wait{}, false
	}
	w := waiter{Op: op, span: span{op.Asked().Time, s.pass.Now()}}
	w.took = w.length()
	if op.Ending() == wire.Answered {
		w.to, w.took = op.Replied().Time, op.Split().Server
	}
	refused := op.Code() == mongo.WriteConflict || op.Code() == mongo.LockTimeout
	if op.InTransaction() != refused || w.took < minWait && !refused && op.Code() != mongo.MaxTimeMSExpired {
		return Wait{}, false
	}
	if refused {
		w.took = 0
	}
	w.wants = s.wantsOf(op)
	var best Wait
	for _, t := range s.all {
		if !t.mayDelay(&w) || t.Duration() < minWait || refused && t.Duration() < longEnough || !t.reaches(op.Conn()) {
			continue
		}
		wait, ok := s.waitFor(t, &w)
		if ok && !wait.Inferred {
			return wait, true
		}
		if ok && best.For == nil {
			best = wait
		}
	}
	return best, best.For != nil
}

type waiter struct {
	*history.Op
	span
	took  time.Duration
	wants []want
}

// mayDelay is a quick test that most of many transactions fail.
func (t *Transaction) mayDelay(w *waiter) bool {
	if t.Unseen || t.Queued != nil || len(w.wants) > 1 {
		return true
	}
	_, like, _ := t.holding(w.wants, w.from)
	return like != different
}

// succeeded reports whether the operation got through.
func (w *waiter) succeeded() bool {
	return w.Ending() == wire.Answered && (w.Reply().OK && !w.Code().Circumstantial() || w.Code() == mongo.DuplicateKey)
}

func (s *Transactions) waitFor(t *Transaction, w *waiter) (Wait, bool) {
	wait := Wait{For: t, Took: w.took, Statement: -1}
	if t.Unseen {
		wait.Statement, wait.Inferred = w.NumStatements()-1, true
		return wait, t.explains(w.Op)
	}
	if t == s.Of(w.Call) || !s.accountsFor(t, w.span) {
		return wait, false
	}
	if t.queues(w) {
		return wait, true
	}
	var like likeness
	var named bool
	wait.Statement, like, named = t.holding(w.wants, w.from)
	wait.Inferred = like == possible
	released := t.released()
	switch {
	case like == different:
		return wait, false
	case !released.IsZero() && w.to.After(released.Add(-prompt)) && like > possible:
		return wait, true
	case !released.IsZero() && w.to.After(released):
		return wait, w.took >= longEnough && w.to.Sub(t.until()) < prompt
	case w.succeeded():
		return wait, false
	}
	return wait, like > possible || named && w.took >= longEnough && t.MostlyIdle() && t.Duration() < 2*defaultLifetime && s.writesOn(t, w.from)
}

// reaches reports whether work on a connection can meet the transaction. Members of a set do not share their transactions.
func (t *Transaction) reaches(conn *history.Conn) bool {
	own, other := t.Began.Conn.Server(), conn.Server()
	return own == other || own.Deployment() == other.Deployment() && (own.ReplicaSet() == "" || conn.Logged() && !t.Unseen)
}

// accountsFor reports whether a transaction was open, and not itself held up, from the start of a wait and for most of it.
func (s *Transactions) accountsFor(t *Transaction, wait span) bool {
	open := span{t.since, t.released()}
	if open.to.IsZero() {
		open.to = s.pass.Now()
	}
	if wait.from.Before(open.from) || !wait.from.Before(open.to) {
		return false
	}
	open = open.within(wait)
	wait.to = rule.Later(open.to, wait.to.Add(-draining))
	return open.length()-t.stalled.within(open).length()-s.stall(t).within(open).length() >= wait.length()/2
}

// stall is the time for which the transaction's request has been unanswered, unless the server has gone on serving others.
func (s *Transactions) stall(t *Transaction) span {
	if t.asked.IsZero() {
		return span{}
	}
	unanswered := span{t.asked, t.until()}
	served, _ := s.served.Get(t.Began.Conn.Server())
	pace := served.writes
	if t.reading {
		pace = served.all
	}
	if pace.silence(unanswered) < unanswered.length()/2 {
		return span{}
	}
	return unanswered
}

// writesOn reports whether the transaction's server has promptly answered a write that was sent after a time.
func (s *Transactions) writesOn(t *Transaction, after time.Time) bool {
	served, _ := s.served.Get(t.Began.Conn.Server())
	return served.writes.latest.After(after)
}

// witness finds the transactions that must have ended, since an operation got what they held.
func (s *Transactions) witness(op *history.Op) {
	_, alone := exclusive(op.Call)
	var changed []want
	if !alone {
		if changed = s.changedBy(op); !slices.ContainsFunc(changed, s.mayHold) {
			return
		}
	}
	own := s.Of(op.Call)
	for _, t := range s.all {
		queued := t.Queued != nil && t.Queued.At == op.Asked()
		if queued {
			t.Queued.ended = s.pass.Now()
		}
		if t.Outcome != Open || !t.closing.IsZero() || t == own {
			continue
		}
		_, like, _ := t.holding(changed, op.Request().At.Time)
		through := like == same && wrote(op) || queued && op.Ran() && op.Split().Server >= longEnough
		if through && t.Duration() >= longEnough && t.reaches(op.Conn()) {
			s.end(t, Vanished, op.Replied())
		}
	}
}

// changedBy returns the documents of a single write that got through.
// A filter without an _id may have matched another document than it seems to, unless it had to wait.
func (s *Transactions) changedBy(op *history.Op) []want {
	if op.NumStatements() != 1 || op.Outcome() != history.OK || op.Statement(0).ID.Type == bsonx.TypeMissing && op.Split().Server < longEnough {
		return nil
	}
	return s.wantsOf(op)
}
