package query

import (
	"strings"

	"github.com/mongosleuth/mongosleuth/internal/bsonx"
)

// Distinct calls visit with each value that the distinct command finds at a
// path. An array at its end gives its elements.
func Distinct(doc bsonx.Doc, path string, visit func(bsonx.Value)) {
	if v := bsonx.Get(doc, path); v.Type != bsonx.TypeMissing {
		for _, element := range bsonx.OneOrMany(v) {
			visit(element)
		}
		return
	}
	name, rest, more := strings.Cut(path, ".")
	if !more {
		return
	}
	next, _, _ := strings.Cut(rest, ".")
	switch v := bsonx.Get(doc, name); {
	case v.Type == bsonx.TypeDocument || v.Type == bsonx.TypeArray && strings.Trim(next, "0123456789") == "":
		Distinct(v.Data, rest, visit)
	case v.Type == bsonx.TypeArray:
		for _, element := range bsonx.Fields(v.Data) {
			Distinct(bsonx.Nested(element), rest, visit)
		}
	}
}
