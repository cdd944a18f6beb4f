package ttlnotexpiring

import (
	"bytes"
	"math"
	"strings"
	"time"

	"github.com/mongosleuth/mongosleuth/analyze/internal/facts/catalog"
	"github.com/mongosleuth/mongosleuth/analyze/internal/facts/dumped"
	"github.com/mongosleuth/mongosleuth/analyze/internal/rule"
	"github.com/mongosleuth/mongosleuth/decode/wire"
	"github.com/mongosleuth/mongosleuth/history"
	"github.com/mongosleuth/mongosleuth/internal/bounded"
	"github.com/mongosleuth/mongosleuth/internal/bsonx"
	"github.com/mongosleuth/mongosleuth/internal/mongo"
)

// maxDates is how many of the latest dates are remembered.
const maxDates = 50_000

// dates remembers the date that a TTL index sees in each document, for replies that project it out.
type dates struct {
	catalog    *catalog.Catalog
	byDocument *bounded.Recent[uint64, shownDate]
	// rewritten is when a write last may have changed dates without naming its documents.
	rewritten *bounded.Recent[mongo.Namespace, time.Time]
	// merged is the same for a pipeline, which can write to any collection.
	merged time.Time
	used   bool
	key    []byte
}

// shownDate is a document's date and where it was shown. If known is unset, the date changed unseen. A date from the dump has a zero position.
type shownDate struct {
	millis int64
	known  bool
	at     wire.Position
}

// newDates begins with the dates of the dump's first documents.
func newDates(known *catalog.Catalog, dump *dumped.Dump) *dates {
	d := &dates{
		catalog: known, byDocument: bounded.NewRecent[uint64, shownDate](maxDates),
		rewritten: bounded.NewRecent[mongo.Namespace, time.Time](catalog.MaxNamespaces),
	}
	fields := map[mongo.Namespace][]string{}
	for ns := range known.Namespaces {
		for ix := range ns.Latest().Indexes() {
			if field, ok := expiryField(ix); ok {
				fields[ns.Name()] = append(fields[ns.Name()], field)
			}
		}
	}
	if len(fields) == 0 {
		return d
	}
	shown := 0
	for ns, doc := range dump.Documents {
		for _, field := range fields[ns] {
			d.show(ns, field, bsonx.Get(doc, "_id"), bsonx.Path(doc, field), wire.Position{})
			shown++
		}
		if shown >= maxDates {
			break
		}
	}
	return d
}

// keyOf is the same for ids that the server takes as equal, whatever their number types.
func (d *dates) keyOf(ns mongo.Namespace, field string, id bsonx.Value) uint64 {
	d.key = bsonx.AppendKey(d.key[:0], id, nil)
	return bsonx.Mix(bsonx.Mix(d.catalog.Hash(ns), bsonx.HashText(field)), bsonx.Hash(bsonx.Value{Data: d.key}))
}

// show takes in what a document's field held at a position, unless something later is known.
func (d *dates) show(ns mongo.Namespace, field string, id, date bsonx.Value, at wire.Position) {
	key := d.keyOf(ns, field, id)
	if old, ok := d.byDocument.Get(key); !ok || !old.at.Time.After(at.Time) {
		millis, known := earliestDate(date)
		d.byDocument.Put(key, shownDate{millis, known, at})
		d.used = true
	}
}

// recall returns a document's date, unless a write that was seen may have changed it.
func (d *dates) recall(ns mongo.Namespace, field string, id bsonx.Value) (shownDate, bool) {
	shown, _ := d.byDocument.Get(d.keyOf(ns, field, id))
	rewritten, _ := d.rewritten.Get(ns)
	return shown, shown.known && !rule.Later(rewritten, d.merged).After(shown.at.Time)
}

// write follows a statement that ended at now.
func (d *dates) write(op *history.Op, position int, field string, now time.Time) {
	st, result := op.Statement(position), op.Result(position)
	top, _, _ := strings.Cut(field, ".")
	operator, _ := bsonx.First(st.Document)
	switch {
	case result.Error != nil:
	case st.Action == mongo.Update && strings.HasPrefix(operator, "$") && !st.Upsert && !bytes.Contains(st.Document, []byte(top)):
	case st.ID.Type != bsonx.TypeMissing && st.ID.Type != bsonx.TypeRegex:
		var date bsonx.Value
		if result.Done && !op.InTransaction() && bsonx.Len(st.Filter) <= 1 && !bsonx.Has(st.Filter, "$and") {
			date = writtenDate(&st, field)
		}
		at := op.Request().At
		at.Time = now
		d.show(st.Namespace, field, st.ID, date, at)
	case st.Action == mongo.Update:
		d.rewritten.Put(st.Namespace, now)
	}
}

func (d *dates) aggregate(op *history.Op, now time.Time) {
	if d.used && mongo.HasStage(op.Request().Body, "$merge", "$out") {
		d.merged = now
	}
}

// writtenDate is what a statement stores in a field, if it says so outright.
func writtenDate(st *mongo.Statement, field string) bsonx.Value {
	date := bsonx.Path(st.Document, field)
	if date.Type == bsonx.TypeMissing && st.Action == mongo.Update {
		date = bsonx.Get(bsonx.Nested(bsonx.Get(st.Document, "$set")), field)
	}
	return date
}

// earliestDate is the date by which a value expires, in Unix milliseconds.
func earliestDate(v bsonx.Value) (int64, bool) {
	earliest, ok := v.DateTimeOK()
	if v.Type == bsonx.TypeArray {
		earliest = math.MaxInt64
		for _, item := range bsonx.Fields(v.Data) {
			if millis, isDate := item.DateTimeOK(); isDate {
				earliest, ok = min(earliest, millis), true
			}
		}
	}
	return earliest, ok
}
