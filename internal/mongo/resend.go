package mongo

import "github.com/mongosleuth/mongosleuth/internal/bsonx"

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

// HashContent is the same for a statement and the one that an application builds to send it again.
// It is 0 for an insert that has nothing to be known by.
func (s *Statement) HashContent() uint64 {
	content := hashContent(s.Document, s.Action == Insert)
	if s.Action == Insert {
		return content
	}
	return bsonx.Mix(bsonx.HashFields(s.Filter, nil), content)
}

// hashContent leaves out what is made afresh for each attempt: dates, and the _ids of new documents and subdocuments.
func hashContent(doc bsonx.Doc, inserted bool) (sum uint64) {
	for name, value := range bsonx.Fields(doc) {
		switch {
		case value.Type == bsonx.TypeDate, name == "_id" && (inserted || value.Type == bsonx.TypeObjectID):
		case value.Type == bsonx.TypeDocument || value.Type == bsonx.TypeArray:
			sum += bsonx.Mix(bsonx.HashText(name), hashContent(value.Data, false))
		default:
			sum += bsonx.Mix(bsonx.HashText(name), bsonx.Hash(value))
		}
	}
	return sum
}
