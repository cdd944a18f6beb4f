// Package indexing reads how an operation searches for documents, and works out the index that would serve it.
package indexing

import (
	"strings"

	"github.com/mongosleuth/mongosleuth/history"
	"github.com/mongosleuth/mongosleuth/internal/bsonx"
	"github.com/mongosleuth/mongosleuth/internal/mongo"
)

// Query is the part of an operation that decides its plan. It shares the request's memory.
type Query struct {
	Namespace    mongo.Namespace
	Filter, Sort bsonx.Doc
	Skip, Limit  int64
	// Hinted is set if the client chose the plan, and Refiltered if a pipeline has a second $match that may join the first.
	Hinted, Refiltered bool
	// Listed is set if each match is returned or written, rather than counted, grouped or joined.
	Listed bool
}

// Read returns the query of an operation, or false if it has none. That of a batch is the
// statement whose cost a log gives, or else the first that searches.
func Read(op *history.Op) (Query, bool) {
	q, body := Query{Namespace: op.Namespace(), Listed: true}, op.Request().Body
	if op.Request().Partial {
		return q, false
	}
	switch op.Command().Name {
	case "find", "findAndModify", "aggregate":
	case "count", "distinct":
		q.Listed = false
	case "update", "delete", "bulkWrite":
		return readBatch(op)
	default:
		return q, false
	}
	for name, value := range bsonx.Fields(body) {
		switch name {
		case "filter", "query":
			q.Filter = bsonx.Nested(value)
		case "pipeline":
			q.readPipeline(bsonx.Nested(value))
		case "tailable":
			return q, false
		default:
			q.take(name, value)
		}
	}
	return q, true
}

func readBatch(op *history.Op) (Query, bool) {
	for i, st := range op.Statements() {
		if st.Action != mongo.Insert && (op.Work() == nil || i == op.Work().Statement) {
			return Query{Namespace: st.Namespace, Filter: st.Filter, Hinted: bsonx.Has(st.Source, "hint"), Listed: true}, true
		}
	}
	return Query{}, false
}

func (q *Query) take(option string, value bsonx.Value) {
	switch option {
	case "sort":
		q.Sort = bsonx.Nested(value)
	case "skip":
		q.Skip, _ = bsonx.Int(value)
	case "limit":
		q.Limit, _ = bsonx.Int(value)
	case "hint":
		q.Hinted = true
	}
}

func (q *Query) readPipeline(pipeline bsonx.Doc) {
	// leading is set while an index can still serve the stages.
	leading := true
	for position, stage := range bsonx.Fields(pipeline) {
		switch name, argument := bsonx.First(bsonx.Nested(stage)); {
		case name == "$match" && position == "0":
			q.Filter = bsonx.Nested(argument)
		case leading && (name == "$sort" || name == "$skip" || name == "$limit"):
			q.take(strings.TrimPrefix(name, "$"), argument)
		case name == "$project" || name == "$addFields" || name == "$set" || name == "$unset" || name == "$limit":
			leading = false
		default:
			q.Refiltered = q.Refiltered || leading && name == "$match"
			q.Listed = false
			return
		}
	}
}
