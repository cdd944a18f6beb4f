package order

import (
	"slices"

	"github.com/mongosleuth/mongosleuth/decode/wire"
	"github.com/mongosleuth/mongosleuth/internal/bsonx"
	"github.com/mongosleuth/mongosleuth/internal/mongo"
	"github.com/mongosleuth/mongosleuth/replay/outcome"
)

// labelled reports whether the recorded reply has one of these error labels.
func (d *draft) labelled(labels ...mongo.Label) bool {
	return mongo.HasLabel(d.Op.Reply().Body, labels...)
}

// wroteNothing reports whether the recorded server vouches that the attempt changed nothing.
func (d *draft) wroteNothing() bool { return d.labelled(mongo.NoWritesPerformed, mongo.RetryableError) }

// readFailure skips what the recorded server left undone for a reason that lies outside the request: the client sends
// that again, or does without. An error that the request or the data brought about is left for the target to repeat.
func (d *draft) readFailure() {
	reply := d.Op.Reply()
	if d.Op.Ending() != wire.Answered || reply.OK && !reply.WriteErrors {
		return
	}
	d.Interrupted = d.Code.Circumstantial() || d.labelled(mongo.SystemOverloadedError, mongo.RetryableWriteError)
	switch {
	case d.Code == mongo.NoSuchTransaction:
		// Only a first statement is skipped. For a later one, the target is made to give the transaction up as well.
		d.refused = d.txn != nil && bsonx.Has(d.Body, "startTransaction")
	case d.txn != nil && d.labelled(mongo.TransientTransactionError):
		d.refused = true
	case !reply.OK:
		// A batch that fails part way has ok: 1, but a $merge that does so has not.
		d.refused = d.wroteNothing() || d.Code.TurnedAway() || d.Code.HeldOff() && !d.WritesByPipeline()
	case d.txn != nil:
		d.refused = d.Interrupted
	default:
		d.dropRefusedStatements()
	}
	if d.refused {
		d.Skip = outcome.Refused
	}
}

// endedTransaction reports whether the recorded server aborted the request's transaction for a reason outside the request.
func (d *draft) endedTransaction() bool {
	// A request that is turned away before it reaches its transaction leaves that open.
	turnedAway := d.refused && !d.RecordedOK && (d.Code.TurnedAway() && !d.Code.NotPrimary() || d.labelled(mongo.RetryableError))
	return d.labelled(mongo.TransientTransactionError) || (d.Interrupted || d.refused) && !turnedAway
}

// dropRefusedStatements takes out of a batch what the recorded server refused or never came to.
func (d *draft) dropRefusedStatements() {
	layout := mongo.LayoutOf(d.Command)
	// A bulkWrite may leave some of its results for a getMore.
	if layout == nil || layout.Statements == "" || d.Op.Batch().Cursor != 0 || d.Recorded == nil || d.Op.Request().Partial {
		return
	}
	var kept []int
	ordered, wroteNothing := mongo.Ordered(d.Body), d.wroteNothing()
	d.Interrupted = false
	for i, statement := range d.Statements() {
		code := mongo.CodeOf(d.Op.Result(i).Error)
		interrupted := code != 0 && (code.Circumstantial() || wroteNothing)
		if refused := interrupted && (wroteNothing || code.TurnedAway() || code.HeldOff() && !statement.Multi); !refused {
			kept, d.Interrupted = append(kept, i), d.Interrupted || interrupted
		}
		if interrupted && ordered {
			break
		}
	}
	d.refused = len(kept) == 0
	if !d.refused && len(kept) < d.Op.NumStatements() {
		d.narrow(layout, kept)
	}
}

// narrow rewrites a request and its recorded reply as if the batch had held only the statements at some positions.
func (d *draft) narrow(layout *mongo.Layout, kept []int) {
	var batch, ids bsonx.Builder
	for _, i := range kept {
		batch.Push(bsonx.Document(d.Op.Statement(i).Source))
		ids.Push(bsonx.Int32(int32(i)))
	}
	d.kept, d.Body = kept, bsonx.WithPath(d.Body, layout.Statements, batch.Array())
	if d.call.Retryable() && kept[len(kept)-1] >= len(kept) {
		// A server tells by these numbers which statements of a retry it has done.
		d.Body = bsonx.WithPath(d.Body, "stmtIds", ids.Array())
	}
	for _, path := range layout.Results {
		var results bsonx.Builder
		failures := int32(0)
		for _, result := range bsonx.Fields(bsonx.Nested(bsonx.Path(d.Recorded, path))) {
			position, _ := bsonx.Int(bsonx.Get(bsonx.Nested(result), layout.Position))
			if i, found := slices.BinarySearch(kept, int(position)); found {
				results.Push(bsonx.Document(bsonx.WithPath(bsonx.Nested(result), layout.Position, bsonx.Int32(int32(i)))))
			} else {
				failures++
			}
		}
		list := results.Array()
		if total, counted := bsonx.Int(bsonx.Get(d.Recorded, "nErrors")); counted {
			d.Recorded = bsonx.WithPath(d.Recorded, "nErrors", bsonx.Int32(int32(total)-failures))
		} else if results.Len() == 0 {
			list = bsonx.Value{}
		}
		d.Recorded = bsonx.WithPath(d.Recorded, path, list)
	}
	d.Code = mongo.CodeOf(d.Recorded)
}
