package replay

import (
	"cmp"
	"strings"
	"time"

	"github.com/mongosleuth/mongosleuth/internal/bsonx"
	"github.com/mongosleuth/mongosleuth/replay/internal/match"
	"github.com/mongosleuth/mongosleuth/replay/outcome"
)

// expiryLag is how long after its time a document may rightly still be served.
// MongoDB's TTL monitor sleeps for a minute between passes.
const expiryLag = 2 * time.Minute

// explain returns the reason why a difference proves nothing, or "" if it is real.
func (l *ledger) explain(o *op, r *result) outcome.Reason {
	d := r.diff
	switch {
	case o.interrupted:
		return outcome.Interrupted
	case d.Kind == match.Failure && (aboutRequest(o.recordedCode()) || aboutRequest(match.Code(r.reply))):
		return outcome.None
	case random(o.request.Body) && o.request.Command != "update" && o.request.Command != "insert":
		return outcome.Random
	case strings.Contains(d.Path, "upserted") && d.Recorded.Type == bsonx.TypeObjectID && d.Replayed.Type == bsonx.TypeObjectID:
		return outcome.GeneratedID
	case o.cursor != nil && o.cursor.stream && vendorEvent(d.RecordedDoc):
		return outcome.VendorEvent
	case o.cursor != nil && o.cursor.looksUp && inLookup(d):
		return outcome.UpdateLookup
	case d.Open:
		return outcome.OpenResult
	case o.doubt != outcome.None || r.doubt != outcome.None:
		return cmp.Or(o.doubt, r.doubt)
	case o.txn != nil && o.txn.lapse != outcome.None:
		return o.txn.lapse
	case o.contended && d.Kind == match.Failure:
		return outcome.Race // Writes to different documents still meet in a unique index.
	case o.name() == "listDatabases":
		return outcome.OlderData
	case o.name() == "listCollections":
		return l.explainNames(o, d)
	}
	scope, e := o.touched, evidenceOf(o, d)
	if e.event != nil {
		ns := outputOf("", bsonx.Get(e.event, "ns"))
		scope = []*collection{cmp.Or(o.site.met[ns.db], &database{}).named(ns.name)}
	}
	for _, c := range scope {
		if reason := l.explainIn(c, o, d, &e); reason != outcome.None {
			return reason
		}
	}
	return outcome.None
}

// vendorEvent reports whether a change event is of a kind that another vendor has added.
func vendorEvent(event bsonx.Doc) bool {
	switch bsonx.Text(bsonx.Get(event, "operationType")) {
	case "", "insert", "update", "replace", "delete", "drop", "dropDatabase", "rename", "invalidate", "create", "createIndexes",
		"dropIndexes", "modify", "shardCollection", "reshardCollection", "refineCollectionShardKey":
		return false
	}
	return true
}

// inLookup reports whether a difference lies in the document that was looked up for an update event.
// That shows any write up to the moment when the server read the event, which no capture gives.
func inLookup(d *match.Difference) bool {
	return d.Kind == match.Content && bsonx.Text(bsonx.Get(d.RecordedDoc, "operationType")) == "update" &&
		strings.Contains(d.Path+".", ".fullDocument.")
}

// evidence is the stored documents that a difference is about.
type evidence struct {
	// stored is set if the results are documents of the collection, and not computed from them.
	stored bool
	// Either may be nil. For a change event they hold only the key.
	recorded, replayed bsonx.Doc
	event              bsonx.Doc
}

func evidenceOf(o *op, d *match.Difference) (e evidence) {
	switch {
	case d.RecordedDoc == nil && d.ReplayedDoc == nil:
	case o.name() == "find" || o.name() == "findAndModify":
		e = evidence{stored: len(o.touched) == 1, recorded: d.RecordedDoc, replayed: d.ReplayedDoc}
	case o.cursor != nil && o.cursor.stream:
		key := func(event bsonx.Doc) bsonx.Doc { return bsonx.Nested(bsonx.Get(event, "documentKey")) }
		e = evidence{stored: true, recorded: key(d.RecordedDoc), replayed: key(d.ReplayedDoc), event: d.RecordedDoc}
	}
	return e
}

func (l *ledger) explainNames(o *op, d *match.Difference) outcome.Reason {
	db := o.db
	switch {
	case o.gap.number > db.since:
		return o.gap.reason
	case db.namesDoubt != outcome.None:
		return db.namesDoubt
	case l.holds != nil && db.origin != originKnown && d.RecordedDoc != nil:
		return outcome.OlderData
	}
	return outcome.None
}

func (l *ledger) explainIn(c *collection, o *op, d *match.Difference, e *evidence) outcome.Reason {
	aboutIndexes := o.name() == "listIndexes" || o.kind == kindDefine || o.kind == kindDrop
	switch {
	case o.gap.number > c.since:
		return o.gap.reason
	case c.indexDoubt == outcome.Vanished && o.name() == "listIndexes":
		// The indexes that went with the collection are the difference.
		return outcome.None
	case c.indexDoubt != outcome.None && (aboutIndexes || d.Kind == match.Failure):
		return c.indexDoubt
	case aboutIndexes && d.Kind != match.Failure:
	case c.doubt != outcome.None:
		return c.doubt
	case c.computed && d.Kind == match.Membership && hasObjectID(d.RecordedDoc) && hasObjectID(d.ReplayedDoc),
		c.computed && d.Kind != match.Content && o.reach().namesObjectID():
		return outcome.GeneratedID
	case c.leeway.excuses(o, d, e):
		return outcome.OpenResult
	default:
		if reason := cmp.Or(taintOf(c, o, d, e), l.expiryOf(c, o, e)); reason != outcome.None {
			return reason
		}
	}
	if l.olderData(c, o, d, e) {
		c.origin = originOlder
		return outcome.OlderData
	}
	return outcome.None
}

func hasObjectID(doc bsonx.Doc) bool { return bsonx.Get(doc, "_id").Type == bsonx.TypeObjectID }

func taintOf(c *collection, o *op, d *match.Difference, e *evidence) outcome.Reason {
	if e.stored && d.Kind == match.Content {
		return cmp.Or(c.taintOf(e.recorded), c.taintOf(e.replayed))
	}
	if d.Kind == match.Failure && o.writes() {
		return c.taintIn(&footprint{}) // Any document can hold a unique key.
	}
	return c.taintIn(o.reach())
}

// expiryOf blames the TTL monitor, which runs at moments that no capture shows.
func (l *ledger) expiryOf(c *collection, o *op, e *evidence) outcome.Reason {
	if len(c.expiries) == 0 {
		return outcome.None
	}
	from, to := o.request.At.Time.Add(-expiryLag), o.x.Reply.At.Time
	if l.holds == nil {
		// A deployment expires documents by today's date.
		from, to = time.Time{}, time.Now()
	}
	if !e.stored || e.recorded != nil && c.mayExpire(e.recorded, from, to) || e.replayed != nil && c.mayExpire(e.replayed, time.Time{}, to) {
		return outcome.Expiry
	}
	return outcome.None
}

// olderData reports whether what a collection held before the capture could make the difference.
func (l *ledger) olderData(c *collection, o *op, d *match.Difference, e *evidence) bool {
	switch {
	case l.holds == nil || c.origin == originKnown && c.indexDoubt != outcome.Vanished:
		// One that vanished may have come back from a backup, by a way that no capture shows.
		return false
	case c.origin == originKnown && e.recorded != nil && c.mayExpire(e.recorded, time.Time{}, o.request.At.Time):
		// But a document that is long overdue shows the loss of its TTL index.
		return false
	case c.origin == originOlder || !e.stored:
		return true
	case d.Kind == match.Content:
		// The bundled server has the document, so the capture wrote it.
		return false
	}
	// A document that only the replay returns may have been removed by an older TTL index.
	return e.recorded == nil || !l.holds(o, c, bsonx.Get(e.recorded, "_id"))
}
