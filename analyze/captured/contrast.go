package captured

import (
	"bytes"
	"fmt"
	"strings"
	"unicode/utf16"
	"unicode/utf8"

	"github.com/mongosleuth/mongosleuth/internal/bsonx"
	"github.com/mongosleuth/mongosleuth/internal/extjson"
)

// Contrast copies two values that differ, in forms that a reader can tell apart. Equal numbers
// get their types, a long value is cut round the difference, and characters that differ are escaped unless they are ASCII.
func Contrast(a, b bsonx.Value) (Value, Value) {
	if a.Type == bsonx.TypeMissing || b.Type == bsonx.TypeMissing {
		return Of(a), Of(b)
	}
	x, y := string(extjson.AppendValue(nil, a)), string(extjson.AppendValue(nil, b))
	if x == y || bsonx.Equal(a, b, nil) {
		// This is canonical Extended JSON, which names the type of each number.
		x, y = a.String(), b.String()
	}
	if x == y || x == "" || y == "" {
		return inHex(a, b), inHex(b, a)
	}
	if len(x) > maxLength || len(y) > maxLength {
		if a.Type == bsonx.TypeString && b.Type == a.Type {
			x, y = bsonx.Text(a), bsonx.Text(b)
		}
		at := commonPrefix(x, y)
		x, y = Text(excerpt(x, at)).json, Text(excerpt(y, at)).json
	}
	start := commonPrefix(x, y)
	end := 0
	for start+end < min(len(x), len(y)) && x[len(x)-1-end] == y[len(y)-1-end] {
		end++
	}
	for end > 0 && !utf8.RuneStart(x[len(x)-end]) {
		end--
	}
	return escaped(x, start, len(x)-end), escaped(y, start, len(y)-end)
}

// commonPrefix is the length of the whole characters that two texts begin with alike.
func commonPrefix(x, y string) (n int) {
	for n < min(len(x), len(y)) && x[n] == y[n] {
		n++
	}
	for n > 0 && n < len(x) && !utf8.RuneStart(x[n]) {
		n--
	}
	return n
}

// excerpt is the part of a text round a position, with the length of the whole if that is more.
func excerpt(text string, at int) string {
	const before, after = 24, 48
	from, to := max(0, at-before), min(len(text), at+after)
	part := strings.ToValidUTF8(text[from:to], "")
	if from > 0 {
		part = "…" + part
	}
	if to < len(text) {
		part += "…"
	}
	if to-from < len(text) {
		part += fmt.Sprintf(" (at byte %d of %d)", at, len(text))
	}
	return part
}

// escaped spells out the characters in a stretch of JSON that could be taken for others, or for none.
func escaped(json string, from, to int) Value {
	var text strings.Builder
	text.WriteString(json[:from])
	onlySpaces := strings.Trim(json[from:to], " ") == ""
	for _, r := range json[from:to] {
		if r < 0x7f && !onlySpaces {
			text.WriteRune(r)
			continue
		}
		for _, unit := range utf16.AppendRune(nil, r) {
			fmt.Fprintf(&text, `\u%04x`, unit)
		}
	}
	return Value{text.String() + json[to:]}
}

// inHex shows the bytes of a value from where they part from another's. Text that is not UTF-8 differs in no other way.
func inHex(v, other bsonx.Value) Value {
	const shown = 16
	at := 0
	for at+shown < min(len(v.Data), len(other.Data)) && bytes.Equal(v.Data[at:at+shown], other.Data[at:at+shown]) {
		at += shown
	}
	return Text(fmt.Sprintf("%s with %x at byte %d", bsonx.TypeName(v.Type), v.Data[at:min(len(v.Data), at+shown)], at))
}
