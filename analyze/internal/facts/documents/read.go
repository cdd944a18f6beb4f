package documents

import (
	"github.com/mongosleuth/mongosleuth/history"
	"github.com/mongosleuth/mongosleuth/internal/bsonx"
	"github.com/mongosleuth/mongosleuth/internal/mongo"
)

// Read is what a find or an aggregate showed of one document. It shares the messages' memory, and must not be kept.
type Read struct {
	Op *history.Op
	ID bsonx.Value
	// Document is nil if there was none with that _id. Only a query with no other condition shows that.
	Document bsonx.Doc
	// Projected is set if Document may lack fields of the stored one, or have others.
	Projected bool
}

// Key is that of the document.
func (r Read) Key() Key { return KeyOf(r.Op.Namespace(), r.ID) }

// Absent reports whether the document was not there.
func (r Read) Absent() bool { return r.Document == nil }

func (d *Documents) read(op *history.Op, handle func(Read)) {
	name := op.Command().Name
	if op.Batch().Documents == nil || name != "find" && name != "aggregate" {
		return
	}
	filter := op.Search().Filter
	ids, confined := mongo.AppendIDs(d.ids[:0], filter)
	defer clear(ids)
	d.ids = ids
	if !confined {
		return
	}
	query := op.Query()
	if !query.Stored {
		return
	}
	found := 0
	for _, value := range bsonx.Fields(op.Batch().Documents) {
		doc := bsonx.Nested(value)
		id := bsonx.Get(doc, "_id")
		if id.Type == bsonx.TypeMissing && len(ids) != 1 {
			return
		}
		if len(ids) == 1 {
			id = ids[0]
		}
		found++
		handle(Read{op, id, doc, query.Projected})
	}
	if found < len(ids) && op.Batch().Cursor == 0 && onlyID(filter) && showsAll(op.Request().Body, found) {
		missing(op, ids, handle)
	}
}

// missing hands out the _ids that the batch lacks.
func missing(op *history.Op, ids []bsonx.Value, handle func(Read)) {
	var seen map[uint64]bool
	if len(ids) > 1 {
		seen = make(map[uint64]bool, len(ids))
		for _, doc := range bsonx.Fields(op.Batch().Documents) {
			seen[HashValue(bsonx.Get(bsonx.Nested(doc), "_id"))] = true
		}
	}
	for _, id := range ids {
		if seen == nil || !seen[HashValue(id)] {
			handle(Read{Op: op, ID: id})
		}
	}
}

// onlyID reports whether a filter that confines _id has no other condition.
func onlyID(filter bsonx.Doc) bool {
	name, condition := bsonx.First(filter)
	operator, _ := bsonx.First(bsonx.Nested(condition))
	return name == "_id" && bsonx.Len(filter) == 1 && (operator != "$eq" && operator != "$in" || bsonx.Len(bsonx.Nested(condition)) == 1)
}

// showsAll reports whether a query that returned so many documents left out none that its filter matches.
func showsAll(request bsonx.Doc, returned int) bool {
	cuts := func(limit bsonx.Value) bool { return bsonx.Truthy(limit) && bsonx.Clamp(limit) <= int64(returned) }
	for name, value := range bsonx.Fields(request) {
		switch name {
		case "skip", "allowPartialResults":
			if bsonx.Truthy(value) {
				return false
			}
		case "limit":
			if cuts(value) {
				return false
			}
		case "singleBatch":
			if bsonx.Truthy(value) && returned > 0 {
				return false
			}
		case "collation", "min", "max", "hint", "let":
			return false
		}
	}
	for position, stage := range bsonx.Fields(bsonx.Nested(bsonx.Get(request, "pipeline"))) {
		name, argument := bsonx.First(bsonx.Nested(stage))
		if name == "$skip" || name == "$sample" || name == "$match" && position != "0" || name == "$limit" && cuts(argument) {
			return false
		}
	}
	return true
}
