package writeappliedtwice

import (
	"github.com/mongosleuth/mongosleuth/analyze/internal/rule"
	"github.com/mongosleuth/mongosleuth/history"
	"github.com/mongosleuth/mongosleuth/internal/bsonx"
	"github.com/mongosleuth/mongosleuth/internal/mongo"
)

// hazard names what makes a second run of a statement change the data again. It is empty for an idempotent one.
func hazard(st *mongo.Statement) string {
	if st.Action != mongo.Update {
		if st.Action == mongo.Insert {
			return "insert"
		}
		return ""
	}
	for operator := range bsonx.Fields(st.Document) {
		for _, known := range [...]string{"$inc", "$push", "$mul", "$pop"} {
			if operator == known {
				return known
			}
		}
		if operator == "0" && bsonx.HasAnywhere(st.Document, "$add", "$subtract", "$multiply", "$sum", "$concat", "$concatArrays") {
			return "update pipeline"
		}
	}
	return ""
}

// originOf is the same for the writes from one address to one namespace.
func originOf(conn *history.Conn, ns mongo.Namespace) uint64 {
	return bsonx.Mix(ns.Hash(), rule.HashAddress(conn))
}

// keyOf is the same for a statement and the one that an application builds to send it again.
// It is 0 for a statement that is idempotent, or that has nothing to be known by.
func keyOf(conn *history.Conn, st *mongo.Statement) uint64 {
	if hazard(st) == "" {
		return 0
	}
	content := hashContent(st.Document, st.Action == mongo.Insert)
	if content == 0 {
		return 0
	}
	return bsonx.Mix(bsonx.Mix(originOf(conn, st.Namespace), bsonx.HashFields(st.Filter, nil)), content) | 1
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
