package update

import (
	"slices"
	"strings"

	"github.com/mongosleuth/mongosleuth/internal/bsonx"
	"github.com/mongosleuth/mongosleuth/internal/mongo"
	"github.com/mongosleuth/mongosleuth/server/internal/accumulate"
	"github.com/mongosleuth/mongosleuth/server/internal/errs"
	"github.com/mongosleuth/mongosleuth/server/internal/expr"
	"github.com/mongosleuth/mongosleuth/server/internal/query"
)

// edit changes the elements of an array. It may reuse the slice.
type edit func(elements []bsonx.Value) ([]bsonx.Value, error)

func (m *modifier) editArray(old bsonx.Value, at *place) (bsonx.Value, error) {
	switch {
	case old.Type == bsonx.TypeMissing && m.op != opPush && m.op != opAddToSet:
		return old, nil
	case old.Type != bsonx.TypeMissing && old.Type != bsonx.TypeArray:
		code := mongo.BadValue
		if m.op == opPop {
			code = mongo.TypeMismatch
		}
		return old, errs.New(code, "The field '%s' must be an array but is of type %s", at.path(), bsonx.TypeName(old.Type))
	}
	elements, err := m.edit(bsonx.Values(old.Data))
	return bsonx.Array(elements...), err
}

// push is the clauses of a $push.
type push struct {
	each []bsonx.Value
	// position and slice are nil where absent, as is compare.
	position, slice *int64
	compare         func(a, b bsonx.Value) int
}

func parsePush(operand bsonx.Value, c bsonx.Collator) (p *push, err error) {
	if operand.Type != bsonx.TypeDocument || !bsonx.Has(operand.Data, "$each") {
		return &push{each: []bsonx.Value{operand}}, nil
	}
	p = new(push)
	for name, v := range bsonx.Fields(operand.Data) {
		switch n, whole := bsonx.ExactInt(v); {
		case name == "$each" && v.Type == bsonx.TypeArray:
			p.each = bsonx.Values(v.Data)
		case name == "$position" && whole:
			p.position = &n
		case name == "$slice" && whole:
			p.slice = &n
		case name == "$sort":
			if p.compare, err = parsePushSort(v, c); err != nil {
				return nil, err
			}
		default:
			return nil, badValue("Unrecognized clause in $push, or one with a value of the wrong type: %s", name)
		}
	}
	return p, nil
}

func (p *push) edit(elements []bsonx.Value) ([]bsonx.Value, error) {
	at := len(elements)
	if p.position != nil {
		at = offset(*p.position, len(elements))
	}
	if elements = slices.Insert(elements, at, p.each...); p.compare != nil {
		slices.SortStableFunc(elements, p.compare)
	}
	switch {
	case p.slice == nil:
		return elements, nil
	case *p.slice < 0:
		return elements[offset(*p.slice, len(elements)):], nil
	}
	return elements[:offset(*p.slice, len(elements))], nil
}

// offset brings a position, which counts from the end if negative, within an array.
func offset(position int64, length int) int {
	if position < 0 {
		return int(max(int64(length)+position, 0))
	}
	return int(min(position, int64(length)))
}

func isDirection(v bsonx.Value) bool {
	f, _ := bsonx.Float(v)
	return f == 1 || f == -1
}

func parsePushSort(spec bsonx.Value, c bsonx.Collator) (func(a, b bsonx.Value) int, error) {
	valid := isDirection(spec) || spec.Type == bsonx.TypeDocument && bsonx.Len(spec.Data) > 0
	for path, v := range bsonx.Fields(bsonx.Nested(spec)) {
		valid = valid && isDirection(v) && !strings.Contains("."+path+".", "..")
	}
	if !valid {
		return nil, badValue("The $sort is invalid: use 1/-1 to sort the whole element, or {field:1/-1} to sort embedded fields")
	}
	return expr.ElementOrder(spec, c), nil
}

func parseAddToSet(operand bsonx.Value, c bsonx.Collator) (edit, error) {
	name, each := bsonx.First(bsonx.Nested(operand))
	switch {
	case name != "$each":
		return func(elements []bsonx.Value) ([]bsonx.Value, error) {
			if slices.ContainsFunc(elements, func(v bsonx.Value) bool { return bsonx.Equal(v, operand, c) }) {
				return elements, nil
			}
			return append(elements, operand), nil
		}, nil
	case each.Type != bsonx.TypeArray:
		return nil, errs.New(mongo.TypeMismatch, "The argument to $each in $addToSet must be an array but it was of type %s", bsonx.TypeName(each.Type))
	case bsonx.Len(operand.Data) > 1:
		return nil, badValue("Found unexpected fields after $each in $addToSet")
	}
	return func(elements []bsonx.Value) ([]bsonx.Value, error) {
		present := accumulate.NewSet(c, elements...)
		for _, v := range bsonx.Fields(each.Data) {
			if present.Add(v) {
				elements = append(elements, v)
			}
		}
		return elements, nil
	}, nil
}

func parsePop(operand bsonx.Value) (edit, error) {
	end, whole := bsonx.ExactInt(operand)
	if !whole || end != 1 && end != -1 {
		return nil, errs.New(mongo.FailedToParse, "$pop expects 1 or -1")
	}
	return func(elements []bsonx.Value) ([]bsonx.Value, error) {
		if end < 0 {
			return elements[offset(1, len(elements)):], nil
		}
		return elements[:offset(-1, len(elements))], nil
	}, nil
}

// parsePull reads a value to remove, a condition on elements, or a filter on documents.
func parsePull(operand bsonx.Value, env *expr.Env) (edit, error) {
	wrap := func(v bsonx.Value) bsonx.Doc { return new(bsonx.Builder).Add("", v).Doc() }
	switch first, _ := bsonx.First(bsonx.Nested(operand)); {
	case operand.Type == bsonx.TypeRegex || query.IsOperator(first):
		filter, err := query.CompilePlain(wrap(operand), env)
		return removing(func(v bsonx.Value) (bool, error) { return filter.Match(wrap(v)) }), err
	case operand.Type == bsonx.TypeDocument:
		filter, err := query.CompilePlain(operand.Data, env)
		return removing(func(v bsonx.Value) (bool, error) {
			if v.Type != bsonx.TypeDocument {
				return false, nil
			}
			return filter.Match(v.Data)
		}), err
	}
	return removing(func(v bsonx.Value) (bool, error) { return bsonx.Equal(v, operand, env.Collator), nil }), nil
}

func parsePullAll(operand bsonx.Value, c bsonx.Collator) (edit, error) {
	if operand.Type != bsonx.TypeArray {
		return nil, badValue("$pullAll requires an array argument but was given a %s", bsonx.TypeName(operand.Type))
	}
	unwanted := accumulate.NewSet(c, bsonx.Values(operand.Data)...)
	return removing(func(v bsonx.Value) (bool, error) { return unwanted.Has(v), nil }), nil
}

func removing(matches func(bsonx.Value) (bool, error)) edit {
	return func(elements []bsonx.Value) ([]bsonx.Value, error) {
		kept := elements[:0]
		for _, v := range elements {
			matched, err := matches(v)
			if err != nil {
				return nil, err
			}
			if !matched {
				kept = append(kept, v)
			}
		}
		return kept, nil
	}
}
