// Package indexing reads how an operation searches for documents, and works out the index that would serve it.
package indexing

import (
	"github.com/mongosleuth/mongosleuth/history"
	"github.com/mongosleuth/mongosleuth/internal/bsonx"
	"github.com/mongosleuth/mongosleuth/internal/mongo"
)

// Query is the part of an operation that decides its plan. It shares the request's memory.
type Query struct {
	Namespace mongo.Namespace
	mongo.Search
}

// Read returns the query of an operation, or false if it has none. That of a batch is the
// statement whose cost a log gives, or else the first that searches.
func Read(op *history.Op) (Query, bool) {
	if op.Request().Partial {
		return Query{}, false
	}
	switch op.Command().Name {
	case "find":
		return Query{op.Namespace(), *op.Search()}, !op.Query().Tailable
	case "findAndModify", "aggregate", "count", "distinct":
		return Query{op.Namespace(), *op.Search()}, true
	case "update", "delete", "bulkWrite":
		return readBatch(op)
	}
	return Query{}, false
}

func readBatch(op *history.Op) (Query, bool) {
	for i, st := range op.Statements() {
		if st.Action != mongo.Insert && (op.Work() == nil || i == op.Work().Statement) {
			return Query{st.Namespace, mongo.Search{Filter: st.Filter, Hinted: bsonx.Has(st.Source, "hint"), Listed: true}}, true
		}
	}
	return Query{}, false
}
