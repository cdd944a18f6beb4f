package send

import (
	"cmp"

	"github.com/mongosleuth/mongosleuth/internal/bsonx"
	"github.com/mongosleuth/mongosleuth/internal/mongo"
	"github.com/mongosleuth/mongosleuth/replay/internal/match"
	"github.com/mongosleuth/mongosleuth/replay/internal/order"
)

// Fetched is all the documents that a target sent for one step, in however many batches. A nil Fetched keeps nothing.
type Fetched struct {
	// body is the step's command, with the target's resume tokens and cluster times.
	body    bsonx.Doc
	batches []bsonx.Doc
	size    int
	// cursor and token are the id and the resume token of the last batch.
	cursor int64
	token  bsonx.Value
	// broken is set if the cursor failed in a getMore that replay added.
	broken bool
}

func (f *Fetched) add(reply bsonx.Doc) {
	if f == nil {
		return
	}
	if batch := mongo.BatchOf(reply); batch.Documents != nil {
		f.batches, f.size = append(f.batches, batch.Documents), f.size+len(batch.Documents)
		f.cursor, f.token = batch.Cursor, bsonx.Path(reply, "cursor.postBatchResumeToken")
	}
}

func (f *Fetched) breakOff() {
	if f != nil {
		f.cursor, f.broken = 0, true
	}
}

// joined returns a step's reply as it would be if it had held all the batches.
func (f *Fetched) joined(reply bsonx.Doc) bsonx.Doc {
	if f == nil || len(f.batches) == 0 || len(f.batches) == 1 && !f.broken {
		return reply
	}
	var documents bsonx.Builder
	for _, batch := range f.batches {
		for _, doc := range bsonx.Fields(batch) {
			documents.Push(doc)
		}
	}
	cursor := bsonx.With(bsonx.Nested(bsonx.Get(reply, "cursor")), "id", bsonx.Int64(f.cursor))
	cursor = bsonx.With(bsonx.With(cursor, "postBatchResumeToken", f.token), cmp.Or(mongo.BatchOf(reply).Field, "nextBatch"), documents.Array())
	return bsonx.With(reply, "cursor", bsonx.Document(cursor))
}

// drain reads what the target's cursor has left when the recorded one has ended, up to [match.MaxAhead].
func (p *Player) drain(step *order.Step, c *cursor, r *Result) {
	for tries := 1; c.opener == nil && r.Fetched.size < match.MaxAhead && p.readOn(step, c, r, &tries); {
		continue
	}
}
