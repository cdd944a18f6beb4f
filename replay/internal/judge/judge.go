package judge

import (
	"bytes"
	"slices"

	"github.com/mongosleuth/mongosleuth/decode/wire"
	"github.com/mongosleuth/mongosleuth/history"
	"github.com/mongosleuth/mongosleuth/internal/bounded"
	"github.com/mongosleuth/mongosleuth/internal/bsonx"
	"github.com/mongosleuth/mongosleuth/internal/mongo"
	"github.com/mongosleuth/mongosleuth/replay/internal/match"
	"github.com/mongosleuth/mongosleuth/replay/internal/order"
	"github.com/mongosleuth/mongosleuth/replay/internal/send"
	"github.com/mongosleuth/mongosleuth/replay/outcome"
)

const (
	// maxRecent is how many of the latest lost replies and doubted transactions are remembered at least.
	maxRecent = 1 << 15
	// maxAttemptSize is the size of the largest reply that is kept for a retry.
	maxAttemptSize = 1 << 10
)

// Holds returns the target's document with an _id, or nil.
type Holds func(deployment int, ns mongo.Namespace, id bsonx.Value) bsonx.Doc

// Judge must be given the steps in the order in which they took effect. It is not safe for concurrent use.
type Judge struct {
	matcher *match.Matcher
	holds   Holds

	databases map[databaseKey]*database
	memo      order.Memo[collection]
	// transactions holds the reason to doubt those that did not go on the target as in the recording.
	transactions *bounded.Recent[*history.Transaction, outcome.Reason]
	// attempts holds the target's replies to the writes whose recorded reply was lost.
	attempts *bounded.Recent[uint64, bsonx.Doc]
	// doubtSize counts the bytes that all lists of doubted documents hold, and noteSize those of the lists that matter only if data is lacking.
	doubtSize, noteSize int
	clock               moment

	start start
	// oplogs has one for each deployment.
	oplogs []oplog
	// confirmed holds single documents by [Documents.key], and writtenIDs the latest writes by [viewKey].
	confirmed  *bounded.Hashes[confirmation]
	writtenIDs *bounded.Recent[uint64, write]
	// cursors and snapshots say when the target's cursors and transactions began.
	cursors     *bounded.Recent[*history.Cursor, moment]
	snapshots   *bounded.Recent[*history.Transaction, snapshot]
	pending     []*pending
	pendingSize int

	// current is reused for each step.
	current played

	// peer is what it compares replies with, if not with the recording.
	peer send.Peer
	// recordedNames gives the recorded name of each database that two deployments know by another.
	recordedNames map[string]string
	// rerun is set if outcomes are to have an [outcome.Answer].
	rerun *rerun
}

// played is a step and its result, with the state of the collections that it names.
type played struct {
	*order.Step
	result           send.Result
	touched, written []*collection
	// provisional is set if its difference counts only as long as the dump is not seen to be off.
	provisional bool
	// alone is set if it counts only as long as no other writers are seen.
	alone bool
	// These index the target's copies and the recorded results.
	heldByID, recordedByID byID
}

// New returns a judge that knows no collection. holds is set for the bundled server, where data
// older than the capture explains a difference. A deployment must start with the recorded data.
func New(matcher *match.Matcher, holds Holds) *Judge {
	return &Judge{
		matcher: matcher, holds: holds, databases: map[databaseKey]*database{},
		transactions: bounded.NewRecent[*history.Transaction, outcome.Reason](maxRecent),
		attempts:     bounded.NewRecent[uint64, bsonx.Doc](maxRecent),
		confirmed:    bounded.NewHashes[confirmation](maxConfirmed),
		writtenIDs:   bounded.NewRecent[uint64, write](maxRecent),
		cursors:      bounded.NewRecent[*history.Cursor, moment](history.MaxCursors),
		snapshots:    bounded.NewRecent[*history.Transaction, snapshot](maxRecent),
	}
}

// Settle gives the verdict on a step, and notes what it did to the target. A step that was not sent has the zero Result.
func (j *Judge) Settle(step *order.Step, result *send.Result) outcome.Outcome {
	j.noteStart(step)
	if step.Kind != order.Request {
		return outcome.Outcome{Op: step.Op, Reason: step.Skip}
	}
	if j.peer == send.LivePeer {
		step = expectingReference(step, result)
	}
	j.noteIndexes(step, result)
	p := &j.current
	p.Step, p.result, p.provisional, p.alone, p.heldByID, p.recordedByID = step, *result, false, false, nil, nil
	p.touched, p.written = j.collections(p.touched[:0], step, step.Touched), j.collections(p.written[:0], step, step.Written)
	out := outcome.Outcome{Op: step.Op, Reply: result.Reply, Plan: result.Plan, Search: result.Search, Latency: result.Latency, Complete: j.complete(p)}
	j.noteDrift(p)
	out.Verdict, out.Reason = j.verdict(p)
	// What a search costs in a part of the data, with indexes of replay's own, says nothing of the recorded server.
	out.Search.Known = out.Search.Known && !slices.ContainsFunc(p.touched, func(c *collection) bool { return c.origin == originOlder })
	switch d := p.result.Difference; {
	case out.Verdict == outcome.Unsupported:
		out.Feature = result.Unsupported
	case out.Verdict == outcome.Differed && out.Reason == outcome.Timeout:
		out.Difference = &outcome.Difference{Path: "ok", Recorded: bsonx.Get(step.Recorded, "ok")}
	case out.Reason == outcome.DryRun || out.Reason == outcome.NeedsAllowDrop:
		out.Outputs = step.Outputs()
	case d != nil && out.Verdict != outcome.Matched:
		out.Difference = &outcome.Difference{Path: d.Path, Recorded: d.Recorded, Replayed: d.Replayed}
	}
	out.Hit = p.hit(&out)
	out.Reference = result.Reference
	j.learn(p, &out)
	j.noteTicks(step)
	if j.rerun != nil {
		// Another replay has other data where this one has learned some.
		learned := j.holds != nil && slices.ContainsFunc(p.touched, func(c *collection) bool { return c.altered != 0 || c.origin == originOlder })
		out.Answer = j.rerun.answer(step, result, learned)
	}
	return out
}

// Warnings says what the replies have shown to be wrong with the starting data, or missing from the capture.
func (j *Judge) Warnings() []wire.Warning { return append(j.start.warnings(), j.othersWarnings()...) }

func (j *Judge) verdict(p *played) (outcome.Verdict, outcome.Reason) {
	switch r := &p.result; {
	case p.Skip != outcome.None:
		return outcome.Skipped, p.Skip
	case r.Missing == outcome.OutOfMemory || r.Missing == outcome.CursorEnded:
		return outcome.Skipped, r.Missing
	case p.Unsendable != outcome.None:
		return outcome.Unverifiable, p.Unsendable
	case r.Unsupported != "":
		return outcome.Unsupported, outcome.None
	case r.Missing == outcome.Timeout && p.Recorded != nil:
		return outcome.Differed, outcome.Timeout
	case r.Missing != outcome.None:
		return outcome.Unverifiable, r.Missing
	case p.Recorded == nil && p.Op != nil && p.Op.Reply().Partial:
		return outcome.Unverifiable, outcome.CutShort
	case p.Recorded == nil:
		return outcome.Unverifiable, outcome.NoReply
	case r.Difference == nil || j.storedByRetry(p):
		return outcome.Matched, outcome.None
	}
	if reason := j.explainAll(p); reason != outcome.None {
		return outcome.Unverifiable, reason
	}
	return outcome.Differed, outcome.None
}

// complete reports whether the capture or the dump accounts for all that the step's collections hold.
func (j *Judge) complete(p *played) bool {
	for _, c := range p.touched {
		if c.origin != originKnown || c.documents.all.reason != outcome.None || p.Gap.Number > c.since || j.proven(c) {
			return false
		}
	}
	return len(p.touched) > 0 && !p.Divided
}

// attemptKey is the same for a write and its retry, whatever the order of their fields.
func attemptKey(step *order.Step) uint64 {
	key := bsonx.HashText(step.Command)
	for _, statement := range step.Statements() {
		key = bsonx.Mix(bsonx.Mix(key, statement.Namespace.Hash()), bsonx.Hash(bsonx.Document(statement.Filter)))
		key = bsonx.Mix(key, bsonx.Hash(bsonx.Document(statement.Document)))
	}
	return bsonx.Mix(key, step.Op.Namespace().Hash())
}

func (j *Judge) noteAttempt(p *played) {
	if len(p.result.Reply) <= maxAttemptSize {
		j.attempts.Put(attemptKey(p.Step), bytes.Clone(p.result.Reply))
	}
}

// storedByRetry reports whether a write's recorded reply is the one that the target gave
// to an earlier attempt. That attempt then never reached the recorded server.
func (j *Judge) storedByRetry(p *played) bool {
	if p.Class != mongo.ClassWrite || !p.RecordedOK {
		return false
	}
	key := attemptKey(p.Step)
	earlier, ok := j.attempts.Get(key)
	j.attempts.Delete(key)
	return ok && j.matcher.Reply(p.Command, p.Body, p.Recorded, earlier) == nil
}
