package expr

import (
	"slices"
	"strings"

	"github.com/mongosleuth/mongosleuth/internal/bsonx"
	"github.com/mongosleuth/mongosleuth/internal/mongo"
	"github.com/mongosleuth/mongosleuth/server/internal/errs"
)

// CheckPath says why a dotted path may not be used in a pipeline.
func CheckPath(path string) error {
	switch {
	case path == "":
		return errs.New(40352, "FieldPath cannot be constructed with empty string")
	case strings.HasSuffix(path, "."):
		return errs.New(40353, "FieldPath must not end with a '.'.")
	case strings.Count(path, ".") >= bsonx.MaxDepth:
		return errs.New(mongo.Overflow, "FieldPath is too long")
	}
	for name := range strings.SplitSeq(path, ".") {
		if err := CheckFieldName(name); err != nil {
			return err
		}
	}
	return nil
}

// CheckFieldName says why a name may not be one step of a path.
func CheckFieldName(name string) error {
	switch {
	case name == "":
		return errs.New(15998, "FieldPath field names may not be empty strings.")
	case name[0] == '$' && name != "$id" && name != "$ref" && name != "$db":
		return errs.New(16410, "FieldPath field names may not start with '$'. Consider using $getField or $setField.")
	case strings.Contains(name, "\x00"):
		return errs.New(16411, `FieldPath field names may not contain '\0'.`)
	case strings.Contains(name, "."):
		return errs.New(16412, "FieldPath field names may not contain '.'. Consider using $getField or $setField.")
	}
	return nil
}

// reference parses "$path", "$$variable" or "$$variable.path".
func (p *parser) reference(text string) *node {
	if text == "$" {
		return p.fail(16872, "'$' by itself is not a valid FieldPath")
	}
	full, isVariable := strings.CutPrefix(text, "$$")
	if !isVariable {
		full = "CURRENT." + text[1:]
	}
	name, path, dotted := strings.Cut(full, ".")
	p.check(checkName(name, true))
	base := p.variable(name)
	if !dotted {
		return base
	}
	p.check(CheckPath(full))
	steps := strings.Split(path, ".")
	if base.operator == "$$ROOT" {
		return &node{path: path, varies: true, eval: func(f frame) (value, error) { return follow(f.root, steps), nil }}
	}
	return &node{operands: []*node{base}, eval: func(f frame) (value, error) {
		v, err := base.eval(f)
		return descend(v, steps), err
	}}
}

func (p *parser) variable(name string) *node {
	for slot, local := range slices.Backward(p.locals) {
		if local == name {
			return &node{varies: true, eval: func(f frame) (value, error) { return f.locals[slot], nil }}
		}
	}
	for v := p.env.variables; v != nil; v = v.outer {
		switch {
		case v.name != name:
		case v.bound:
			return constant(v.value)
		default:
			v.uses++
			return &node{varies: true, variable: v, eval: func(frame) (value, error) { return v.value, nil }}
		}
	}
	return p.systemVariable(name)
}

func (p *parser) systemVariable(name string) *node {
	switch name {
	case "ROOT", "CURRENT":
		p.readsRoot = true
		return &node{operator: "$$ROOT", varies: true, eval: func(f frame) (value, error) { return bsonx.Document(f.root), nil }}
	case "REMOVE":
		return constant(missing)
	case "NOW":
		return constant(bsonx.Date(p.env.Now.UnixMilli()))
	case "CLUSTER_TIME":
		if p.env.ClusterTime.Type == bsonx.TypeMissing {
			return p.fail(51144, "Builtin variable '$$CLUSTER_TIME' is not available")
		}
		return constant(p.env.ClusterTime)
	case "USER_ROLES", "SEARCH_META", "JS_SCOPE", "IS_MR":
		return p.check(errs.Unsupported("$$" + name))
	}
	return p.fail(17276, "Use of undefined variable: %s", name)
}

// follow reads a path from a document. Through an array it gives the array of
// what each document in it has at the rest of the path.
func follow(doc bsonx.Doc, steps []string) value {
	v := bsonx.Get(doc, steps[0])
	if len(steps) == 1 {
		return v
	}
	return descend(v, steps[1:])
}

func descend(v value, steps []string) value {
	switch v.Type {
	case bsonx.TypeDocument:
		return follow(v.Data, steps)
	case bsonx.TypeArray:
		var out bsonx.Builder
		for _, element := range bsonx.Fields(v.Data) {
			if element.Type == bsonx.TypeDocument {
				out.Push(follow(element.Data, steps))
			}
		}
		return out.Array()
	}
	return missing
}

// scoped parses spec with further variables in scope, and returns the slot of the first.
func (p *parser) scoped(spec value, names ...string) (body *node, slot int) {
	slot = len(p.locals)
	p.locals = append(p.locals, names...)
	p.slots = max(p.slots, len(p.locals))
	body = p.operand(spec)
	p.locals = p.locals[:slot]
	return body, slot
}

var letSignature = signature{16874, 16875, []param{{"vars", 16876}, {"in", 16877}}}

func parseLet(p *parser, name string, spec value) *node {
	fields := p.fields(letSignature, name, spec)
	if bsonx.Nested(fields[0]) == nil {
		return p.check(wrongType(10065, name, "an object for 'vars'", fields[0]))
	}
	var names []string
	var definitions []*node
	for variable, definition := range bsonx.Fields(fields[0].Data) {
		p.check(CheckVariableName(variable))
		names, definitions = append(names, variable), append(definitions, p.operand(definition))
	}
	body, slot := p.scoped(fields[1], names...)
	return &node{varies: len(names) > 0, operands: append(slices.Clip(definitions), body), eval: func(f frame) (value, error) {
		values, err := evalAll(f, definitions)
		if err != nil {
			return missing, err
		}
		for i, v := range values {
			f.locals[slot+i] = v
			f.held += len(v.Data) // evalAll has checked this total.
		}
		return body.eval(f)
	}}
}

func parseLiteral(_ *parser, _ string, spec value) *node { return constant(spec) }
