package mongo

import (
	"github.com/cespare/xxhash/v2"

	"github.com/mongosleuth/mongosleuth/internal/bsonx"
)

// Hazard names what makes a second run of the statement change the data again. It is empty for an idempotent one.
func (s *Statement) Hazard() string {
	if s.Action != Update {
		if s.Action == Insert {
			return "insert"
		}
		return ""
	}
	for operator := range bsonx.Fields(s.Document) {
		for _, known := range [...]string{"$inc", "$push", "$mul", "$pop"} {
			if operator == known {
				return known
			}
		}
		if operator == "0" && bsonx.HasAnywhere(s.Document, "$add", "$subtract", "$multiply", "$sum", "$concat", "$concatArrays") {
			return "update pipeline"
		}
	}
	return ""
}

// Fingerprint holds the hashes by which a statement is known again. They ignore the order of fields.
type Fingerprint struct {
	Namespace uint64
	// Content is of all that the statement says, apart from the _id of an insert.
	Content uint64
	// Intent is the same for a statement and the one that an application builds to send it again.
	// It is 0 for an insert that has nothing to be known by.
	Intent uint64
}

// Fingerprint hashes the statement. It is given the hash of its namespace, which a batch shares.
func (s *Statement) Fingerprint(namespace uint64) Fingerprint {
	d := fingerprint(s.Document, s.Action == Insert)
	if d.Namespace = namespace; s.Action != Insert {
		filter := fingerprint(s.Filter, false).Content
		d.Content, d.Intent = bsonx.Mix(filter, d.Content), bsonx.Mix(filter, d.Intent)
	}
	return d
}

// fingerprint leaves out of the Intent what is made afresh for each attempt: dates, and the _ids of new subdocuments.
func fingerprint(doc bsonx.Doc, inserted bool) (sum Fingerprint) {
	end := 4
	for name, value := range bsonx.Fields(doc) {
		// A field's bytes are its type, its name, a zero and its value.
		start := end
		end += len(name) + 2 + len(value.Data)
		switch {
		case inserted && name == "_id":
		case value.Type == bsonx.TypeDocument || value.Type == bsonx.TypeArray:
			head, inner := xxhash.Sum64(doc[start:end-len(value.Data)]), fingerprint(value.Data, false)
			sum.Content += bsonx.Mix(head, inner.Content)
			sum.Intent += bsonx.Mix(head, inner.Intent)
		default:
			field := xxhash.Sum64(doc[start:end])
			sum.Content += field
			if value.Type != bsonx.TypeDate && (value.Type != bsonx.TypeObjectID || name != "_id") {
				sum.Intent += field
			}
		}
	}
	return sum
}
