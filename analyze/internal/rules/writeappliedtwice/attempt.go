package writeappliedtwice

import (
	"time"

	"github.com/mongosleuth/mongosleuth/analyze/internal/facts/documents"
	"github.com/mongosleuth/mongosleuth/decode/wire"
	"github.com/mongosleuth/mongosleuth/history"
	"github.com/mongosleuth/mongosleuth/internal/bsonx"
	"github.com/mongosleuth/mongosleuth/internal/mongo"
)

// fate is what became of an attempt on the server.
type fate uint8

const (
	unknown fate = iota
	notApplied
	// answered is an attempt whose reply shows it applied, and inferred one that a later read shows applied.
	answered
	inferred
)

// reason is why a client took an attempt to have failed.
type reason uint8

const (
	heard reason = iota
	clientLeft
	serverLeft
	replyLost
	failed
)

// attempt is one sending of a statement.
type attempt struct {
	at history.Sighting
	// over is when the client had its answer or gave up, in Unix nanoseconds.
	over int64
	// retry is the same for a retryable write and its driver's retry, and 0 for any other write.
	retry uint64
	// document is the one that was written, where that is known.
	document documents.Key
	fate     fate
	gaveUp   reason
	// turnedAway is set if the server refused it for reasons that make a client try again.
	turnedAway bool
	// unreplicated is set if its reply had a write concern error, so that a failover may have undone it.
	unreplicated bool
	// staged is set if a rehearsal accounts for it.
	staged bool
}

func (a *attempt) applied() bool { return a.fate >= answered }

func (a *attempt) retriedBy(other *attempt) bool { return a.retry != 0 && a.retry == other.retry }

// since is the time from the end of an earlier attempt to the start of this one.
func (a *attempt) since(earlier *attempt) time.Duration {
	return time.Duration(a.at.Time.UnixNano() - earlier.over)
}

// attemptOf describes a statement of a call that has not ended.
func attemptOf(call *history.Call, st *mongo.Statement) attempt {
	a := attempt{at: call.Asked()}
	if call.Retryable() {
		a.retry = bsonx.Mix(uint64(call.Session().ID()), uint64(call.TxnNumber())) | 1
	}
	if st.ID.Type != bsonx.TypeMissing {
		a.document = documents.KeyOf(st.Namespace, st.ID)
	}
	if conn := call.Conn(); conn.Closing() {
		a.over, a.gaveUp = conn.Close().At.Time.UnixNano(), clientLeft
		if conn.Close().By != wire.Client {
			a.gaveUp = serverLeft
		}
	}
	return a
}

// shortestTimeout is below any time that an application gives a write.
const shortestTimeout = 50 * time.Millisecond

// endedAttempt describes the statement at a position of an operation.
func endedAttempt(op *history.Op, i int, st *mongo.Statement) attempt {
	a := attemptOf(op.Call, st)
	if op.Answer() != nil {
		a.fate = fateOf(op, i)
		a.turnedAway = a.fate == notApplied && op.Code().Circumstantial()
		a.unreplicated = op.Reply().WriteConcernError
	}
	a.staged = op.Exchange().Effect != nil && op.Exchange().Effect.Listed
	if a.document == 0 && op.Command().Name == "findAndModify" {
		if id := mongo.TakenID(op.Answer()); id.Type != bsonx.TypeMissing {
			a.document = documents.KeyOf(st.Namespace, id)
		}
	}
	if op.Unheard() && a.gaveUp != heard {
		return a
	}
	a.over, a.gaveUp = op.Reply().At.Time.UnixNano(), heard
	if op.Answer() == nil {
		a.over = a.at.Time.UnixNano()
		return a
	}
	if op.Reply().WriteConcernError || op.Code().Inconclusive() {
		a.gaveUp = failed
	}
	// A driver that derives maxTimeMS from a deadline fails the call then, but may keep the connection to drain it.
	if took := op.Took(); took > shortestTimeout {
		limit := time.Duration(bsonx.Clamp(bsonx.Get(op.Request().Body, "maxTimeMS"))) * time.Millisecond
		if limit > 0 && took > limit+shortestTimeout && a.gaveUp == heard {
			a.over, a.gaveUp = a.at.Time.Add(limit).UnixNano(), clientLeft
		}
	}
	return a
}

func fateOf(op *history.Op, i int) fate {
	switch result, counts := op.Result(i), op.Counts(); {
	case !result.Done && op.Code().Inconclusive():
		return unknown
	case !result.Done:
		return notApplied
	case op.Statement(i).Action == mongo.Insert || result.Inserted():
		return answered
	case counts.Modified == 0:
		return notApplied
	case counts.Changed() >= int64(op.NumStatements()):
		return answered
	}
	return unknown
}

// habit is how a client sends equal writes when nothing goes wrong.
type habit struct {
	last attempt
	// pause is the shortest between two of them, of which there were so many.
	pause  time.Duration
	pauses int32
}

func (h *habit) add(a attempt) {
	if h.last.at.Conn != nil {
		h.merge(habit{pause: max(0, a.since(&h.last)), pauses: 1})
	}
	h.last = a
}

func (h *habit) merge(other habit) {
	if other.pauses > 0 && (h.pauses == 0 || other.pause < h.pause) {
		h.pause = other.pause
	}
	h.pauses = min(h.pauses+other.pauses, 1<<20)
}

// explains reports whether an equal write after such a delay could be the client's next, rather than the same again.
func (h *habit) explains(delay time.Duration) bool {
	const settled = 5
	if h.pauses >= settled {
		return 3*delay >= h.pause
	}
	return h.pauses > 0 && 10*delay >= h.pause
}
