package staleread

import (
	"strings"

	"github.com/mongosleuth/mongosleuth/analyze/internal/facts/documents"
	"github.com/mongosleuth/mongosleuth/internal/bsonx"
	"github.com/mongosleuth/mongosleuth/internal/mongo"
)

// effect is what a write leaves to be seen, in a few bytes.
type effect struct {
	// fields has the first few that an update changes.
	fields [3]field
	// action is Insert for an upsert that made the document.
	action mongo.Action
	// certain is set if the write is known to have changed the document, and more if it changed other fields too.
	certain, more bool
}

// field has hashes of a top-level name and of its new value, which is 0 if only the server knows it.
type field struct{ name, value uint32 }

// shown is what a read shows of an effect.
type shown uint8

const (
	// unclear is a document whose changed fields have values that cannot be foreseen.
	unclear shown = iota
	present
	lacking
	// hidden is a projection without the changed fields.
	hidden
)

// These stand for the hash of a value, which is odd.
const (
	// removed is a field that is not there, and filled one that is there with any value.
	removed = 2
	filled  = 4
)

func hashName(name string) uint32 { return uint32(bsonx.HashText(name)) | 1 }

func hashValue(v bsonx.Value) uint32 { return uint32(documents.HashValue(v)>>32) | 1 }

func effectOf(w documents.Write) effect {
	if w.Created {
		return effect{action: mongo.Insert, certain: true}
	}
	// Only the count of modified documents tells that a single update changed something.
	e := effect{action: w.Action, certain: w.Op.NumStatements() == 1 && w.Op.Command().Name != "findAndModify"}
	if w.Action == mongo.Delete {
		return e
	}
	for name, value := range bsonx.Fields(w.Document) {
		switch {
		case name == "0" && value.Type == bsonx.TypeDocument: // a pipeline
			e.more = true
			return e
		case strings.HasPrefix(name, "$"):
			e.addOperator(name, bsonx.Nested(value))
		case name != "_id":
			e.add(name, storedAs(value))
			e.more = true // A replacement also removes the fields that it lacks.
		}
	}
	return e
}

func (e *effect) addOperator(operator string, paths bsonx.Doc) {
	if operator == "$setOnInsert" {
		return
	}
	for path, operand := range bsonx.Fields(paths) {
		name, _, nested := strings.Cut(path, ".")
		var value uint32
		switch {
		case operator == "$inc" && bsonx.Truthy(operand), operator == "$push", operator == "$currentDate":
			e.certain, value = true, filled
		case nested && operator == "$set":
			value = filled
		case nested:
		case operator == "$set":
			value = storedAs(operand)
		case operator == "$unset":
			value = removed
		}
		e.add(name, value)
	}
}

// storedAs is 0 for a timestamp, which the server may fill in.
func storedAs(v bsonx.Value) uint32 {
	if v.Type == bsonx.TypeTimestamp {
		return 0
	}
	return hashValue(v)
}

func (e *effect) add(name string, value uint32) {
	for i, f := range e.fields {
		if f.name == 0 {
			e.fields[i] = field{hashName(name), value}
			return
		}
	}
	e.more = true
}

func (e *effect) in(r documents.Read) shown {
	switch {
	case r.Absent() != (e.action == mongo.Delete):
		return lacking
	case e.action != mongo.Update:
		return present
	}
	// A projection can cut a nested value short, or compute a field.
	computed := r.Projected && computes(r)
	result := hidden
	if e.more && !r.Projected {
		result = unclear
	}
	for _, f := range e.fields {
		value := f.in(r.Document)
		switch {
		case f.name == 0, value == removed && r.Projected:
		case f.value == 0 || computed, f.value == filled && value != removed:
			result = unclear
		case value != f.value:
			return lacking
		case result == hidden:
			result = present
		}
	}
	return result
}

func (f field) in(doc bsonx.Doc) uint32 {
	for name, value := range bsonx.Fields(doc) {
		if f.name != 0 && hashName(name) == f.name {
			return hashValue(value)
		}
	}
	return removed
}

// computes reports whether a projection does more than to keep or drop top-level fields.
func computes(r documents.Read) bool {
	deep := func(projection bsonx.Value) bool {
		for path, flag := range bsonx.Fields(bsonx.Nested(projection)) {
			if strings.Contains(path, ".") || !bsonx.IsNumber(flag) && flag.Type != bsonx.TypeBool {
				return true
			}
		}
		return false
	}
	request := r.Op.Request().Body
	for _, stage := range bsonx.Fields(bsonx.Nested(bsonx.Get(request, "pipeline"))) {
		if name, argument := bsonx.First(bsonx.Nested(stage)); name == "$unset" || name == "$project" && deep(argument) {
			return true
		}
	}
	return deep(bsonx.Get(request, "projection"))
}
