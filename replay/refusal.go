package replay

import (
	"slices"

	"github.com/mongosleuth/mongosleuth/decode/wire"
	"github.com/mongosleuth/mongosleuth/internal/bsonx"
	"github.com/mongosleuth/mongosleuth/replay/internal/match"
	"github.com/mongosleuth/mongosleuth/replay/outcome"
)

// labelled reports whether the recorded reply has one of these error labels.
func (o *op) labelled(labels ...string) bool {
	for _, label := range bsonx.Fields(bsonx.Nested(bsonx.Get(o.x.Reply.Body, "errorLabels"))) {
		if slices.Contains(labels, bsonx.Text(label)) {
			return true
		}
	}
	return false
}

// wroteNothing reports whether the recorded server vouches that the attempt changed nothing.
func (o *op) wroteNothing() bool { return o.labelled("NoWritesPerformed", "RetryableError") }

// readFailure looks for what the recorded server left undone for a reason that
// lies outside the request. That is not sent: its client sends it again, or does without.
// An error that the request or the data brought about is left for the target to repeat.
func (o *op) readFailure() {
	reply := &o.x.Reply
	if o.x.Ending != wire.Answered || reply.OK && !reply.WriteErrors {
		return
	}
	code := o.recordedCode()
	o.interrupted = interrupted(code) || o.labelled("SystemOverloadedError", "RetryableWriteError")
	switch {
	case code == codeNoSuchTransaction:
		// The target is made to give the transaction up as well, if it has begun.
		o.refused = o.txn != nil && !o.begins
	case o.txn != nil && o.labelled("TransientTransactionError"):
		o.refused = true
	case !reply.OK:
		// A batch that fails part way lists the failure as a statement's. A $merge cannot.
		o.refused = o.wroteNothing() || turnedAway(code) || heldOff(code) && !o.writesByPipeline()
	case o.txn != nil:
		o.refused = o.interrupted
	default:
		o.dropRefusedStatements()
	}
	if o.refused {
		o.skip = outcome.Refused
	}
}

// endedTransaction reports whether the recorded server aborted the op's transaction for a reason outside it.
func (o *op) endedTransaction() bool {
	code := o.recordedCode()
	// One that is turned away at the door stays open, and its client may go on.
	atDoor := o.refused && !o.x.Reply.OK && (turnedAway(code) && !notPrimary(code) || o.labelled("RetryableError"))
	return o.labelled("TransientTransactionError") || (o.interrupted || o.refused) && !atDoor
}

func (o *op) writesByPipeline() bool {
	return o.kind == kindWrite && (o.request.Command == "aggregate" || o.request.Command == "mapReduce")
}

// dropRefusedStatements takes out of a batch what the recorded server refused or never came to.
func (o *op) dropRefusedStatements() {
	form, ok := batchForms[o.request.Command]
	// A bulkWrite may leave some of its results for a getMore.
	if more, _, _ := batchOf(o.recorded()); !ok || more != 0 || o.recorded() == nil || o.request.Partial {
		return
	}
	statements := bsonx.Values(bsonx.Nested(bsonx.Get(o.request.Body, form.statements)))
	ordered := bsonx.Get(o.request.Body, "ordered")
	refused, reached, wroteNothing := map[int]bool{}, len(statements), o.wroteNothing()
	for _, result := range bsonx.Fields(bsonx.Nested(bsonx.Path(o.recorded(), form.results[0]))) {
		i, code := form.position(result), match.Code(bsonx.Nested(result))
		if i < 0 || i >= len(statements) || code == 0 || !interrupted(code) && !wroteNothing {
			continue
		}
		if ordered.Type == bsonx.TypeMissing || bsonx.Truthy(ordered) {
			reached = min(reached, i+1)
		}
		refused[i] = wroteNothing || turnedAway(code) || heldOff(code) && !writesMany(o.request.Command, bsonx.Nested(statements[i]))
	}
	var kept []int
	o.interrupted = false
	for i := range reached {
		if dropped, failed := refused[i]; !dropped {
			kept, o.interrupted = append(kept, i), o.interrupted || failed
		}
	}
	if o.refused = len(kept) == 0; !o.refused && len(kept) < len(statements) {
		o.narrow(&form, statements, kept)
	}
}

// narrow rewrites an op's request and recorded reply as if the batch had held only the statements at some positions.
func (o *op) narrow(form *batchForm, statements []bsonx.Value, kept []int) {
	var batch, ids bsonx.Builder
	for _, i := range kept {
		batch.Push(statements[i])
		ids.Push(bsonx.Int32(int32(i)))
	}
	request := bsonx.WithPath(o.request.Body, form.statements, batch.Array())
	if o.retryable && kept[len(kept)-1] >= len(kept) {
		// A server tells by these numbers which statements of a retry it has done.
		request = bsonx.WithPath(request, "stmtIds", ids.Array())
	}
	reply := o.recorded()
	for _, path := range form.results {
		var results bsonx.Builder
		failures := int32(0)
		for _, result := range bsonx.Fields(bsonx.Nested(bsonx.Path(reply, path))) {
			if i, found := slices.BinarySearch(kept, form.position(result)); found {
				results.Push(bsonx.Document(bsonx.WithPath(bsonx.Nested(result), form.index, bsonx.Int32(int32(i)))))
			} else {
				failures++
			}
		}
		list := results.Array()
		if total, counted := bsonx.Int(bsonx.Get(reply, "nErrors")); counted {
			reply = bsonx.WithPath(reply, "nErrors", bsonx.Int32(int32(total)-failures))
		} else if results.Len() == 0 {
			list = bsonx.Value{}
		}
		reply = bsonx.WithPath(reply, path, list)
	}
	x := *o.x
	if new(wire.Parser).Bodies(request, reply, &x) == nil {
		o.x, o.request, o.reckoned, o.footprint = &x, &x.Request, false, footprint{}
	}
}
