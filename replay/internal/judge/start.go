package judge

import (
	"cmp"
	"maps"
	"slices"
	"strings"
	"time"

	"go.mongodb.org/mongo-driver/v2/bson"

	"github.com/mongosleuth/mongosleuth/internal/bsonx"
	"github.com/mongosleuth/mongosleuth/internal/mongo"
	"github.com/mongosleuth/mongosleuth/replay/internal/match"
	"github.com/mongosleuth/mongosleuth/replay/internal/order"
	"github.com/mongosleuth/mongosleuth/replay/internal/send"
	"github.com/mongosleuth/mongosleuth/replay/outcome"
)

// Dump describes the dump that the target starts with.
type Dump struct {
	// Learned is set if replay put it together from a capture.
	Learned bool
	// Taken returns the latest moment that the dump shows, or the zero Time. It is called only if the dump proves to be off.
	Taken func() time.Time
}

// start is how far the target began with the data that the recorded deployment had when the capture began.
type start struct {
	Dump
	// aligned is set once operation times have placed the dump, and off once documents have shown it to be from another moment.
	aligned, off bool
	// unlike counts those documents. early and late count the ones that show on which side the dump lies.
	unlike, early, late int
	// lacksSince is the time of the earliest change that the dump is seen to lack, and hasUntil that of the latest insert that it has.
	lacksSince, hasUntil time.Time
	// oldInserts and newInserts count the capture's inserts whose documents it has, and has not. firstNew is the time of the first of those.
	oldInserts, newInserts int
	firstNew               time.Time
	// first and last are the times of the requests so far.
	first, last time.Time

	// earlier arose at the end of the latest write that began before the capture. Those writes reached so many documents.
	earlier doubt
	reached int64
	// blamed counts the documents that were put down to them.
	blamed int64
}

// UseDump says that the target was given a dump. Call it before any step is settled.
func (j *Judge) UseDump(dump Dump) { j.start = start{Dump: dump, off: dump.Learned} }

// Unsure reports whether the starting data may yet prove to be off, so that the judge needs [send.Result.Held] and every difference.
func (j *Judge) Unsure() bool { return j.start.unsure() }

func (s *start) unsure() bool { return s.mayBeOff() || s.reached > 0 }

func (s *start) mayBeOff() bool { return s.Taken != nil && !s.aligned }

// inherited reports whether a collection's first documents are those of the dump, or of the restore that a deployment had.
func (j *Judge) inherited(c *collection) bool {
	return !c.fresh && (j.holds == nil || c.origin == originKnown)
}

func (j *Judge) noteStart(step *order.Step) {
	s := &j.start
	switch {
	case step.Kind == order.EarlierWrite && j.peer == send.NoPeer:
		s.earlier, s.reached = j.now(outcome.Gap), s.reached+min(step.Reached, 1<<40)
	case step.Kind == order.Request && !step.Asked.IsZero():
		if s.aligned, s.last = s.aligned || step.Aligned, step.Asked; s.first.IsZero() {
			s.first = step.Asked
		}
	}
}

// untouched reports whether nothing in the capture so far can have made a document unlike its starting version.
func (d Documents) untouched(doc bsonx.Doc) bool {
	c := d.c
	return d.current && d.j.inherited(c) && !d.Known(bsonx.Get(doc, "_id")) && d.step.Gap.Number <= c.since &&
		!c.computed && c.parted.of(doc, 0) == outcome.None && c.documents.of(doc, 0) == outcome.None && (c.choices == nil || c.choices.candidates.of(doc, 0) == outcome.None) &&
		(len(c.expiries) == 0 || !c.mayExpire(doc, time.Time{}, d.j.expiryTime(d.step)))
}

// blame reports whether a document that a write from before the capture reached can be one of a collection's.
func (s *start) blame(c *collection) bool {
	if !c.earlier && s.blamed < s.reached {
		c.earlier, s.blamed = true, s.blamed+1
	}
	return c.earlier
}

// blameEarlier puts a document's difference down to a write from before the capture, unless those have all been used up.
func (d Documents) blameEarlier(doc bsonx.Doc) bool {
	s := &d.j.start
	if s.off || !s.blame(d.c) {
		return false
	}
	d.c.earlier = false
	d.c.documents.add(footprintOf(bsonx.Get(doc, "_id")), d.j.now(s.earlier.reason), &d.j.doubtSize)
	return true
}

// witness takes a recorded document that the target lacks, or has otherwise. No server changes a
// stored document unasked, so unless the capture has written it in a way that servers may differ on, the target began with other data.
func (d Documents) witness(recorded, held bsonx.Doc) {
	s := &d.j.start
	neverDeleted := held == nil && !d.c.deletes
	if !d.untouched(recorded) || !neverDeleted && d.c.written.of(recorded, 0) != outcome.None {
		return
	}
	unlike := unlikeFields(recorded, held)
	// What the capture has set in a document is the same whatever the dump had.
	wasSet := held != nil && d.c.set.of(recorded, 0) != outcome.None && !slices.ContainsFunc(unlike, func(f field) bool { return !d.c.setFields.names(f.name) })
	if wasSet || d.blameEarlier(recorded) || !s.mayBeOff() {
		return
	}
	s.off, s.unlike = true, s.unlike+1
	if held == nil {
		d.c.drift.removed = true
		made, _ := bsonx.Get(recorded, "_id").ObjectIDOK()
		s.lacks(bson.ObjectID(made).Timestamp().Add(time.Second))
		return
	}
	for _, f := range unlike {
		d.c.drift.openField(f.name)
		if at, dated := f.recorded.TimeOK(); dated && bsonx.Compare(f.recorded, f.held, nil) > 0 {
			s.lacks(at)
		} else if f.held.Type == bsonx.TypeDate {
			s.late++
		}
	}
}

// field is a top-level one with its two values, of which one may be missing.
type field struct {
	name           string
	recorded, held bsonx.Value
}

func unlikeFields(recorded, held bsonx.Doc) (unlike []field) {
	left := maps.Collect(bsonx.Fields(held))
	for name, value := range bsonx.Fields(recorded) {
		if !bsonx.Identical(value, left[name]) {
			unlike = append(unlike, field{name, value, left[name]})
		}
		delete(left, name)
	}
	for _, name := range slices.Sorted(maps.Keys(left)) {
		unlike = append(unlike, field{name: name, held: left[name]})
	}
	return unlike
}

// lacks notes a change that the dump does not have, with what may be its time.
func (s *start) lacks(at time.Time) {
	s.early++
	if at.Unix() > 1 && at.Before(s.first) && (s.lacksSince.IsZero() || at.Before(s.lacksSince)) {
		s.lacksSince = at
	}
}

// Premature takes a document that the target holds although the step is about to make it. It reports whether that is to be removed first.
func (d Documents) Premature(held bsonx.Doc) bool {
	s := &d.j.start
	if c := d.c; c.undeleted > 0 && !s.off && d.untouched(held) {
		c.undeleted--
		c.parted.add(footprintOf(bsonx.Get(held, "_id")), d.j.now(outcome.DumpOff), &d.j.noteSize)
	}
	// An early dump may have a document that was deleted since, and a late one lack it. So the inserts vote.
	if d.step.Command == "insert" && d.j.inherited(d.c) && !d.Known(bsonx.Get(held, "_id")) {
		if s.oldInserts++; s.oldInserts > s.newInserts {
			s.hasUntil = d.step.Asked
		}
	}
	if d.untouched(held) && !d.blameEarlier(held) && s.mayBeOff() {
		s.off, s.unlike = true, s.unlike+1
	}
	return d.Doubt(held) != outcome.None
}

// examine looks in a step's difference for what shows the starting data to be off.
func (j *Judge) examine(c *collection, p *played) {
	d, known := p.result.Difference, j.documents(p.Step, c)
	if p.Command == "insert" && p.Code == 0 && mongo.CodeOf(p.result.Reply) == mongo.DuplicateKey {
		if key := bsonx.Nested(bsonx.Path(p.result.Reply, "writeErrors.0.keyValue")); bsonx.Len(key) == 1 && bsonx.Has(key, "_id") {
			known.Premature(key)
		}
		return
	}
	if p.named() == nil {
		return
	}
	switch whole := !p.Query().Projected; {
	case d.Kind == match.Content && whole && (!p.ShowsResult() || p.plain()):
		known.witness(d.RecordedDoc, d.ReplayedDoc)
	case d.Kind == match.Membership && d.RecordedDoc != nil && (j.holds != nil || p.result.Held != nil):
		if held := j.held(c, p, d.RecordedDoc); held == nil && mongo.CountsOf(p.Command, p.Body, p.Recorded).Deleted == 0 {
			known.witness(d.RecordedDoc, nil)
		} else if held != nil && whole && !p.Writes() {
			known.Takes(d.RecordedDoc, held)
		}
	}
	if d.Kind == match.Membership && d.RecordedDoc == nil && known.untouched(d.ReplayedDoc) {
		known.blameEarlier(d.ReplayedDoc)
	}
}

// plain reports whether a step's statements only set and add, which every server does alike.
func (p *played) plain() bool {
	for _, statement := range p.Statements() {
		if statement.Action != mongo.Update || !bsonx.Filled(statement.Document) || bsonx.Filled(bsonx.Without(statement.Document, "$set", "$inc", "$setOnInsert")) {
			return false
		}
		for _, paths := range bsonx.Fields(statement.Document) {
			for path := range bsonx.Fields(bsonx.Nested(paths)) {
				if strings.Contains(path, "$") { // A filter decides which elements it means.
					return false
				}
			}
		}
	}
	return p.Op.NumStatements() > 0
}

// noteDrift takes a write for a sample of those that lie between the dump and the capture.
func (j *Judge) noteDrift(p *played) {
	for _, c := range p.written {
		if !j.start.mayBeOff() || !j.inherited(c) {
			continue
		}
		counts := mongo.CountsOf(p.Command, p.Body, p.Recorded)
		c.drift.removed = c.drift.removed || counts.Inserted+counts.Upserted > 0 || p.WritesByPipeline()
		if s := &j.start; counts.Inserted > 0 && p.result.Difference == nil && !c.unkeyed && len(c.expiries) == 0 && !p.Asked.Equal(s.hasUntil) {
			s.newInserts, s.firstNew = s.newInserts+1, cmp.Or(s.firstNew, p.Asked)
		}
		for _, statement := range p.Statements() {
			c.drift.open(&statement)
			c.deletes = c.deletes || statement.Action == mongo.Delete
		}
	}
}
