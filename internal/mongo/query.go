package mongo

import (
	"iter"
	"slices"
	"strings"

	"github.com/mongosleuth/mongosleuth/internal/bsonx"
)

// Query is what a command asks of the documents that it returns, and of its cursor.
type Query struct {
	// Stored is set if the results are stored documents rather than computed ones.
	Stored bool
	// Projected is set if the results may lack fields of the stored documents.
	Projected bool
	// Skips is set if the first results are left out.
	Skips bool
	// Tailable is set if the cursor stays open at the end of the data.
	Tailable bool
	// AwaitData is set if the server holds each getMore until there is something to return.
	AwaitData bool
	// NoTimeout is set if the server must keep the cursor however long it lies unread.
	NoTimeout bool
	// ChangeStream is set for a change stream, which is tailable and awaits data too.
	ChangeStream bool
	// UpdateLookup is set if a change stream's events show each document as it is when they are read.
	UpdateLookup bool
	// WholeEvents is set if a change stream only selects among its events, and alters none.
	WholeEvents bool
}

// ReadQuery reads a command that can open a cursor.
func ReadQuery(command string, body bsonx.Doc) Query {
	q := Query{Stored: command == "find" || command == "aggregate"}
	for name, value := range bsonx.Fields(body) {
		switch name {
		case "tailable":
			q.Tailable = bsonx.Truthy(value)
		case "awaitData":
			q.AwaitData = bsonx.Truthy(value)
		case "noCursorTimeout":
			q.NoTimeout = bsonx.Truthy(value)
		case "projection":
			q.Projected = q.Projected || bsonx.Filled(bsonx.Nested(value))
		case "returnKey", "showRecordId":
			q.Stored = q.Stored && !bsonx.Truthy(value)
		case "skip":
			q.Skips = bsonx.Truthy(value)
		case "pipeline":
			q.readPipeline(bsonx.Nested(value))
		}
	}
	if options := ChangeStreamOptions(command, body); options != nil {
		q.ChangeStream, q.Tailable, q.AwaitData = true, true, true
		q.UpdateLookup = bsonx.Text(bsonx.Get(options, "fullDocument")) == "updateLookup"
	}
	return q
}

func (q *Query) readPipeline(pipeline bsonx.Doc) {
	for _, stage := range bsonx.Fields(pipeline) {
		name, argument := bsonx.First(bsonx.Nested(stage))
		q.WholeEvents = name == "$changeStream" || q.WholeEvents && name == "$match"
		switch name {
		case "$match", "$sort", "$limit", "$sample":
		case "$skip":
			q.Skips = q.Skips || bsonx.Truthy(argument)
		case "$unset":
			q.Projected = true
		case "$project":
			q.Projected = true
			for _, flag := range bsonx.Fields(bsonx.Nested(argument)) {
				q.Stored = q.Stored && (bsonx.IsNumber(flag) || flag.Type == bsonx.TypeBool)
			}
		default:
			q.Stored = false
		}
	}
}

// FilterOf returns the filter by which a command selects documents. For a pipeline that is a $match at its start.
// It is nil if there is none, and for a batch of statements, which each have their own.
func FilterOf(command string, body bsonx.Doc) bsonx.Doc {
	switch command {
	case "find", "listCollections":
		return bsonx.Nested(bsonx.Get(body, "filter"))
	case "count", "distinct", "findAndModify":
		return bsonx.Nested(bsonx.Get(body, "query"))
	case "aggregate":
		return bsonx.Nested(bsonx.Path(body, "pipeline.0.$match"))
	}
	return nil
}

// Conditions iterates over the paths that a filter tests and what it asks of each, also within $and and $or.
func Conditions(filter bsonx.Doc) iter.Seq2[string, bsonx.Value] {
	return func(yield func(string, bsonx.Value) bool) { conditions(filter, yield) }
}

func conditions(filter bsonx.Doc, yield func(string, bsonx.Value) bool) bool {
	for name, value := range bsonx.Fields(filter) {
		if name == "$and" || name == "$or" {
			for _, clause := range bsonx.Fields(bsonx.Nested(value)) {
				if !conditions(bsonx.Nested(clause), yield) {
					return false
				}
			}
		} else if !strings.HasPrefix(name, "$") && !yield(name, value) {
			return false
		}
	}
	return true
}

// SortOf returns the order that a command asks for. For a pipeline that is its first $sort. It is nil if there is none.
func SortOf(body bsonx.Doc) bsonx.Doc {
	for _, stage := range bsonx.Fields(bsonx.Nested(bsonx.Get(body, "pipeline"))) {
		if sort := bsonx.Get(bsonx.Nested(stage), "$sort"); sort.Type == bsonx.TypeDocument {
			return sort.Data
		}
	}
	return bsonx.Nested(bsonx.Get(body, "sort"))
}

// EventNamespace is the collection that a change event is about.
func EventNamespace(event bsonx.Doc) Namespace {
	ns := bsonx.Nested(bsonx.Get(event, "ns"))
	return Namespace{DB: bsonx.Text(bsonx.Get(ns, "db")), Collection: bsonx.Text(bsonx.Get(ns, "coll"))}
}

// ChangeStreamOptions returns the argument of a command's $changeStream stage, or nil if it opens no change stream.
func ChangeStreamOptions(command string, body bsonx.Doc) bsonx.Doc {
	if command != "aggregate" {
		return nil
	}
	return bsonx.Nested(bsonx.Path(body, "pipeline.0.$changeStream"))
}

// HasStage reports whether a command's pipeline has a stage of one of these names.
func HasStage(body bsonx.Doc, names ...string) bool {
	for _, stage := range bsonx.Fields(bsonx.Nested(bsonx.Get(body, "pipeline"))) {
		for name := range bsonx.Fields(bsonx.Nested(stage)) {
			if slices.Contains(names, name) {
				return true
			}
		}
	}
	return false
}

// Writes reports whether a command with these arguments changes documents or the catalog.
func Writes(command Command, body bsonx.Doc) bool {
	switch command.Name {
	case "aggregate":
		return HasStage(body, "$out", "$merge") && !bsonx.Truthy(bsonx.Get(body, "explain"))
	case "mapReduce":
		out := bsonx.Nested(bsonx.Get(body, "out"))
		return bsonx.Len(out) != 1 || bsonx.Get(out, "inline").Type == bsonx.TypeMissing
	}
	return command.Class == ClassWrite || command.Class == ClassDefine || command.Class == ClassDrop
}
