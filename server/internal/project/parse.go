package project

import (
	"cmp"
	"strings"

	"github.com/mongosleuth/mongosleuth/internal/bsonx"
	"github.com/mongosleuth/mongosleuth/internal/mongo"
	"github.com/mongosleuth/mongosleuth/server/internal/errs"
	"github.com/mongosleuth/mongosleuth/server/internal/expr"
	"github.com/mongosleuth/mongosleuth/server/internal/query"
)

// Compile reads the argument of a $project stage.
func Compile(spec bsonx.Doc, env *expr.Env) (*Projection, error) {
	if bsonx.Len(spec) == 0 {
		return nil, errs.New(51272, "projection specification must have at least one field")
	}
	p := parser{env: env}
	return p.compile(spec)
}

// CompileFind reads the projection of find or findAndModify, whose positional
// operator needs the filter. An empty one gives nil.
func CompileFind(spec bsonx.Doc, filter *query.Filter, env *expr.Env) (*Projection, error) {
	if bsonx.Len(spec) == 0 {
		return nil, nil
	}
	var projection *Projection
	err := env.ParseFirst(func(env *expr.Env) (err error) {
		p := parser{env: env, forFind: true, filter: filter}
		projection, err = p.compile(spec)
		return err
	})
	return projection, err
}

// Unset reads the argument of an $unset stage: a path or an array of paths.
func Unset(spec bsonx.Value) (*Projection, error) {
	if spec.Type == bsonx.TypeString {
		spec = bsonx.Array(spec)
	}
	switch {
	case spec.Type != bsonx.TypeArray:
		return nil, errs.New(31002, "$unset specification must be a string or an array")
	case bsonx.Len(spec.Data) == 0:
		return nil, errs.New(31119, "$unset specification must be a string or an array with at least one field")
	}
	var exclusions bsonx.Builder
	for _, path := range bsonx.Fields(spec.Data) {
		if path.Type != bsonx.TypeString {
			return nil, errs.New(31120, "$unset specification must be a string or an array containing only string values")
		}
		if strings.Contains(bsonx.Text(path), "\x00") {
			return nil, expr.CheckPath(bsonx.Text(path))
		}
		exclusions.Add(bsonx.Text(path), bsonx.Bool(false))
	}
	return Compile(exclusions.Doc(), nil)
}

type parser struct {
	Projection
	env     *expr.Env
	forFind bool
	filter  *query.Filter
	// exclusive is the opposite of inclusive. Neither is set until a field decides.
	exclusive    bool
	hasElemMatch bool
	hasMeta      bool
}

func (p *parser) compile(spec bsonx.Doc) (*Projection, error) {
	if err := p.fields("", spec); err != nil {
		return nil, err
	}
	id := p.root.find("_id")
	if !p.exclusive && !p.inclusive {
		idFlag := bsonx.Get(spec, "_id")
		p.inclusive = IsFlag(idFlag) && bsonx.Truthy(idFlag) || p.hasPositional || p.hasElemMatch && len(p.finish) == 0 ||
			p.hasMeta && !p.forFind
	}
	if p.inclusive && id < 0 {
		p.root.adopt(&node{name: "_id", action: include})
	}
	return &p.Projection, nil
}

func (p *parser) fields(prefix string, spec []byte) error {
	for name, v := range bsonx.Fields(spec) {
		if err := p.field(prefix+name, v); err != nil {
			return err
		}
	}
	return nil
}

func (p *parser) field(path string, v bsonx.Value) error {
	if stem, positional := strings.CutSuffix(path, ".$"); positional || strings.Contains(path, ".$.") {
		return p.positional(stem, positional, v)
	}
	if err := expr.CheckPath(path); err != nil {
		return err
	}
	switch {
	case v.Type == bsonx.TypeDocument:
		return p.document(path, v)
	case !IsFlag(v) && p.exclusive:
		return cmp.Or(p.root.add(path, node{action: include}),
			errs.New(31310, "Cannot use an expression for %s in an exclusion projection", path))
	case !IsFlag(v):
		p.inclusive = true
		return p.computed(path, v)
	case bsonx.Truthy(v):
		return p.include(path)
	}
	return p.exclude(path)
}

// IsFlag reports whether a value in a projection includes or excludes its field, and is no expression.
func IsFlag(v bsonx.Value) bool { return v.Type == bsonx.TypeBool || bsonx.IsNumber(v) }

// include, like exclude, lets _id go against the kind of the projection.
func (p *parser) include(path string) error {
	if err := p.root.add(path, node{action: include}); err != nil || path == "_id" {
		return err
	}
	if p.inclusive = true; p.exclusive {
		return errs.New(31253, "Cannot do inclusion on field %s in exclusion projection", path)
	}
	return nil
}

func (p *parser) exclude(path string) error {
	if err := p.root.add(path, node{action: exclude}); err != nil || path == "_id" {
		return err
	}
	if p.exclusive = true; p.inclusive {
		return errs.New(31254, "Cannot do exclusion on field %s in inclusion projection", path)
	}
	return nil
}

func (p *parser) document(path string, v bsonx.Value) error {
	switch name, operand := bsonx.First(v.Data); {
	case operand.Type == bsonx.TypeMissing:
		return errs.New(51270, "An empty sub-projection is not a valid value. Found empty object at path %s", path)
	case !strings.HasPrefix(name, "$") || bsonx.Len(v.Data) > 1:
		return p.fields(path+".", v.Data)
	case p.forFind && name == "$elemMatch":
		return p.elemMatch(path, v)
	case p.forFind && name == "$slice":
		if window, ok := parseSlice(operand); ok && p.slice(path, window) == nil {
			return nil
		}
	case name == "$elemMatch":
		return errs.New(mongo.InvalidPipelineOperator, "Cannot use $elemMatch in this context")
	case !expr.IsOperator(name):
		return errs.New(31325, "Unknown expression %s", name)
	case name == "$meta": // It goes with either kind of projection.
		p.hasMeta = true
		return p.computed(path, v)
	}
	if p.exclusive {
		return errs.New(31252, "Cannot use expression other than $meta in exclusion projection")
	}
	p.inclusive = true
	return p.computed(path, v)
}

func (p *parser) computed(path string, v bsonx.Value) error {
	e, err := expr.Compile(v, p.env)
	if err != nil {
		return err
	}
	return p.root.add(path, node{action: compute, eval: e.Eval, limit: p.env.Limit})
}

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
	p := parser{env: env}
	return &p.Projection, additions("", spec, p.computed)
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
