package wire

import (
	"strconv"

	"go.mongodb.org/mongo-driver/v2/x/bsonx/bsoncore"

	"github.com/mongosleuth/mongosleuth/internal/bsonx"
)

// reopen copies a document without its terminator, with room for more fields.
func reopen(doc bsonx.Doc, room int) []byte {
	return append(make([]byte, 0, len(doc)+room), doc[:len(doc)-1]...)
}

// newDocument starts a document whose first field is a string.
func newDocument(name, value string) []byte {
	return bsoncore.AppendStringElement(make([]byte, 4, 128), name, value)
}

// appendIndex starts the i-th element of an array.
func appendIndex(dst []byte, kind bsoncore.Type, i int) []byte {
	return append(strconv.AppendInt(append(dst, byte(kind)), int64(i), 10), 0)
}

// appendFlag appends a field that is true, if the bit is set.
func appendFlag(dst []byte, name string, flags, bit int32) []byte {
	if flags&bit == 0 {
		return dst
	}
	return bsoncore.AppendBooleanElement(dst, name, true)
}
