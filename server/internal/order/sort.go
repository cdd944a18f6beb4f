// Package order makes the keys by which sorts and indexes order documents.
package order

import (
	"bytes"
	"slices"

	"github.com/mongosleuth/mongosleuth/internal/bsonx"
	"github.com/mongosleuth/mongosleuth/internal/mongo"
	"github.com/mongosleuth/mongosleuth/server/internal/errs"
	"github.com/mongosleuth/mongosleuth/server/internal/expr"
)

// Sort is a compiled sort.
type Sort struct {
	Parts Pattern
	// Natural is 1 or -1 for {$natural: ±1}, which has no Parts, and otherwise 0.
	Natural  int
	collator bsonx.Collator
	meta     *expr.Meta
	// byMeta is set if a part is metadata.
	byMeta bool
	// first spares the commonest sort a second allocation.
	first [1]Part
}

// Compile reads a sort document. An empty one gives nil.
func Compile(spec bsonx.Doc, env *expr.Env) (*Sort, error) {
	if !bsonx.Filled(spec) {
		return nil, nil
	}
	s := &Sort{collator: env.Collator, meta: env.Meta}
	if natural := bsonx.Get(spec, "$natural"); natural.Type != bsonx.TypeMissing {
		direction, _ := bsonx.ExactInt(natural)
		if s.Natural = int(direction); direction != 1 && direction != -1 || bsonx.Len(spec) > 1 {
			return nil, errs.New(mongo.BadValue, "$natural sort must stand alone and be 1 or -1")
		}
		return s, nil
	}
	s.Parts = s.first[:0]
	for path, v := range bsonx.Fields(spec) {
		if err := s.add(path, v); err != nil {
			return nil, err
		}
	}
	return s, nil
}

func (s *Sort) add(path string, v bsonx.Value) error {
	direction, _ := bsonx.Int(v)
	switch {
	case len(s.Parts) == MaxParts:
		return errs.New(13103, "too many compound keys")
	case v.Type == bsonx.TypeDocument:
		return s.addMeta(v.Data)
	case !bsonx.IsNumber(v):
		return errs.New(15974, "Illegal key in $sort specification: %s", path)
	case direction != 1 && direction != -1:
		return errs.New(15975, "$sort key ordering must be 1 (for ascending) or -1 (for descending)")
	case slices.ContainsFunc(s.Parts, func(p Part) bool { return p.Path == path }):
		return errs.New(7472500, "$sort key must not contain duplicates, duplicate: '%s'", path)
	}
	s.Parts = append(s.Parts, Part{Path: path, Descending: direction < 0})
	return expr.CheckPath(path)
}

func (s *Sort) addMeta(spec []byte) error {
	name, v := bsonx.First(spec)
	switch kind := bsonx.Text(v); {
	case name != "$meta":
		return errs.New(17312, "$meta is the only expression supported by $sort right now")
	case bsonx.Len(spec) > 1:
		return errs.New(mongo.FailedToParse, "Cannot have additional keys in a $meta sort specification")
	case kind == "searchScore" || kind == "vectorSearchScore":
		return errs.Unsupported("a sort by $meta " + kind)
	case kind != expr.TextScore && kind != expr.RandVal && kind != expr.GeoNearDistance:
		return errs.New(31138, "Illegal $meta sort")
	default:
		s.meta.Want(kind)
		s.Parts, s.byMeta = append(s.Parts, Part{Path: "$" + kind, Descending: true, Meta: kind}), true
		return nil
	}
}

// AppendKey appends bytes by which documents order. A document with arrays
// sorts by the first of its keys, except under a sort by _id alone: there an
// array, as $group may make one, is compared whole.
func (s *Sort) AppendKey(dst []byte, doc bsonx.Doc) ([]byte, error) {
	if s.byID() {
		return s.Parts[0].appendKey(dst, bsonx.Get(doc, "_id"), s.collator), nil
	}
	if !s.byMeta {
		if dst, ok := s.Parts.AppendOnlyKey(dst, doc, s.collator); ok {
			return dst, nil
		}
	}
	least, err := s.least(doc, func([]bsonx.Value) {})
	return append(dst, least...), err
}

func (s *Sort) byID() bool { return len(s.Parts) == 1 && s.Parts[0].Path == "_id" }

// least returns the first of a document's keys. It calls better with each tuple that is the first so far.
func (s *Sort) least(doc bsonx.Doc, better func([]bsonx.Value)) (least []byte, _ error) {
	var key []byte
	_, err := s.Parts.Tuples(doc, func(tuple []bsonx.Value) {
		for i, part := range s.Parts {
			if part.Meta != "" {
				tuple[i] = s.meta.Get(part.Meta)
			}
		}
		if key = s.Parts.AppendKey(key[:0], tuple, s.collator); least == nil || bytes.Compare(key, least) < 0 {
			least, key = key, least
			better(tuple)
		}
	})
	if errs.CodeOf(err) == mongo.CannotIndexParallelArrays {
		return nil, errs.New(mongo.BadValue, "cannot sort with keys that are parallel arrays")
	}
	return least, err
}

// Describe gives the current document the values by which it sorts as its sortKey, if that is wanted.
func (s *Sort) Describe(doc bsonx.Doc) (err error) {
	switch {
	case !s.meta.Wants(expr.SortKey) || s.Natural != 0:
	case s.collator != nil:
		return errs.Unsupported("$meta sortKey under a collation")
	case s.byID():
		s.meta.Set(expr.SortKey, bsonx.Array(bsonx.OrNull(bsonx.Get(doc, "_id"))))
	default:
		_, err = s.least(doc, func(tuple []bsonx.Value) {
			var values bsonx.Builder
			for _, v := range tuple {
				values.Push(bsonx.OrNull(v))
			}
			s.meta.Set(expr.SortKey, values.Array())
		})
	}
	return err
}
