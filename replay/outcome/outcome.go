// Package outcome describes what became of a recorded request when it was replayed.
package outcome

import (
	"time"

	"go.mongodb.org/mongo-driver/v2/x/bsonx/bsoncore"

	"github.com/mongosleuth/mongosleuth/decode/wire"
	"github.com/mongosleuth/mongosleuth/history"
)

// Verdict is how a replayed reply compares with the recorded one.
type Verdict uint8

// The verdicts.
const (
	// Skipped is a request that was not replayed, by design or for safety.
	Skipped Verdict = iota
	// Matched is the same result: documents, counts, upserted ids and error codes.
	Matched
	// Differed is another result, with nothing in the capture to explain it.
	Differed
	// Unsupported is a feature that MongoDB has and the bundled server lacks.
	Unsupported
	// Unverifiable is a request with no recorded reply, or a difference that proves nothing.
	Unverifiable
	// Seeded is a request whose recorded reply supplied the bundled server with data, and so could not test it.
	Seeded
)

func (v Verdict) String() string {
	return [...]string{"skipped", "matched", "differed", "unsupported", "unverifiable", "seeded"}[v]
}

// Outcome is what became of one recorded request.
type Outcome struct {
	// Op is the recorded operation. If replay could not wait for its end, this is [history.Call.Unanswered].
	Op      *history.Op
	Verdict Verdict
	// Reason says why a request was skipped or is unverifiable. With [Differed] it is [None] or [Timeout].
	Reason Reason
	// Feature names what is [Unsupported]. It never holds a value from a document.
	Feature string
	// Difference is set when both replies exist and are not the same.
	Difference *Difference
	// Reply is the target's reply, or nil if there was none. For a write
	// whose recorded reply was lost, it shows what that attempt did. A read's may have the recorded cluster times.
	Reply bsoncore.Document
	// Complete is set when the capture or the dump accounts for all that the
	// collection held, so that Reply and Plan are proof and not a guess.
	Complete bool
	// Hit says whether the write reached a traced document without naming it.
	Hit Hit
	// Plan is how the bundled server found the documents: "COLLSCAN", or
	// "IXSCAN" and an index's name. It is empty where there was nothing to find.
	Plan string
	// Search is what that cost the bundled server.
	Search wire.Search
	// Latency is how long a deployment took to reply. It is zero on the
	// bundled server, where no time passes.
	Latency time.Duration
	// Lag is how long after its time in the schedule the request was sent.
	Lag time.Duration
	// Outputs is set in a dry run, on a request that names the collections that it
	// writes in its arguments: $out, $merge, mapReduce, renameCollection and bulkWrite.
	Outputs []Output
	// Reference is set where two deployments are compared. It is then the first one's part, and takes
	// the place of the recorded reply in Verdict and Difference. Reply and Latency are the second one's.
	Reference *Reference
	// Answer sums up the reply, for a comparison with another replay. It is nil unless that was asked for.
	Answer *Answer
}

// Reference is what the first of two deployments said. Its Reply is nil if it gave none.
type Reference struct {
	Reply   bsoncore.Document
	Latency time.Duration
}

// Hit says whether a write by filter, a pipeline or a drop created, changed or removed a document.
type Hit uint8

// The answers. Replay cannot see a hit on a document that it does not hold.
const (
	NoHit Hit = iota
	// PossibleHit is a hit in replay, where the recorded server may have had other data or taken another document.
	PossibleHit
	CertainHit
)

// Output is a collection that a request would write.
type Output struct {
	// Namespace is "db.collection", as recorded.
	Namespace string
	// Replaced is set if it would lose all that it holds.
	Replaced bool
}

// Difference is the first place where two replies differ.
type Difference struct {
	// Path is dotted, with array positions as numbers: "cursor.firstBatch.2.total".
	Path string
	// A value that one reply lacks is the zero Value.
	Recorded, Replayed bsoncore.Value
}

// DumpOffWarning is the code of the warning that the dump is from another moment than the start of the capture.
const DumpOffWarning = "dump-off"
