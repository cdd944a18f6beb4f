package order

import (
	"time"

	"github.com/mongosleuth/mongosleuth/history"
	"github.com/mongosleuth/mongosleuth/internal/bsonx"
	"github.com/mongosleuth/mongosleuth/internal/mongo"
	"github.com/mongosleuth/mongosleuth/replay/outcome"
)

// alignment is where the requests stand to the end of a dump's oplog.
type alignment struct {
	// end is 0 without an oplog.
	end mongo.Stamp
	// before and after are set once a reply has shown a time on that side.
	before, after bool
}

// holds reports whether the dump is later than a reply. One without a time goes with those around it.
func (a *alignment) holds(reply bsonx.Doc, writes bool) bool {
	stamp := mongo.OperationTime(reply)
	if stamp == 0 {
		return a.before && !a.after
	}
	// A read at the last entry's own time saw just what the dump has.
	held := stamp < a.end || stamp == a.end && writes
	a.before, a.after = a.before || held, a.after || stamp > a.end
	return held
}

// align skips a request that ran before the dump ended. It reports whether it has queued steps that the request must follow.
func (s *Sequencer) align(d *draft) (queued bool) {
	a := &s.alignment
	if a.end == 0 || d.Deployment != 0 || d.refused || d.Skip == outcome.SeenTwice {
		return false
	}
	reply, txn := d.Op.Reply().Body, d.txn
	held := a.holds(reply, d.Writes())
	d.Aligned = a.before
	switch {
	case mongo.ChangeStreamOptions(d.Command, d.Body) != nil || d.Command == "killCursors":
		// A change stream is opened all the same, for the events that come later.
	case held && (txn == nil || !txn.started):
		if txn != nil {
			txn.withhold(d)
		}
		d.Skip = outcome.BeforeDump
		return false
	case txn != nil:
		return s.catchUp(d)
	case d.Writes() && !d.afterDump && d.straddles(a.end):
		d.OrderMatters = true // The dump has some of its documents from before it, and some from after.
	}
	if d.Op.Query().ChangeStream {
		if first := mongo.StampOf(bsonx.Path(d.Op.Batch().Documents, "0.clusterTime")); first != 0 && first <= a.end {
			d.suspect(outcome.OlderCursor)
		}
	}
	return false
}

// straddles reports whether a write to several documents, which ended after a moment, may have begun before it.
func (d *draft) straddles(moment mongo.Stamp) bool {
	return mongo.CountsOf(d.Command, d.Body, d.Recorded).Changed() > 1 && mongo.OperationTime(d.Recorded).Sub(moment) <= d.RecordedLatency+time.Second
}

// withhold takes a request of the transaction from before the end of the dump.
func (t *transaction) withhold(d *draft) {
	t.doubt, t.predatesDump = outcome.OlderCursor, true
	switch d.Class {
	case mongo.ClassWrite:
		t.withheld = append(t.withheld, d.Step)
	case mongo.ClassTransaction:
		t.withheld = nil
	}
}

// catchUp sends the earlier writes of a transaction that was still open when the dump ended. The dump lacks them.
func (s *Sequencer) catchUp(d *draft) (queued bool) {
	txn := d.txn
	for _, step := range txn.withheld {
		step.Hidden, step.Spare, step.After, step.Gap = true, true, s.finished, s.gap
		if step.StartsTransaction = step.Sent() && !txn.started; step.StartsTransaction {
			txn.started, txn.abort = true, new(step.Abort())
		}
		s.add(step)
	}
	if txn.predatesDump && !txn.started && d.Class == mongo.ClassTransaction {
		d.Skip = outcome.EmptyTransaction
	}
	queued, txn.withheld = len(txn.withheld) > 0, nil
	return queued
}

// unrequested takes a reply whose request the capture lacks.
func (s *Sequencer) unrequested(op *history.Op) {
	reply := op.Reply().Body
	result := bsonx.Get(reply, "n")
	if result.Type == bsonx.TypeMissing {
		result = bsonx.Path(reply, "lastErrorObject.n")
	}
	switch conn := op.Conn(); {
	case result.Type == bsonx.TypeMissing || bsonx.Has(reply, "cursor"): // It does not look like a write.
	case s.alignment.end != 0 && mongo.OperationTime(reply) != 0 && s.alignment.holds(reply, true):
	case !conn.Wire().MidStream || conn.Requests() > 0:
		s.gap = s.newGap(outcome.Gap)
	case bsonx.Truthy(result):
		s.add(Step{Kind: EarlierWrite, Skip: outcome.NoReply, Hidden: true, Reached: bsonx.Clamp(result)})
	}
}

// earlierTransaction is how many documents a transaction is taken to have written before the capture began.
const earlierTransaction = 8

// noteEarlierCommit takes a step that may commit writes which the capture lacks.
func (s *Sequencer) noteEarlierCommit(d *draft) {
	if d.Command == "commitTransaction" && d.RecordedOK && d.txn != nil && !d.txn.recorded.FromStart() && d.Skip != outcome.BeforeDump {
		s.add(Step{Kind: EarlierWrite, Skip: outcome.NoReply, Hidden: true, Reached: earlierTransaction})
	}
}
