package mongo

import (
	"slices"

	"github.com/mongosleuth/mongosleuth/internal/bsonx"
)

// OK reports whether a reply has ok: 1. Parts of its command may still have failed: see [ErrorOf].
func OK(reply bsonx.Doc) bool { return bsonx.Truthy(bsonx.Get(reply, "ok")) }

// Error is an error as a server words it. The zero Error is none.
type Error struct {
	Code Code
	// Name is the server's codeName, which a write error lacks. Message can hold values from documents.
	Name, Message string
}

// ErrorOf returns a reply's own error, or else its first write error, or else its write concern error.
// It reads one entry of writeErrors as well.
func ErrorOf(reply bsonx.Doc) Error {
	var own, concern bool
	var write bsonx.Doc
	for name, value := range bsonx.Fields(reply) {
		switch name {
		case "code", "errmsg":
			own = true
		case "writeErrors":
			_, first := bsonx.First(bsonx.Nested(value))
			write = bsonx.Nested(first)
		case "nErrors":
			if bsonx.Truthy(value) {
				write = firstBulkError(reply)
			}
		case "writeConcernError":
			concern = true
		}
	}
	switch {
	case write != nil && (!own || OK(reply)):
		reply = write
	case concern && (!own || OK(reply)):
		reply = bsonx.Nested(bsonx.Get(reply, "writeConcernError"))
	case !own:
		return Error{}
	}
	code, _ := bsonx.Int(bsonx.Get(reply, "code"))
	return Error{Code(code), bsonx.Text(bsonx.Get(reply, "codeName")), bsonx.Text(bsonx.Get(reply, "errmsg"))}
}

// CodeOf is the code of [ErrorOf], but 0 for a write concern error, which leaves the command's work done.
func CodeOf(reply bsonx.Doc) Code {
	code := ErrorOf(reply).Code
	if code != 0 && bsonx.Has(reply, "writeConcernError") {
		return ErrorOf(bsonx.Without(reply, "writeConcernError")).Code
	}
	return code
}

// ResultFields lists the fields of a command's reply that describe the data, apart from the
// documents of a cursor or a findAndModify. The other fields describe the server.
func ResultFields(command string) []string { return resultFields[command] }

var resultFields = map[string][]string{
	"insert":        {"n", "writeErrors"},
	"update":        {"n", "nModified", "upserted", "writeErrors"},
	"delete":        {"n", "writeErrors"},
	"bulkWrite":     {"nErrors", "nInserted", "nMatched", "nModified", "nUpserted", "nDeleted"},
	"findAndModify": {"lastErrorObject"},
	"count":         {"n"},
	"distinct":      {"values"},
	"mapReduce":     {"results"},
	"createIndexes": {"numIndexesBefore", "numIndexesAfter"},
	"collStats":     {"count", "nindexes"},
}

// firstBulkError finds the first failure among the results that a bulkWrite returns through its cursor.
func firstBulkError(reply bsonx.Doc) bsonx.Doc {
	for _, result := range bsonx.Fields(BatchOf(reply).Documents) {
		if doc := bsonx.Nested(result); bsonx.Get(doc, "code").Type != bsonx.TypeMissing {
			return doc
		}
	}
	return nil
}

// Label is an entry of a reply's errorLabels, which tell a driver how it may recover.
type Label string

// The labels.
const (
	TransientTransactionError     Label = "TransientTransactionError"
	RetryableWriteError           Label = "RetryableWriteError"
	RetryableError                Label = "RetryableError"
	NoWritesPerformed             Label = "NoWritesPerformed"
	SystemOverloadedError         Label = "SystemOverloadedError"
	ResumableChangeStreamError    Label = "ResumableChangeStreamError"
	NonResumableChangeStreamError Label = "NonResumableChangeStreamError"
)

// Retried reports whether a server has answered a retryable write, or a part of it, from its record of an earlier attempt.
func Retried(reply bsonx.Doc) bool {
	return bsonx.Has(reply, "retriedStmtIds") || bsonx.Has(reply, "retriedStmtId")
}

// HasLabel reports whether a reply carries any of the labels.
func HasLabel(reply bsonx.Doc, labels ...Label) bool {
	for _, each := range bsonx.Fields(bsonx.Nested(bsonx.Get(reply, "errorLabels"))) {
		if slices.Contains(labels, Label(bsonx.Text(each))) {
			return true
		}
	}
	return false
}

// Batch is the part of a cursor's results that one reply holds.
type Batch struct {
	// Cursor is the id to read on with. It is 0 after the last batch.
	Cursor int64
	// Field is firstBatch or nextBatch.
	Field string
	// Documents is an array. It is nil if the reply has no cursor.
	Documents bsonx.Doc
}

// Empty reports whether the batch has no documents.
func (b Batch) Empty() bool { return len(b.Documents) <= len(bsonx.Empty) }

// BatchOf reads the cursor in a reply.
func BatchOf(reply bsonx.Doc) (b Batch) {
	for name, value := range bsonx.Fields(bsonx.Nested(bsonx.Get(reply, "cursor"))) {
		switch name {
		case "id":
			b.Cursor, _ = bsonx.Int(value)
		case "firstBatch", "nextBatch":
			b.Field, b.Documents = name, bsonx.Nested(value)
		}
	}
	return b
}
