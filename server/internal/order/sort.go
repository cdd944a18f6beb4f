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
}

// Compile reads a sort document. An empty one gives nil.
func Compile(spec bsonx.Doc, env *expr.Env) (*Sort, error) {
	if !bsonx.Filled(spec) {
		return nil, nil
	}
	s := &Sort{collator: env.Collator}
	if natural := bsonx.Get(spec, "$natural"); natural.Type != bsonx.TypeMissing {
		direction, _ := bsonx.ExactInt(natural)
		if s.Natural = int(direction); direction != 1 && direction != -1 || bsonx.Len(spec) > 1 {
			return nil, errs.New(mongo.BadValue, "$natural sort must stand alone and be 1 or -1")
		}
		return s, nil
	}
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
	case v.Type == bsonx.TypeDocument:
		return metaError(v.Data)
	case !bsonx.IsNumber(v):
		return errs.New(15974, "Illegal key in $sort specification: %s", path)
	case direction != 1 && direction != -1:
		return errs.New(15975, "$sort key ordering must be 1 (for ascending) or -1 (for descending)")
	case len(s.Parts) == MaxParts:
		return errs.New(13103, "too many compound keys")
	case slices.ContainsFunc(s.Parts, func(p Part) bool { return p.Path == path }):
		return errs.New(7472500, "$sort key must not contain duplicates, duplicate: '%s'", path)
	}
	s.Parts = append(s.Parts, Part{Path: path, Descending: direction < 0})
	return expr.CheckPath(path)
}

func metaError(spec []byte) error {
	name, v := bsonx.First(spec)
	switch {
	case name != "$meta":
		return errs.New(17312, "$meta is the only expression supported by $sort right now")
	case !slices.Contains([]string{"textScore", "randVal", "geoNearDistance", "searchScore", "vectorSearchScore"}, bsonx.Text(v)):
		return errs.New(31138, "Illegal $meta sort")
	}
	return errs.Unsupported("$meta")
}

// AppendKey appends bytes by which documents order. A document with arrays
// sorts by the first of its keys, except under a sort by _id alone: there an
// array, as $group may make one, is compared whole.
func (s *Sort) AppendKey(dst []byte, doc bsonx.Doc) ([]byte, error) {
	if len(s.Parts) == 1 && s.Parts[0].Path == "_id" {
		return s.Parts[0].appendKey(dst, bsonx.Get(doc, "_id"), s.collator), nil
	}
	if dst, ok := s.Parts.AppendOnlyKey(dst, doc, s.collator); ok {
		return dst, nil
	}
	var least, key []byte
	_, err := s.Parts.Tuples(doc, func(tuple []bsonx.Value) {
		if key = s.Parts.AppendKey(key[:0], tuple, s.collator); least == nil || bytes.Compare(key, least) < 0 {
			least, key = key, least
		}
	})
	if errs.CodeOf(err) == mongo.CannotIndexParallelArrays {
		return nil, errs.New(mongo.BadValue, "cannot sort with keys that are parallel arrays")
	}
	return append(dst, least...), err
}
