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
)

// doubts says which documents of a collection may be unlike the recorded ones, and why.
type doubts struct {
	// all is a reason to doubt every document.
	all outcome.Reason
	// byField lists documents by a field, and then by the key of its value.
	byField map[string]map[string]outcome.Reason
}

// anyKey holds a field's latest reason, for when its value is not known. No value has this key.
const anyKey = ""

func keyOf(value bsonx.Value) string { return string(bsonx.AppendKey(nil, value, nil)) }

// of returns the reason to doubt a document, if there is one.
func (d *doubts) of(doc bsonx.Doc) outcome.Reason {
	reason := d.all
	for field, keys := range d.byField {
		key := anyKey
		if value := bsonx.Get(doc, field); value.Type != bsonx.TypeMissing && value.Type != bsonx.TypeArray {
			key = keyOf(value)
		}
		reason = outcome.First(reason, keys[key])
	}
	return reason
}

// in returns the reason to doubt some document in a footprint, if there is one.
func (d *doubts) in(f *order.Footprint) outcome.Reason {
	reason := d.all
	for field, keys := range d.byField {
		if field != f.Field {
			reason = outcome.First(reason, keys[anyKey])
			continue
		}
		for _, value := range f.Values {
			reason = outcome.First(reason, keys[keyOf(value)])
		}
	}
	return reason
}

// add puts the documents in a footprint in doubt. size counts the bytes that all doubts hold.
func (d *doubts) add(f *order.Footprint, reason outcome.Reason, size *int) {
	keys := d.byField[f.Field]
	switch {
	case d.all != outcome.None:
		return
	case f.Field == "" || *size > maxDoubtSize || keys == nil && len(d.byField) == maxDoubtFields:
		*d = doubts{all: reason}
		return
	case d.byField == nil:
		d.byField = map[string]map[string]outcome.Reason{}
	}
	if keys == nil {
		keys = map[string]outcome.Reason{}
		d.byField[strings.Clone(f.Field)] = keys
	}
	keys[anyKey] = reason
	for _, value := range f.Values {
		key := keyOf(value)
		if keys[key] == outcome.None {
			const overhead = 64
			*size += len(key) + overhead
		}
		keys[key] = reason
	}
}
