package rules

import (
	"bytes"
	"math"
	"strings"
	"time"

	"github.com/mongosleuth/mongosleuth/analyze/internal/state"
	"github.com/mongosleuth/mongosleuth/decode/wire"
	"github.com/mongosleuth/mongosleuth/internal/bounded"
	"github.com/mongosleuth/mongosleuth/internal/bsonx"
)

// maxDates is how many of the latest dates are remembered.
const maxDates = 50_000

// dates remembers the date that a TTL index sees in each document, for replies that project it out.
type dates struct {
	byDocument *bounded.Recent[uint64, shownDate]
	// rewritten is when a write last may have changed dates without naming its documents.
	rewritten *bounded.Recent[*state.Namespace, time.Time]
	// merged is the same for a pipeline, which can write to any collection.
	merged time.Time
	used   bool
	key    []byte
}

// shownDate is a date, or with known unset the fact that it changed unseen. The dump's has no frame and no time.
type shownDate struct {
	millis int64
	known  bool
	at     wire.Position
}

func newDates() *dates {
	return &dates{
		byDocument: bounded.NewRecent[uint64, shownDate](maxDates),
		rewritten:  bounded.NewRecent[*state.Namespace, time.Time](state.MaxNamespaces),
	}
}

// keyOf is the same for ids that the server takes as equal, whatever their number types.
func (d *dates) keyOf(ns *state.Namespace, field string, id bsonx.Value) uint64 {
	d.key = bsonx.AppendKey(d.key[:0], id, nil)
	return state.Mix(state.Mix(ns.Hash+ns.Generation, state.HashText(field)), state.Hash(bsonx.Value{Data: d.key}))
}

// show takes in what a document's field held at a position, unless something later is known.
func (d *dates) show(ns *state.Namespace, field string, id, date bsonx.Value, at wire.Position) {
	key := d.keyOf(ns, field, id)
	if old, ok := d.byDocument.Get(key); !ok || !old.at.Time.After(at.Time) {
		millis, known := earliestDate(date)
		d.byDocument.Put(key, shownDate{millis, known, at})
		d.used = true
	}
}

// recall returns a document's date, unless a write that was seen may have changed it.
func (d *dates) recall(ns *state.Namespace, field string, id bsonx.Value) (shownDate, bool) {
	shown, _ := d.byDocument.Get(d.keyOf(ns, field, id))
	rewritten, _ := d.rewritten.Get(ns)
	return shown, shown.known && !later(rewritten, d.merged).After(shown.at.Time)
}

// write follows a statement that ended at now.
func (d *dates) write(op *state.Op, st *state.Statement, field string, now time.Time) {
	top, _, _ := strings.Cut(field, ".")
	operator, _ := bsonx.First(st.Document)
	switch {
	case st.Error != nil:
	case st.Kind == state.Update && strings.HasPrefix(operator, "$") && !st.Upsert && !bytes.Contains(st.Document, []byte(top)):
	case st.ID.Type != bsonx.TypeMissing && st.ID.Type != bsonx.TypeRegex:
		var date bsonx.Value
		if st.Done && !op.InTransaction && bsonx.Len(st.Filter) <= 1 && bsonx.Get(st.Filter, "$and").Type == bsonx.TypeMissing {
			date = writtenDate(st, field)
		}
		at := op.Request.At
		at.Time = now
		d.show(st.NS, field, st.ID, date, at)
	case st.Kind == state.Update:
		d.rewritten.Put(st.NS, now)
	}
}

func (d *dates) aggregate(op *state.Op, now time.Time) {
	if !d.used {
		return
	}
	for _, stage := range bsonx.Fields(bsonx.Nested(bsonx.Get(op.Request.Body, "pipeline"))) {
		if name, _ := bsonx.First(bsonx.Nested(stage)); name == "$merge" || name == "$out" {
			d.merged = now
		}
	}
}

// writtenDate is what a statement stores in a field, if it says so outright.
func writtenDate(st *state.Statement, field string) bsonx.Value {
	date := bsonx.Path(st.Document, field)
	if date.Type == bsonx.TypeMissing && st.Kind == state.Update {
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
