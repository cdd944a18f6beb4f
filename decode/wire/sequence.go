package wire

import (
	"slices"

	"go.mongodb.org/mongo-driver/v2/x/bsonx/bsoncore"

	"github.com/mongosleuth/mongosleuth/internal/bsonx"
)

// sequenceFields lists, by command, the arrays that may travel as document sequences.
var sequenceFields = map[string][]string{
	"insert": {"documents"}, "update": {"updates"}, "delete": {"deletes"}, "bulkWrite": {"ops", "nsInfo"},
}

// AppendCommand appends a request as an OP_MSG. A write that is too large for
// one document gets its batches as document sequences, which a [Parser] folds in again.
func AppendCommand(dst []byte, id int32, command []byte) []byte {
	if len(command) <= bsonx.MaxSize {
		return AppendMsg(dst, id, 0, 0, command)
	}
	return appendUnfolded(dst, id, command)
}

// Fits reports whether [AppendCommand] makes of a command a message that a server takes.
func Fits(command []byte) bool {
	const framing = 64 // more than the header, the flags and the sections add
	return len(command)+framing <= MaxMessageSize || len(AppendCommand(nil, 0, command)) <= MaxMessageSize
}

func appendUnfolded(dst []byte, id int32, command []byte) []byte {
	name, _ := bsonx.First(command)
	var body bsonx.Builder
	var batches []string
	for field, value := range bsonx.Fields(command) {
		if slices.Contains(sequenceFields[name], field) && !slices.Contains(batches, field) && holdsDocuments(value) {
			batches = append(batches, field)
		} else {
			body.Add(field, value)
		}
	}
	start := int32(len(dst))
	dst = AppendMsg(slices.Grow(dst, len(command)+HeaderSize), id, 0, 0, body.Doc())
	for _, field := range batches {
		var section int32
		section, dst = bsoncore.ReserveLength(append(dst, sequenceSection))
		dst = bsoncore.AppendKey(dst, field)
		for _, doc := range bsonx.Fields(bsonx.Get(command, field).Data) {
			dst = append(dst, doc.Data...)
		}
		dst = bsoncore.UpdateLength(dst, section, int32(len(dst))-section)
	}
	return bsoncore.UpdateLength(dst, start, int32(len(dst))-start)
}

func holdsDocuments(array bsonx.Value) bool {
	for _, element := range bsonx.Fields(bsonx.Nested(array)) {
		if element.Type != bsonx.TypeDocument {
			return false
		}
	}
	return array.Type == bsonx.TypeArray
}
