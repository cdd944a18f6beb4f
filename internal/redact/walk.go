package redact

import (
	"maps"
	"strings"
	"time"

	"github.com/mongosleuth/mongosleuth/internal/bsonx"
	"github.com/mongosleuth/mongosleuth/internal/mongo"
)

// walk is the redaction of one message.
type walk struct {
	*Redactor
	at time.Time
	// collection is the one whose documents are in hand, and targets are those of a bulkWrite.
	collection mongo.Namespace
	targets    []mongo.Namespace
	// field is the name of the application's field whose value is in hand, if any.
	field string
	// results is the place of the documents in the reply's cursor.
	results *place
	// root is the place of the documents that filters and pipelines read, if MongoDB makes those. It is nil for stored ones.
	root *place
}

// A rule returns a value in redacted form. What it does not expect, it treats as data.
type rule func(*walk, bsonx.Value) bsonx.Value

// place is a position in a message. The elements of an array have the place of the array, unless its rule takes them.
type place struct {
	// fields are the known fields of a document here. Any other is data, name and all.
	fields map[string]*place
	// rule takes the values that are no documents, and without fields all values.
	rule rule
}

func leaf(r rule) *place { return &place{rule: r} }

func object() *place { return &place{fields: map[string]*place{}, rule: (*walk).opaque} }

// with adds fields that have one place.
func (p *place) with(as *place, names string) *place {
	for name := range strings.FieldsSeq(names) {
		p.fields[name] = as
	}
	return p
}

// and returns a place with the fields of p and of others.
func (p *place) and(others ...*place) *place {
	all := &place{fields: maps.Clone(p.fields), rule: p.rule}
	for _, other := range others {
		maps.Copy(all.fields, other.fields)
	}
	return all
}

// or returns a place with the fields of p, where any other value than a document is as at other.
func (p *place) or(other *place) *place {
	return &place{fields: p.fields, rule: func(w *walk, v bsonx.Value) bsonx.Value { return w.apply(other, v) }}
}

func (w *walk) apply(p *place, v bsonx.Value) bsonx.Value {
	switch {
	case p.fields != nil && v.Type == bsonx.TypeArray:
		return elements(v, func(v bsonx.Value) bsonx.Value { return w.apply(p, v) })
	case p.fields != nil && v.Type == bsonx.TypeDocument:
		return rebuild(v, func(name string, v bsonx.Value) (string, bsonx.Value) { return w.applyField(p, name, v) })
	}
	return p.rule(w, v)
}

func (w *walk) applyField(p *place, name string, v bsonx.Value) (string, bsonx.Value) {
	if known := p.fields[name]; known != nil {
		return name, w.apply(known, v)
	}
	return w.hide(name), w.opaque(v)
}

// rebuild makes a document of what change makes of each field.
func rebuild(doc bsonx.Value, change func(string, bsonx.Value) (string, bsonx.Value)) bsonx.Value {
	out := bsonx.NewBuilder(len(doc.Data))
	for name, v := range bsonx.Fields(doc.Data) {
		out.Add(change(name, v))
	}
	return out.Document()
}

// elements is rebuild for an array. It numbers the elements anew, since BSON lets them have any names.
func elements(array bsonx.Value, change func(bsonx.Value) bsonx.Value) bsonx.Value {
	out := bsonx.NewBuilder(len(array.Data))
	for _, v := range bsonx.Fields(array.Data) {
		out.Push(change(v))
	}
	return out.Array()
}

// documents passes the fields of a document, or of each in an array, through change. Any other value is data.
func (w *walk) documents(v bsonx.Value, change func(string, bsonx.Value) (string, bsonx.Value)) bsonx.Value {
	switch v.Type {
	case bsonx.TypeDocument:
		return rebuild(v, change)
	case bsonx.TypeArray:
		return elements(v, func(v bsonx.Value) bsonx.Value { return w.documents(v, change) })
	}
	return w.scalar(v)
}

// opaque redacts what is not known at all, with every name in it.
func (w *walk) opaque(v bsonx.Value) bsonx.Value {
	defer w.leave(w.enter(""))
	return w.documents(v, func(name string, v bsonx.Value) (string, bsonx.Value) { return w.hide(name), w.opaque(v) })
}

// stored redacts an application's document or value.
func (w *walk) stored(v bsonx.Value) bsonx.Value {
	return w.documents(v, func(name string, v bsonx.Value) (string, bsonx.Value) {
		defer w.leave(w.enter(name))
		return w.fieldName(name), w.stored(v)
	})
}

// paths redacts a document whose names are paths, and whose values go by a rule.
func (w *walk) paths(v bsonx.Value, values rule) bsonx.Value {
	return w.documents(v, func(path string, v bsonx.Value) (string, bsonx.Value) {
		defer w.leave(w.enter(lastName(path)))
		return w.path(path), values(w, v)
	})
}

func pathsTo(values rule) *place {
	return leaf(func(w *walk, v bsonx.Value) bsonx.Value { return w.paths(v, values) })
}

// enter makes a field the one in hand, and returns the one to go back to.
func (w *walk) enter(field string) (outer string) {
	outer, w.field = w.field, field
	return outer
}

func (w *walk) leave(outer string) { w.field = outer }
