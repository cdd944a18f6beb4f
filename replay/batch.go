package replay

import "github.com/mongosleuth/mongosleuth/internal/bsonx"

// batchForm says where a write has its statements, and its reply their fates.
type batchForm struct {
	statements string
	// filter and update are fields of a statement.
	filter, update string
	// results are the paths of lists whose entries give a statement's position in the field index. The first has the errors.
	results []string
	index   string
}

var batchForms = map[string]batchForm{
	"insert":    {"documents", "", "", []string{"writeErrors"}, "index"},
	"update":    {"updates", "q", "u", []string{"writeErrors", "upserted"}, "index"},
	"delete":    {"deletes", "q", "u", []string{"writeErrors"}, "index"},
	"bulkWrite": {"ops", "filter", "updateMods", []string{"cursor.firstBatch"}, "idx"},
}

func (f *batchForm) position(result bsonx.Value) int {
	n, _ := bsonx.Int(bsonx.Get(bsonx.Nested(result), f.index))
	return int(n)
}

// writesMany reports whether a statement may write several documents.
func writesMany(command string, statement bsonx.Doc) bool {
	if command == "delete" {
		return !bsonx.Truthy(bsonx.Get(statement, "limit"))
	}
	return command != "insert" && bsonx.Truthy(bsonx.Get(statement, "multi"))
}
