package aggregate

import (
	"slices"
	"strings"

	"github.com/mongosleuth/mongosleuth/internal/bsonx"
	"github.com/mongosleuth/mongosleuth/internal/mongo"
	"github.com/mongosleuth/mongosleuth/server/internal/errs"
	"github.com/mongosleuth/mongosleuth/server/internal/expr"
	"github.com/mongosleuth/mongosleuth/server/internal/project"
	"github.com/mongosleuth/mongosleuth/server/internal/query"
)

func (c compiler) match(spec bsonx.Value) stage {
	if spec.Type != bsonx.TypeDocument {
		return c.fail(15959, "the match filter must be an expression in an object")
	}
	filter, err := query.CompileSearch(spec.Data, c.env)
	if c.check(err); filter.HasNear() {
		c.check(query.ErrNearNotAllowed)
	}
	return stage{text: filter.HasText(), each: func(doc bsonx.Doc) (bsonx.Doc, error) {
		if matched, err := filter.Match(doc); !matched {
			return nil, err
		}
		return doc, nil
	}}
}

func (c compiler) project(spec bsonx.Value) stage {
	if spec.Type != bsonx.TypeDocument {
		return c.fail(15969, "$project specification must be an object")
	}
	projection, err := project.Compile(spec.Data, c.env)
	c.check(err)
	return stage{each: projection.Apply, keeps: projectionKeeps(spec.Data)}
}

// onlyExcludes reports whether every field of a $project is 0 or false.
func onlyExcludes(spec bsonx.Doc) bool {
	return !slices.ContainsFunc(bsonx.Values(spec), func(v bsonx.Value) bool { return !project.IsFlag(v) || bsonx.Truthy(v) })
}

// projectionKeeps knows the top-level fields that a $project plainly lets through.
func projectionKeeps(spec bsonx.Doc) func(string) bool {
	excludes, unmentioned := onlyExcludes(spec), allBut(bsonx.Names(spec)...)
	return func(path string) bool {
		if unmentioned(path) {
			return excludes || rootOf(path) == "_id"
		}
		v := bsonx.Get(spec, rootOf(path))
		return project.IsFlag(v) && bsonx.Truthy(v)
	}
}

func (c compiler) addFields(spec bsonx.Value) stage {
	if spec.Type != bsonx.TypeDocument {
		return c.fail(40272, "$addFields specification stage must be an object, got %s", bsonx.TypeName(spec.Type))
	}
	projection, err := project.AddFields(spec.Data, c.env)
	c.check(err)
	paths := bsonx.Names(spec.Data)
	return stage{each: projection.Apply, keeps: allBut(paths...), sets: paths}
}

func (c compiler) unset(spec bsonx.Value) stage {
	projection, err := project.Unset(spec)
	c.check(err)
	paths := append(bsonx.Texts(bsonx.Nested(spec)), bsonx.Text(spec))
	return stage{each: projection.Apply, keeps: allBut(paths...), removes: paths}
}

func (c compiler) replaceRoot(spec bsonx.Value) stage {
	args := c.arguments("$replaceRoot", spec, 40229, mongo.IDLUnknownField, "newRoot")
	args.require(mongo.IDLFailedToParse, "newRoot")
	return c.replaceWith(args.get("newRoot"))
}

func (c compiler) replaceWith(spec bsonx.Value) stage {
	root := c.compile(spec)
	return stage{each: func(doc bsonx.Doc) (bsonx.Doc, error) {
		v, err := root.Eval(doc)
		if err != nil {
			return nil, err
		}
		return asRoot(v)
	}}
}

func asRoot(v bsonx.Value) (bsonx.Doc, error) {
	if v.Type != bsonx.TypeDocument {
		return nil, errs.New(40228, "a new root must be an object, but the resulting value is of type %s", bsonx.TypeName(v.Type))
	}
	return v.Data, nil
}

func (c compiler) documents(spec bsonx.Value) stage {
	list := c.compile(spec)
	return stage{source: func() (Stream, error) {
		v, err := list.Eval(bsonx.Empty)
		if err != nil {
			return nil, err
		}
		if v.Type != bsonx.TypeArray {
			return nil, errs.New(5858203, "$documents expects an array")
		}
		elements := bsonx.Values(v.Data)
		return streamFunc(func() (bsonx.Doc, error) {
			if len(elements) == 0 {
				return nil, nil
			}
			next := elements[0]
			elements = elements[1:]
			return asRoot(next)
		}), nil
	}}
}

func (c compiler) redact(spec bsonx.Value) stage {
	for _, name := range []string{"DESCEND", "PRUNE", "KEEP"} {
		c.env = c.env.Bind(name, bsonx.String(strings.ToLower(name)))
	}
	var current *expr.Variable
	c.env, current = c.env.Declare("CURRENT")
	decide := c.compile(spec)
	return stage{each: func(root bsonx.Doc) (bsonx.Doc, error) {
		v, err := redactValue(bsonx.Document(root), func(part bsonx.Value) (bsonx.Value, error) {
			current.Set(part)
			return decide.Eval(root)
		})
		return v.Data, err
	}}
}

// redactValue gives missing for a document that is pruned.
func redactValue(v bsonx.Value, decide func(bsonx.Value) (bsonx.Value, error)) (bsonx.Value, error) {
	if v.Type == bsonx.TypeDocument {
		switch decision, err := decide(v); {
		case err != nil || bsonx.Text(decision) == "prune":
			return missing, err
		case bsonx.Text(decision) == "keep":
			return v, nil
		case bsonx.Text(decision) != "descend":
			return missing, errs.New(17053, "$redact's expression should not return anything aside from $$KEEP, $$DESCEND, and $$PRUNE")
		}
	} else if v.Type != bsonx.TypeArray {
		return v, nil
	}
	var out bsonx.Builder
	for name, field := range bsonx.Fields(v.Data) {
		kept, err := redactValue(field, decide)
		switch {
		case err != nil:
			return missing, err
		case v.Type == bsonx.TypeArray:
			out.Push(kept)
		default:
			out.Add(name, kept)
		}
	}
	return bsonx.Value{Type: v.Type, Data: out.Doc()}, nil
}
