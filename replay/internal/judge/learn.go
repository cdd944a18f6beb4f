package judge

import (
	"cmp"
	"slices"

	"github.com/mongosleuth/mongosleuth/internal/bsonx"
	"github.com/mongosleuth/mongosleuth/internal/mongo"
	"github.com/mongosleuth/mongosleuth/replay/internal/order"
	"github.com/mongosleuth/mongosleuth/replay/internal/send"
	"github.com/mongosleuth/mongosleuth/replay/outcome"
)

// learn brings the state of the collections up to date with a step.
func (j *Judge) learn(p *played, out *outcome.Outcome) {
	if j.peer != send.NoPeer && !p.Sent() {
		return // A peer was not sent it either.
	}
	if out.Reason == outcome.BeforeDump && p.Recorded != nil {
		return
	}
	j.learnDocuments(p, out)
	compared := out.Verdict == outcome.Matched || out.Verdict == outcome.Differed
	parted := j.peer == send.LivePeer && out.Verdict == outcome.Differed
	if p.Transaction != nil && parted && (p.Writes() || p.RecordedOK != p.result.OK()) {
		j.transactions.Put(p.Transaction, outcome.DifferingWrite)
	}
	if p.Transaction != nil && !compared && (p.Writes() || p.result.Difference != nil || p.result.Missing != outcome.None) {
		j.transactions.Put(p.Transaction, p.aftermath(out))
	}
	if out.Verdict == outcome.Matched && ProvesAbsent(p.Step) {
		p.touched[0].trust = j.fresh(p.Step)
	}
	if !p.Writes() {
		return
	}
	reason := p.aftermath(out)
	if parted {
		reason = outcome.DifferingWrite
	}
	// The reply to a findAndModify shows which document it took.
	if reason == outcome.None && p.result.Arbitrary && p.Command != "findAndModify" {
		reason = outcome.OpenResult
	}
	if p.result.OK() {
		if reason == outcome.UnansweredWrite {
			j.noteAttempt(p)
		}
		j.apply(p)
		j.learnChoices(p)
	}
	if reason == outcome.Random && j.peer != send.NoPeer && j.confineChance(p) {
		return
	}
	if reason != outcome.None && (reason != outcome.SkippedWrite || !j.confineSkipped(p)) {
		j.distrust(p, reason)
	}
}

// aftermath is the reason to doubt what a write left behind. There is none if the target did as the recorded server.
func (p *played) aftermath(out *outcome.Outcome) outcome.Reason {
	switch out.Reason {
	case outcome.Refused, outcome.SeenTwice, outcome.RepeatedWrite, outcome.EmptyTransaction:
		return outcome.None
	}
	switch {
	case !p.Sent() || out.Verdict == outcome.Skipped || out.Verdict == outcome.Unsupported:
		return outcome.SkippedWrite
	case out.Reason == outcome.NoReply || out.Reason == outcome.CutShort || out.Reason == outcome.Interrupted:
		return outcome.UnansweredWrite
	case out.Verdict == outcome.Unverifiable:
		return out.Reason
	case p.NeedsRealValues():
		return outcome.Pseudonyms
	case p.OrderMatters:
		return outcome.Race
	case p.hidesGeneratedIDs():
		return outcome.GeneratedID
	case p.Command == "insert":
		return outcome.None
	case p.Class == mongo.ClassWrite && p.Random():
		return outcome.Random
	case p.Command == "aggregate" && !p.RecordedOK && mongo.HasStage(p.Body, "$merge"):
		return outcome.OpenResult // It keeps whichever documents came before the one that failed.
	case p.Command == "aggregate" && bsonx.HasAnywhere(p.Body, "$addToSet"):
		return outcome.OpenResult // It stores arrays in no fixed order.
	case p.Interrupted:
		return outcome.UnansweredWrite
	}
	return outcome.None
}

// hidesGeneratedIDs reports whether the recorded server generated ids that its reply does not give.
func (p *played) hidesGeneratedIDs() bool {
	if p.Command == "insert" { // Every insert comes here, so its statements are not parsed.
		for _, doc := range bsonx.Fields(bsonx.Nested(bsonx.Get(p.Body, "documents"))) {
			if !bsonx.Has(bsonx.Nested(doc), "_id") {
				return true
			}
		}
	}
	if p.Command != "bulkWrite" || !bsonx.Truthy(bsonx.Get(p.Body, "errorsOnly")) || !bsonx.Truthy(bsonx.Get(p.Recorded, "nUpserted")) {
		return false
	}
	for _, statement := range p.Statements() {
		if statement.ID.Type == bsonx.TypeMissing && (statement.Action == mongo.Insert || statement.Upsert) {
			return true
		}
	}
	return false
}

// fresh is the trust in a collection that begins with a step.
func (j *Judge) fresh(step *order.Step) trust {
	return trust{origin: originKnown, fresh: true, born: j.clock, since: step.Gap.Number}
}

// apply notes a write that the target carried out.
func (j *Judge) apply(p *played) {
	fresh := j.fresh(p.Step)
	if p.Doubt == outcome.Race {
		fresh.documents.all = j.now(outcome.Race)
	}
	if p.Command == "dropDatabase" {
		j.database(p.Deployment, p.Database).reset(fresh)
	}
	if len(p.written) == 0 {
		return
	}
	switch c := p.written[0]; p.Command {
	case "drop":
		c.trust = fresh
	case "renameCollection":
		p.written[1].trust, c.trust = c.trust, fresh
		p.written[1].born = j.clock
	case "createIndexes":
		for _, spec := range bsonx.Fields(bsonx.Nested(bsonx.Get(p.Body, "indexes"))) {
			c.noteIndex(bsonx.Nested(spec))
		}
	case "create", "collMod":
		c.noteOptions(p.Body)
		c.noteIndex(bsonx.Nested(bsonx.Get(p.Body, "index")))
	case "aggregate", "mapReduce":
		j.applyPipeline(p, c)
	}
}

// applyPipeline passes the doubts of what a pipeline read on to its output, which its reply does not show.
func (j *Judge) applyPipeline(p *played, output *collection) {
	output.computed = true
	for _, source := range p.touched {
		var reason outcome.Reason
		if source != output {
			reason = outcome.First(p.Doubt, source.documents.in(&order.Footprint{}))
			if j.partial(source) {
				reason = outcome.First(reason, j.lack(source))
				if j.holds != nil {
					output.origin = originOlder
				}
			}
		}
		if source.choices != nil {
			reason = outcome.First(reason, outcome.OpenResult)
		}
		if reason != outcome.None {
			output.documents.all = j.now(outcome.First(output.documents.all.reason, reason))
		}
	}
}

// distrust puts what a write touched in doubt.
func (j *Judge) distrust(p *played, reason outcome.Reason) {
	if p.Command == "dropDatabase" {
		j.database(p.Deployment, p.Database).reset(trust{documents: doubts{all: j.now(reason)}, born: j.clock})
	}
	footprint := p.Footprint()
	if reason == outcome.GeneratedID && j.peer == send.LivePeer {
		footprint = cmp.Or(p.upserts(), footprint)
	}
	if len(p.written) > 0 && p.Class == mongo.ClassWrite && !slices.ContainsFunc(p.written, func(c *collection) bool { return !j.partial(c) }) {
		footprint = j.reachInPart(p, reason)
	}
	for _, c := range p.written {
		if reason == outcome.SkippedWrite || p.Class != mongo.ClassWrite {
			c.database.namesDoubt = reason
		}
		switch {
		case p.Class == mongo.ClassDefine || p.Command == "dropIndexes":
			c.indexDoubt = reason
		case p.Class == mongo.ClassDrop:
			c.documents.all, c.indexDoubt = j.now(reason), reason
		default:
			c.documents.add(footprint, j.now(reason), &j.doubtSize)
		}
	}
}

// ProvesAbsent reports whether a step's recorded reply shows beyond doubt that its collection did not exist.
func ProvesAbsent(step *order.Step) bool {
	if len(step.Touched) == 0 || step.Recorded == nil || step.Doubt != outcome.None {
		return false
	}
	switch step.Command {
	case "listIndexes":
		return step.Code == mongo.NamespaceNotFound
	case "createIndexes":
		return bsonx.Truthy(bsonx.Get(step.Recorded, "createdCollectionAutomatically"))
	case "listCollections":
		batch := step.Batch()
		return batch.Cursor == 0 && batch.Documents != nil && bsonx.Len(batch.Documents) == 0 && bsonx.Len(mongo.FilterOf(step.Command, step.Body)) == 1
	}
	return false
}

// Unlisted returns the collections that the target's reply to a listCollections has, and that the recorded reply shows not to exist.
func Unlisted(step *order.Step, result *send.Result) (unlisted []mongo.Namespace) {
	if step.Command != "listCollections" || result.Difference == nil || step.Doubt != outcome.None {
		return nil
	}
	recorded := step.Op.Batch()
	if recorded.Cursor != 0 || recorded.Documents == nil || bsonx.Truthy(bsonx.Get(step.Body, "authorizedCollections")) {
		return nil
	}
	listed := map[string]bool{}
	for _, entry := range bsonx.Fields(recorded.Documents) {
		listed[bsonx.Text(bsonx.Get(bsonx.Nested(entry), "name"))] = true
	}
	for _, entry := range bsonx.Fields(mongo.BatchOf(result.Reply).Documents) {
		if name := bsonx.Text(bsonx.Get(bsonx.Nested(entry), "name")); !listed[name] {
			unlisted = append(unlisted, mongo.Namespace{DB: step.Database, Collection: name})
		}
	}
	return unlisted
}

// Vanished notes that a collection was emptied on the target, because a step showed it gone from the recording with no drop.
func (j *Judge) Vanished(step *order.Step, ns mongo.Namespace) {
	c := j.collection(step.Deployment, ns)
	expiries := c.expiries
	c.trust = j.fresh(step)
	c.indexDoubt, c.expiries = outcome.Vanished, expiries
	c.database.namesDoubt = outcome.Vanished
}
