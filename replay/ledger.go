package replay

import (
	"bytes"
	"hash/maphash"

	"github.com/mongosleuth/mongosleuth/decode/wire"
	"github.com/mongosleuth/mongosleuth/internal/bsonx"
	"github.com/mongosleuth/mongosleuth/replay/internal/match"
	"github.com/mongosleuth/mongosleuth/replay/outcome"
)

// ledger gives verdicts. It keeps each collection's history, to tell a real
// difference from one that the capture itself explains.
type ledger struct {
	matcher *match.Matcher
	// holds reports whether the bundled server has a document. It is nil for a
	// deployment, whose starting state is the user's to answer for.
	holds func(o *op, c *collection, id bsonx.Value) bool

	// attempts holds the target's replies to the writes whose recorded reply was lost.
	attempts  recent[uint64, bsonx.Doc]
	taintSize int
}

// settle gives the verdict on an op, and notes what it did to the target.
func (l *ledger) settle(o *op, r *result) outcome.Outcome {
	out := outcome.Outcome{Op: o.recording, Feature: r.unsupported, Reply: r.reply, Plan: r.plan, Latency: r.latency, Lag: r.lag}
	if o.site == nil {
		out.Reason = o.skip
		return out
	}
	o.meet()
	out.Complete = l.complete(o)
	if out.Verdict, out.Reason = l.judge(o, r); out.Reason == outcome.DryRun {
		out.Outputs = o.outputs()
	}
	if d := r.diff; d != nil && out.Verdict != outcome.Matched && out.Verdict != outcome.Unsupported {
		out.Difference = &outcome.Difference{Path: d.Path, Recorded: d.Recorded, Replayed: d.Replayed}
	}
	if o.txn != nil && out.Verdict != outcome.Matched && out.Verdict != outcome.Differed && (o.writes() || r.diff != nil || r.lapse != outcome.None) {
		o.txn.lapse = aftermath(o, &out)
	}
	l.learn(o, r, &out)
	return out
}

func (l *ledger) judge(o *op, r *result) (outcome.Verdict, outcome.Reason) {
	switch {
	case o.skip != outcome.None:
		return outcome.Skipped, o.skip
	case o.void != outcome.None:
		return outcome.Unverifiable, o.void
	case r.unsupported != "":
		return outcome.Unsupported, outcome.None
	case r.lapse == outcome.Timeout && o.recorded() != nil:
		r.diff = &match.Difference{Path: "ok", Recorded: bsonx.Get(o.recorded(), "ok")}
		return outcome.Differed, outcome.Timeout
	case r.lapse != outcome.None:
		return outcome.Unverifiable, r.lapse
	case o.recorded() == nil && o.x.Reply.Partial:
		return outcome.Unverifiable, outcome.CutShort
	case o.recorded() == nil:
		return outcome.Unverifiable, outcome.NoReply
	case r.diff == nil || l.storedByRetry(o):
		return outcome.Matched, outcome.None
	}
	if reason := l.explain(o, r); reason != outcome.None {
		return outcome.Unverifiable, reason
	}
	return outcome.Differed, outcome.None
}

func (l *ledger) complete(o *op) bool {
	for _, c := range o.touched {
		if c.origin != originKnown || c.doubt != outcome.None || o.gap.number > c.since {
			return false
		}
	}
	return len(o.touched) > 0
}

var attemptSeed = maphash.MakeSeed()

// attemptKey is the same for a write and its retry.
func attemptKey(r *wire.Request) uint64 {
	var h maphash.Hash
	h.SetSeed(attemptSeed)
	h.WriteString(r.Namespace())
	for name, value := range bsonx.Fields(r.Body) {
		switch name {
		case "documents", "updates", "deletes", "query", "update":
			h.Write(value.Data)
		}
	}
	return h.Sum64()
}

// storedByRetry reports whether a write's recorded reply is what the target
// gave its earlier attempt, which then never reached the recorded server.
func (l *ledger) storedByRetry(o *op) bool {
	if o.kind != kindWrite || !o.x.Reply.OK {
		return false
	}
	key := attemptKey(o.request)
	earlier, ok := l.attempts.get(key)
	l.attempts.delete(key)
	return ok && l.matcher.Reply(o.request.Command, o.request.Body, o.recorded(), earlier) == nil
}

// aftermath is the reason to doubt what a write left behind, or "" if the target did as the recorded server.
func aftermath(o *op, out *outcome.Outcome) outcome.Reason {
	switch {
	case o.skip == outcome.Refused || o.skip == outcome.SeenTwice || o.skip == outcome.RepeatedWrite || o.skip == outcome.EmptyTransaction:
		return outcome.None
	case !o.sent() || out.Verdict == outcome.Unsupported:
		return outcome.SkippedWrite
	case out.Reason == outcome.NoReply || out.Reason == outcome.CutShort || out.Reason == outcome.Interrupted:
		return outcome.UnansweredWrite
	case out.Verdict == outcome.Unverifiable:
		return out.Reason
	case o.tangled:
		return outcome.Race
	case o.request.Command == "insert":
		return insertDoubt(o.request.Body)
	case o.kind == kindWrite && random(o.request.Body):
		return outcome.Random
	case o.request.Command == "bulkWrite" && hidesUpsertedIDs(o):
		return outcome.GeneratedID
	case o.request.Command == "aggregate" && !o.x.Reply.OK && hasStage(o.request.Body, "$merge"):
		return outcome.OpenResult // It keeps whichever documents came before the one that failed.
	case o.request.Command == "aggregate" && bsonx.HasAnywhere(o.request.Body, "$addToSet"):
		return outcome.OpenResult // It stores arrays in no fixed order.
	case o.interrupted:
		return outcome.UnansweredWrite
	}
	return outcome.None
}

// hidesUpsertedIDs reports whether a bulkWrite had ids generated that its reply does not give.
func hidesUpsertedIDs(o *op) bool {
	if !bsonx.Truthy(bsonx.Get(o.request.Body, "errorsOnly")) || !bsonx.Truthy(bsonx.Get(o.recorded(), "nUpserted")) {
		return false
	}
	for _, each := range bsonx.Fields(bsonx.Nested(bsonx.Get(o.request.Body, "ops"))) {
		statement := bsonx.Nested(each)
		if bsonx.Truthy(bsonx.Get(statement, "upsert")) && bsonx.Path(statement, "filter._id").Type == bsonx.TypeMissing {
			return true
		}
	}
	return false
}

func insertDoubt(body bsonx.Doc) outcome.Reason {
	for _, doc := range bsonx.Fields(bsonx.Nested(bsonx.Get(body, "documents"))) {
		if bsonx.Get(bsonx.Nested(doc), "_id").Type == bsonx.TypeMissing {
			return outcome.GeneratedID
		}
	}
	return outcome.None
}

// maxAttemptSize is the size of the largest reply that is kept for a retry.
const maxAttemptSize = 1 << 10

// learn brings the histories up to date with an op.
func (l *ledger) learn(o *op, r *result, out *outcome.Outcome) {
	if out.Verdict == outcome.Matched && o.doubt == outcome.None && o.provesAbsent() {
		o.touched[0].trust = trust{origin: originKnown, since: o.gap.number}
	}
	if !o.writes() {
		return
	}
	applied := r.reply != nil && match.OK(r.reply)
	reason := aftermath(o, out)
	if reason == outcome.None && r.arbitrary && o.request.Command != "findAndModify" { // Its reply shows which it took.
		reason = outcome.OpenResult
	}
	if reason == outcome.UnansweredWrite && applied && len(r.reply) <= maxAttemptSize {
		l.attempts.put(attemptKey(o.request), bytes.Clone(r.reply))
	}
	if applied {
		l.apply(o)
		l.learnChoices(o, r.choices)
	}
	if reason != outcome.None {
		l.distrust(o, reason)
	}
}

// apply notes a write that the target carried out.
func (l *ledger) apply(o *op) {
	fresh := trust{origin: originKnown, since: o.gap.number}
	if o.doubt == outcome.Race {
		fresh.doubt = outcome.Race
	}
	if o.request.Command == "dropDatabase" {
		o.db.reset(fresh)
	}
	if len(o.written) == 0 {
		return
	}
	switch c := o.written[0]; o.request.Command {
	case "drop":
		c.trust = fresh
	case "renameCollection":
		o.written[1].trust, c.trust = c.trust, fresh
	case "createIndexes":
		for _, spec := range bsonx.Fields(bsonx.Nested(bsonx.Get(o.request.Body, "indexes"))) {
			c.noteIndex(bsonx.Nested(spec))
		}
	case "create":
		c.noteOptions(o.request.Body)
	case "collMod":
		c.noteOptions(o.request.Body)
		c.noteIndex(bsonx.Nested(bsonx.Get(o.request.Body, "index")))
	case "aggregate", "mapReduce":
		// Their replies do not show what they wrote, which is as doubtful as what they read.
		c.computed = true
		for _, source := range o.touched {
			if source.origin != originKnown && l.holds != nil && source != c {
				c.origin = originOlder
			}
			if reason := outcome.First(o.doubt, source.doubt, source.taintIn(&footprint{})); reason != outcome.None && source != c {
				c.doubt = reason
			} else if source.leeway != nil {
				c.doubt = outcome.OpenResult
			}
		}
	}
}

// distrust puts what a write touched in doubt.
func (l *ledger) distrust(o *op, reason outcome.Reason) {
	if o.request.Command == "dropDatabase" {
		o.db.reset(trust{doubt: reason})
	}
	for _, c := range o.written {
		if reason == outcome.SkippedWrite || o.kind != kindWrite {
			c.db.namesDoubt = reason
		}
		switch {
		case o.kind == kindDefine || o.request.Command == "dropIndexes":
			c.indexDoubt = reason
		case o.kind == kindDrop:
			c.doubt, c.indexDoubt = reason, reason
		default:
			c.taint(o.reach(), reason, &l.taintSize)
		}
	}
}

// provesAbsent reports whether the recorded reply shows that the op's collection did not exist.
func (o *op) provesAbsent() bool {
	recorded := o.recorded()
	if len(o.touched) == 0 || recorded == nil {
		return false
	}
	switch o.request.Command {
	case "listIndexes":
		return o.recordedCode() == codeNamespaceNotFound
	case "createIndexes":
		return bsonx.Truthy(bsonx.Get(recorded, "createdCollectionAutomatically"))
	case "listCollections":
		id, _, batch := batchOf(recorded)
		return id == 0 && batch != nil && bsonx.Len(batch) == 0 && bsonx.Len(bsonx.Nested(bsonx.Get(o.request.Body, "filter"))) == 1
	}
	return false
}
