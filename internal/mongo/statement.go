package mongo

import (
	"iter"
	"strings"

	"github.com/mongosleuth/mongosleuth/internal/bsonx"
)

// Action is what a statement does.
type Action uint8

// The actions.
const (
	Insert Action = iota + 1
	Update
	Delete
)

// String is "insert", "update" or "delete".
func (a Action) String() string { return [...]string{"", "insert", "update", "delete"}[a] }

// Statement is one insert, update or delete, whichever command carried it.
type Statement struct {
	Action Action
	Upsert bool
	// Multi is set if it may write several documents.
	Multi bool
	// Collated is set if it has a collation of its own, by which its filter compares strings.
	Collated  bool
	Namespace Namespace
	// Document is what an insert stores, or an update's operators, replacement or pipeline.
	Document bsonx.Doc
	Filter   bsonx.Doc
	// ID is the document's _id, or the one _id that the filter asks for. It is the zero Value if there is none.
	ID bsonx.Value
	// Source is the whole statement as its command has it, with any further options.
	Source bsonx.Doc
}

// Changes iterates over the top-level fields that an update can change in a stored document, each
// with its operator. It gives an empty name for a replacement, a pipeline or a $rename, which can change any.
func (s *Statement) Changes() iter.Seq2[string, string] {
	return func(yield func(field, operator string) bool) {
		if s.Action != Update {
			return
		}
		for operator, paths := range bsonx.Fields(s.Document) {
			if !strings.HasPrefix(operator, "$") || operator == "$rename" {
				yield("", operator)
				return
			}
			for path := range bsonx.Fields(bsonx.Nested(paths)) {
				if field, _, _ := strings.Cut(path, "."); operator != "$setOnInsert" && !yield(field, operator) {
					return
				}
			}
		}
	}
}

// Layout says where a command keeps its statements, and its reply their results.
type Layout struct {
	// Statements is the field that lists them. It is empty for findAndModify, which is its own only statement.
	Statements string
	// Filter and Update are fields of a statement.
	Filter, Update string
	// Results are the paths of the reply's lists of results, of which the first has the errors.
	Results []string
	// Position is the field by which a result names its statement.
	Position string

	action Action
}

var layouts = map[string]*Layout{
	"insert":        {"documents", "", "", []string{"writeErrors"}, "index", Insert},
	"update":        {"updates", "q", "u", []string{"writeErrors", "upserted"}, "index", Update},
	"delete":        {"deletes", "q", "", []string{"writeErrors"}, "index", Delete},
	"bulkWrite":     {"ops", "filter", "updateMods", []string{"cursor.firstBatch"}, "idx", 0},
	"findAndModify": {"", "query", "update", nil, "", Update},
}

// LayoutOf returns nil for a command that has no statements.
func LayoutOf(command string) *Layout { return layouts[command] }

// Statements reads the statements of a command on the namespace own. It returns nil for a command that has none.
func Statements(command string, own Namespace, body bsonx.Doc) []Statement {
	layout := layouts[command]
	if layout == nil {
		return nil
	}
	if command == "findAndModify" {
		st := layout.read(Update, own, body)
		if bsonx.Truthy(bsonx.Get(body, "remove")) {
			st.Action = Delete
		}
		st.Source = body
		return []Statement{st}
	}
	list := bsonx.Nested(bsonx.Get(body, layout.Statements))
	statements := make([]Statement, 0, bsonx.Len(list))
	var namespaces []Namespace
	if command == "bulkWrite" {
		namespaces = BulkNamespaces(body)
	}
	for _, item := range bsonx.Fields(list) {
		doc := bsonx.Nested(item)
		var st Statement
		switch command {
		case "bulkWrite":
			st = layout.readBulk(own, namespaces, doc)
		case "delete":
			st = layout.read(Delete, own, doc)
			st.Multi = !bsonx.Truthy(bsonx.Get(doc, "limit"))
		default:
			st = layout.read(layout.action, own, doc)
		}
		st.Source = doc
		statements = append(statements, st)
	}
	return statements
}

func (l *Layout) read(action Action, ns Namespace, doc bsonx.Doc) Statement {
	st := Statement{Action: action, Namespace: ns}
	if action == Insert {
		st.Document, st.ID = doc, bsonx.Get(doc, "_id")
		return st
	}
	for name, value := range bsonx.Fields(doc) {
		switch name {
		case l.Filter:
			st.Filter = bsonx.Nested(value)
			st.ID = IDIn(st.Filter)
		case l.Update:
			st.Document = bsonx.Nested(value)
		case "upsert":
			st.Upsert = bsonx.Truthy(value)
		case "multi":
			st.Multi = bsonx.Truthy(value)
		case "collation":
			st.Collated = true
		}
	}
	return st
}

// readBulk reads a statement of a bulkWrite, whose first field gives its action and the position of its namespace.
func (l *Layout) readBulk(ns Namespace, namespaces []Namespace, doc bsonx.Doc) Statement {
	name, value := bsonx.First(doc)
	if i, _ := bsonx.Int(value); i >= 0 && i < int64(len(namespaces)) {
		ns = namespaces[i]
	}
	switch name {
	case "insert":
		return l.read(Insert, ns, bsonx.Nested(bsonx.Get(doc, "document")))
	case "delete":
		return l.read(Delete, ns, doc)
	}
	return l.read(Update, ns, doc)
}

// Ordered reports whether a command stops at its first statement that fails.
func Ordered(body bsonx.Doc) bool {
	ordered := bsonx.Get(body, "ordered")
	return ordered.Type == bsonx.TypeMissing || bsonx.Truthy(ordered)
}

// Result is what a reply shows of one statement.
type Result struct {
	// Done is set if the statement ran without error.
	Done bool
	// Upserted is the _id of the document that an upsert inserted, or the zero Value.
	Upserted bsonx.Value
	// Error is the server's error for this statement, for [ErrorOf].
	Error bsonx.Doc
}

// Inserted reports whether an upsert inserted a document.
func (r Result) Inserted() bool { return r.Upserted.Type != bsonx.TypeMissing }

// Results reads the whole reply to a request with that many statements.
func Results(command string, request, reply bsonx.Doc, statements int) []Result {
	results := make([]Result, statements)
	if statements == 0 {
		return results
	}
	switch ok := OK(reply); {
	case command == "findAndModify" && ok:
		results[0] = Result{Done: true, Upserted: bsonx.Path(reply, "lastErrorObject.upserted")}
		return results
	case command == "findAndModify":
		results[0].Error = reply
		return results
	case !ok:
		return results
	}
	layout := layouts[command]
	for _, path := range layout.Results {
		for _, item := range bsonx.Fields(bsonx.Nested(bsonx.Path(reply, path))) {
			doc := bsonx.Nested(item)
			i, known := bsonx.Int(bsonx.Get(doc, layout.Position))
			switch {
			case !known || i < 0 || i >= int64(statements):
			case path == "upserted":
				results[i].Upserted = bsonx.Get(doc, "_id")
			case path == "writeErrors" || !OK(doc):
				results[i].Error = doc
			default:
				results[i].Upserted = bsonx.Path(doc, "upserted._id")
			}
		}
	}
	for i := range results {
		results[i].Done = results[i].Error == nil
		if !results[i].Done && Ordered(request) {
			break
		}
	}
	return results
}

// IDIn returns the one _id that a filter asks for, or the zero Value.
func IDIn(filter bsonx.Doc) bsonx.Value {
	var one [1]bsonx.Value
	if ids, ok := AppendIDs(one[:0], filter); ok && len(ids) == 1 {
		return ids[0]
	}
	return bsonx.Value{}
}

// AppendIDs appends the _ids to which a filter confines its documents, by an
// equality or $in, alone or within $and. It reports false if any _id could match.
func AppendIDs(ids []bsonx.Value, filter bsonx.Doc) ([]bsonx.Value, bool) {
	condition := idCondition(filter)
	switch operator, operand := bsonx.First(bsonx.Nested(condition)); {
	case operator == "$eq":
		return append(ids, operand), true
	case operator == "$in":
		before := len(ids)
		for _, id := range bsonx.Fields(bsonx.Nested(operand)) {
			if id.Type == bsonx.TypeRegex {
				return ids[:before], false
			}
			ids = append(ids, id)
		}
		return ids, true
	case condition.Type == bsonx.TypeMissing:
		return ids, false
	}
	return append(ids, condition), true
}

// idCondition finds a condition on _id that lists its values, or else returns the zero Value.
func idCondition(filter bsonx.Doc) bsonx.Value {
	condition := bsonx.Get(filter, "_id")
	operator, _ := bsonx.First(bsonx.Nested(condition))
	literal := condition.Type != bsonx.TypeMissing && condition.Type != bsonx.TypeRegex && !strings.HasPrefix(operator, "$")
	if literal || operator == "$eq" || operator == "$in" {
		return condition
	}
	for _, clause := range bsonx.Fields(bsonx.Nested(bsonx.Get(filter, "$and"))) {
		if found := idCondition(bsonx.Nested(clause)); found.Type != bsonx.TypeMissing {
			return found
		}
	}
	return bsonx.Value{}
}
