package rules

import (
	"bytes"
	"cmp"
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/mongosleuth/mongosleuth/analyze/captured"
	"github.com/mongosleuth/mongosleuth/analyze/finding"
	"github.com/mongosleuth/mongosleuth/analyze/internal/state"
	"github.com/mongosleuth/mongosleuth/decode/wire"
	"github.com/mongosleuth/mongosleuth/internal/bounded"
	"github.com/mongosleuth/mongosleuth/internal/bsonx"
	"github.com/mongosleuth/mongosleuth/internal/plain"
)

var ttlGrace = &Threshold{"grace_seconds", 120, "how long past its expiry a document may still be served"}

var ttlNotExpiring = &Rule{
	Name: "ttl-not-expiring", Unit: "documents",
	Title: "Documents are served long after they should have expired",
	Doc: "Queries return documents well past the expiry that a known TTL index gives them, by the server's own clock. Either " +
		"the index is gone, or it is listed and does not remove them. Where a reply projects the date out, it is taken from " +
		"an earlier write, an earlier reply or the dump. A writer outside the capture could have renewed it, so such a document " +
		"counts only if the index is lost or others are served overdue with their dates; otherwise the rule is partial.",
	Silent: "The TTL monitor's normal lag, also for a document that was written with an old date; values that are not dates; " +
		"documents outside a partial index; an index that was dropped on purpose.",
	Fix: "Check that the TTL monitor runs (ttlMonitorEnabled, and metrics.ttl in serverStatus) and keeps up. If it does, drop " +
		"the index and create it again, so that it covers every document. That deletes all overdue documents at once.",
	Thresholds: []*Threshold{ttlGrace},
	causes:     []cause{{"index-lost", sameNamespace}},
	start: func(e *env) checker {
		e.tables = append(e.tables, e.Namespaces)
		return &ttlChecker{
			env: e, groups: newGroups[ttlFigures](e), dates: newDates(), unknown: map[*state.Collection]bool{},
			documents: newTable[uint64, *overdue](e, maxOverdue),
			backdated: bounded.NewRecent[*state.Index, time.Time](state.MaxNamespaces),
		}
	},
}

const (
	maxOverdue = 50_000
	// overdueMemory is how long an overdue document is remembered after it was last served.
	overdueMemory = 6 * time.Hour
	// maxUnknown bounds the collections that are noted as having old dates and unknown indexes.
	maxUnknown = 100
)

type ttlChecker struct {
	quiet
	*env
	groups    groups[ttlFigures]
	documents *bounded.Table[uint64, *overdue]
	// backdated is when a write last gave a document a date that may have been overdue already.
	backdated *bounded.Recent[*state.Index, time.Time]
	dates     *dates
	unknown   map[*state.Collection]bool
}

// overdue is a document that was served after its expiry.
type overdue struct {
	collection *state.Collection
	index      *state.Index
	id         captured.Value
	// due is the time from which the TTL monitor is known to have had it to remove.
	due    time.Time
	served state.Sighting
	late   time.Duration
	// recalled is set if the reply left the date out. A writer outside the
	// capture may have renewed it, so it counts only where the fault is proven otherwise.
	recalled *shownDate
	// outstayed is set once it has been watched for longer than the TTL monitor may lag.
	outstayed, counted bool
}

type ttlFigures struct {
	worst      time.Duration
	recalled   int64
	collection *state.Collection
	index      *state.Index
}

// expiryField is the field by which an index expires documents, if it does.
func expiryField(ix *state.Index) (string, bool) {
	if !ix.Expires || bsonx.Len(ix.Key) != 1 {
		return "", false
	}
	field, _ := bsonx.First(ix.Key)
	return field, true
}

func (c *ttlChecker) Exchange(op *state.Op) {
	if op.Kind == state.Aggregate {
		c.dates.aggregate(op, c.Now)
	}
	for i := range op.Statements {
		c.written(op, &op.Statements[i])
	}
	if op.Collection == nil || !op.Stored || len(op.Batch) <= len(bsonx.Empty) {
		return
	}
	expires := false
	for _, ix := range op.Collection.Indexes {
		if field, ok := expiryField(ix); ok {
			expires = true
			c.served(op, ix, field)
		}
	}
	if !expires && !op.Collection.Complete && op.Selected {
		c.noteOldDates(op)
	}
}

// lateness is how long before a time, on the server's clock, a document with that date expired.
func lateness(millis int64, ix *state.Index, now time.Time) time.Duration {
	return now.Sub(time.UnixMilli(millis).Add(time.Duration(min(ix.TTL, math.MaxInt32)) * time.Second))
}

func (c *ttlChecker) dumped(collection *state.Collection, doc bsonx.Doc) {
	for _, ix := range collection.Indexes {
		if field, ok := expiryField(ix); ok {
			c.dates.show(collection.NS, field, bsonx.Get(doc, "_id"), bsonx.Path(doc, field), wire.Position{})
		}
	}
}

func (c *ttlChecker) written(op *state.Op, st *state.Statement) {
	collection := op.Collection
	if op.Kind == state.BulkWrite {
		collection = st.NS.In(op.Conn.Peer)
	}
	if collection == nil {
		return
	}
	for _, ix := range collection.Indexes {
		field, ok := expiryField(ix)
		if !ok {
			continue
		}
		c.dates.write(op, st, field, c.Now)
		millis, isDate := earliestDate(writtenDate(st, field))
		// An update can compute a date, or move a document into a partial index.
		unclear := !isDate && st.Kind == state.Update && (ix.Partial != nil || bytes.Contains(st.Document, []byte(lastPart(field))))
		if unclear || isDate && lateness(millis, ix, op.Request.At.Time.Add(op.Conn.Peer.Skew)) > 0 {
			c.backdated.Put(ix, c.Now)
		}
	}
}

func (c *ttlChecker) served(op *state.Op, ix *state.Index, field string) {
	server := op.Conn.Peer
	if ix.Missing != nil && ix.Missing.Unsure || ix.Missing == nil && server.Role == state.Secondary {
		return // a secondary's delay is its own
	}
	projected, readAt := op.Projected(), op.Reply.At
	readAt.Time = op.ReadAt
	for _, item := range bsonx.Fields(op.Batch) {
		doc := bsonx.Nested(item)
		id, date := bsonx.Get(doc, "_id"), bsonx.Path(doc, field)
		if id.Type == bsonx.TypeMissing {
			continue
		}
		if date.Type == bsonx.TypeMissing && projected {
			// Such a reply cannot show that a partial index covers the document.
			shown, ok := c.dates.recall(op.NS, field, id)
			if ok && ix.Partial == nil && !c.Coverage.HiddenSince(shown.at.Time) && !server.EncryptedSince(shown.at.Time) {
				c.follow(op, ix, id, lateness(shown.millis, ix, op.ReadAt.Add(server.Skew)), &shown)
			}
			continue
		}
		millis, isDate := earliestDate(date)
		if c.documents.Len() > 0 {
			c.withdraw(op.NS, field, id, millis)
		}
		c.dates.show(op.NS, field, id, date, readAt)
		if late := lateness(millis, ix, op.ReadAt.Add(server.Skew)); isDate && late > 0 && ix.Covers(doc) {
			c.follow(op, ix, id, late, nil)
		}
	}
}

// withdraw drops a case that rests on a recalled date, if a reply shows that the date has changed unseen.
func (c *ttlChecker) withdraw(ns *state.Namespace, field string, id bsonx.Value, millis int64) {
	key := documentKey(ns, id)
	if o := c.documents.Peek(key); o != nil && o.recalled != nil && !o.counted {
		if shown, ok := c.dates.recall(ns, field, id); ok && shown.millis != millis {
			c.documents.Delete(key)
		}
	}
}

// follow takes in a document that was served late, by its own date or a recalled one.
func (c *ttlChecker) follow(op *state.Op, ix *state.Index, id bsonx.Value, late time.Duration, recalled *shownDate) {
	expiry, grace := op.ReadAt.Add(-late), c.duration(ttlGrace)
	watched := expiry.After(later(ix.Since, c.Start)) && !c.Coverage.HiddenSince(expiry)
	if late <= 0 || watched && late <= grace {
		return
	}
	key := documentKey(op.NS, id)
	o := c.documents.Get(key)
	if o == nil || !o.counted && (expiry.Sub(o.served.Time.Add(-o.late))).Abs() > grace/2 {
		o = &overdue{collection: op.Collection, index: ix, id: keep(id), due: op.ReadAt}
		if watched {
			written, _ := c.backdated.Get(ix)
			o.due = later(expiry, written)
		}
		c.documents.Put(key, o)
	}
	o.served, o.late, o.recalled = op.Replied(), late, nil
	if recalled != nil {
		o.recalled = new(*recalled)
	}
	c.judge(o, op)
}

func (c *ttlChecker) judge(o *overdue, op *state.Op) {
	if !op.Selected {
		return
	}
	d := op.Conn.Peer.Deployment()
	// A clock that is set forwards makes documents overdue at once, before the TTL monitor has run.
	due := later(later(o.due, o.index.Since), later(d.Upheaval(), op.Conn.Peer.ClockSet))
	if o.counted {
		if f := c.groups.again(where{}.in(op.NS), o.served.Time); f != nil {
			f.worst = max(f.worst, o.late)
		}
	} else if op.ReadAt.Sub(due) > c.duration(ttlGrace) && !d.Restoring(c.Now) {
		if o.outstayed, o.counted = true, o.recalled == nil; o.counted {
			c.count(c.groups, o)
		}
	}
}

func later(a, b time.Time) time.Time {
	if a.After(b) {
		return a
	}
	return b
}

// noteOldDates notes a collection that could hide the fault, since a TTL index on it would not be known.
func (c *ttlChecker) noteOldDates(op *state.Op) {
	if len(c.unknown) == maxUnknown || c.unknown[op.Collection] {
		return
	}
	cutoff := op.ReadAt.Add(op.Conn.Peer.Skew - c.duration(ttlGrace)).UnixMilli()
	_, first := bsonx.First(op.Batch)
	for _, value := range bsonx.Fields(bsonx.Nested(first)) {
		if millis, ok := value.DateTimeOK(); ok && millis < cutoff {
			c.unknown[op.Collection] = true
		}
	}
}

func (c *ttlChecker) Tick() {
	c.documents.Expire(func(o *overdue) bool {
		if c.since(o.served.Time) < overdueMemory {
			return false
		}
		if c.doomed(o) || c.corroborated(o) {
			c.count(c.groups, o)
		}
		return true
	})
}

// doomed reports whether a document that has not been watched for long is certain to stay, since its index is lost.
func (c *ttlChecker) doomed(o *overdue) bool {
	if o.counted || o.late <= c.duration(ttlGrace) || !c.isLost(o.collection, o.index) {
		return false
	}
	lostAt := o.index.Missing.First.Time
	if after := o.index.Missing.After; after != nil {
		lostAt = after.At.Time
	}
	return o.served.Time.After(lostAt)
}

// corroborated reports whether a document is overdue by a recalled date, in a collection that has served others overdue.
func (c *ttlChecker) corroborated(o *overdue) bool {
	return o.outstayed && !o.counted && c.groups.table.Peek(where{}.in(o.collection.NS)) != nil
}

func (c *ttlChecker) count(into groups[ttlFigures], o *overdue) {
	ns := o.collection.NS
	f := into.add(where{}.in(ns), o.served, ns, func() note {
		n := note{text: fmt.Sprintf("served %s after it should have expired", plain.Duration(o.late)), values: named("_id", o.id)}
		if o.recalled != nil {
			n.text += ", by its date in " + cmp.Or(when(o.recalled.at.Frame != 0, "frame %d", o.recalled.at.Frame), "the dump")
			n.related = []wire.Position{o.recalled.at}
		}
		return n
	})
	f.worst, f.collection, f.index = max(f.worst, o.late), o.collection, o.index
	if o.recalled != nil {
		f.recalled++
	}
}

func (c *ttlChecker) report(s *sheet) {
	draft := c.groups.draft()
	for _, o := range c.documents.All() {
		if c.corroborated(o) || c.doomed(o) && (!s.settled || c.since(o.index.Missing.First.Time) >= indexPatience) {
			c.count(draft, o)
		}
	}
	for g := range draft.all {
		f := g.figures
		v := verdict{severity: finding.Error, metrics: metrics{"worst_seconds": f.worst.Seconds(), "date_recalled": float64(f.recalled)}}
		index, why := describeIndex(&f.index.IndexSpec), ""
		switch {
		case f.index.Missing != nil || f.index.Outage != nil && f.index.Outage.Back.Time.After(g.history.first):
			v.cause, why = "index-lost", fmt.Sprintf("The index %s went missing.", index)
			v.advice = "Create the TTL index again. It will delete every overdue document at once, so check first that nothing has come to rely on them."
		case !f.collection.Confirms(f.index):
			v.cause, why = "index-unconfirmed", fmt.Sprintf("Nothing has shown the index %s since the dump, a restore or a possible restart, so it may be gone.", index)
			v.advice = "Run listIndexes, and create the TTL index again if it is missing. It will delete every overdue document at once."
		default:
			v.cause, why = "not-removed", fmt.Sprintf("The index %s was there when last shown, but does not remove them.", index)
		}
		v.summary = fmt.Sprintf("%s %s still served up to %s after %s should have expired. %s",
			counted(g.count, "document"), verb(g.count, "is", "are"), plain.Duration(f.worst), verb(g.count, "it", "they"), why)
		v.summary += when(f.recalled > 0, " For %d the replies leave the date out, so it is the last that the input shows.", f.recalled)
		s.add(g.where, &g.tally, v)
	}
}

func (c *ttlChecker) gap() Gap {
	var unknown []string
	for collection := range c.unknown {
		if !collection.Complete {
			unknown = append(unknown, collection.NS.Name)
		}
	}
	if slices.Sort(unknown); len(unknown) > 0 {
		return Gap{false, fmt.Sprintf("Documents of %s hold old dates, and it is not known whether a TTL index covers them.", listed(slices.Compact(unknown))), remedyIndexes}
	}
	for _, o := range c.documents.All() {
		if o.outstayed && !o.counted && !c.doomed(o) && !c.corroborated(o) {
			return Gap{false, fmt.Sprintf("Documents of %s are served without their date, and are overdue unless a writer outside the capture renewed it.", o.collection.NS.Name),
				"Count the overdue documents: mongosleuth restore-check URI --scan"}
		}
		if grace := c.duration(ttlGrace); !o.counted && o.late > grace && !c.doomed(o) && c.since(o.served.Time) < grace && o.collection.NS.Selected {
			return Gap{false, fmt.Sprintf("Overdue documents of %s were not watched for long enough to rule out the TTL monitor's lag.", o.collection.NS.Name),
				fmt.Sprintf("Record for more than %s.", plain.Duration(grace))}
		}
	}
	return Gap{}
}
