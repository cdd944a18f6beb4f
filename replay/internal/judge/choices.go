package judge

import (
	"cmp"
	"slices"
	"strings"

	"github.com/mongosleuth/mongosleuth/internal/bsonx"
	"github.com/mongosleuth/mongosleuth/internal/mongo"
	"github.com/mongosleuth/mongosleuth/replay/internal/match"
	"github.com/mongosleuth/mongosleuth/replay/internal/order"
	"github.com/mongosleuth/mongosleuth/replay/internal/send"
	"github.com/mongosleuth/mongosleuth/replay/outcome"
)

// maxChoiceFields is how many fields are listed as open before all are.
const maxChoiceFields = 64

// choices is how far a collection may differ because writes had several of its documents to choose from.
// It also has the fields of updates that were not sent.
// Between peers, it also has the fields that were set to the time or at random.
type choices struct {
	// candidates are the documents that may have been chosen.
	candidates doubts
	// fields holds the open fields: the top-level ones that may differ in the candidates. With anyField, all may.
	fields   map[string]bool
	anyField bool
	// removed is set if a candidate may be gone on one side only.
	removed bool
}

// learnChoices notes the choices that a write had, and the fields that it opened by depending on earlier choices.
func (j *Judge) learnChoices(p *played) {
	for _, c := range p.written {
		if c.choices == nil || !c.choices.within(p.Footprint()) {
			continue
		}
		for _, statement := range p.Statements() {
			if statement.Action != mongo.Insert && c.choices.mentions(statement.Source) {
				c.choices.open(&statement)
			}
		}
	}
	for _, choice := range p.result.Choices {
		for _, c := range p.written {
			if c.name == choice.Statement.Namespace && (!choice.PeerOnly || j.peer != send.NoPeer) {
				c.choose().candidates.add(&choice.Among, j.now(outcome.OpenResult), &j.doubtSize)
				c.choices.open(&choice.Statement)
			}
		}
	}
}

func (c *collection) choose() *choices {
	c.choices = cmp.Or(c.choices, new(choices))
	return c.choices
}

// within reports whether a footprint may hold a candidate.
func (c *choices) within(f *order.Footprint) bool { return c.candidates.in(f) != outcome.None }

// open notes what a statement may have done to a candidate on one side only.
func (c *choices) open(statement *mongo.Statement) {
	c.removed = c.removed || statement.Action == mongo.Delete
	for field := range statement.Changes() {
		c.openField(field)
	}
}

// openField takes the name of a top-level field, or an empty one for all.
func (c *choices) openField(field string) {
	c.anyField = c.anyField || field == "" || len(c.fields) == maxChoiceFields
	if c.fields == nil {
		c.fields = map[string]bool{}
	}
	if !c.anyField && !c.fields[field] {
		c.fields[strings.Clone(field)] = true
	}
}

// names reports whether a dotted path may lead through an open field.
func (c *choices) names(path string) bool {
	for part := range strings.SplitSeq(strings.TrimPrefix(path, "$"), ".") {
		if c.fields[part] {
			return true
		}
	}
	return c.anyField
}

// readAnyField are the operators that can read a field without its name.
var readAnyField = strings.Fields("$where $text $objectToArray $function $accumulator")

// mentions reports whether a name or a string in a document may stand for an open field.
func (c *choices) mentions(doc bsonx.Doc) bool {
	for name, value := range bsonx.Fields(doc) {
		if name == "$currentDate" {
			continue // It reads none of the fields that it names.
		}
		if slices.Contains(readAnyField, name) || c.names(name) || c.names(bsonx.Text(value)) || c.mentions(bsonx.Nested(value)) {
			return true
		}
	}
	return false
}

// explain reports whether the choices could cause a step's difference.
func (c *choices) explain(p *played, e *evidence) bool {
	d := p.result.Difference
	candidate := func(doc bsonx.Doc) bool { return doc != nil && c.candidates.of(doc, 0) != outcome.None }
	// A getMore does not show its query, and a request on a view shows only a part.
	affected := c.removed || p.Command == "getMore" || len(p.touched) > 1 || c.mentions(p.Body)
	switch {
	case d.Kind == match.Failure && p.Writes():
		return affected // Any document can hold a unique key.
	case e.stored && d.Kind == match.Content:
		return candidate(e.recorded) && (e.event != nil || c.names(d.Path) || c.mentions(bsonx.Nested(bsonx.Get(p.Body, "projection"))))
	case e.stored && !d.Limited:
		return (affected || c.names(d.Path)) && (candidate(e.recorded) || candidate(e.replayed))
	case p.Command == "count" && bsonx.Len(mongo.FilterOf(p.Command, p.Body)) == 0:
		return false
	}
	return (affected || c.names(d.Path)) && c.within(p.Footprint())
}
