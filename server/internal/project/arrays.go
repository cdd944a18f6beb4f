package project

import (
	"math"
	"strconv"
	"strings"

	"github.com/mongosleuth/mongosleuth/internal/bsonx"
	"github.com/mongosleuth/mongosleuth/internal/mongo"
	"github.com/mongosleuth/mongosleuth/server/internal/errs"
	"github.com/mongosleuth/mongosleuth/server/internal/expr"
	"github.com/mongosleuth/mongosleuth/server/internal/query"
)

// The operators on arrays that only find has: $slice, $elemMatch and the positional $.

// window is the part of an array that $slice keeps. A negative skip counts from the end.
type window struct{ skip, limit int }

// parseSlice reports false for an operand that can only be the $slice expression's.
func parseSlice(operand bsonx.Value) (window, bool) {
	if n, ok := clamped(operand); ok {
		return window{skip: min(n, 0), limit: max(n, -n)}, true
	}
	if operand.Type != bsonx.TypeArray || bsonx.Len(operand.Data) != 2 {
		return window{}, false
	}
	skip, skipOK := clamped(bsonx.Get(operand.Data, "0"))
	limit, _ := clamped(bsonx.Get(operand.Data, "1"))
	return window{skip, limit}, skipOK && limit > 0
}

func clamped(v bsonx.Value) (int, bool) {
	f, ok := bsonx.Float(v)
	if math.IsNaN(f) {
		return 0, ok
	}
	return int(max(-math.MaxInt32, min(f, math.MaxInt32))), ok
}

func (p *parser) slice(path string, w window) error {
	err := p.root.add(path, node{action: include})
	if err == nil {
		p.finish = append(p.finish, func(_, doc bsonx.Doc) (bsonx.Doc, error) { return w.cut(doc, path), nil })
	}
	return err
}

func (w window) cut(doc []byte, path string) bsonx.Doc {
	name, rest, more := strings.Cut(path, ".")
	v := bsonx.Get(doc, name)
	switch {
	case v.Type == bsonx.TypeDocument && more:
		return bsonx.With(doc, name, bsonx.Document(w.cut(v.Data, rest)))
	case v.Type != bsonx.TypeArray:
		return doc
	}
	elements := bsonx.Values(v.Data)
	if !more {
		start := min(w.skip, len(elements))
		if w.skip < 0 {
			start = max(len(elements)+w.skip, 0)
		}
		elements = elements[start:][:min(w.limit, len(elements)-start)]
	}
	for i, element := range elements {
		if more && element.Type == bsonx.TypeDocument {
			elements[i].Data = w.cut(element.Data, rest)
		}
	}
	return bsonx.With(doc, name, bsonx.Array(elements...))
}

func (p *parser) elemMatch(path string, operator bsonx.Value) error {
	switch _, operand := bsonx.First(operator.Data); {
	case operand.Type != bsonx.TypeDocument:
		return errs.New(31274, "elemMatch: Invalid argument, object required, but got %s", bsonx.TypeName(operand.Type))
	case p.hasPositional:
		return errs.New(31255, "Cannot specify positional operator and $elemMatch.")
	case strings.Contains(path, "."):
		return errs.New(31275, "Cannot use $elemMatch projection on a nested field.")
	}
	filter, err := query.CompilePlain(new(bsonx.Builder).Add(path, operator).Doc(), p.env)
	if err != nil {
		return err
	}
	p.hasElemMatch = true
	return p.root.add(path, node{action: compute, eval: func(doc bsonx.Doc) (bsonx.Value, error) {
		matched, position, err := filter.MatchPosition(doc)
		if !matched {
			return bsonx.Value{}, err
		}
		return bsonx.Array(bsonx.Get(bsonx.Get(doc, path).Data, strconv.Itoa(position))), nil
	}})
}

func (p *parser) positional(path string, atEnd bool, v bsonx.Value) error {
	switch {
	case !p.forFind:
		return errs.New(31324, "Cannot use positional projection in aggregation projection")
	case !atEnd || strings.Contains(path, ".$."):
		return errs.New(31394, "As of 4.4, it's illegal to specify positional operator in the middle of a path.")
	case v.Type == bsonx.TypeDocument:
		return errs.New(31271, "positional projection cannot be used with an expression or sub object")
	case !IsFlag(v):
		return errs.New(31308, "positional projection cannot be used with a literal")
	case !bsonx.Truthy(v):
		return errs.New(31395, "positional projection cannot be used with exclusion")
	case p.hasPositional:
		return errs.New(31276, "Cannot specify more than one positional projection per query.")
	case p.hasElemMatch:
		return errs.New(31256, "Cannot specify positional operator and $elemMatch.")
	}
	if err := expr.CheckPath(path); err != nil {
		return err
	}
	if p.filter.HasNear() {
		return query.ErrNearNotAllowed
	}
	if p.filter.HasExpr() {
		return errs.New(mongo.QueryFeatureNotAllowed, "$expr is not allowed in the filter of a positional projection")
	}
	p.hasPositional = true
	p.finish = append(p.finish, func(original, doc bsonx.Doc) (bsonx.Doc, error) {
		_, position, err := p.filter.MatchPosition(original)
		if err != nil {
			return nil, err
		}
		return keepPosition(doc, path, position)
	})
	return p.include(path)
}

// keepPosition reduces the first array on the path to its element at position.
func keepPosition(doc []byte, path string, position int) (bsonx.Doc, error) {
	name, rest, more := strings.Cut(path, ".")
	switch v := bsonx.Get(doc, name); {
	case v.Type == bsonx.TypeDocument && more:
		inner, err := keepPosition(v.Data, rest, position)
		return bsonx.With(doc, name, bsonx.Document(inner)), err
	case v.Type != bsonx.TypeArray:
		return doc, nil
	case position < 0:
		return nil, errs.New(51246, "positional operator '.$' couldn't find a matching element in the array")
	case position >= bsonx.Len(v.Data):
		return nil, errs.New(51247, "positional operator '.$' element mismatch")
	default:
		return bsonx.With(doc, name, bsonx.Array(bsonx.Get(v.Data, strconv.Itoa(position)))), nil
	}
}
