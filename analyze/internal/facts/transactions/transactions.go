// Package transactions follows multi-statement transactions: how long they stay open and lie idle,
// how they end, how often they are tried, which documents they hold, and who waits for them.
//
// A write outside a transaction waits for a document that an open transaction has written.
// A write inside another transaction fails at once with WriteConflict.
package transactions

import (
	"slices"
	"time"

	"github.com/mongosleuth/mongosleuth/analyze/internal/rule"
	"github.com/mongosleuth/mongosleuth/decode/wire"
	"github.com/mongosleuth/mongosleuth/history"
	"github.com/mongosleuth/mongosleuth/internal/bounded"
	"github.com/mongosleuth/mongosleuth/internal/mongo"
)

// Fact is the transactions that are open, and the long ones that have just ended.
var Fact = &rule.Fact[*Transactions]{Name: "transactions", Start: start}

const (
	maxTransactions = 2_000
	// maxHolds bounds the documents of all transactions together, and maxHoldsEach those of one.
	maxHolds, maxHoldsEach = 20_000, 2_000
	maxNamespaces          = 16
	// Linger is how long after its end a transaction can still be found to have been waited for.
	Linger = 10 * time.Second
	// maxIdle is when a transaction whose end was not seen is given up. A server's default limit is a minute.
	maxIdle = time.Hour
)

// Transactions is the state of [Fact].
type Transactions struct {
	pass *rule.Pass
	// all is in the order of their first sightings. latest has the last of each session among them.
	all    []*Transaction
	latest map[mongo.SessionID]*Transaction
	// holds counts the documents that they hold, and holders the holds on each.
	holds   int
	holders map[document]int
	// wants is room for the documents of one operation.
	wants []want
	// retries has the sessions whose last transaction failed on a write conflict.
	retries *bounded.Recent[mongo.SessionID, retry]
	// served is kept up only while there are transactions.
	served *bounded.Recent[*history.Server, progress]
	// expiry is the latest that a log showed of a transaction which is not among all.
	expiry history.Sighting
	// written has the times at which a log shows a document being written, by its [Key].
	written    *bounded.Recent[uint64, pace]
	overflowed bool
}

type retry struct {
	attempts    int
	first, last time.Time
}

func start(p *rule.Pass) *Transactions {
	s := &Transactions{
		pass: p, latest: map[mongo.SessionID]*Transaction{}, holders: map[document]int{},
		retries: bounded.NewRecent[mongo.SessionID, retry](maxTransactions),
		written: bounded.NewRecent[uint64, pace](maxTransactions),
		served:  bounded.NewRecent[*history.Server, progress](history.MaxServers),
	}
	rule.On(p, rule.Began, s.began)
	rule.On(p, rule.Ended, s.ended)
	rule.On(p, rule.Noticed, s.noticed)
	rule.On(p, rule.Tick, s.tick)
	return s
}

// Overflowed reports whether more transactions were open than could be followed.
func (s *Transactions) Overflowed() bool { return s.overflowed }

// Any reports whether a transaction is open, or a long one has just ended.
func (s *Transactions) Any() bool { return len(s.all) > 0 }

// Of returns the transaction that a call belongs to, or nil. One that has ended is known until the next second.
func (s *Transactions) Of(call *history.Call) *Transaction {
	if call.Transaction() == nil {
		return nil
	}
	t := s.latest[call.Session().ID()]
	if t == nil || t.number != call.TxnNumber() {
		return nil
	}
	return t
}

func (s *Transactions) began(call *history.Call) {
	if len(s.all) == 0 && !call.InTransaction() || call.Conn().Logged() || call.Conn().Internal() {
		return
	}
	at := call.Asked()
	if call.Command().Has(mongo.EndsSessions) {
		s.endSessions(call)
	}
	if last := s.latest[call.Session().ID()]; last != nil && call.TxnNumber() > last.number {
		s.end(last, Aborted, at)
	}
	if call.Transaction() == nil {
		s.queue(call)
		return
	}
	t := s.Of(call)
	if t == nil {
		t = s.open(call)
	}
	if t == nil || t.Outcome != Open {
		return
	}
	if t.asked.IsZero() {
		t.idle, t.asked = max(t.idle, at.Time.Sub(t.active)), at.Time
	}
	t.active, t.conn, t.reading = at.Time, at.Conn, !call.Command().Has(mongo.HasStatements)
	if call.Command().Class != mongo.ClassTransaction {
		t.use(call.Namespace())
	} else if t.closing.IsZero() {
		t.closing = at.Time
	}
}

func (s *Transactions) open(call *history.Call) *Transaction {
	if call.Transaction().State() != history.Open {
		return nil
	}
	at := call.Asked()
	t := &Transaction{
		Began: at, Attempt: 1, FirstTried: at.Time,
		session: call.Session().ID(), uuid: sessionUUID(call.Request().Body), number: call.TxnNumber(), since: at.Time,
	}
	if !call.Transaction().FromStart() && s.pass.Since(s.pass.Start()) < 2*defaultLifetime {
		t.Older, t.since = true, s.pass.Start()
	}
	t.active = t.since
	if before, ok := s.retries.Get(t.session); ok && at.Time.Sub(before.last) < Linger {
		t.Attempt, t.FirstTried = before.attempts+1, before.first
	}
	s.retries.Delete(t.session)
	if !s.add(t) {
		return nil
	}
	s.latest[t.session] = t
	return t
}

// add keeps the older transactions when there is no room, since those are the ones that others wait for.
func (s *Transactions) add(t *Transaction) bool {
	if len(s.all) == maxTransactions {
		s.forget(0)
	}
	if len(s.all) == maxTransactions {
		s.overflowed = true
		return false
	}
	t.set, s.all = s, append(s.all, t)
	return true
}

func (s *Transactions) ended(op *history.Op) {
	if op.Conn().Logged() {
		s.infer(op)
	}
	if len(s.all) == 0 || op.Conn().Logged() || op.Conn().Internal() {
		return
	}
	if t := s.Of(op.Call); t != nil && t.Outcome == Open {
		s.follow(t, op)
	}
	s.witness(op)
	if took, ok := op.Latency(); ok && took < minWait && op.Ran() {
		p, _ := s.served.Get(op.Conn().Server())
		p.all.add(op.Asked().Time)
		if op.Command().Has(mongo.HasStatements) {
			p.writes.add(op.Asked().Time)
		}
		s.served.Put(op.Conn().Server(), p)
	}
}

func (s *Transactions) follow(t *Transaction, op *history.Op) {
	if op.Ending() != wire.Answered {
		return
	}
	at := op.Replied()
	if stalled := s.stall(t); stalled.length() >= longEnough {
		t.stalled = stalled
	}
	t.active, t.asked = at.Time, time.Time{}
	switch name := op.Command().Name; {
	case op.Code() == mongo.NoSuchTransaction:
		s.end(t, Vanished, at)
	case op.Code() == mongo.Unauthorized && op.Command().Class == mongo.ClassTransaction:
		t.closing = time.Time{} // The server has refused to end it.
	case name == "abortTransaction":
		s.end(t, Aborted, at)
	case name == "commitTransaction" && op.Reply().OK:
		s.end(t, Committed, at)
	case op.Reply().Failed():
		s.end(t, Failed, at)
		if op.Code() == mongo.WriteConflict {
			s.retries.Put(t.session, retry{t.Attempt, t.FirstTried, at.Time})
		}
	case op.NumStatements() > 0 && wrote(op):
		s.take(t, op)
	}
}

func (s *Transactions) take(t *Transaction, op *history.Op) {
	var room [4]target
	for _, st := range op.Statements() {
		t.use(st.Namespace)
		for _, each := range appendTargets(room[:0], &st) {
			if s.holds == maxHolds || len(t.holds.all) == maxHoldsEach {
				t.holdsMore = true
				return
			}
			if each.id == 0 && op.Command().Name == "findAndModify" {
				each.id = foundID(op)
			}
			s.hold(t, hold{each, op.Asked().Time})
		}
	}
}

func (s *Transactions) endSessions(call *history.Call) {
	outcome := Aborted
	if call.Command().Name == "killSessions" {
		outcome = Vanished
	}
	for id := range mongo.EndedSessions(call.Request().Body) {
		if t := s.latest[id]; t != nil {
			s.end(t, outcome, call.Asked())
		}
	}
}

func (s *Transactions) end(t *Transaction, outcome Outcome, at history.Sighting) {
	if t.Outcome == Open {
		t.Outcome, t.Ended = outcome, at
	}
}

func (s *Transactions) tick(history.Event) {
	for _, t := range s.all {
		if s.pass.Since(t.active) > maxIdle {
			s.end(t, Over, history.Sighting{Position: wire.Position{Time: s.pass.Now()}, Conn: t.Began.Conn})
		}
	}
	s.forget(Linger)
}

// forget drops the transactions that have ended, but keeps those that anybody can have waited for until they have lingered.
func (s *Transactions) forget(linger time.Duration) {
	s.all = slices.DeleteFunc(s.all, func(t *Transaction) bool {
		if t.Outcome == Open || (t.Duration() >= longEnough || t.lasting) && s.pass.Since(t.Ended.Time) < linger {
			return false
		}
		if s.latest[t.session] == t {
			delete(s.latest, t.session)
		}
		s.release(t)
		return true
	})
}
