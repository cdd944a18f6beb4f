package judge

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"github.com/mongosleuth/mongosleuth/internal/bsonx"
	"github.com/mongosleuth/mongosleuth/internal/mongo"
	"github.com/mongosleuth/mongosleuth/replay/internal/match"
	"github.com/mongosleuth/mongosleuth/replay/internal/order"
	"github.com/mongosleuth/mongosleuth/replay/internal/send"
	"github.com/mongosleuth/mongosleuth/replay/outcome"
)

// expiryLag is how long after its time a document may rightly still be served.
// MongoDB's TTL monitor sleeps for a minute between passes.
const expiryLag = 2 * time.Minute

// explainAll returns the reason for a step's first difference, if each further one has a reason too. Otherwise the real one takes its place.
func (j *Judge) explainAll(p *played) outcome.Reason {
	first := p.result.Difference
	if len(p.touched) == 1 && j.start.unsure() && j.inherited(p.touched[0]) {
		for p.result.Difference = range first.All {
			j.examine(p.touched[0], p)
		}
		p.result.Difference = first
	}
	reason := j.explain(p)
	if reason == outcome.None {
		return reason
	}
	for _, d := range first.Further {
		// A document that an earlier batch lacked has shifted those of this one.
		if d.Kind != match.Content && p.Command == "getMore" {
			continue
		}
		p.result.Difference = d
		if j.explain(p) == outcome.None {
			return outcome.None
		}
	}
	p.result.Difference = first
	return reason
}

// explain returns the reason why a step's difference proves nothing. There is none if it is real.
// It looks at the request, at what ran beside it and at its collections, in the order in which [outcome.First] ranks them.
func (j *Judge) explain(p *played) outcome.Reason {
	d := p.result.Difference
	inTransaction, _ := j.transactions.Get(p.Transaction)
	switch doubt := outcome.First(p.Doubt, p.result.Doubt, inTransaction); {
	case p.Interrupted:
		return outcome.Interrupted
	case p.NeedsRealValues():
		return outcome.Pseudonyms
	case d.Kind == match.Failure && (p.Code.AboutRequest() || mongo.CodeOf(p.result.Reply).AboutRequest()):
		return outcome.None
	case p.Command != "update" && p.Command != "insert" && p.Random() && (j.peer != send.LivePeer || !p.besideChance(d)):
		return outcome.Random
	case j.peer != send.NoPeer && p.Command == "update" && p.Random() && (d.Path == "nModified" || p.SelectsAtRandom()):
		return outcome.Random // An update changes nothing if it sets the same time again.
	case strings.Contains(d.Path, "upserted") && d.Recorded.Type == bsonx.TypeObjectID && d.Replayed.Type == bsonx.TypeObjectID:
		return outcome.GeneratedID
	case p.Streams() && vendorEvent(d.RecordedDoc):
		return outcome.VendorEvent
	case p.Streams() && p.Cursor.Query().UpdateLookup && inLookup(d):
		return outcome.UpdateLookup
	case d.Open:
		return outcome.OpenResult
	case p.Contended && d.Kind == match.Failure:
		return outcome.First(doubt, outcome.Race) // Writes to different documents can still collide in a unique index.
	case doubt != outcome.None:
		return doubt
	case p.query() == "listDatabases":
		return outcome.OlderData
	case p.query() == "listCollections":
		return j.explainNames(p)
	}
	scope, e := p.touched, evidenceOf(p)
	if e.event != nil {
		ns := mongo.EventNamespace(e.event)
		ns.DB = cmp.Or(j.recordedNames[ns.DB], ns.DB)
		scope = []*collection{j.peek(p.Deployment, ns)}
	}
	for _, c := range scope {
		if reason := j.explainIn(c, p, &e); reason != outcome.None {
			return reason
		}
	}
	if j.holds != nil && slices.ContainsFunc(scope, func(c *collection) bool { return c.origin != originKnown }) && !p.listsCatalog() {
		if reason := j.othersWrite(p.Deployment); reason != outcome.None {
			return reason
		}
		p.alone = j.oplog(p.Deployment).undecided()
	}
	return j.explainStart(p)
}

// query is the command that gave rise to the step's results: for a getMore, the one that opened its cursor.
func (p *played) query() string {
	if p.Cursor != nil {
		return p.Cursor.Command().Name
	}
	return p.Command
}

func (p *played) listsCatalog() bool {
	return p.query() == "listIndexes" || p.query() == "listCollections"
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
// The lookup sees every write up to the moment when the server read the event, and no capture shows that moment.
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

func evidenceOf(p *played) (e evidence) {
	switch d := p.result.Difference; {
	case d.RecordedDoc == nil && d.ReplayedDoc == nil:
	case p.query() == "find" || p.query() == "findAndModify":
		e = evidence{stored: len(p.touched) == 1, recorded: d.RecordedDoc, replayed: d.ReplayedDoc}
	case p.Streams():
		key := func(event bsonx.Doc) bsonx.Doc { return bsonx.Nested(bsonx.Get(event, "documentKey")) }
		e = evidence{stored: true, recorded: key(d.RecordedDoc), replayed: key(d.ReplayedDoc), event: d.RecordedDoc}
	}
	return e
}

func (j *Judge) explainNames(p *played) outcome.Reason {
	switch db := j.database(p.Deployment, p.Database); {
	case p.Gap.Number > db.since:
		return p.Gap.Reason
	case db.namesDoubt != outcome.None:
		return db.namesDoubt
	case j.holds != nil && db.origin != originKnown && p.result.Difference.RecordedDoc != nil:
		return outcome.OlderData
	}
	return outcome.None
}

func (j *Judge) explainIn(c *collection, p *played, e *evidence) outcome.Reason {
	failure := p.result.Difference.Kind == match.Failure
	aboutIndexes := p.query() == "listIndexes" || p.Class == mongo.ClassDefine || p.Class == mongo.ClassDrop
	if named := p.named(); named != nil && j.partial(c) && c.indexDoubt != outcome.Vanished {
		reason := j.explainNamed(c, p, named)
		if reason == outcome.OlderData {
			c.origin = cmp.Or(c.origin, originOlder)
		}
		return reason
	}
	switch {
	case p.Gap.Number > c.since:
		return p.Gap.Reason
	case c.indexDoubt == outcome.Vanished && p.query() == "listIndexes":
		return outcome.None // The indexes that went with the collection are a real difference.
	case c.indexDoubt != outcome.None && (aboutIndexes || failure):
		return c.indexDoubt
	case c.indexesKnown && p.query() == "listIndexes" && !failure:
		return outcome.None
	case failure || !aboutIndexes:
		if reason := j.explainDocuments(c, p, e); reason != outcome.None {
			return reason
		}
	}
	if !j.olderData(c, p, e) || j.onKnownDocuments(c, p) {
		return outcome.None
	}
	if reason, excess := j.explainCount(c, p); excess && c.indexDoubt != outcome.Vanished {
		return reason
	}
	c.origin = originOlder
	return j.lack(c)
}

// explainDocuments returns the reason to doubt the documents that a difference is about, if there is one.
func (j *Judge) explainDocuments(c *collection, p *played, e *evidence) (reason outcome.Reason) {
	d := p.result.Difference
	switch {
	case e.stored && d.Kind == match.Content:
		reason = outcome.First(c.documents.of(e.recorded, 0), c.documents.of(e.replayed, 0))
	case d.Kind == match.Failure && p.Writes():
		reason = c.documents.in(&order.Footprint{}) // Any document can hold a unique key.
	default:
		reason = c.documents.in(p.Footprint())
	}
	return outcome.First(reason, j.explainChance(c, p, e))
}

// explainChance returns the reason why generated ids, the choices of writes or a TTL could cause a difference, if there is one.
func (j *Judge) explainChance(c *collection, p *played, e *evidence) outcome.Reason {
	d := p.result.Difference
	bothGenerated := d.Kind == match.Membership && hasObjectID(d.RecordedDoc) && hasObjectID(d.ReplayedDoc)
	switch {
	case c.computed && (bothGenerated || d.Kind != match.Content && p.Footprint().NamesObjectID()):
		return outcome.GeneratedID
	case c.choices != nil && c.choices.explain(p, e):
		return c.choices.candidates.in(&order.Footprint{})
	case j.mayHaveExpired(c, p, e):
		return outcome.Expiry
	}
	return outcome.None
}

func hasObjectID(doc bsonx.Doc) bool { return bsonx.Get(doc, "_id").Type == bsonx.TypeObjectID }

// mayHaveExpired reports whether the TTL monitor could cause a difference. It runs at moments that no capture shows.
func (j *Judge) mayHaveExpired(c *collection, p *played, e *evidence) bool {
	if len(c.expiries) == 0 {
		return false
	}
	from, to := p.Asked.Add(-expiryLag), j.expiryTime(p.Step)
	if j.holds == nil {
		from = time.Time{}
	}
	return !e.stored || e.recorded != nil && c.mayExpire(e.recorded, from, to) || e.replayed != nil && c.mayExpire(e.replayed, time.Time{}, to)
}

// expiryTime is the time by which the target expires documents at a step. A deployment goes by today's date.
func (j *Judge) expiryTime(step *order.Step) time.Time {
	if j.holds == nil {
		return time.Now()
	}
	return step.Op.Reply().At.Time
}

// olderData reports whether what a collection held before the capture could cause a difference.
func (j *Judge) olderData(c *collection, p *played, e *evidence) bool {
	switch {
	case j.holds == nil || c.origin == originKnown && c.indexDoubt != outcome.Vanished:
		// A collection that vanished is not known, since it may have been restored in a way that no capture shows.
		return false
	case c.origin == originKnown && e.recorded != nil && c.mayExpire(e.recorded, time.Time{}, p.Asked):
		// An overdue document in a vanished collection shows the loss of its TTL index.
		return false
	case c.origin == originOlder || !e.stored:
		return true
	case p.result.Difference.Kind == match.Content:
		// The bundled server has the document, so the capture wrote it.
		return false
	}
	// A document that only the replay returns may have been removed by an older TTL index.
	return e.recorded == nil || j.holds(p.Deployment, c.name, bsonx.Get(e.recorded, "_id")) == nil
}
