package bsonx

import "slices"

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
