package streams

import (
	"bytes"
	"slices"
	"strings"

	"go.mongodb.org/mongo-driver/v2/x/bsonx/bsoncore"

	"github.com/mongosleuth/mongosleuth/decode/wire"
	"github.com/mongosleuth/mongosleuth/history"
	"github.com/mongosleuth/mongosleuth/internal/bsonx"
	"github.com/mongosleuth/mongosleuth/internal/equality"
	"github.com/mongosleuth/mongosleuth/internal/mongo"
	"github.com/mongosleuth/mongosleuth/server"
)

// maxFilterSize bounds the filters that are kept and evaluated.
const maxFilterSize = 16 << 10

// eventFilter tells whether a change stream is certain to deliver a write.
type eventFilter struct {
	scope   mongo.Namespace
	matches []func(bsonx.Doc) (bool, error)
	// needsDocument is set if the filter reads parts of an event that only an insert shows.
	needsDocument bool
	// loose is set if a stage is taken to pass every event, since pseudonyms do not show which it passes.
	loose bool
}

// compileEventFilter reports false for a pipeline whose effect cannot be told from the writes.
func compileEventFilter(op *history.Op, pipeline, options bsonx.Doc) (eventFilter, bool) {
	f := eventFilter{scope: op.Namespace()}
	if bsonx.Truthy(bsonx.Get(options, "allChangesForCluster")) {
		f.scope = mongo.Namespace{}
	}
	if len(pipeline) > maxFilterSize || bsonx.Has(op.Request().Body, "collation") {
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
			if op.Conn().Wire().Redacted != wire.NotRedacted && !equality.DecidesFilter(filter) {
				f.loose, matches, err = true, func(bsonx.Doc) (bool, error) { return true, nil }, nil
			}
			if err != nil || reshaped || mentions(filter, "clusterTime", "wallTime", "lsid", "txnNumber", "_data", "collectionUUID", "$rand", "$sampleRate") {
				return f, false
			}
			f.matches = append(f.matches, matches)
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

// passes tests the event of a statement. If *event is empty, it builds the event there first.
func (f *eventFilter) passes(event *[]byte, operation string, st *mongo.Statement) bool {
	if len(f.matches) == 0 {
		return true
	}
	if f.needsDocument && (st.Action != mongo.Insert || st.ID.Type == bsonx.TypeMissing) {
		return false
	}
	if len(*event) == 0 {
		*event = appendEvent(*event, operation, st)
	}
	for _, matches := range f.matches {
		if matched, err := matches(*event); !matched || err != nil {
			return false
		}
	}
	return true
}

func appendEvent(dst []byte, operation string, st *mongo.Statement) []byte {
	start, dst := bsoncore.AppendDocumentStart(dst)
	dst = bsoncore.AppendStringElement(dst, "operationType", operation)
	dst, ns := bsonx.Begin(dst, bsonx.TypeDocument, "ns")
	dst = bsoncore.AppendStringElement(dst, "db", st.Namespace.DB)
	dst = bsonx.End(bsoncore.AppendStringElement(dst, "coll", st.Namespace.Collection), ns)
	if st.Action == mongo.Insert && st.ID.Type != bsonx.TypeMissing {
		dst = bsoncore.AppendDocumentElement(dst, "fullDocument", st.Document)
		var key int
		dst, key = bsonx.Begin(dst, bsonx.TypeDocument, "documentKey")
		dst = bsonx.End(bsonx.AppendField(dst, "_id", st.ID), key)
	}
	return bsonx.End(dst, int(start))
}

// operationOf is the operationType of the event that a statement caused, or "" if it cannot be shown to have caused one.
func operationOf(op *history.Op, position int) string {
	st, result := op.Statement(position), op.Result(position)
	positive := func(field string) bool {
		n, _ := bsonx.Int(bsonx.Get(op.Reply().Body, field))
		return n > 0 && op.NumStatements() == 1
	}
	switch {
	case !result.Done || op.Reply().WriteConcernError:
		return ""
	case st.Action == mongo.Insert || result.Inserted():
		return "insert"
	case op.Command().Name == "delete" && positive("n"):
		return "delete"
	case op.Command().Name != "update" || !positive("nModified"):
		return ""
	}
	switch first, _ := bsonx.First(st.Document); {
	case strings.HasPrefix(first, "$"):
		return "update"
	case first == "0": // A pipeline can cause either event.
		return ""
	default:
		return "replace"
	}
}
