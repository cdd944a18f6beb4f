package text

import (
	"slices"
	"strings"

	"github.com/mongosleuth/mongosleuth/internal/bsonx"
	"github.com/mongosleuth/mongosleuth/server/internal/errs"
)

// passage is a string that an index takes from a document.
type passage struct {
	text     string
	language *language
	weight   float64
}

// walk visits a document's passages for as long as visit returns true.
func (ix *Index) walk(doc bsonx.Doc, visit func(passage) bool) error {
	w := walker{Index: ix, visit: visit}
	w.container(bsonx.Document(doc), nil, ix.language)
	return w.err
}

type walker struct {
	*Index
	visit func(passage) bool
	err   error
}

// container walks a document or an array, and reports whether to go on. Its language holds for all below it.
func (w *walker) container(v bsonx.Value, parent []byte, l *language) bool {
	switch override := bsonx.Get(v.Data, w.Override); override.Type {
	case bsonx.TypeMissing:
	case bsonx.TypeString:
		if l = findLanguage(bsonx.Text(override)); l == nil {
			w.err = errs.New(17262, "language override unsupported: %.100s", bsonx.Text(override))
		}
	default:
		w.err = errs.New(17261, "found language override field in document with non-string type")
	}
	inArray := v.Type == bsonx.TypeArray
	for name, child := range bsonx.Fields(v.Data) {
		path := parent
		switch {
		case w.err != nil:
			return false
		case w.wildcard && name == w.Override, !w.wildcard && inArray && child.Type == bsonx.TypeArray:
			continue
		case len(parent) == 0:
			path = append(path, name...)
		case !inArray:
			path = append(append(path, '.'), name...)
		}
		// A path that is longer than any with a weight need not be told from another.
		if !w.value(child, path[:min(len(path), w.longest+1)], l) {
			return false
		}
	}
	return w.err == nil
}

func (w *walker) value(v bsonx.Value, path []byte, l *language) bool {
	wanted := path
	if v.Type == bsonx.TypeDocument {
		wanted = append(wanted, '.')
	} else if v.Type != bsonx.TypeString && v.Type != bsonx.TypeArray {
		return true
	}
	var next field
	at, exact := slices.BinarySearchFunc(w.fields, wanted, func(f field, path []byte) int {
		switch {
		case f.path < string(path):
			return -1
		case f.path > string(path):
			return 1
		}
		return 0
	})
	if at < len(w.fields) {
		next = w.fields[at]
	}
	switch {
	case v.Type == bsonx.TypeString && exact:
		return w.visit(passage{readable(bsonx.Text(v)), l, next.weight})
	case v.Type == bsonx.TypeString && w.wildcard: // As in MongoDB, the weight of the wildcard itself has no effect.
		return w.visit(passage{readable(bsonx.Text(v)), l, 1})
	case v.Type != bsonx.TypeString && (w.wildcard || exact || strings.HasPrefix(next.path, string(path)+".")):
		return w.container(v, path, l)
	}
	return true
}
