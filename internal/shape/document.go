package shape

import (
	"bytes"
	"slices"
	"strings"

	"github.com/mongosleuth/mongosleuth/internal/bsonx"
	"github.com/mongosleuth/mongosleuth/internal/fieldname"
	"github.com/mongosleuth/mongosleuth/internal/mongo"
)

// grammar says what the values of a document are. A string that starts with $
// is a field path in an expression but data anywhere else, so anything not
// known to be structure is written as a literal.
type grammar uint8

const (
	literal grammar = iota
	condition
	modifier
	expression
	stage
	join
	facet
)

type field struct {
	name  string
	value bsonx.Value
}

func (w *writer) filter(filter bsonx.Doc) { w.document(filter, condition) }

// document writes fields in the order of their names, since many drivers send
// them in the order of a hash table.
func (w *writer) document(doc bsonx.Doc, values grammar) {
	var few [8]field
	fields := few[:0]
	for name, value := range bsonx.Fields(doc) {
		if name != "$comment" {
			fields = append(fields, field{name, value})
		}
	}
	slices.SortFunc(fields, func(a, b field) int { return strings.Compare(a.name, b.name) })
	w.add("{")
	for i, f := range fields {
		if w.full() {
			return
		}
		if i > 0 {
			w.add(", ")
		}
		w.path(f.name)
		w.add(": ")
		w.value(f, values)
	}
	w.add("}")
}

func (w *writer) value(f field, g grammar) {
	switch g {
	case condition:
		w.condition(f)
	case modifier:
		w.document(bsonx.Nested(f.value), literal)
	case expression:
		w.expression(f)
	case stage:
		w.stage(f)
	case join:
		w.join(f)
	case facet:
		w.pipeline(f.value)
	default:
		w.add("?")
	}
}

// list writes an array. Neighbours of one shape are written once, so that the
// length of a generated $or does not make a shape of its own.
func (w *writer) list(array bsonx.Value, each grammar) {
	w.add("[")
	var previous []byte
	for _, element := range bsonx.Fields(bsonx.Nested(array)) {
		if w.full() {
			return
		}
		before := len(w.text)
		if previous != nil {
			w.add(", ")
		}
		start := len(w.text)
		if each == expression {
			w.expression(field{value: element})
		} else {
			w.document(bsonx.Nested(element), each)
		}
		if bytes.Equal(w.text[start:], previous) {
			w.text = w.text[:before]
		} else {
			previous = w.text[start:]
		}
	}
	w.add("]")
}

func (w *writer) condition(f field) {
	first, _ := bsonx.First(bsonx.Nested(f.value))
	switch {
	case f.name == "$and" || f.name == "$or" || f.name == "$nor":
		w.list(f.value, condition)
	case f.name == "$expr":
		w.expression(f)
	case f.name == "$elemMatch", isOperator(first) && (f.name == "$not" || !isOperator(f.name)):
		w.filter(bsonx.Nested(f.value))
	case f.value.Type == bsonx.TypeRegex:
		w.add("/?/")
	default:
		w.add("?")
	}
}

func (w *writer) expression(f field) {
	switch text := bsonx.Text(f.value); {
	case f.name == "$literal" || f.name == "$const" || f.name == "$function" || f.name == "$accumulator":
		w.add("?")
	case f.value.Type == bsonx.TypeDocument:
		w.document(f.value.Data, expression)
	case f.value.Type == bsonx.TypeArray:
		w.list(f.value, expression)
	case fieldname.IsReference(text):
		w.path(text)
	default:
		w.add("?")
	}
}

func (w *writer) pipeline(stages bsonx.Value) { w.list(stages, stage) }

func (w *writer) stage(f field) {
	switch f.name {
	case "$match":
		w.filter(bsonx.Nested(f.value))
	case "$sort":
		w.sortKeys(f.value)
	case "$group", "$project", "$addFields", "$set", "$unwind", "$replaceRoot", "$replaceWith", "$sortByCount", "$redact":
		w.expression(f)
	case "$facet":
		w.document(bsonx.Nested(f.value), facet)
	default:
		switch name := bsonx.Text(f.value); {
		case !mongo.IsJoin(f.name):
			w.add("?")
		case name != "":
			w.add(quoted(name))
		default:
			w.document(bsonx.Nested(f.value), join)
		}
	}
}

func (w *writer) join(f field) {
	switch name, part := bsonx.Text(f.value), mongo.JoinOption(f.name); {
	case f.name == "pipeline":
		w.pipeline(f.value)
	case name != "" && (part == mongo.PartCollection || part == mongo.PartField):
		w.add(quoted(name))
	default:
		w.add("?")
	}
}
