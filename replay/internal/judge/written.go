package judge

import (
	"slices"
	"strings"

	"github.com/mongosleuth/mongosleuth/internal/bsonx"
	"github.com/mongosleuth/mongosleuth/internal/mongo"
	"github.com/mongosleuth/mongosleuth/replay/internal/match"
	"github.com/mongosleuth/mongosleuth/replay/internal/order"
	"github.com/mongosleuth/mongosleuth/replay/outcome"
)

// snapshot is what a transaction sees of partial collections.
type snapshot struct {
	taken moment
	// blind is set once it has written documents that the target lacks. A reply may show them before it commits.
	blind bool
	// ticks is the most entries that its writes add to the oplog.
	ticks int64
}

// learnDocuments notes which single documents a step has confirmed or put in doubt, where a collection may be partial.
func (j *Judge) learnDocuments(p *played, out *outcome.Outcome) {
	j.clock++
	if p.Transaction != nil {
		if _, begun := j.snapshots.Get(p.Transaction); !begun {
			j.snapshots.Put(p.Transaction, snapshot{taken: j.clock})
		}
	}
	if p.Cursor != nil && p.Command != "getMore" {
		j.cursors.Put(p.Cursor, j.clock)
	}
	// The bundled server's documents were compared before the step, apart from the result of a findAndModify.
	if out.Verdict == outcome.Matched && len(p.touched) == 1 && j.watched(p.touched[0]) && (j.holds == nil || p.ShowsResult()) {
		known := j.documents(p.Step, p.touched[0])
		for doc := range p.Shown() {
			if known.current && (p.Transaction == nil || !p.ShowsResult()) {
				known.Confirm(doc)
			}
		}
	}
	for _, c := range p.written {
		if j.watched(c) {
			j.learnWrite(c, p, out)
		}
		c.lastWrite = j.clock
	}
}

func (j *Judge) learnWrite(c *collection, p *played, out *outcome.Outcome) {
	known, counts := j.documents(p.Step, c), mongo.CountsOf(p.Command, p.Body, p.result.Reply)
	if txn, _ := j.snapshots.Get(p.Transaction); txn.blind && p.Class == mongo.ClassTransaction {
		c.ifPartial.add(new(order.Footprint), j.now(j.lack(c)), &j.noteSize)
	}
	if p.aftermath(out) == outcome.UnansweredWrite {
		c.unsettled = p.Asked.Add(settlingTime)
	}
	// A reply without an error whose count is that of the statements shows that each took effect.
	each := out.Verdict == outcome.Matched && p.Code == 0
	chooses := false
	for _, statement := range p.Statements() {
		if statement.Namespace != c.name {
			continue
		}
		c.hasDates = c.hasDates || has(statement.Document, bsonx.TypeDate) || bsonx.Has(statement.Document, "$currentDate")
		switch {
		case statement.ID.Type == bsonx.TypeMissing:
			chooses = chooses || statement.Filter != nil && !statement.Multi && !c.unique(statement.Filter)
		case each && statement.Action == mongo.Insert, each && counts.Deleted == int64(p.NumStatements) && p.Transaction == nil:
			known.confirm(statement.ID)
		case statement.Action != mongo.Insert:
			j.noteWritten(c, p, statement.ID)
		}
	}
	if p.Command == "findAndModify" {
		// Its reply shows which document it took.
		if id := mongo.TakenID(p.Recorded); id.Type != bsonx.TypeMissing {
			chooses = false
			j.noteWritten(c, p, id)
		}
	}
	if counts.Upserted > 0 && each {
		for _, result := range p.Results(p.result.Reply) {
			if result.Inserted() {
				known.confirm(result.Upserted)
			}
		}
	}
	if found(p, p.Recorded) > counts.Found() {
		c.missedWrite = j.clock
	}
	// The recorded server may have taken a document that the target lacks, or has in another place.
	if chooses && counts.Found() > 0 || p.provisional {
		c.ifPartial.add(p.Footprint(), j.now(outcome.OpenResult), &j.noteSize)
	}
	if j.inherited(c) && p.Class == mongo.ClassWrite {
		j.noteTouched(c, p, out)
	}
}

// noteTouched keeps what a write has done from being taken for a sign that the dump is off.
func (j *Judge) noteTouched(c *collection, p *played, out *outcome.Outcome) {
	why := j.now(outcome.DumpOff)
	if out.Verdict == outcome.Differed {
		if p.result.Difference == nil || p.Code != mongo.CodeOf(p.result.Reply) {
			c.parted.add(p.reach(), why, &j.noteSize)
		}
		c.undeleted += max(0, mongo.CountsOf(p.Command, p.Body, p.Recorded).Deleted-mongo.CountsOf(p.Command, p.Body, p.result.Reply).Deleted)
	}
	switch {
	case p.Command == "insert":
	case out.Verdict != outcome.Matched || p.Code != 0 || !p.plain():
		c.written.add(p.reach(), why, &j.noteSize)
	default:
		for _, statement := range p.Statements() {
			for path := range bsonx.Fields(bsonx.Nested(bsonx.Get(statement.Document, "$set"))) {
				if !strings.Contains(path, ".") {
					c.setFields.openField(path)
				}
			}
		}
		if bsonx.HasAnywhere(p.Body, "$set") {
			c.set.add(p.reach(), why, &j.noteSize)
		}
	}
}

// unique reports whether a filter fixes a field that no two documents share.
func (c *collection) unique(filter bsonx.Doc) bool {
	return slices.ContainsFunc(c.uniqueFields, func(field string) bool {
		value := bsonx.Get(filter, field)
		return !bsonx.IsNullish(value) && bsonx.Nested(value) == nil && value.Type != bsonx.TypeRegex
	})
}

// reach is the footprint of a write, narrowed to the documents that the replies to a findAndModify show.
func (p *played) reach() *order.Footprint {
	if p.Command != "findAndModify" || !p.RecordedOK || !p.result.OK() {
		return p.Footprint()
	}
	var ids []bsonx.Value
	for _, reply := range [...]bsonx.Doc{p.Recorded, p.result.Reply} {
		if upserted := bsonx.Path(reply, "lastErrorObject.upserted"); upserted.Type != bsonx.TypeMissing {
			ids = append(ids, upserted)
		} else if found(p, reply) > 0 {
			ids = append(ids, mongo.TakenID(reply))
		}
	}
	return footprintOf(ids...)
}

// reachInPart returns the documents that a write may have left unlike the recorded ones, in collections that are partial.
// Where the target only lacked some of them, it has treated those that it holds as the recorded server did.
func (j *Judge) reachInPart(p *played, reason outcome.Reason) *order.Footprint {
	d := p.result.Difference
	if txn, begun := j.snapshots.Get(p.Transaction); begun {
		txn.blind = true
		j.snapshots.Put(p.Transaction, txn)
	}
	if p.Command == "findAndModify" && reason != outcome.Race {
		return p.reach()
	}
	if !reason.LacksData() || d == nil || d.Kind == match.Failure || p.NumStatements == 0 ||
		found(p, p.result.Reply) > found(p, p.Recorded) || p.Footprint().Field == "_id" {
		return p.Footprint()
	}
	// Left are the documents that the target upserted for want of those that the recorded server found.
	var made []bsonx.Value
	recorded := p.Results(p.Recorded)
	for i, result := range p.Results(p.result.Reply) {
		if recorded[i].Inserted() && !result.Inserted() {
			return p.Footprint()
		} else if result.Inserted() && !recorded[i].Inserted() {
			made = append(made, result.Upserted)
		}
	}
	return footprintOf(made...)
}

// confineSkipped takes an update that was not sent, and opens only the fields that it changes. It reports false for any other write.
func (j *Judge) confineSkipped(p *played) bool {
	if p.Sent() || p.Recorded == nil || p.Command != "update" && p.Command != "findAndModify" || p.Op.Request().Partial {
		return false
	}
	if counts := mongo.CountsOf(p.Command, p.Body, p.Recorded); counts.Upserted+counts.Deleted > 0 {
		return false
	}
	for _, c := range p.written {
		c.choose().candidates.add(p.Footprint(), j.now(outcome.SkippedWrite), &j.doubtSize)
		for _, statement := range p.Statements() {
			c.choices.open(&statement)
		}
	}
	return true
}
