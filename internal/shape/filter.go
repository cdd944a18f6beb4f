package shape

import "github.com/mongosleuth/mongosleuth/internal/bsonx"

// AppendFilter is [Append] for a filter alone.
func AppendFilter(dst []byte, filter bsonx.Doc) []byte {
	w := writer{text: dst, limit: len(dst) + maxAppended}
	w.filter(filter)
	return w.text
}
