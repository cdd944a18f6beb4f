package seed

import (
	"maps"
	"strings"

	"github.com/mongosleuth/mongosleuth/internal/bsonx"
	"github.com/mongosleuth/mongosleuth/internal/mongo"
	"github.com/mongosleuth/mongosleuth/replay/internal/order"
	"github.com/mongosleuth/mongosleuth/replay/outcome"
)

// projected takes the parts of documents that a find returned. They make sketches, or fill in those that the server has.
func (c *collection) projected(step *order.Step) {
	if step.Command != "find" || !step.Query().Stored || !c.Partial() || !c.Current() || !onlySelects(bsonx.Nested(bsonx.Get(step.Body, "projection"))) {
		return
	}
	filter := mongo.FilterOf(step.Command, step.Body)
	for _, value := range bsonx.Fields(step.Batch().Documents) {
		part := bsonx.Nested(value)
		id := idOf(part)
		if id.Type == bsonx.TypeMissing {
			return
		}
		held := c.held(id)
		if held == nil && c.Known(id) || held != nil && c.Doubt(held) == outcome.None {
			continue
		}
		doc := overlay(overlay(sketchOf(id, filter), held), part)
		if (held == nil && c.Takes(doc, nil) || held != nil && !bsonx.Identical(bsonx.Document(doc), bsonx.Document(held))) && c.put(doc, false) {
			c.supply(held)
			c.saved.add(doc, sketch)
		}
	}
}

// onlySelects reports whether a projection computes nothing, and leaves each value that it returns whole.
func onlySelects(projection bsonx.Doc) bool {
	for path, value := range bsonx.Fields(projection) {
		if strings.ContainsAny(path, "$.") || !bsonx.IsNumber(value) && value.Type != bsonx.TypeBool {
			return false
		}
	}
	return true
}

// overlay returns a document with the fields of another in place of its own.
func overlay(doc, over bsonx.Doc) bsonx.Doc {
	var merged bsonx.Builder
	left := maps.Collect(bsonx.Fields(over))
	for name, value := range bsonx.Fields(doc) {
		if newer, replaced := left[name]; replaced {
			value = newer
			delete(left, name)
		}
		merged.Add(name, value)
	}
	for name, value := range bsonx.Fields(over) {
		if _, added := left[name]; added {
			merged.Add(name, value)
		}
	}
	return merged.Doc()
}
