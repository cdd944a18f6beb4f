package restore

import (
	"fmt"
	"strings"
	"unicode"
	"unicode/utf16"

	"github.com/mongosleuth/mongosleuth/internal/bsonx"
	"github.com/mongosleuth/mongosleuth/internal/extjson"
)

// Names come from dumps and captures, so in a line for mongosh each one is a
// quoted string and never an identifier.

// createIndexLine takes a definition that has been mended.
func createIndexLine(c *collection, ix index) string {
	options := new(bsonx.Builder).AddAll(bsonx.Without(ix.Document, "key"))
	// Without this, the index would take on the collection's collation.
	if !present(ix.option("collation")) && present(c.option("collation")) {
		options.Add("collation", bsonx.Document(simpleCollation))
	}
	key := literal(ix.option("key"))
	if strings.HasPrefix(key, "{") {
		return fmt.Sprintf("%s.createIndex(%s, %s)", collectionLiteral(c), key, literal(options.Document()))
	}
	// mongosh's createIndex reads a Map as an empty key.
	return fmt.Sprintf("db.getSiblingDB(%s).runCommand({createIndexes: %s, indexes: [{key: %s, ...%s}]})",
		quoted(c.db), quoted(c.name), key, literal(options.Document()))
}

func dropIndexLine(c *collection, ix index) string {
	return fmt.Sprintf("%s.dropIndex(%s)", collectionLiteral(c), quoted(ix.Name))
}

func collectionLiteral(c *collection) string {
	return fmt.Sprintf("db.getSiblingDB(%s).getCollection(%s)", quoted(c.db), quoted(c.name))
}

// literal writes a value as JavaScript.
func literal(v bsonx.Value) string {
	switch v.Type {
	case bsonx.TypeString:
		return quoted(bsonx.Text(v))
	case bsonx.TypeDocument:
		return objectLiteral(v.Data)
	case bsonx.TypeArray:
		var elements []string
		for _, element := range bsonx.Fields(v.Data) {
			elements = append(elements, literal(element))
		}
		return "[" + strings.Join(elements, ", ") + "]"
	}
	text := extjson.AppendValue(nil, v)
	// A JavaScript number holds no int64 past 2^53.
	if n, _ := bsonx.Int(v); text[0] != '{' && max(n, -n) < 1<<53 {
		return string(text)
	}
	return "EJSON.parse(" + quoted(string(extjson.Format{Canonical: true}.AppendValue(nil, v))) + ", {relaxed: false})"
}

// objectLiteral uses a Map where an object would not keep the fields as they
// are: JavaScript moves numeric names to the front, and __proto__ is no field.
func objectLiteral(doc bsonx.Doc) string {
	var fields, entries []string
	needsMap := false
	for name, value := range bsonx.Fields(doc) {
		key, text := quoted(name), literal(value)
		fields, entries = append(fields, key+": "+text), append(entries, "["+key+", "+text+"]")
		needsMap = needsMap || name == "__proto__" || strings.Trim(name, "0123456789") == ""
	}
	if needsMap {
		return "new Map([" + strings.Join(entries, ", ") + "])"
	}
	return "{" + strings.Join(fields, ", ") + "}"
}

// quoted is a JavaScript string in which every character is visible.
func quoted(s string) string {
	var b strings.Builder
	for _, r := range s {
		switch {
		case r == '"' || r == '\\':
			b.WriteString(`\` + string(r))
		case unicode.IsGraphic(r):
			b.WriteRune(r)
		default:
			for _, unit := range utf16.AppendRune(nil, r) {
				fmt.Fprintf(&b, `\u%04x`, unit)
			}
		}
	}
	return `"` + b.String() + `"`
}
