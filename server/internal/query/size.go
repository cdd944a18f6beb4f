package query

import (
	"github.com/mongosleuth/mongosleuth/internal/bsonx"
	"github.com/mongosleuth/mongosleuth/server/internal/collation"
	"github.com/mongosleuth/mongosleuth/server/internal/regex"
)

// What a field and a plain element of a list become once they are compiled and planned, as measured.
const (
	fieldBytes   = 320
	elementBytes = 160
)

// CompiledSize estimates the memory of a filter, a pipeline or a whole command
// once it is compiled, without the constants that it computes.
func CompiledSize(spec bsonx.Doc) int { return 3*len(spec) + partsSize(spec, fieldBytes) }

func partsSize(doc bsonx.Doc, each int) (size int) {
	for name, v := range bsonx.Fields(doc) {
		switch size += each; {
		case v.Type == bsonx.TypeArray:
			size += partsSize(v.Data, elementBytes)
		case v.Type == bsonx.TypeDocument && name == "collation":
			size += collation.Bytes
		case v.Type == bsonx.TypeDocument:
			size += partsSize(v.Data, fieldBytes)
		case v.Type == bsonx.TypeRegex:
			pattern, _ := v.Regex()
			size += regex.Bytes(pattern)
		case name == "$regex" || name == "regex" || name == "pattern":
			size += regex.Bytes(bsonx.Text(v))
		}
	}
	return size
}
