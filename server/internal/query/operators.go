package query

import (
	"strings"

	"github.com/mongosleuth/mongosleuth/internal/bsonx"
	"github.com/mongosleuth/mongosleuth/server/internal/errs"
	"github.com/mongosleuth/mongosleuth/server/internal/geo"
)

// IsOperator reports whether name is an operator that applies to a field, such as $gt.
func IsOperator(name string) bool {
	switch name {
	case "$eq", "$ne", "$lt", "$lte", "$gt", "$gte", "$in", "$nin", "$all", "$elemMatch", "$size",
		"$exists", "$type", "$mod", "$regex", "$options",
		"$bitsAllSet", "$bitsAllClear", "$bitsAnySet", "$bitsAnyClear", "$geoWithin", "$within", "$geoIntersects":
		return true
	}
	return geo.IsNear(name)
}

// operators reads a document such as {$gt: 1, $lt: 5}.
func (p parser) operators(dst []Node, path string, doc []byte) ([]Node, error) {
	if first, v := bsonx.First(doc); geo.IsNear(first) && bsonx.Nested(v) != nil {
		n, err := p.near(path, doc)
		return append(dst, n), err
	}
	for name, v := range bsonx.Fields(doc) {
		var n Node
		var err error
		switch name {
		case "$regex":
			n, err = regexOperator(path, v, bsonx.Get(doc, "$options"))
		case "$geoWithin", "$within", "$geoIntersects":
			n, err = geoNode(name, path, doc)
		case "$options":
			if !bsonx.Has(doc, "$regex") {
				return nil, badValue("$options needs a $regex")
			}
			continue
		default:
			n, err = p.operator(name, path, v)
		}
		switch {
		case err != nil:
			return nil, err
		case n.Op == And:
			dst = append(dst, n.Children...)
		default:
			dst = append(dst, n)
		}
	}
	return dst, nil
}

var comparisons = map[string]Op{"$eq": Eq, "$lt": Lt, "$lte": Lte, "$gt": Gt, "$gte": Gte}

func (p parser) operator(name, path string, v bsonx.Value) (Node, error) {
	if op, ok := comparisons[name]; ok {
		return comparison(op, path, v)
	}
	switch name {
	case "$ne":
		if v.Type == bsonx.TypeRegex {
			return Node{}, badValue("Can't have regex as arg to $ne.")
		}
		n, err := comparison(Eq, path, v)
		return negation(n), err
	case "$in":
		return p.in(name, path, v)
	case "$nin":
		n, err := p.in(name, path, v)
		return negation(n), err
	case "$exists":
		if !bsonx.Truthy(v) {
			return negation(Node{Op: Exists, Path: path}), nil
		}
		return Node{Op: Exists, Path: path}, nil
	case "$not":
		return p.not(path, v)
	case "$all":
		return p.all(path, v)
	case "$elemMatch":
		return p.elemMatch(path, v)
	case "$size":
		return sizeNode(path, v)
	case "$type":
		return typeNode(path, v)
	case "$mod":
		return modNode(path, v)
	case "$bitsAllSet", "$bitsAllClear", "$bitsAnySet", "$bitsAnyClear":
		return bitsNode(name, path, v)
	}
	if geo.IsNear(name) {
		return Node{}, badValue("%s needs a point, and must be the first operator on its field", name)
	}
	if strings.HasPrefix(name, "$_internal") {
		return Node{}, errs.Unsupported(name)
	}
	return Node{}, badValue("unknown operator: %s", name)
}

func comparison(op Op, path string, v bsonx.Value) (Node, error) {
	switch {
	case v.Type == bsonx.TypeUndefined:
		return Node{}, badValue("cannot compare to undefined")
	case v.Type == bsonx.TypeRegex && op != Eq:
		return Node{}, badValue("Can't have RegEx as arg to non-equality predicate over field '%s'.", path)
	}
	return Node{Op: op, Path: path, Value: v}, nil
}

func (p parser) in(name, path string, v bsonx.Value) (Node, error) {
	if v.Type != bsonx.TypeArray {
		return Node{}, badValue("%s needs an array", name)
	}
	in := Node{Op: In, Path: path, Values: make([]bsonx.Value, 0, bsonx.Len(v.Data))}
	for _, member := range bsonx.Fields(v.Data) {
		switch {
		case isOperators(member):
			return Node{}, badValue("cannot nest $ under %s", name)
		case member.Type == bsonx.TypeUndefined:
			return Node{}, badValue("%s equality cannot be undefined", name)
		case member.Type == bsonx.TypeRegex:
			n, err := regexNode(path, member)
			if err != nil {
				return Node{}, err
			}
			in.Children = append(in.Children, n)
		default:
			in.Values = append(in.Values, member)
		}
	}
	return p.simplifyIn(in), nil
}

func (p parser) simplifyIn(in Node) Node {
	in.Values = bsonx.Distinct(in.Values, p.env.Collator)
	switch {
	case len(in.Values)+len(in.Children) > 1:
		return in
	case len(in.Values) == 1:
		return Node{Op: Eq, Path: in.Path, Value: in.Values[0]}
	case len(in.Children) == 1:
		return in.Children[0]
	}
	return Node{Op: Or}
}

func (p parser) not(path string, v bsonx.Value) (Node, error) {
	if v.Type == bsonx.TypeRegex {
		n, err := regexNode(path, v)
		return negation(n), err
	}
	if v.Type != bsonx.TypeDocument || bsonx.Len(v.Data) == 0 {
		return Node{}, badValue("$not argument must be a regex or a non-empty object")
	}
	nodes, err := p.operators(nil, path, v.Data)
	return negation(conjunction(nodes)), err
}

func (p parser) all(path string, v bsonx.Value) (Node, error) {
	if v.Type != bsonx.TypeArray {
		return Node{}, badValue("$all needs an array")
	}
	var nodes []Node
	for _, member := range bsonx.Fields(v.Data) {
		name, operand := "", bsonx.Value{}
		if member.Type == bsonx.TypeDocument {
			name, operand = bsonx.First(member.Data)
		}
		var err error
		switch afterElemMatch := len(nodes) > 0 && (nodes[0].Op == ElemMatchObject || nodes[0].Op == ElemMatchValue); {
		case name == "$elemMatch" && (afterElemMatch || len(nodes) == 0):
			var n Node
			n, err = p.elemMatch(path, operand)
			nodes = append(nodes, n)
		case afterElemMatch:
			err = badValue("$all/$elemMatch has to be consistent")
		case IsOperator(name):
			err = badValue("no $ expressions in $all")
		default:
			nodes, err = literal(nodes, path, member)
		}
		if err != nil {
			return Node{}, err
		}
	}
	if len(nodes) == 0 {
		return Node{Op: Or}, nil
	}
	return conjunction(nodes), nil
}

func (p parser) elemMatch(path string, v bsonx.Value) (Node, error) {
	if v.Type != bsonx.TypeDocument {
		return Node{}, badValue("$elemMatch needs an Object")
	}
	p.nested = true
	if first, _ := bsonx.First(v.Data); isOperators(v) && !isTopLevel(first) {
		children, err := p.operators(nil, "", v.Data)
		return Node{Op: ElemMatchValue, Path: path, Children: children}, err
	}
	children, err := p.clauses(nil, v.Data)
	return Node{Op: ElemMatchObject, Path: path, Children: children}, err
}
