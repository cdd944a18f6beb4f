package seed

import (
	"bytes"
	"encoding/binary"
	"strings"

	"github.com/mongosleuth/mongosleuth/internal/bsonx"
	"github.com/mongosleuth/mongosleuth/internal/mongo"
	"github.com/mongosleuth/mongosleuth/replay/internal/order"
	"github.com/mongosleuth/mongosleuth/replay/internal/send"
	"github.com/mongosleuth/mongosleuth/replay/outcome"
)

// beforeWrite gives the server the documents that a write found, and takes away those that it shows not to have been there.
func (c *collection) beforeWrite(step *order.Step) {
	if !step.RecordedOK && step.Code != mongo.DuplicateKey || step.NumStatements == 0 {
		return
	}
	if step.Command == "insert" && step.Code == 0 { // It made all of its documents.
		for _, statement := range step.Statements() {
			if statement.Namespace == c.name {
				c.makeWay(statement.ID)
			}
		}
		return
	}
	results, position := step.Results(step.Recorded), 0
	shown := false
	for _, statement := range step.Statements() {
		result := results[position]
		position++
		switch {
		case statement.Namespace != c.name:
		case mongo.CodeOf(result.Error) == mongo.DuplicateKey:
			c.collided(step, &statement, result.Error)
		case result.Inserted():
			c.makeWay(result.Upserted)
		case result.Done && statement.Action == mongo.Insert:
			c.makeWay(statement.ID)
		case step.Command == "findAndModify":
			for doc := range step.Shown() {
				shown = true
				c.modified(step, &statement, doc)
			}
		}
	}
	if !shown && step.Code == 0 {
		c.sketchFound(step, results)
	}
}

// makeWay removes a document that the step made on the recorded server, if the bundled one has it only by mistake.
func (c *collection) makeWay(id bsonx.Value) {
	if id.Type == bsonx.TypeMissing {
		return
	}
	c.saved.made(id)
	if held := c.held(id); held != nil && c.Premature(held) {
		c.lose(id)
	}
}

// modified takes the document that a findAndModify returned.
func (c *collection) modified(step *order.Step, statement *mongo.Statement, doc bsonx.Doc) {
	if !step.ShowsResult() {
		c.offer(doc)
		return
	}
	if c.held(idOf(doc)) != nil || !c.Takes(doc, nil) {
		return
	}
	if before := undo(doc, statement.Filter, statement.Document); c.put(before, false) {
		c.supply(nil)
		c.saved.add(before, c.certainty())
	}
}

// appendReached appends the _id that a step's recorded reply shows, or else those that one of its filters names. It reports false if neither tells.
func appendReached(ids []bsonx.Value, step *order.Step, filter bsonx.Doc) ([]bsonx.Value, bool) {
	if id := mongo.TakenID(step.Recorded); id.Type != bsonx.TypeMissing {
		return append(ids, id), true
	}
	return mongo.AppendIDs(ids, filter)
}

// sketchFound takes a write whose count shows that every document that it names by _id was there. Of those that the server
// lacks it makes sketches, which have what the filter asks for. A sketch is in doubt until a reply shows the whole document.
func (c *collection) sketchFound(step *order.Step, results []mongo.Result) {
	type found struct {
		id     bsonx.Value
		filter bsonx.Doc
	}
	var (
		room            [1]bsonx.Value
		own             []found
		named, position int64
	)
	for _, statement := range step.Statements() {
		if position++; statement.Action == mongo.Insert || results[position-1].Inserted() {
			continue
		}
		ids, ok := appendReached(room[:0], step, statement.Filter)
		if !ok || statement.Collated || len(ids) > 1 && !statement.Multi {
			return
		}
		named += int64(len(ids))
		for _, id := range ids {
			if statement.Namespace == c.name && c.held(id) == nil {
				own = append(own, found{id, statement.Filter})
			}
		}
	}
	if mongo.CountsOf(step.Command, step.Body, step.Recorded).Found() != named {
		return
	}
	for _, each := range own {
		c.sketch(each.id, each.filter)
	}
}

// sketch gives the server the least document with an _id that a filter selects, unless it has one.
func (c *collection) sketch(id bsonx.Value, filter bsonx.Doc) {
	if c.held(id) != nil {
		return
	}
	if doc := sketchOf(id, filter); c.Takes(doc, nil) && c.put(doc, false) {
		c.supply(nil)
		c.saved.add(doc, sketch)
	}
}

// collided takes a duplicate key error, which shows a unique index and a document that has the key.
func (c *collection) collided(step *order.Step, statement *mongo.Statement, failure bsonx.Doc) {
	key, message := bsonx.Nested(bsonx.Get(failure, "keyValue")), mongo.ErrorOf(failure).Message
	_, index, _ := strings.Cut(message, " index: ")
	index, _, _ = strings.Cut(index, " ")
	if key == nil && index == mongo.IDIndex {
		key = bsonx.With(nil, "_id", statement.ID)
	}
	// Under a collation the error gives the key's sort form. A write that ran beside this one may have stored the key.
	if !bsonx.Filled(key) || strings.Contains(message, " collation: ") || step.Contended || !c.Current() || storedByBatch(step, key) {
		return
	}
	id := idOf(key)
	if id.Type == bsonx.TypeMissing {
		if !c.Partial() || !c.IndexesKnown() && !c.guessIndex(index, bsonx.Nested(bsonx.Get(failure, "keyPattern"))) {
			return
		}
		c.seeder.madeUp++
		var madeUp [12]byte
		binary.BigEndian.PutUint64(madeUp[4:], c.seeder.madeUp)
		id = bsonx.ObjectID(madeUp)
	}
	c.sketch(id, key)
}

// maxBatchSearch is the most statements among which the source of a duplicate key is looked for.
const maxBatchSearch = 1000

// storedByBatch reports whether another statement of the step may have stored a key.
func storedByBatch(step *order.Step, key bsonx.Doc) bool {
	holders := 0
	for i, statement := range step.Statements() {
		holds := true
		for _, value := range bsonx.Fields(key) {
			holds = holds && bytes.Contains(statement.Source, value.Data)
		}
		if holds {
			holders++
		}
		if holders > 1 || statement.Multi || i == maxBatchSearch {
			return true
		}
	}
	return false
}

func (c *collection) afterWrite(step *order.Step, result *send.Result, out *outcome.Outcome) {
	c.written, c.lastWrite = true, max(c.lastWrite, mongo.OperationTime(step.Recorded))
	if step.Class != mongo.ClassWrite || !step.RecordedOK || result.Reply == nil {
		return
	}
	c.saved.noteUpdates(step, result.Reply, c.name)
	if step.Code == 0 && mongo.CodeOf(result.Reply) == mongo.DuplicateKey && step.Doubt == outcome.None {
		c.dropGuessed()
	}
	// What a transaction has written is not yet part of the collection.
	if out.Verdict == outcome.Differed || step.Transaction != nil || !c.Current() {
		return
	}
	switch {
	case step.Command == "findAndModify":
		c.afterModify(step, result)
	case step.Command == "insert" && out.Reason.LacksData():
		recorded, replayed, position := step.Results(step.Recorded), step.Results(result.Reply), 0
		for _, statement := range step.Statements() {
			switch was, is := recorded[position].Done, replayed[position].Done; {
			case was == is || statement.ID.Type == bsonx.TypeMissing:
			case was:
				c.put(statement.Document, true)
			default:
				c.lose(statement.ID)
			}
			position++
		}
	}
}

// afterModify leaves the server with the document that the recorded findAndModify left, whichever it took itself.
func (c *collection) afterModify(step *order.Step, result *send.Result) {
	recorded, replayed := mongo.TakenID(step.Recorded), mongo.TakenID(result.Reply)
	if result.Difference != nil && c.Proven() && !bsonx.Equal(recorded, replayed, nil) {
		if replayed.Type != bsonx.TypeMissing {
			c.lose(replayed)
		}
		if recorded.Type != bsonx.TypeMissing && !step.ShowsResult() {
			c.lose(recorded)
		}
	}
	if !step.ShowsResult() {
		return
	}
	for doc := range step.Shown() {
		if held := c.held(recorded); c.Takes(doc, held) && c.put(doc, true) {
			c.supply(held)
			for _, statement := range step.Statements() {
				c.saved.add(undo(doc, statement.Filter, statement.Document), whole)
			}
		}
	}
}
