package judge

import (
	"cmp"
	"time"

	"github.com/mongosleuth/mongosleuth/internal/bsonx"
	"github.com/mongosleuth/mongosleuth/internal/mongo"
	"github.com/mongosleuth/mongosleuth/replay/internal/order"
	"github.com/mongosleuth/mongosleuth/replay/outcome"
)

const (
	// maxConfirmed is how many of the documents that were confirmed last are remembered at least.
	maxConfirmed = 1 << 18
	// settlingTime is how long after a write without an answer the recorded server may yet have applied it.
	settlingTime = time.Minute
)

// confirmation is the latest time that the target's copy of a document, or its absence, was known to be the recorded one.
type confirmation struct {
	at moment
	// gap is the number of the last gap before that.
	gap int
}

// Documents is what the judge knows of the documents of one collection, at one step.
type Documents struct {
	j    *Judge
	c    *collection
	step *order.Step
	// current is set if the step's recorded reply shows the documents as they are at its place in the replay.
	current bool
}

// Documents returns the knowledge of a collection that a step names.
func (j *Judge) Documents(step *order.Step, ns mongo.Namespace) Documents {
	return j.documents(step, j.collection(step.Deployment, ns))
}

// Listed is [Judge.Documents] for a collection that a step lists.
func (j *Judge) Listed(step *order.Step, c *order.Collection) Documents {
	return j.documents(step, j.stateOf(step, c))
}

// Watches is [Documents.Watched] for a collection that a step lists.
func (j *Judge) Watches(step *order.Step, c *order.Collection) bool {
	return j.watched(j.stateOf(step, c))
}

func (j *Judge) documents(step *order.Step, c *collection) Documents {
	current := step.Doubt == outcome.None && !step.Snapshot && !step.Asked.Before(c.unsettled)
	if step.Transaction != nil {
		// Its snapshot lacks the later writes of others, and the others lack its own.
		txn, begun := j.snapshots.Get(step.Transaction)
		current = current && (!begun || c.lastWrite < txn.taken)
	}
	return Documents{j, c, step, current}
}

// Current reports whether the step's recorded reply shows the documents as they are at its place in the replay.
func (d Documents) Current() bool { return d.current }

// Partial reports whether the target may lack some of the documents, or have others than the recorded server had.
func (d Documents) Partial() bool { return d.j.partial(d.c) }

// Proven reports whether a reply has shown the collection to be [Documents.Partial].
func (d Documents) Proven() bool { return d.j.proven(d.c) }

// Fresh reports whether the collection began in the capture.
func (d Documents) Fresh() bool { return d.c.fresh }

// Watched reports whether the collection is partial, or may yet prove to be.
func (d Documents) Watched() bool { return d.j.watched(d.c) }

func (j *Judge) partial(c *collection) bool {
	return j.holds != nil && c.origin != originKnown && c.name != order.Untracked || j.proven(c)
}

func (j *Judge) proven(c *collection) bool {
	return c.origin == originOlder || j.start.off && j.inherited(c)
}

func (j *Judge) watched(c *collection) bool {
	return j.partial(c) || j.start.unsure() && j.inherited(c)
}

// lack says why a partial collection is so.
func (j *Judge) lack(c *collection) outcome.Reason {
	switch {
	case c.forgotten:
		return outcome.Forgotten
	case j.inherited(c) && !j.start.Learned:
		return outcome.DumpOff
	}
	return outcome.OlderData
}

func (d Documents) key(id bsonx.Value) uint64 { return bsonx.Mix(d.c.serial, bsonx.Hash(id)) }

func (d Documents) confirmed(id bsonx.Value) (confirmation, bool) {
	if last, ok := d.j.confirmed.Get(d.key(id)); ok && last.at > d.c.born {
		return last, true
	}
	return confirmation{}, false
}

func (d Documents) lastConfirmed(doc bsonx.Doc) moment {
	last, _ := d.confirmed(bsonx.Get(doc, "_id"))
	return last.at
}

// Known reports whether the capture has shown or made a document. If the target lacks it, it was deleted.
func (d Documents) Known(id bsonx.Value) bool {
	_, known := d.confirmed(id)
	return known
}

// unsure reports whether a document would be in doubt if the collection proved to be partial.
func (d Documents) unsure(doc bsonx.Doc) bool {
	last, known := d.confirmed(bsonx.Get(doc, "_id"))
	return !known || d.c.unkeyed || d.c.ifPartial.of(doc, last.at) != outcome.None
}

// Doubt returns the reason why the target's copy of a document, or its absence, may be unlike the recorded one.
func (d Documents) Doubt(doc bsonx.Doc) outcome.Reason {
	j, c := d.j, d.c
	last, known := d.confirmed(bsonx.Get(doc, "_id"))
	reason := c.documents.of(doc, last.at)
	switch {
	case d.step.Gap.Number > max(c.since, last.gap):
		return d.step.Gap.Reason
	case !known && j.start.off && j.inherited(c):
		return outcome.First(reason, j.lack(c))
	case d.mayBeView(doc, last.at) || c.collated && c.missedWrite > last.at:
		return outcome.First(reason, outcome.OlderData)
	case c.unkeyed && j.partial(c):
		return outcome.First(reason, j.lack(c))
	case j.proven(c):
		return outcome.First(reason, c.ifPartial.of(doc, last.at), j.start.earlier.after(last.at))
	}
	return reason
}

// Confirm notes that the target now has a document just as the recorded server had it.
func (d Documents) Confirm(doc bsonx.Doc) {
	id := bsonx.Get(doc, "_id")
	d.confirm(id)
	d.c.hasDates = d.c.hasDates || has(doc, bsonx.TypeDate)
}

func (d Documents) confirm(id bsonx.Value) {
	d.j.clock++
	d.j.confirmed.Put(d.key(id), confirmation{d.j.clock, d.step.Gap.Number})
	d.c.shown = cmp.Or(d.c.shown, d.j.clock)
	d.c.documents.clear(id, &d.j.doubtSize)
	d.c.ifPartial.clear(id, &d.j.noteSize)
	d.noteShown(id)
}

// Takes compares a whole recorded document with the target's copy, which may be nil.
// It reports whether the recorded one is to take its place. If they differ and it is not, the difference counts.
func (d Documents) Takes(recorded, held bsonx.Doc) bool {
	if held != nil && d.j.matcher.SameDocument(recorded, held) {
		if d.current {
			d.Confirm(recorded)
		}
		return false
	}
	if held != nil && d.current && d.mayBeView(recorded, d.lastConfirmed(recorded)) {
		d.c.view = true
	}
	if held == nil && d.c.computed && hasObjectID(recorded) {
		return false // The target may have it under an id of its own making.
	}
	d.witness(recorded, held)
	if held == nil && d.Partial() && !d.Known(bsonx.Get(recorded, "_id")) {
		return true
	}
	return d.current && (d.Doubt(recorded) != outcome.None || held != nil && d.Doubt(held) != outcome.None ||
		d.c.origin != originKnown && d.j.othersWrite(d.step.Deployment) != outcome.None)
}

// Took notes that the target was given a document. Unless that is sure to be exact, it stays in doubt until a reply confirms it.
func (d Documents) Took(doc bsonx.Doc, exact bool) {
	d.Confirm(doc)
	d.c.altered = d.j.clock
	if !exact || !d.current {
		d.c.documents.add(footprintOf(bsonx.Get(doc, "_id")), d.j.now(d.j.lack(d.c)), &d.j.doubtSize)
	}
}

// Older notes that the target was given something that the collection had before the capture.
func (d Documents) Older() {
	if d.current && d.c.origin != originKnown {
		d.c.origin = originOlder
	}
}

// Lost notes that a document was taken from the target, so that nothing is known of it.
func (d Documents) Lost(id bsonx.Value) {
	d.confirm(id)
	d.j.confirmed.Delete(d.key(id))
	d.c.altered = d.j.clock
}

// Forgot is [Documents.Lost] for lack of memory, which can befall any collection.
func (d Documents) Forgot(id bsonx.Value) {
	if c := d.c; c.origin == originKnown {
		c.indexesKnown, c.optionsKnown = true, true
	}
	d.c.origin, d.c.forgotten = originOlder, true
	d.Lost(id)
}

// described reports whether the capture made a collection, or a real dump has it.
func (j *Judge) described(c *collection) bool {
	return c.origin == originKnown && (c.fresh || !j.start.Learned)
}

// IndexesKnown reports whether the target has all the collection's indexes.
func (d Documents) IndexesKnown() bool { return d.j.described(d.c) || d.c.indexesKnown }

// OptionsKnown reports whether the target has the collection's options.
func (d Documents) OptionsKnown() bool { return d.j.described(d.c) || d.c.optionsKnown }

// TookIndexes notes that the target was given the indexes that the recorded server listed. all is set if it now lists the same.
func (d Documents) TookIndexes(specs bsonx.Doc, all bool) {
	for _, spec := range bsonx.Fields(specs) {
		d.c.noteIndex(bsonx.Nested(spec))
	}
	if all {
		d.c.indexesKnown, d.c.indexDoubt = true, outcome.None
	} else {
		d.c.uniqueFields = nil
	}
}

// TookOptions notes that the target's collection has the options that the recorded server listed.
func (d Documents) TookOptions(options bsonx.Doc) {
	d.c.optionsKnown = true
	d.c.noteOptions(options)
}

// Emptied notes that the target's collection was dropped, to be made again with other options.
func (d Documents) Emptied() {
	d.j.clock++
	d.c.trust = trust{origin: originOlder, born: d.j.clock, altered: d.j.clock, lastWrite: d.c.lastWrite}
}

// has reports whether a document holds a value of a type, at any depth.
func has(doc bsonx.Doc, t bsonx.Type) bool {
	for _, value := range bsonx.Fields(doc) {
		if value.Type == t || has(bsonx.Nested(value), t) {
			return true
		}
	}
	return false
}
