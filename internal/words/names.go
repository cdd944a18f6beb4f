package words

import (
	"net/netip"
	"strconv"
	"strings"

	"github.com/mongosleuth/mongosleuth/internal/bounded"
	"github.com/mongosleuth/mongosleuth/internal/bsonx"
	"github.com/mongosleuth/mongosleuth/internal/extjson"
	"github.com/mongosleuth/mongosleuth/internal/mongo"
)

// Client is "10.0.0.5 (billing)", or the address alone.
func Client(address netip.Addr, name string) string {
	return address.String() + When(name != "", " (%s)", name)
}

// Error names an error, as in "286 ChangeStreamHistoryLost".
func Error(e mongo.Error) string { return Join(" ", strconv.Itoa(int(e.Code)), bounded.Clip(e.Name)) }

// Key is an index's key pattern as mongosh takes it.
func Key(pattern bsonx.Doc) string {
	var parts []string
	for field, value := range bsonx.Fields(pattern) {
		if n, ok := bsonx.ExactInt(value); ok {
			value = bsonx.Integer(n)
		}
		parts = append(parts, string(extjson.AppendValue(append(extjson.AppendString(nil, field), ": "...), value)))
	}
	return "{" + strings.Join(parts, ", ") + "}"
}

// Index is an index's name, key and chief options.
func Index(spec mongo.IndexSpec) string {
	// A server lists the fields of a text index only as its weights. Redaction needs those fields to hide them in the name.
	weights := bsonx.Nested(bsonx.Get(spec.Document, "weights"))
	return Join(" ", spec.Name, Key(spec.Key), When(weights != nil, "(weights %s)", Key(weights)),
		When(spec.Unique, "(unique)"), When(spec.Expires, "(TTL %d s)", spec.TTL))
}
