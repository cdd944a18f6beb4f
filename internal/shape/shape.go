// Package shape reduces a command to its query shape: what it asks, with every
// literal removed. Names of operators and collections remain, and those of
// fields unless they are data, so a shape is safe to show in a redacted report.
//
// Fields are sorted by name, repeated branches of $or count once, and a batch of writes takes the shape of its first
// statement. In a field path, a number becomes #, and a name that is data becomes *. In a comparison it does so on both
// sides, if either run shows it to be one. A string that starts with $ stays only if it reads as a field path of
// identifiers.
package shape

import (
	"strconv"
	"strings"

	"github.com/mongosleuth/mongosleuth/internal/bsonx"
	"github.com/mongosleuth/mongosleuth/internal/fieldname"
)

const (
	// MaxLength is where a shape is cut off, and cut what marks that.
	MaxLength = 1000
	cut       = "…"
	// maxAppended leaves room for the many keys of a map, which become one wildcard.
	maxAppended = 256 << 10
	// CutShort follows the name of a command that was not captured whole, in place of its fields.
	CutShort = " (cut short)"
)

// A field name, and any other word, is quoted if it holds a character that would end it.
const (
	nameEnds = ` ,:{}"`
	wordEnds = nameEnds + "[]"
)

// Append appends to dst the shape of a command, such as "find {status: ?} sort {at: -1}".
// It has all field names, and is not for showing before [Generalize]. A batch of
// writes takes the shape of its first statement.
func Append(dst []byte, command string, body bsonx.Doc) []byte {
	w := writer{text: append(dst, command...), limit: len(dst) + maxAppended}
	switch command {
	case "find":
		w.clause(bsonx.Get(body, "filter"))
		w.sort(bsonx.Get(body, "sort"))
	case "count":
		w.clause(bsonx.Get(body, "query"))
	case "distinct":
		w.add(" ")
		w.add(quoted(replaceParts(bsonx.Text(bsonx.Get(body, "key")), fieldname.IsNumber, "#")))
		w.clause(bsonx.Get(body, "query"))
	case "delete":
		w.clause(bsonx.Path(body, "deletes.0.q"))
	case "update":
		statement := bsonx.Nested(bsonx.Path(body, "updates.0"))
		w.clause(bsonx.Get(statement, "q"))
		w.update(bsonx.Get(statement, "u"))
		w.flags(statement)
	case "findAndModify":
		w.clause(bsonx.Get(body, "query"))
		w.sort(bsonx.Get(body, "sort"))
		w.update(bsonx.Get(body, "update"))
		w.flags(body)
	case "aggregate":
		w.add(" ")
		w.pipeline(bsonx.Get(body, "pipeline"))
	}
	if w.full() {
		return append(w.text[:w.limit], cut...)
	}
	return w.text
}

type writer struct {
	text  []byte
	limit int
}

func (w *writer) add(s string) { w.text = append(w.text, s...) }

func (w *writer) full() bool { return len(w.text) > w.limit }

func (w *writer) clause(filter bsonx.Value) {
	w.add(" ")
	w.filter(bsonx.Nested(filter))
}

func (w *writer) sort(keys bsonx.Value) {
	if bsonx.Filled(bsonx.Nested(keys)) {
		w.add(" sort ")
		w.sortKeys(keys)
	}
}

// sortKeys keeps the order of the keys and their directions, which are no data.
func (w *writer) sortKeys(keys bsonx.Value) {
	w.add("{")
	separator := ""
	for name, direction := range bsonx.Fields(bsonx.Nested(keys)) {
		w.add(separator)
		w.path(name)
		if n, _ := bsonx.Int(direction); n < 0 {
			w.add(": -1")
		} else {
			w.add(": 1")
		}
		separator = ", "
	}
	w.add("}")
}

func (w *writer) flags(statement bsonx.Doc) {
	for name, value := range bsonx.Fields(statement) {
		if set, _ := value.BooleanOK(); set && (name == "upsert" || name == "multi" || name == "remove") {
			w.add(" ")
			w.add(name)
		}
	}
}

func (w *writer) update(update bsonx.Value) {
	first, _ := bsonx.First(bsonx.Nested(update))
	switch {
	case update.Type == bsonx.TypeMissing:
	case update.Type == bsonx.TypeArray:
		w.add(" ")
		w.pipeline(update)
	case isOperator(first):
		w.add(" ")
		w.document(update.Data, modifier)
	default:
		w.add(" replace")
	}
}

// path writes a field name, with # for each part that is a number: a position
// in an array, or an id used as a key.
func (w *writer) path(name string) {
	if isPlain(name) {
		w.add(name)
		return
	}
	name = replaceParts(name, fieldname.IsNumber, "#")
	if strings.ContainsAny(name, nameEnds) {
		name = strconv.Quote(name)
	}
	w.add(name)
}

// isPlain is the quick test that a name has no digit, and nothing that needs quotes.
func isPlain(name string) bool {
	for i := range len(name) {
		if c := name[i]; (c < 'A' || c > 'z') && c != '$' && c != '.' {
			return false
		}
	}
	return true
}

func quoted(word string) string {
	if strings.ContainsAny(word, wordEnds) {
		return strconv.Quote(word)
	}
	return word
}

func isOperator(name string) bool { return strings.HasPrefix(name, "$") }
