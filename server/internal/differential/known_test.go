//go:build integration

package differential

import (
	"fmt"
	"regexp"
	"strings"

	"go.mongodb.org/mongo-driver/v2/bson"

	"github.com/mongosleuth/mongosleuth/internal/bsonx"
)

// This file recognizes differences that doc.go and docs/compatibility.md list and that the generators cannot avoid.

// isInternalCode reports whether a reply may be from the second engine that
// mongod has for groups and windows, which numbers its unnamed errors differently.
func isInternalCode(command bson.D, reply bsonx.Doc) bool {
	return strings.HasPrefix(bsonx.Text(bsonx.Get(reply, "codeName")), "Location") && secondEngine.MatchString(fmt.Sprint(command))
}

var secondEngine = regexp.MustCompile(`"\$(group|bucket|sortByCount|count|setWindowFields)"`)

// isCollatedSymbol reports whether mongod refused a find because a symbol in its filter met an index with a collation.
func isCollatedSymbol(command bson.D, reply bsonx.Doc) bool {
	return command[0].Key == "find" && strings.Contains(errorText(reply), "Cannot index type Symbol with a collation")
}

// unwrapExtremes undoes the fault by which mongod gives {"": MinKey} for MinKey, and the same for MaxKey.
func unwrapExtremes(v bsonx.Value) bsonx.Value {
	if bsonx.Nested(v) == nil {
		return v
	}
	var b bsonx.Builder
	for name, field := range bsonx.Fields(v.Data) {
		if name == "" && bsonx.Len(v.Data) == 1 && (field.Type == bsonx.TypeMinKey || field.Type == bsonx.TypeMaxKey) {
			return field
		}
		b.Add(name, unwrapExtremes(field))
	}
	return bsonx.Value{Type: v.Type, Data: b.Doc()}
}
