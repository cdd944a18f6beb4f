package geo

import (
	"strings"

	"github.com/mongosleuth/mongosleuth/internal/bsonx"
	"github.com/mongosleuth/mongosleuth/server/internal/order"
)

// valuesAt returns what a path leads to, in order of value, and whether it went
// through an array. An array at its end is one value, since it may be a point.
func valuesAt(doc []byte, path string) (values []bsonx.Value, multiple bool) {
	var follow func(doc []byte, path string)
	follow = func(doc []byte, path string) {
		name, rest, more := strings.Cut(path, ".")
		next, _, _ := strings.Cut(rest, ".")
		switch v := bsonx.Get(doc, name); {
		case !more && v.Type != bsonx.TypeMissing:
			values = append(values, v)
		case v.Type == bsonx.TypeDocument, v.Type == bsonx.TypeArray && order.IsPosition(next):
			follow(v.Data, rest)
		case v.Type == bsonx.TypeArray:
			multiple = true
			for _, element := range bsonx.Fields(v.Data) {
				follow(bsonx.Nested(element), rest)
			}
		}
	}
	follow(doc, path)
	return bsonx.Distinct(values, nil), multiple
}
