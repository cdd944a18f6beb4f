package judge

import (
	"strings"

	"github.com/mongosleuth/mongosleuth/internal/bsonx"
	"github.com/mongosleuth/mongosleuth/replay/internal/order"
	"github.com/mongosleuth/mongosleuth/replay/outcome"
)

// Bounds on the documents that are in doubt. Past them, a whole collection is.
const (
	maxDoubtFields = 8
	maxDoubtSize   = 16 << 20
	// doubtOverhead is what an entry takes beside its key.
	doubtOverhead = 72
)

// moment orders what the judge learns. It is 0 before the first step.
type moment uint64

// doubt is a reason, and when it arose.
type doubt struct {
	reason outcome.Reason
	at     moment
}

// after returns the reason, unless a document that was confirmed at that moment is free of it.
func (d doubt) after(confirmed moment) outcome.Reason {
	if d.at < confirmed {
		return outcome.None
	}
	return d.reason
}

// doubts says which documents of a collection may be unlike the recorded ones, and why.
type doubts struct {
	// all is a reason to doubt every document.
	all doubt
	// byField lists documents by a field, and then by the key of its value. size counts their bytes.
	byField map[string]map[string]doubt
	size    int
}

// anyKey holds a field's latest reason, for when its value is not known. No value has this key.
const anyKey = ""

func keyOf(value bsonx.Value) string { return string(bsonx.AppendKey(nil, value, nil)) }

// of returns the reason to doubt a document that was last confirmed at a moment, if there is one.
func (d *doubts) of(doc bsonx.Doc, confirmed moment) outcome.Reason {
	reason := d.all.after(confirmed)
	for field, keys := range d.byField {
		key := anyKey
		if value := bsonx.Get(doc, field); value.Type != bsonx.TypeMissing && value.Type != bsonx.TypeArray {
			key = keyOf(value)
		}
		reason = outcome.First(reason, keys[key].after(confirmed))
	}
	return reason
}

// in returns the reason to doubt some document in a footprint, if there is one.
func (d *doubts) in(f *order.Footprint) outcome.Reason {
	reason := d.all.reason
	for field, keys := range d.byField {
		if field != f.Field {
			reason = outcome.First(reason, keys[anyKey].reason)
			continue
		}
		for _, value := range f.Values {
			reason = outcome.First(reason, keys[keyOf(value)].reason)
		}
	}
	return reason
}

// byID returns the reason to doubt one of these documents, if that is listed by its _id.
func (d *doubts) byID(ids []bsonx.Value) (reason outcome.Reason) {
	for _, id := range ids {
		reason = outcome.First(reason, d.byField["_id"][keyOf(id)].reason)
	}
	return reason
}

// add puts the documents in a footprint in doubt. total counts the bytes that several lists hold together.
func (d *doubts) add(f *order.Footprint, why doubt, total *int) {
	keys := d.byField[f.Field]
	if f.Field == "" || *total > maxDoubtSize || keys == nil && len(d.byField) == maxDoubtFields {
		*total -= d.size
		*d = doubts{all: why}
		return
	}
	if len(f.Values) == 0 {
		return
	}
	if d.byField == nil {
		d.byField = map[string]map[string]doubt{}
	}
	if keys == nil {
		keys = map[string]doubt{}
		d.byField[strings.Clone(f.Field)] = keys
	}
	keys[anyKey] = why
	for _, value := range f.Values {
		key := keyOf(value)
		if keys[key].reason == outcome.None {
			d.size, *total = d.size+len(key)+doubtOverhead, *total+len(key)+doubtOverhead
		}
		keys[key] = why
	}
}

// clear takes a document off the list of those that are doubted by their _id.
func (d *doubts) clear(id bsonx.Value, total *int) {
	keys := d.byField["_id"]
	if keys == nil {
		return
	}
	if key := keyOf(id); keys[key].reason != outcome.None {
		delete(keys, key)
		d.size, *total = d.size-len(key)-doubtOverhead, *total-len(key)-doubtOverhead
	}
	if len(keys) == 1 {
		delete(d.byField, "_id")
	}
}

// now returns a doubt that is later than all that the judge has learned so far.
func (j *Judge) now(reason outcome.Reason) doubt {
	j.clock++
	return doubt{reason, j.clock}
}

// footprintOf is that of the documents with these ids. With none it is empty, and with a missing one it is all documents.
func footprintOf(ids ...bsonx.Value) *order.Footprint {
	if len(ids) == 0 {
		return &order.Footprint{Field: "_id"}
	}
	return new(order.FootprintOfIDs(ids))
}
