// Package captured is the one way in which a document's value or a server's
// error text enters a report. Keeping them out of sentences, in a type of their
// own, is what lets [Redact] find every one.
//
// A field path, which can hold data too, enters a sentence only if the result
// also has it as a quoted key, as in {"customer": 1}, or in an index's name in a
// field that is tagged captured:"index".
package captured

import (
	"bytes"
	"encoding/json"
	"fmt"
	"hash/crc32"
	"strings"

	"github.com/mongosleuth/mongosleuth/internal/bsonx"
	"github.com/mongosleuth/mongosleuth/internal/extjson"
)

// maxLength is how much of a value's Extended JSON is kept.
const maxLength = 512

// Value is a captured value, held as relaxed Extended JSON. Its zero value is
// an absent one: tag such fields omitzero. Values can be compared with ==.
type Value struct{ json string }

// Of copies a BSON value. One longer than maxLength becomes a string of its
// beginning, its length and its checksum.
func Of(v bsonx.Value) Value {
	if v.Type == 0 {
		return Value{}
	}
	text := extjson.AppendValue(nil, v)
	if len(text) > maxLength {
		head := strings.ToValidUTF8(string(text[:maxLength/4]), "")
		return Text(fmt.Sprintf("%s… (%d bytes, CRC %08x)", head, len(v.Data), crc32.ChecksumIEEE(v.Data)))
	}
	return Value{string(text)}
}

// Text copies a captured string, such as a server's error message.
func Text(s string) Value { return Of(bsonx.String(s)) }

// IsZero reports whether the value is absent.
func (v Value) IsZero() bool { return v.json == "" }

// String is the value's JSON, for display. It is still untrusted text.
func (v Value) String() string {
	if v.IsZero() {
		return "(absent)"
	}
	return v.json
}

// MarshalJSON writes the value itself, and null for an absent one.
func (v Value) MarshalJSON() ([]byte, error) {
	if v.IsZero() {
		return []byte("null"), nil
	}
	return []byte(v.json), nil
}

// UnmarshalJSON reads a value back from a saved report.
func (v *Value) UnmarshalJSON(data []byte) error {
	var compact bytes.Buffer
	err := json.Compact(&compact, data)
	v.json = compact.String()
	return err
}
