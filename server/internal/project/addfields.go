package project

import (
	"strings"

	"github.com/mongosleuth/mongosleuth/internal/bsonx"
	"github.com/mongosleuth/mongosleuth/server/internal/errs"
	"github.com/mongosleuth/mongosleuth/server/internal/expr"
)

// AddFields reads the argument of an $addFields or $set stage.
func AddFields(spec bsonx.Doc, env *expr.Env) (*Projection, error) {
	// All paths are checked before any expression is, as in MongoDB.
	var paths node
	err := additions("", spec, func(path string, v bsonx.Value) error {
		if paths.add(path, node{action: include}) != nil {
			return errs.New(40176, "specification contains two conflicting paths at '%s'", path)
		}
		if v.Type == bsonx.TypeDocument && bsonx.Len(v.Data) > 1 {
			return errs.New(40181, "an expression specification must contain exactly one field, the name of the expression")
		}
		return nil
	})
	if err != nil {
		return nil, err
	}
	p := new(Projection)
	return p, additions("", spec, func(path string, v bsonx.Value) error {
		e, err := expr.Compile(v, env)
		if err != nil {
			return err
		}
		return p.root.add(path, node{action: compute, eval: e.Eval, limit: e.Limit()})
	})
}

// additions calls visit with the full path of each expression in a specification.
func additions(prefix string, spec []byte, visit func(path string, v bsonx.Value) error) error {
	for name, v := range bsonx.Fields(spec) {
		if prefix != "" && strings.Contains(name, ".") {
			return errs.New(40183, "cannot use dotted field name '%s' in a sub object", name)
		}
		path := prefix + name
		err := expr.CheckPath(path)
		switch first, operand := bsonx.First(bsonx.Nested(v)); {
		case err != nil:
		case v.Type == bsonx.TypeDocument && operand.Type != bsonx.TypeMissing && !strings.HasPrefix(first, "$"):
			err = additions(path+".", v.Data, visit)
		default:
			err = visit(path, v)
		}
		if err != nil {
			return err
		}
	}
	return nil
}
