package schedule

import (
	"time"

	"github.com/mongosleuth/mongosleuth/internal/mongo"
	"github.com/mongosleuth/mongosleuth/replay/internal/order"
	"github.com/mongosleuth/mongosleuth/replay/internal/send"
	"github.com/mongosleuth/mongosleuth/replay/outcome"
)

// stallLimit is how long a step may run before open transactions are suspected of blocking it.
const stallLimit = time.Second

// transaction is the progress of a transaction that is open on the target, or that has statements to be sent.
type transaction struct {
	// waiting holds the statements that have yet to be launched, and busy is set while one is running.
	waiting []*task
	busy    bool
	// latest is the statement that was launched last. It is nil unless the transaction is open on the target.
	latest *order.Step
}

// expect notes a task that is a statement of a transaction.
func (s *Paced) expect(t *task) {
	if recorded := t.step.Transaction; recorded != nil && t.step.Sent() {
		txn := s.transactions[recorded]
		if txn == nil {
			txn = new(transaction)
			s.transactions[recorded] = txn
		}
		txn.waiting = append(txn.waiting, t)
	}
}

func (s *Paced) statementLaunched(t *task) {
	if txn := s.transactions[t.step.Transaction]; txn != nil {
		txn.waiting, txn.busy = txn.waiting[1:], true
		if t.step.Code != mongo.NoSuchTransaction {
			txn.latest = t.step
		}
	}
}

func (s *Paced) statementFinished(t *task, result *send.Result) {
	txn := s.transactions[t.step.Transaction]
	if txn == nil {
		return
	}
	txn.busy = false
	if t.step.Class == mongo.ClassTransaction && result.Reply != nil {
		txn.latest = nil
	}
	if txn.latest == nil && len(txn.waiting) == 0 {
		delete(s.transactions, t.step.Transaction)
	}
}

// unblock keeps a replay from hanging on itself. A write that just missed a transaction in the recording can
// run into it on the target. The write then waits for the commit, while the commit waits its turn behind
// the write. So once a step stalls, idle transactions go on out of turn, on spare connections.
func (s *Paced) unblock() {
	now := time.Now()
	if now.Before(s.nextCheck) {
		s.wakeAt(s.nextCheck)
		return
	}
	var stalled []*task
	for t := range s.running {
		if now.Sub(t.launched) > stallLimit+t.step.RecordedLatency && !t.step.Awaited() {
			stalled = append(stalled, t)
		}
	}
	s.wakeAt(now.Add(stallLimit / 4))
	if len(stalled) == 0 {
		s.nextCheck = now.Add(stallLimit / 4)
		return
	}
	for _, txn := range s.transactions {
		if txn.latest == nil || txn.busy || len(txn.waiting) == 0 || s.dueTime(txn.waiting[0]).After(now) {
			continue
		}
		for _, t := range stalled {
			t.overtaken = true
		}
		txn.waiting[0].outOfTurn = true
		s.launch(txn.waiting[0])
	}
}

// asPlayed returns the task's step, with the doubts that a change of order adds.
func (t *task) asPlayed() *order.Step {
	if !t.overtaken && !t.outOfTurn {
		return t.step
	}
	step := *t.step
	step.Doubt, step.OrderMatters = outcome.First(step.Doubt, outcome.Overtaken), step.OrderMatters || step.Writes()
	step.Loose = outcome.First(step.Loose, outcome.Overtaken)
	return &step
}
