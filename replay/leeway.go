package replay

import (
	"cmp"
	"strings"

	"github.com/mongosleuth/mongosleuth/internal/bsonx"
	"github.com/mongosleuth/mongosleuth/replay/internal/match"
	"github.com/mongosleuth/mongosleuth/replay/outcome"
)

// maxLeewayFields is how many fields a leeway names before it stands for all.
const maxLeewayFields = 64

// leeway is how far a collection may differ for the choices that writes made in it.
type leeway struct {
	// candidates has a taint on each document that may have been chosen, or a doubt if any may.
	candidates trust
	// fields holds the top-level fields that may differ in them, unless anyField is set.
	fields   map[string]bool
	anyField bool
	// removed is set if one may be gone on one side only.
	removed bool
}

// learnChoices notes the choices that a write made, and what it made of earlier ones.
func (l *ledger) learnChoices(o *op, made []choice) {
	for _, c := range o.written {
		if w := c.leeway; w != nil && o.kind == kindWrite && w.meets(o) {
			w.spread(o)
		}
	}
	for _, each := range made {
		for _, c := range o.written {
			if each.collection != (namespace{c.db.name, c.name}) {
				continue
			}
			if c.leeway == nil {
				c.leeway = &leeway{fields: map[string]bool{}}
			}
			c.leeway.candidates.taint(&each.among, outcome.OpenResult, &l.taintSize)
			c.leeway.widen(each.update)
		}
	}
}

// meets reports whether an op can reach a candidate.
func (w *leeway) meets(o *op) bool {
	return cmp.Or(w.candidates.doubt, w.candidates.taintIn(o.reach())) != outcome.None
}

// spread takes in a write that may go by a field that is open.
func (w *leeway) spread(o *op) {
	body := o.request.Body
	switch form, batched := batchForms[o.request.Command]; {
	case o.request.Command == "findAndModify" && w.mentions(body):
		w.widen(bsonx.Get(body, "update"))
	case batched && form.filter != "":
		for _, each := range bsonx.Fields(bsonx.Nested(bsonx.Get(body, form.statements))) {
			if statement := bsonx.Nested(each); bsonx.Get(statement, form.filter).Type != bsonx.TypeMissing && w.mentions(statement) {
				w.widen(bsonx.Get(statement, form.update))
			}
		}
	}
}

// widen takes in an update, or with the zero Value a delete.
func (w *leeway) widen(update bsonx.Value) {
	w.removed = w.removed || update.Type == bsonx.TypeMissing
	for operator, fields := range bsonx.Fields(bsonx.Nested(update)) {
		if !strings.HasPrefix(operator, "$") || operator == "$rename" {
			w.anyField = true // a replacement or a pipeline
		}
		for path := range bsonx.Fields(bsonx.Nested(fields)) {
			if w.anyField = w.anyField || len(w.fields) == maxLeewayFields; !w.anyField && operator != "$setOnInsert" {
				name, _, _ := strings.Cut(path, ".")
				w.fields[strings.Clone(name)] = true
			}
		}
	}
}

// names reports whether a dotted path may lead through an open field.
func (w *leeway) names(path string) bool {
	for part := range strings.SplitSeq(strings.TrimPrefix(path, "$"), ".") {
		if w.fields[part] {
			return true
		}
	}
	return w.anyField
}

// mentions reports whether a name or a string in a document may stand for an open field.
func (w *leeway) mentions(doc bsonx.Doc) bool {
	for name, value := range bsonx.Fields(doc) {
		if name == "$where" || name == "$text" || w.names(name) || w.names(bsonx.Text(value)) || w.mentions(bsonx.Nested(value)) {
			return true
		}
	}
	return false
}

// excuses reports whether the choices could make a difference. A nil leeway excuses none.
func (w *leeway) excuses(o *op, d *match.Difference, e *evidence) bool {
	if w == nil {
		return false
	}
	body := o.request.Body
	candidate := func(doc bsonx.Doc) bool {
		return doc != nil && cmp.Or(w.candidates.doubt, w.candidates.taintOf(doc)) != outcome.None
	}
	// A getMore does not show its query, nor a request on a view all of it.
	bears := w.removed || o.kind == kindGetMore || len(o.touched) > 1 || w.mentions(body)
	switch {
	case d.Kind == match.Failure && o.writes():
		return bears // Any document can hold a unique key.
	case e.stored && d.Kind == match.Content:
		return candidate(e.recorded) && (e.event != nil || w.names(d.Path) || w.mentions(bsonx.Nested(bsonx.Get(body, "projection"))))
	case e.stored && !d.Limited:
		return bears && (candidate(e.recorded) || candidate(e.replayed))
	case o.request.Command == "count" && bsonx.Len(bsonx.Nested(bsonx.Get(body, "query"))) == 0:
		return false
	}
	return (bears || w.names(d.Path)) && w.meets(o)
}
