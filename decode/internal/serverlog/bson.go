package serverlog

import (
	"encoding/base64"
	"encoding/hex"
	"strconv"
	"strings"
	"time"

	"github.com/tidwall/gjson"
	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/x/bsonx/bsoncore"

	"github.com/mongosleuth/mongosleuth/internal/bsonx"
)

// The driver's reader of Extended JSON refuses a whole command for one value that
// the server has cut short or redacted, and is too slow for a log of slow queries.

// appendElement appends a value in relaxed Extended JSON as a field. What nests
// deeper than a document may becomes null.
func appendElement(dst []byte, name string, value gjson.Result, depth int) []byte {
	name = fieldName(name)
	switch {
	case value.Type == gjson.String:
		return bsoncore.AppendStringElement(dst, name, value.Str)
	case value.Type == gjson.Number:
		if n, err := strconv.ParseInt(value.Raw, 10, 64); err == nil {
			return bsonx.AppendField(dst, name, bsonx.Integer(n))
		}
		return bsoncore.AppendDoubleElement(dst, name, value.Num)
	case value.IsBool():
		return bsoncore.AppendBooleanElement(dst, name, value.Bool())
	case value.Type != gjson.JSON || depth >= bsonx.MaxDepth:
		return bsoncore.AppendNullElement(dst, name)
	}
	kind, count := bsonx.TypeDocument, 0
	if value.IsArray() {
		kind = bsonx.TypeArray
	}
	doc, start := bsonx.Begin(dst, kind, name)
	var scalar bsonx.Value
	value.ForEach(func(key, item gjson.Result) bool {
		if kind == bsonx.TypeArray {
			key.Str = strconv.Itoa(count)
		} else if count == 0 {
			if scalar = typed(key.Str, item); scalar.Type != bsonx.TypeMissing {
				return false
			}
		}
		doc, count = appendElement(doc, key.Str, item, depth+1), count+1
		return true
	})
	if scalar.Type != bsonx.TypeMissing {
		return bsonx.AppendField(doc[:len(dst)], name, scalar)
	}
	return bsonx.End(doc, start)
}

// fieldName drops what BSON cannot hold in a name.
func fieldName(name string) string { return strings.ReplaceAll(name, "\x00", "") }

// typed reads the one field of an object that stands for a type which JSON lacks.
// For any other object it returns the zero Value.
func typed(key string, value gjson.Result) bsonx.Value {
	switch key {
	case "$oid":
		id, _ := bson.ObjectIDFromHex(value.Str)
		return bsonx.ObjectID(id)
	case "$date":
		if t, err := time.Parse(time.RFC3339, value.Str); err == nil {
			return bsonx.Date(t.UnixMilli())
		}
		return bsonx.Date(value.Get("$numberLong").Int())
	case "$timestamp":
		return bsonx.Timestamp(uint32(value.Get("t").Uint()), uint32(value.Get("i").Uint()))
	case "$numberInt", "$numberLong":
		return bsonx.Integer(value.Int())
	case "$numberDouble":
		return bsonx.Double(value.Float())
	case "$numberDecimal":
		number, _ := bson.ParseDecimal128(value.Str)
		high, low := number.GetBytes()
		return bsonx.Value{Type: bsoncore.TypeDecimal128, Data: bsoncore.AppendDecimal128(nil, high, low)}
	case "$uuid":
		data, _ := hex.DecodeString(strings.ReplaceAll(value.Str, "-", ""))
		return bsonx.Binary(bson.TypeBinaryUUID, data)
	case "$binary":
		data, _ := base64.StdEncoding.DecodeString(value.Get("base64").Str)
		subtype, _ := strconv.ParseUint(value.Get("subType").Str, 16, 8)
		return bsonx.Binary(byte(subtype), data)
	case "$regularExpression":
		pattern, options := fieldName(value.Get("pattern").Str), fieldName(value.Get("options").Str)
		return bsonx.Value{Type: bsoncore.TypeRegex, Data: bsoncore.AppendRegex(nil, pattern, options)}
	case "$code":
		return bsonx.Value{Type: bsoncore.TypeJavaScript, Data: bsoncore.AppendJavaScript(nil, value.Str)}
	case "$symbol":
		return bsonx.String(value.Str)
	case "$minKey":
		return bsonx.MinKey
	case "$maxKey":
		return bsonx.MaxKey
	case "$undefined":
		return bsonx.Undefined
	}
	return bsonx.Value{}
}
