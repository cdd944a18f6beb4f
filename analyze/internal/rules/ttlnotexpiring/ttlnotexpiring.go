// Package ttlnotexpiring is the rule ttl-not-expiring: documents are served long after they should have expired.
package ttlnotexpiring

import (
	"bytes"
	"cmp"
	"fmt"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/mongosleuth/mongosleuth/analyze/captured"
	"github.com/mongosleuth/mongosleuth/analyze/finding"
	"github.com/mongosleuth/mongosleuth/analyze/internal/facts/catalog"
	"github.com/mongosleuth/mongosleuth/analyze/internal/facts/coverage"
	"github.com/mongosleuth/mongosleuth/analyze/internal/facts/dumped"
	"github.com/mongosleuth/mongosleuth/analyze/internal/facts/topology"
	"github.com/mongosleuth/mongosleuth/analyze/internal/rule"
	"github.com/mongosleuth/mongosleuth/decode/wire"
	"github.com/mongosleuth/mongosleuth/history"
	"github.com/mongosleuth/mongosleuth/internal/bounded"
	"github.com/mongosleuth/mongosleuth/internal/bsonx"
	"github.com/mongosleuth/mongosleuth/internal/equality"
	"github.com/mongosleuth/mongosleuth/internal/mongo"
	"github.com/mongosleuth/mongosleuth/internal/words"
)

var ttlGrace = rule.NewThreshold("grace_seconds", 120, "how long past its expiry a document may still be served")

// Rule is ttl-not-expiring.
var Rule = &rule.Rule{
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
	Thresholds: []*rule.Threshold{ttlGrace},
	Causes:     []rule.Cause{{Rule: "index-lost", Key: rule.SameNamespace}},
	Requires:   rule.Facts{catalog.Fact, coverage.Fact, dumped.Fact, topology.Fact},
	Start:      start,
}

func start(p *rule.Pass) rule.Checker {
	c := &checker{
		Pass: p, catalog: catalog.Fact.Of(p), coverage: coverage.Fact.Of(p), topology: topology.Fact.Of(p),
		groups: rule.NewGroups[figures](p), unknown: map[*catalog.Collection]bool{},
		documents: rule.NewTable[uint64, *overdue](p, maxOverdue),
		backdated: bounded.NewRecent[*catalog.Index, time.Time](catalog.MaxNamespaces),
	}
	c.dates = newDates(c.catalog, dumped.Fact.Of(p))
	p.RelyOn(c.catalog)
	rule.On(p, rule.Ended, c.ended)
	rule.On(p, rule.Tick, c.tick)
	return c
}

const (
	maxOverdue = 50_000
	// overdueMemory is how long an overdue document is remembered after it was last served.
	overdueMemory = 6 * time.Hour
	// maxUnknown bounds the collections that are noted as having old dates and unknown indexes.
	maxUnknown = 100
)

type checker struct {
	*rule.Pass
	catalog   *catalog.Catalog
	coverage  *coverage.Coverage
	topology  *topology.Topology
	groups    rule.Groups[figures]
	documents *bounded.Table[uint64, *overdue]
	// backdated is when a write last gave a document a date that may have been overdue already.
	backdated *bounded.Recent[*catalog.Index, time.Time]
	dates     *dates
	unknown   map[*catalog.Collection]bool
	// pseudonymous is set once redaction has hidden whether a partial index covers an expired document.
	pseudonymous bool
}

// overdue is a document that was served after its expiry.
type overdue struct {
	collection *catalog.Collection
	index      *catalog.Index
	id         captured.Value
	// due is the time from which the TTL monitor could certainly have removed the document.
	due    time.Time
	served history.Sighting
	late   time.Duration
	// recalled is set if the reply left the date out. A writer outside the
	// capture may have renewed that date, so the document counts only where the fault is proven otherwise.
	recalled *shownDate
	// outstayed is set once the document has been watched for longer than the TTL monitor may lag.
	outstayed, counted bool
}

type figures struct {
	worst      time.Duration
	recalled   int64
	collection *catalog.Collection
	index      *catalog.Index
}

// expiryField is the field by which an index expires documents, if it does.
func expiryField(ix *catalog.Index) (string, bool) {
	if !ix.Spec().Expires || bsonx.Len(ix.Spec().Key) != 1 {
		return "", false
	}
	field, _ := bsonx.First(ix.Spec().Key)
	return field, true
}

func (c *checker) ended(op *history.Op) {
	if op.Command().Name == "aggregate" {
		c.dates.aggregate(op, c.Now())
	}
	for i := range op.NumStatements() {
		c.written(op, i)
	}
	if op.Batch().Empty() {
		return
	}
	collection := c.catalog.Used()
	if collection == nil {
		return
	}
	expires := false
	for ix := range collection.Indexes() {
		if field, ok := expiryField(ix); ok {
			expires = true
			c.served(op, ix, field)
		}
	}
	if !expires && !collection.Complete() && c.Selected(op) {
		c.noteOldDates(op, collection)
	}
}

// readAt is when the query began that an operation's batch comes from.
func readAt(op *history.Op) time.Time {
	if cursor := op.Cursor(); cursor != nil {
		return cursor.Opened().Time
	}
	return op.Request().At.Time
}

// lateness is how long before a time, on the server's clock, a document with that date expired.
func lateness(millis int64, ix *catalog.Index, now time.Time) time.Duration {
	return now.Sub(time.UnixMilli(millis).Add(time.Duration(min(ix.Spec().TTL, math.MaxInt32)) * time.Second))
}

func (c *checker) written(op *history.Op, position int) {
	st, collection := op.Statement(position), c.catalog.Used()
	if op.Command().Name == "bulkWrite" {
		collection = c.catalog.In(op.Conn().Server(), st.Namespace)
	}
	if collection == nil {
		return
	}
	for ix := range collection.Indexes() {
		field, ok := expiryField(ix)
		if !ok {
			continue
		}
		c.dates.write(op, position, field, c.Now())
		millis, isDate := earliestDate(writtenDate(&st, field))
		name := field[strings.LastIndexByte(field, '.')+1:]
		// An update can compute a date, or move a document into a partial index.
		unclear := !isDate && st.Action == mongo.Update && (ix.Spec().Partial != nil || bytes.Contains(st.Document, []byte(name)))
		if unclear || isDate && lateness(millis, ix, op.Request().At.Time.Add(op.Conn().Server().Skew())) > 0 {
			c.backdated.Put(ix, c.Now())
		}
	}
}

func (c *checker) served(op *history.Op, ix *catalog.Index, field string) {
	server, query := op.Conn().Server(), op.Query()
	// A secondary may serve an overdue document merely because it lags.
	if !query.Stored || ix.Missing() && ix.Absence().Unsure || !ix.Missing() && server.Role() == mongo.Secondary {
		return
	}
	pseudonymous := op.Conn().Wire().Redacted != wire.NotRedacted && !equality.DecidesFilter(ix.Spec().Partial)
	read := op.Reply().At
	read.Time = readAt(op)
	for _, item := range bsonx.Fields(op.Batch().Documents) {
		doc := bsonx.Nested(item)
		id, date := bsonx.Get(doc, "_id"), bsonx.Path(doc, field)
		if id.Type == bsonx.TypeMissing {
			continue
		}
		if date.Type == bsonx.TypeMissing && query.Projected {
			// Such a reply cannot show that a partial index covers the document.
			shown, ok := c.dates.recall(op.Namespace(), field, id)
			if ok && ix.Spec().Partial == nil && !c.coverage.HiddenSince(shown.at.Time) && !c.coverage.EncryptedSince(server, shown.at.Time) {
				c.follow(op, ix, id, lateness(shown.millis, ix, read.Time.Add(server.Skew())), &shown)
			}
			continue
		}
		millis, isDate := earliestDate(date)
		if c.documents.Len() > 0 {
			c.withdraw(op.Namespace(), field, id, millis)
		}
		c.dates.show(op.Namespace(), field, id, date, read)
		switch late := lateness(millis, ix, read.Time.Add(server.Skew())); {
		case !isDate || late <= 0:
		case pseudonymous:
			c.pseudonymous = true
		case ix.Covers(doc):
			c.follow(op, ix, id, late, nil)
		}
	}
}

// withdraw drops a case that rests on a recalled date, if a reply shows that the date has changed unseen.
func (c *checker) withdraw(ns mongo.Namespace, field string, id bsonx.Value, millis int64) {
	key := ns.HashID(id)
	if o := c.documents.Peek(key); o != nil && o.recalled != nil && !o.counted {
		if shown, ok := c.dates.recall(ns, field, id); ok && shown.millis != millis {
			c.documents.Delete(key)
		}
	}
}

// follow takes in a document that was served late, by its own date or a recalled one.
func (c *checker) follow(op *history.Op, ix *catalog.Index, id bsonx.Value, late time.Duration, recalled *shownDate) {
	expiry, grace := readAt(op).Add(-late), c.Duration(ttlGrace)
	watched := expiry.After(rule.Later(ix.Since(), c.Start())) && !c.coverage.HiddenSince(expiry)
	if late <= 0 || watched && late <= grace {
		return
	}
	key := op.Namespace().HashID(id)
	o := c.documents.Get(key)
	if o == nil || !o.counted && (expiry.Sub(o.served.Time.Add(-o.late))).Abs() > grace/2 {
		o = &overdue{collection: c.catalog.Used(), index: ix, id: captured.Of(id), due: readAt(op)}
		if watched {
			written, _ := c.backdated.Get(ix)
			o.due = rule.Later(expiry, written)
		}
		c.documents.Put(key, o)
	}
	o.served, o.late, o.recalled = op.Replied(), late, nil
	if recalled != nil {
		o.recalled = new(*recalled)
	}
	c.judge(o, op)
}

func (c *checker) judge(o *overdue, op *history.Op) {
	if !c.Selected(op) {
		return
	}
	d := op.Conn().Server().Deployment()
	// A clock that is set forwards makes documents overdue at once, before the TTL monitor has run.
	due := rule.Later(rule.Later(o.due, o.index.Since()), rule.Later(c.topology.Upheavals(d).Latest(), op.Conn().Server().ClockSet()))
	if o.counted {
		if f := c.groups.Again(rule.Where{}.In(op.Namespace()), o.served.Time); f != nil {
			f.worst = max(f.worst, o.late)
		}
	} else if readAt(op).Sub(due) > c.Duration(ttlGrace) && !c.topology.Restoring(d, c.Now()) {
		o.outstayed, o.counted = true, o.recalled == nil
		if o.counted {
			c.count(c.groups, o)
		}
	}
}

// noteOldDates notes a collection that could hide the fault, since a TTL index on it would not be known.
func (c *checker) noteOldDates(op *history.Op, collection *catalog.Collection) {
	if len(c.unknown) == maxUnknown || c.unknown[collection] {
		return
	}
	cutoff := readAt(op).Add(op.Conn().Server().Skew() - c.Duration(ttlGrace)).UnixMilli()
	_, first := bsonx.First(op.Batch().Documents)
	for _, value := range bsonx.Fields(bsonx.Nested(first)) {
		if millis, ok := value.DateTimeOK(); ok && millis < cutoff && op.Query().Stored {
			c.unknown[collection] = true
		}
	}
}

func (c *checker) tick(history.Event) {
	c.documents.Expire(func(o *overdue) bool {
		if c.Since(o.served.Time) < overdueMemory {
			return false
		}
		if c.doomed(o) || c.corroborated(o) {
			c.count(c.groups, o)
		}
		return true
	})
}

// doomed reports whether a document that has not been watched for long is certain to stay, since its index is lost.
func (c *checker) doomed(o *overdue) bool {
	if o.counted || o.late <= c.Duration(ttlGrace) || !o.collection.Lost(o.index, c.Now()) {
		return false
	}
	lostAt := o.index.Absence().First.Time
	if after := o.index.Absence().After; after.Kind != "" {
		lostAt = after.At.Time
	}
	return o.served.Time.After(lostAt)
}

// corroborated reports whether a document is overdue by a recalled date, in a collection that has served others overdue.
func (c *checker) corroborated(o *overdue) bool {
	return o.outstayed && !o.counted && c.groups.Has(rule.Where{}.In(o.collection.Namespace()))
}

func (c *checker) count(into rule.Groups[figures], o *overdue) {
	ns := o.collection.Namespace()
	// Without its index a document stays, whether or not it is read again.
	end := o.served.Time
	if o.index.Missing() {
		end = time.Time{}
	}
	f := into.AddUntil(rule.Where{}.In(ns), o.served, end, func() rule.Note {
		n := rule.Note{Text: fmt.Sprintf("served %s after it should have expired", words.Duration(o.late)), Values: rule.Named("_id", o.id)}
		if o.recalled != nil {
			n.Text += ", by its date in " + cmp.Or(words.When(o.recalled.at.Frame != 0, "frame %d", o.recalled.at.Frame), "the dump")
			n.Related = []wire.Position{o.recalled.at}
		}
		return n
	})
	f.worst, f.collection, f.index = max(f.worst, o.late), o.collection, o.index
	if o.recalled != nil {
		f.recalled++
	}
}

func (c *checker) Report(s *rule.Sheet) {
	draft := c.groups.Draft()
	for _, o := range c.documents.All() {
		if c.corroborated(o) || c.doomed(o) && (!s.Settled || c.Since(o.index.Absence().First.Time) >= catalog.IndexPatience) {
			c.count(draft, o)
		}
	}
	for g := range draft.All {
		f := g.Figures
		v := rule.Verdict{Severity: finding.Error, Metrics: rule.Metrics{"worst_seconds": f.worst.Seconds(), "date_recalled": float64(f.recalled)}}
		index, why := words.Index(f.index.Spec()), ""
		switch {
		case f.index.Missing() || f.index.Absence().Back.Time.After(g.Times.First):
			v.Cause, why = "index-lost", fmt.Sprintf("The index %s went missing.", index)
			v.Advice = "Create the TTL index again. It will delete every overdue document at once, so check first that nothing has come to rely on them."
		case !f.collection.Current(f.index.Seen().Time):
			v.Cause, why = "index-unconfirmed", fmt.Sprintf("Nothing has shown the index %s since the dump, a restore or a possible restart, so it may be gone.", index)
			v.Advice = "Run listIndexes, and create the TTL index again if it is missing. It will delete every overdue document at once."
		default:
			v.Cause, why = "not-removed", fmt.Sprintf("The index %s was there when last shown, but does not remove them.", index)
		}
		v.Summary = fmt.Sprintf("%s %s still served up to %s after %s should have expired. %s",
			words.Counted(g.Count, "document"), words.Verb(g.Count, "is", "are"), words.Duration(f.worst), words.Verb(g.Count, "it", "they"), why)
		v.Summary += words.When(f.recalled > 0, " For %d the replies leave the date out, so it is the last that the input shows.", f.recalled)
		s.Add(g.Where, &g.Tally, v)
	}
}

func (c *checker) Gap() rule.Gap {
	if c.pseudonymous {
		return rule.Partial("Pseudonyms do not show which documents a partial TTL index covers.", coverage.RemedyOriginal)
	}
	var unknown []string
	for collection := range c.unknown {
		if !collection.Complete() {
			unknown = append(unknown, collection.Namespace().String())
		}
	}
	slices.Sort(unknown)
	if len(unknown) > 0 {
		return rule.Partial(fmt.Sprintf("Documents of %s hold old dates, and it is not known whether a TTL index covers them.",
			words.Listed(slices.Compact(unknown))), catalog.Remedy)
	}
	for _, o := range c.documents.All() {
		if o.outstayed && !o.counted && !c.doomed(o) && !c.corroborated(o) {
			return rule.Partial(fmt.Sprintf("Documents of %s are served without their date, and are overdue unless a writer outside the capture renewed it.",
				o.collection.Namespace()),
				"Count the overdue documents: mongosleuth restore-check URI --scan")
		}
		grace, ns := c.Duration(ttlGrace), o.collection.Namespace()
		if !o.counted && o.late > grace && !c.doomed(o) && c.Since(o.served.Time) < grace && c.SelectedNamespace(ns) {
			return rule.Partial(fmt.Sprintf("Overdue documents of %s were not watched for long enough to rule out the TTL monitor's lag.", ns),
				fmt.Sprintf("Record for more than %s.", words.Duration(grace)))
		}
	}
	return rule.Gap{}
}
