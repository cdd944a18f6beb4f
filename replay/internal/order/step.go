// Package order turns a history into the steps of a replay. It decides which requests
// are sent and in what order, and notes what in the recording could explain a
// difference. It reads nothing that a target said, so it can run ahead of the other stages.
package order

import (
	"bytes"
	"iter"
	"maps"
	"slices"
	"time"

	"github.com/mongosleuth/mongosleuth/history"
	"github.com/mongosleuth/mongosleuth/internal/bsonx"
	"github.com/mongosleuth/mongosleuth/internal/mongo"
	"github.com/mongosleuth/mongosleuth/replay/outcome"
)

// Kind says what a [Step] asks for.
type Kind uint8

// The kinds.
const (
	// Request is a command on an application's data. It may still be skipped.
	Request Kind = iota
	// Ignored is a request that has no bearing on the data, such as a handshake.
	Ignored
	// HangUp is the end of the step's Conn.
	HangUp
	// ForgetCursor means that the recording is done with the step's Cursor.
	ForgetCursor
	// EarlierWrite is the end of a write that was sent before the capture began. Nothing says which documents it reached.
	EarlierWrite
)

// Step is one thing for a replay to do. It does not change from its release by the [Sequencer] until [Sequencer.Reuse].
type Step struct {
	Kind Kind
	// Class is that of the command with its arguments: an aggregate with $out is a write.
	Class mongo.Class
	// RecordedOK is set if the recorded reply has ok: 1. Code is that of its error or first write error.
	RecordedOK bool
	Code       mongo.Code
	Command    string
	// Op is the recorded operation. It is nil for a step that replay made up.
	Op *history.Op
	// Body is the command to send, and Recorded the reply to expect, or nil if the capture lacks any of that reply.
	// Both leave out the statements that the recorded server refused. For a later reply of an exhaust stream, Body is a getMore.
	Body, Recorded bsonx.Doc
	// Asked is the time of the recorded request, and RecordedLatency how long its reply took. Either is zero if unknown.
	Asked           time.Time
	RecordedLatency time.Duration

	// Deployment numbers the recorded deployments from 0, in order of first use.
	Deployment  int
	Conn        *history.Conn
	Session     *history.Session
	Transaction *history.Transaction
	// Cursor is the cursor that the step opens or reads, and Killed those that it kills.
	Cursor *history.Cursor
	Killed []*history.Cursor
	// Touched lists the collections that it reads or writes, also through views, and Written those that it writes.
	Touched, Written []*Collection
	// Database is set if it lists or drops a whole database.
	Database string
	// Views holds the pipelines that its collection's documents pass through first, if that is a view.
	Views []bsonx.Doc

	// Skip says why it is left out by design, and Unsendable why it cannot be sent.
	Skip, Unsendable outcome.Reason
	// Hidden is set if it gets no outcome: it is not selected, or replay made it up.
	Hidden bool
	// OtherShard is set if another shard of the replay sends it.
	OtherShard bool
	// Spare is set if it must go on a connection of its own, because that of Conn may be closed or blocked.
	Spare bool
	// StartsTransaction is set if it must start its transaction, whose first statement is not sent.
	StartsTransaction bool
	// Destroys is set on a drop, and on a write that replaces or trims a collection.
	Destroys bool
	// Routed is set if it went to a mongos.
	Routed bool
	// Snapshot and Retryable are as in [history.Call].
	Snapshot, Retryable bool

	// Interrupted is set if its recorded error came of the server's situation, not of the request or the data.
	Interrupted bool
	// Contended is set if another write to its collection ran at the same time.
	Contended bool
	// OrderMatters is set if such a write and this one leave different data, depending on which ran first.
	OrderMatters bool
	// Divided is set if its collections were written in another deployment that may be the same.
	Divided bool
	// Doubt is what in the recording would explain a difference in its reply.
	Doubt outcome.Reason
	// Loose is what would explain a difference even between two servers that were sent the same requests in the same order.
	Loose outcome.Reason
	// Raced is set if a write ran beside it, or beside the start of its cursor or transaction.
	Raced bool
	// Gap is the latest one before it ended.
	Gap *Gap
	// Aligned is set once operation times have shown that the dump ends within the capture.
	Aligned bool
	// NumStatements counts those of the recorded request.
	NumStatements int
	// Reached is how many documents an [EarlierWrite] came upon.
	Reached int64

	// Place counts the steps that had finished in the recording once this one had, itself included.
	// It is 0 if no step waits for this one. After is the same count at the time when it began.
	Place, After uint64
	// Idle is the latest time before its release at which no request was waiting.
	Idle time.Time

	// call is the start of Op.
	call *history.Call
	// kept lists the positions of the statements that Body has. It is nil if Body has them all.
	kept []int
	// original is set on the result of [Step.Expecting].
	original *Step
	// reusable is the draft that holds the step, unless something may refer to that after it was played.
	reusable *draft
}

// Gap is a point at which the replayed data may have gone wrong in unknown ways.
type Gap struct {
	// Number grows with each gap. It is 0 for none.
	Number int
	Reason outcome.Reason
}

var noGap = new(Gap)

// Sent reports whether the step goes to the target.
func (s *Step) Sent() bool { return s.Skip == outcome.None && s.Unsendable == outcome.None }

// Writes reports whether the step changes documents or the catalog. The commit of a transaction that wrote does.
func (s *Step) Writes() bool {
	return s.Class == mongo.ClassWrite || s.Class == mongo.ClassDefine || s.Class == mongo.ClassDrop || len(s.Written) > 0
}

// WritesByPipeline reports whether the step stores the results of an aggregate or a mapReduce.
func (s *Step) WritesByPipeline() bool {
	return s.Class == mongo.ClassWrite && (s.Command == "aggregate" || s.Command == "mapReduce")
}

// Awaited reports whether the step is a getMore that the recorded server may have held until something happened.
func (s *Step) Awaited() bool {
	return s.Command == "getMore" && s.Cursor != nil && s.Cursor.Query().Tailable
}

// Streams reports whether the step's cursor is a change stream.
func (s *Step) Streams() bool { return s.Cursor != nil && s.Cursor.Query().ChangeStream }

// Statements iterates over the statements of Body, each with its position in the recorded request.
func (s *Step) Statements() iter.Seq2[int, mongo.Statement] {
	return func(yield func(int, mongo.Statement) bool) {
		for i := 0; s.call != nil && i < s.call.NumStatements(); i++ {
			if _, kept := slices.BinarySearch(s.kept, i); (kept || s.kept == nil) && !yield(i, s.call.Statement(i)) {
				return
			}
		}
	}
}

// GeneratedIDs returns the ids that the recorded server generated for upserts, by their position in Body.
func (s *Step) GeneratedIDs() map[int]bsonx.Value {
	ids := s.UpsertedIDs(s.Recorded)
	if s.original == nil {
		return ids
	}
	// The server whose reply is expected was given the recorded ids, whether or not it used them.
	given := s.original.GeneratedIDs()
	if given == nil {
		return ids
	}
	maps.Copy(given, ids)
	return given
}

// UpsertedIDs returns the ObjectIds that a reply to the step gives for its upserts, by their position in Body.
func (s *Step) UpsertedIDs(reply bsonx.Doc) map[int]bsonx.Value {
	if s.Class != mongo.ClassWrite || !bytes.Contains(reply, []byte("upserted\x00")) {
		return nil
	}
	ids := map[int]bsonx.Value{}
	for position, result := range s.Results(reply) {
		if result.Upserted.Type == bsonx.TypeObjectID {
			ids[position] = result.Upserted
		}
	}
	return ids
}

// Batch is the batch in the reply to expect. Only a bulkWrite's can have lost results with refused statements.
func (s *Step) Batch() mongo.Batch {
	if s.Command == "bulkWrite" || s.original != nil {
		return mongo.BatchOf(s.Recorded)
	}
	return s.Op.Batch()
}

// Expecting returns the step with a target's reply, which may be nil, in place
// of the recorded one. It has none of the doubts that concern only the recording.
func (s *Step) Expecting(reply bsonx.Doc) *Step {
	step := *s
	step.original, step.Deployment = s, 0
	step.Recorded, step.RecordedOK, step.Code = reply, mongo.OK(reply), mongo.CodeOf(reply)
	step.Doubt, step.Gap, step.OrderMatters = s.Loose, noGap, s.Loose == outcome.Overtaken && s.Writes()
	step.Interrupted, step.Contended, step.Divided = false, false, false
	return &step
}

// Outputs lists the collections that the step writes, unless that is just the
// one that its command is on. The one that it may replace comes last.
func (s *Step) Outputs() (outputs []outcome.Output) {
	if !s.Writes() || s.Op == nil || s.Op.Namespace().Collection != "" && !s.WritesByPipeline() {
		return nil
	}
	for ns, written := range mongo.Uses(s.Command, s.Op.Namespace(), s.Body) {
		if written {
			outputs = append(outputs, outcome.Output{Namespace: ns.DB + "." + ns.Collection})
		}
	}
	if n := len(outputs); n > 0 {
		outputs[n-1].Replaced = s.Destroys
	}
	return outputs
}

// Abort makes up the step that aborts this step's transaction.
func (s *Step) Abort() Step {
	body := mongo.WithContext(new(bsonx.Builder).Add("abortTransaction", bsonx.Int32(1)), s.Body)
	return Step{
		Class: mongo.ClassTransaction, Command: "abortTransaction", Body: bsonx.WithPath(body, "$db", bsonx.String("admin")),
		Deployment: s.Deployment, Conn: s.Conn, Session: s.Session, Transaction: s.Transaction, Hidden: true, Spare: true,
		Gap: noGap,
	}
}
