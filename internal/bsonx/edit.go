package bsonx

import (
	"slices"
	"strconv"
	"strings"
)

// With returns a copy of doc in which the first field of that name has the value v:
// in its place, or else at the end. A missing v removes the field.
func With(doc []byte, name string, v Value) Doc {
	b, placed := NewBuilder(len(doc)-len(Get(doc, name).Data)+len(name)+len(v.Data)+2), false
	for field, value := range Fields(doc) {
		if field == name && !placed {
			value, placed = v, true
		}
		b.Add(field, value)
	}
	if !placed {
		b.Add(name, v)
	}
	return b.Doc()
}

// Without returns a copy of doc that lacks the named fields.
func Without(doc []byte, names ...string) Doc {
	b := NewBuilder(len(doc))
	for name, value := range Fields(doc) {
		if !slices.Contains(names, name) {
			b.Add(name, value)
		}
	}
	return b.Doc()
}

// WithPath is [With] for a dotted path through documents and array positions.
// It makes the documents that are missing on the way.
func WithPath(doc []byte, path string, v Value) Doc {
	name, rest, deeper := strings.Cut(path, ".")
	if deeper {
		old := Get(doc, name)
		v = Document(WithPath(Nested(old), rest, v))
		if old.Type == TypeArray {
			v.Type = TypeArray
		}
	}
	return With(doc, name, v)
}

// Rewrite passes each value of a document or an array through change. A missing
// result removes the field. If no value changes, Rewrite returns doc itself.
func Rewrite(doc []byte, change func(name string, v Value) Value) Doc {
	var out []byte
	for at := 4; at < len(doc)-1; {
		name, old, next := fieldAt(doc, at)
		v := change(name, old)
		if out == nil && !Identical(v, old) {
			out = append(make([]byte, 0, len(doc)-len(old.Data)+len(v.Data)), doc[:at]...)
		}
		if out != nil && v.Type != TypeMissing {
			out = AppendField(out, name, v)
		}
		at = next
	}
	if out == nil {
		return doc
	}
	return End(out, 0)
}

// RewriteEach passes each document of an array through change. It leaves other
// elements, and a value that is no array, as they are.
func RewriteEach(array Value, change func(index int, doc Doc) Doc) Value {
	if array.Type == TypeArray {
		array.Data = Rewrite(array.Data, func(position string, v Value) Value {
			if index, _ := strconv.Atoi(position); v.Type == TypeDocument {
				v.Data = change(index, v.Data)
			}
			return v
		})
	}
	return array
}
