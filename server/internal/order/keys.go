package order

import (
	"slices"
	"strings"

	"github.com/mongosleuth/mongosleuth/internal/bsonx"
	"github.com/mongosleuth/mongosleuth/internal/mongo"
	"github.com/mongosleuth/mongosleuth/server/internal/errs"
)

// MaxParts is the most fields that a sort or an index may have, as in MongoDB.
const MaxParts = 32

// MaxTuples bounds the keys of one document. Only positional paths into nested
// arrays, and the arrays in several fields of a 2dsphere index, can multiply to reach it.
const MaxTuples = 1 << 22

// ErrTooManyKeys is the error for a document with more than [MaxTuples] keys.
var ErrTooManyKeys = errs.New(mongo.ExceededMemoryLimit, "a document has more than %d keys", MaxTuples)

// Part is one field of a sort or an index.
type Part struct {
	Path       string
	Descending bool
	// Meta is set for a part of a sort that is a kind of metadata. Its Path then names no field.
	Meta string
}

// Pattern is the fields by which a sort or an index orders documents.
type Pattern []Part

// Multikey has bit i set if the path of a pattern's part i met an array.
type Multikey uint32

// AppendKey appends the key of a tuple, in which a missing value counts as null.
func (p Pattern) AppendKey(dst []byte, tuple []bsonx.Value, c bsonx.Collator) []byte {
	for i, v := range tuple {
		dst = p[i].appendKey(dst, v, c)
	}
	return dst
}

func (p Part) appendKey(dst []byte, v bsonx.Value, c bsonx.Collator) []byte {
	start := len(dst)
	dst = bsonx.AppendKey(dst, bsonx.OrNull(v), c)
	if p.Descending {
		bsonx.Invert(dst[start:])
	}
	return dst
}

// Only returns a document's value for the part, and reports whether its path is free of arrays.
func (p Part) Only(doc bsonx.Doc) (bsonx.Value, bool) {
	v := descend(doc, p.Path).value
	return v, v.Type != bsonx.TypeArray
}

// AppendOnlyKey appends the key of a document that has no array on any path.
// For any other it reports false, and [Pattern.Tuples] is needed.
func (p Pattern) AppendOnlyKey(dst []byte, doc bsonx.Doc, c bsonx.Collator) ([]byte, bool) {
	start := len(dst)
	for _, part := range p {
		at := descend(doc, part.Path)
		if at.value.Type == bsonx.TypeArray {
			return dst[:start], false
		}
		dst = part.appendKey(dst, at.value, c)
	}
	return dst, true
}

// Tuples calls visit with each combination of values under which an index
// holds a document: one for each element of an array, and undefined for an
// empty one. Tuples may repeat, and visit must not keep the slice.
func (p Pattern) Tuples(doc bsonx.Doc, visit func([]bsonx.Value)) (Multikey, error) {
	cursors := make([]cursor, len(p))
	for i, part := range p {
		cursors[i] = descend(doc, part.Path)
	}
	e := expansion{visit: visit, tuple: make([]bsonx.Value, len(p))}
	err := e.expand(cursors)
	return e.multikey, err
}

// cursor is how far one path has been followed: to its end, or to an array.
type cursor struct {
	value bsonx.Value
	// rest is what remains of the path, if more is set.
	rest string
	more bool
	// whole marks an array that is a value of the key, not a list of values.
	whole bool
}

func (c cursor) atArray() bool { return c.value.Type == bsonx.TypeArray && !c.whole }

func descend(doc []byte, path string) cursor {
	for {
		name, rest, more := strings.Cut(path, ".")
		switch v := bsonx.Get(doc, name); {
		case !more || v.Type == bsonx.TypeArray:
			return cursor{value: v, rest: rest, more: more}
		case v.Type == bsonx.TypeDocument:
			doc, path = v.Data, rest
		default:
			return cursor{}
		}
	}
}

type expansion struct {
	visit    func([]bsonx.Value)
	tuple    []bsonx.Value
	count    int
	multikey Multikey
}

func (e *expansion) expand(cursors []cursor) error {
	var array []byte
	for i, c := range cursors {
		if e.tuple[i] = c.value; !c.atArray() {
			continue
		}
		if array != nil && &array[0] != &c.value.Data[0] {
			return errs.New(mongo.CannotIndexParallelArrays, "cannot index parallel arrays")
		}
		array = c.value.Data
		e.multikey |= 1 << i
	}
	if array != nil {
		return e.expandArray(cursors, array)
	}
	if e.count++; e.count > MaxTuples {
		return ErrTooManyKeys
	}
	e.visit(e.tuple)
	return nil
}

// expandArray moves the cursors that stand at the array into each of its elements.
func (e *expansion) expandArray(cursors []cursor, array []byte) error {
	next := slices.Clone(cursors)
	var moving []int
	for i, c := range cursors {
		if !c.atArray() {
			continue
		}
		positional, err := c.positional()
		if err != nil {
			return err
		}
		if positional {
			next[i] = descend(array, c.rest)
			next[i].whole = !strings.Contains(c.rest, ".") && len(next[i].value.Data) > len(bsonx.Empty)
		} else {
			moving = append(moving, i)
		}
	}
	elements := []bsonx.Value{bsonx.Undefined}
	if len(moving) > 0 && bsonx.Filled(array) {
		elements = bsonx.Values(array)
	}
	for _, element := range elements {
		for _, i := range moving {
			next[i] = cursors[i].into(element)
		}
		if err := e.expand(next); err != nil {
			return err
		}
	}
	return nil
}

// positional reports whether the path goes on with a position that the array has.
func (c cursor) positional() (bool, error) {
	first, _, _ := strings.Cut(c.rest, ".")
	if !IsPosition(first) || !bsonx.Has(c.value.Data, first) {
		return false, nil
	}
	for _, element := range bsonx.Fields(c.value.Data) {
		if element.Type == bsonx.TypeDocument && bsonx.Has(element.Data, first) {
			return false, errs.New(16746, "Ambiguous field name found in array (do not use numeric field names in embedded elements in an array), field: '%s'", first)
		}
	}
	return true, nil
}

func (c cursor) into(element bsonx.Value) cursor {
	switch {
	case !c.more:
		return cursor{value: element, whole: true}
	case element.Type == bsonx.TypeDocument:
		return descend(element.Data, c.rest)
	}
	return cursor{}
}

// IsPosition reports whether one step of a path could name a position in an array.
func IsPosition(step string) bool {
	for i := range len(step) {
		if step[i] < '0' || step[i] > '9' {
			return false
		}
	}
	return step != ""
}
