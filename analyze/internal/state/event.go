package state

import (
	"bytes"
	"slices"
	"strings"

	"go.mongodb.org/mongo-driver/v2/x/bsonx/bsoncore"

	"github.com/mongosleuth/mongosleuth/internal/bsonx"
	"github.com/mongosleuth/mongosleuth/server"
)

// maxFilterSize bounds the filters that are kept and evaluated.
const maxFilterSize = 16 << 10

// eventFilter tells whether a change stream is certain to deliver a write.
type eventFilter struct {
	scope   string
	matches []func(bsoncore.Document) bool
	// needsDocument is set when it looks at what a request shows only for an insert.
	needsDocument bool
}

// compileEventFilter reports false for a pipeline whose effect cannot be told from the writes.
func compileEventFilter(op *Op, pipeline, options bsonx.Doc) (eventFilter, bool) {
	f := eventFilter{scope: op.NS.Name}
	if bsonx.Truthy(bsonx.Get(options, "allChangesForCluster")) {
		f.scope = ""
	}
	if len(pipeline) > maxFilterSize || bsonx.Get(op.Request.Body, "collation").Type != bsonx.TypeMissing {
		return f, false
	}
	reshaped := false
	for _, stage := range bsonx.Values(pipeline)[1:] {
		switch name, argument := bsonx.First(bsonx.Nested(stage)); name {
		case "$project", "$addFields", "$set", "$unset", "$changeStreamSplitLargeEvent":
			reshaped = true
		case "$match":
			filter := bsonx.Nested(argument)
			matches, err := server.CompileFilter(slices.Clone(filter), nil)
			if err != nil || reshaped || mentions(filter, "clusterTime", "wallTime", "lsid", "txnNumber", "_data", "collectionUUID", "$rand", "$sampleRate") {
				return f, false
			}
			f.matches = append(f.matches, func(event bsonx.Doc) bool {
				matched, _ := matches(event)
				return matched
			})
			f.needsDocument = f.needsDocument || mentions(filter, "fullDocument", "updateDescription", "documentKey")
		default:
			return f, false
		}
	}
	return f, true
}

func mentions(doc bsonx.Doc, words ...string) bool {
	return slices.ContainsFunc(words, func(word string) bool { return bytes.Contains(doc, []byte(word)) })
}

// passes builds the statement's event in *event, unless it is there already, and tests it.
func (f *eventFilter) passes(event *[]byte, operation string, st *Statement) bool {
	if len(f.matches) == 0 {
		return true
	}
	if f.needsDocument && (st.Kind != Insert || st.ID.Type == bsonx.TypeMissing) {
		return false
	}
	if len(*event) == 0 {
		*event = appendEvent(*event, operation, st)
	}
	return !slices.ContainsFunc(f.matches, func(matches func(bsoncore.Document) bool) bool { return !matches(*event) })
}

func appendEvent(dst []byte, operation string, st *Statement) []byte {
	start, dst := bsoncore.AppendDocumentStart(dst)
	dst = bsoncore.AppendStringElement(dst, "operationType", operation)
	dst, ns := bsonx.Begin(dst, bsonx.TypeDocument, "ns")
	dst = bsoncore.AppendStringElement(dst, "db", st.NS.DB)
	dst = bsonx.End(bsoncore.AppendStringElement(dst, "coll", st.NS.Collection), ns)
	if st.Kind == Insert && st.ID.Type != bsonx.TypeMissing {
		dst = bsoncore.AppendDocumentElement(dst, "fullDocument", st.Document)
		var key int
		dst, key = bsonx.Begin(dst, bsonx.TypeDocument, "documentKey")
		dst = bsonx.End(bsonx.AppendField(dst, "_id", st.ID), key)
	}
	return bsonx.End(dst, int(start))
}

// operationOf is the operationType of the event that a statement caused, or "" if it cannot be shown to have caused one.
func operationOf(op *Op, st *Statement) string {
	positive := func(field string) bool {
		n, _ := bsonx.Int(bsonx.Get(op.Reply.Body, field))
		return n > 0 && len(op.Statements) == 1
	}
	switch {
	case !st.Done || op.Reply.WriteConcernError:
		return ""
	case st.Kind == Insert || st.Upserted:
		return "insert"
	case op.Kind == Delete && positive("n"):
		return "delete"
	case op.Kind != Update || !positive("nModified"):
		return ""
	}
	switch first, _ := bsonx.First(st.Document); {
	case strings.HasPrefix(first, "$"):
		return "update"
	case first == "0": // a pipeline, which gives either event
		return ""
	default:
		return "replace"
	}
}
