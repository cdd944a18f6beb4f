package dump

import (
	"errors"
	"slices"
	"strconv"
	"strings"

	"github.com/mongosleuth/mongosleuth/internal/bsonx"
)

// maxElements is the length to which MongoDB pads an array at most.
const maxElements = 1_500_000

var errUpdate = errors.New("an update is of no known form")

// updated applies the update of an oplog entry: a diff, the $set and $unset of
// servers before 5.0, or a replacement. The dump may hold a later version of the
// document than the update saw, and so a field of another type. MongoDB then
// writes null, which a later entry overwrites.
func updated(doc, update bsonx.Doc) (result bsonx.Doc, err error) {
	first, _ := bsonx.First(update)
	switch version, _ := bsonx.Int(bsonx.Get(update, "$v")); {
	case bsonx.Has(update, "_id") || !strings.HasPrefix(first, "$"):
		result = bsonx.With(update, "_id", bsonx.Get(doc, "_id"))
	case version == 2:
		var v bsonx.Value
		v, err = applyDiff(bsonx.Document(doc), bsonx.Get(update, "diff"))
		if result = v.Data; v.Type != bsonx.TypeDocument {
			err = errUpdate
		}
	default:
		result, err = applyModifiers(doc, update)
	}
	if err == nil && len(result) > maxDocument {
		err = errors.New("an update makes a document larger than 16 MiB")
	}
	return result, err
}

func applyDiff(v, diff bsonx.Value) (bsonx.Value, error) {
	if diff.Type != bsonx.TypeDocument {
		return v, errUpdate
	}
	switch first, _ := bsonx.First(diff.Data); {
	case first == "a" && v.Type == bsonx.TypeArray:
		return applyArrayDiff(bsonx.Values(v.Data), diff.Data)
	case first != "a" && v.Type == bsonx.TypeDocument:
		return applyDocumentDiff(v.Data, diff.Data)
	}
	return bsonx.Null, nil
}

// applyDocumentDiff reads the sections d (delete), u (update in place), i (put
// at the end), b (write into a binary value) and sNAME (a diff of the field NAME).
func applyDocumentDiff(doc, diff bsonx.Doc) (bsonx.Value, error) {
	type change struct {
		section byte
		value   bsonx.Value
	}
	changes := map[string]change{}
	for section, fields := range bsonx.Fields(diff) {
		if name, ok := strings.CutPrefix(section, "s"); ok {
			changes[name] = change{'s', fields}
			continue
		}
		if len(section) != 1 || !strings.ContainsAny(section, "duib") || fields.Type != bsonx.TypeDocument {
			return bsonx.Value{}, errUpdate
		}
		for name, v := range bsonx.Fields(fields.Data) {
			changes[name] = change{section[0], v}
		}
	}
	b := bsonx.NewBuilder(len(doc) + len(diff))
	for name, v := range bsonx.Fields(doc) {
		var err error
		switch c := changes[name]; c.section {
		case 'd', 'i':
			continue
		case 'u':
			v = c.value
			delete(changes, name)
		case 's':
			v, err = applyDiff(v, c.value)
		case 'b':
			v, err = applyBinaryDiff(v, bsonx.Nested(c.value))
		}
		if err != nil {
			return v, err
		}
		b.Add(name, v)
	}
	for name, v := range bsonx.Fields(bsonx.Nested(bsonx.Get(diff, "u"))) {
		if changes[name].section == 'u' {
			b.Add(name, v)
		}
	}
	for name, v := range bsonx.Fields(bsonx.Nested(bsonx.Get(diff, "i"))) {
		b.Add(name, v)
	}
	return b.Document(), nil
}

// applyArrayDiff reads l (the new length), uN (element N) and sN (a diff of element N).
func applyArrayDiff(elements []bsonx.Value, diff bsonx.Doc) (bsonx.Value, error) {
	for name, v := range bsonx.Fields(diff) {
		if name == "a" {
			continue
		}
		if length, ok := bsonx.Int(v); name == "l" && ok && 0 <= length && length <= int64(len(elements))+maxElements {
			elements = padded(elements, int(length))[:length]
			continue
		}
		i, ok := position(name[min(1, len(name)):], elements)
		if !ok || name[0] != 'u' && name[0] != 's' {
			return v, errUpdate
		}
		if elements = padded(elements, i+1); name[0] == 's' {
			var err error
			if v, err = applyDiff(elements[i], v); err != nil {
				return v, err
			}
		}
		elements[i] = v
	}
	return bsonx.Array(elements...), nil
}

func position(name string, elements []bsonx.Value) (int, bool) {
	i, err := strconv.Atoi(name)
	return i, err == nil && 0 <= i && i <= max(len(elements), maxElements)
}

func padded(elements []bsonx.Value, length int) []bsonx.Value {
	for len(elements) < length {
		elements = append(elements, bsonx.Null)
	}
	return elements
}

// applyBinaryDiff writes the bytes d at the offset o. That is how a time-series bucket grows.
func applyBinaryDiff(v bsonx.Value, diff bsonx.Doc) (bsonx.Value, error) {
	offset, hasOffset := bsonx.Int(bsonx.Get(diff, "o"))
	_, written, hasBytes := bsonx.Get(diff, "d").BinaryOK()
	if !hasOffset || !hasBytes || offset < 0 {
		return v, errUpdate
	}
	subtype, data, ok := v.BinaryOK()
	if !ok || offset > int64(len(data)) {
		return v, nil
	}
	rest := data[min(len(data), int(offset)+len(written)):]
	return bsonx.Binary(subtype, slices.Concat(data[:offset], written, rest)), nil
}

func applyModifiers(doc, update bsonx.Doc) (bsonx.Doc, error) {
	root := bsonx.Document(doc)
	for operator, fields := range bsonx.Fields(bsonx.Without(update, "$v")) {
		if operator != "$set" && operator != "$unset" || fields.Type != bsonx.TypeDocument {
			return nil, errUpdate
		}
		for path, v := range bsonx.Fields(fields.Data) {
			steps := strings.Split(path, ".")
			if operator == "$unset" {
				v = bsonx.Value{}
			}
			if len(steps) > bsonx.MaxDepth || len(root.Data) > maxDocument {
				return nil, errUpdate
			}
			root = set(root, steps, v)
		}
	}
	return root.Data, bsonx.Validate(root.Data)
}

// set puts v at a path below parent, or removes what is there if v is missing.
func set(parent bsonx.Value, path []string, v bsonx.Value) bsonx.Value {
	if len(path) == 0 {
		return v
	}
	child := bsonx.Get(bsonx.Nested(parent), path[0])
	if child.Type == bsonx.TypeMissing && v.Type == bsonx.TypeMissing {
		return parent
	}
	child = set(child, path[1:], v)
	if parent.Type != bsonx.TypeArray {
		return bsonx.Document(bsonx.With(bsonx.Nested(parent), path[0], child))
	}
	elements := bsonx.Values(parent.Data)
	i, ok := position(path[0], elements)
	if !ok {
		return parent
	}
	elements = padded(elements, i+1)
	elements[i] = bsonx.OrNull(child)
	return bsonx.Array(elements...)
}
