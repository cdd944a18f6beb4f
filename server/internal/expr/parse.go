package expr

import (
	"cmp"
	"errors"
	"slices"
	"strings"

	"github.com/mongosleuth/mongosleuth/internal/bsonx"
	"github.com/mongosleuth/mongosleuth/internal/mongo"
	"github.com/mongosleuth/mongosleuth/server/internal/errs"
)

// parser builds nodes. It keeps its first error and carries on with
// placeholders, so that operators need not check after every operand.
type parser struct {
	env *Env
	err error
	// locals names the variables in scope. A variable's index is its slot in the frame.
	locals    []string
	slots     int
	readsRoot bool
	folded    *folding
}

// check records err, if it is the first, and returns a placeholder.
func (p *parser) check(err error) *node {
	if p.err == nil {
		p.err = err
	}
	return constant(missing)
}

func (p *parser) fail(code mongo.Code, format string, args ...any) *node {
	return p.check(errs.New(code, format, args...))
}

func (p *parser) operand(spec value) *node {
	n := p.term(spec)
	n.folded = p.folded
	return n
}

func (p *parser) term(spec value) *node {
	switch {
	case spec.Type == bsonx.TypeDocument:
		return p.document(spec.Data)
	case spec.Type == bsonx.TypeArray:
		return p.array(spec)
	case strings.HasPrefix(bsonx.Text(spec), "$"):
		return p.reference(bsonx.Text(spec))
	}
	return constant(spec)
}

// operands parses a list of arguments, of which a single one needs no array.
func (p *parser) operands(spec value) []*node {
	if spec.Type != bsonx.TypeArray {
		return []*node{p.operand(spec)}
	}
	var nodes []*node
	for _, element := range bsonx.Fields(spec.Data) {
		nodes = append(nodes, p.operand(element))
	}
	return nodes
}

func (p *parser) array(spec value) *node {
	elements := p.operands(spec)
	return &node{operands: elements, eval: func(f frame) (value, error) {
		values, err := evalAll(f, elements)
		for i, v := range values {
			values[i] = bsonx.OrNull(v)
		}
		return bsonx.Array(values...), err
	}}
}

func (p *parser) document(spec bsonx.Doc) *node {
	name, operand := bsonx.First(spec)
	if !strings.HasPrefix(name, "$") {
		return p.object(spec)
	}
	if bsonx.Len(spec) != 1 {
		return p.fail(15983, "an object representing an expression must have exactly one field")
	}
	parse, ok := operators[name]
	if !ok {
		return p.fail(mongo.InvalidPipelineOperator, "Unrecognized expression '%s'", name)
	}
	return parse(p, name, operand)
}

func (p *parser) object(spec bsonx.Doc) *node {
	if bsonx.Len(spec) == 0 {
		return constant(bsonx.Document(spec))
	}
	var names []string
	var fields []*node
	seen := map[string]bool{}
	for name, field := range bsonx.Fields(spec) {
		p.check(CheckFieldName(name))
		if seen[name] {
			p.fail(16406, "duplicate field name specified in object literal: %s", name)
		}
		seen[name] = true
		names, fields = append(names, name), append(fields, p.operand(field))
	}
	return &node{operands: fields, eval: func(f frame) (value, error) {
		values, err := evalAll(f, fields)
		var out bsonx.Builder
		for i, v := range values {
			out.Add(names[i], v)
		}
		return out.Document(), err
	}}
}

// call is one evaluation of an operator.
type call struct {
	*Env
	name string
	args []value
	// nodes tells an argument that was left out (nil) from one that came out missing.
	nodes []*node
	// frame and failure are set if the operator loads its arguments itself.
	frame   frame
	failure *error
}

// function is the body of an operator.
type function func(call) (value, error)

func (c call) given(i int) bool { return i < len(c.nodes) && c.nodes[i] != nil }

// anyNull reports whether an argument that was given is null, undefined or missing.
func (c call) anyNull() bool {
	for i, arg := range c.args {
		if c.given(i) && bsonx.IsNullish(arg) {
			return true
		}
	}
	return false
}

// nullable makes a function give null if any of its arguments is null.
func nullable(fn function) function {
	return func(c call) (value, error) {
		if c.anyNull() {
			return bsonx.Null, nil
		}
		return fn(c)
	}
}

// taking is a function of one argument. The code is for an argument of another type.
func taking(kind bsonx.Type, code mongo.Code, fn func(value) value) function {
	return func(c call) (value, error) {
		if c.args[0].Type != kind {
			return c.wrongType(code, wanted[kind], c.args[0])
		}
		return fn(c.args[0]), nil
	}
}

var wanted = map[bsonx.Type]string{
	bsonx.TypeArray: "an array", bsonx.TypeDocument: "a document", bsonx.TypeString: "a string argument", bsonx.TypeTimestamp: "a timestamp",
}

// wrongType is the error for an argument that is not what the operator wants.
func wrongType(code mongo.Code, operator, want string, found value) error {
	return errs.New(code, "%s requires %s, found: %s", operator, want, bsonx.TypeName(found.Type))
}

func (c call) wrongType(code mongo.Code, want string, found value) (value, error) {
	return missing, wrongType(code, c.name, want, found)
}

func (c call) fail(code mongo.Code, format string, args ...any) (value, error) {
	return missing, errs.New(code, c.name+" "+format, args...)
}

// apply returns the node that evaluates operands and then calls fn.
func (p *parser) apply(name string, operands []*node, fn function) *node {
	env := p.env
	return &node{operator: name, operands: operands, eval: func(f frame) (value, error) {
		args, err := evalAll(f, operands)
		if err != nil {
			return missing, err
		}
		return fn(call{Env: env, name: name, args: args, nodes: operands})
	}}
}

// lazily is apply for a function that calls load for each argument, because
// it may return before MongoDB would have evaluated them all.
func (p *parser) lazily(name string, operands []*node, fn function) *node {
	env := p.env
	return &node{operator: name, operands: operands, eval: func(f frame) (value, error) {
		var failure error
		v, err := fn(call{env, name, make([]value, len(operands)), operands, f, &failure})
		if errors.Is(failure, errNull) {
			return bsonx.Null, nil
		}
		return v, cmp.Or(failure, err)
	}}
}

// load evaluates argument i, if it was given, and reports whether it is null.
// One that fails counts as null, and its error replaces the function's result.
func (c call) load(i int) (null bool) {
	if c.given(i) && *c.failure == nil {
		for _, loaded := range c.args {
			c.frame.held += len(loaded.Data)
		}
		if *c.failure = c.Limit.checkHeld(c.frame.held); *c.failure == nil {
			c.args[i], *c.failure = c.nodes[i].eval(c.frame)
		}
	}
	return *c.failure != nil || c.given(i) && bsonx.IsNullish(c.args[i])
}

// errNull is the failure of a call that needs an argument which is null. The call's result is null.
var errNull = errors.New("an argument is null")

// stopped reports whether the call has failed, so that it loads no more and its result is not used.
func (c call) stopped() bool { return *c.failure != nil }

// need loads argument i, and stops the call if that is null.
func (c call) need(i int) {
	if c.load(i) {
		*c.failure = cmp.Or(*c.failure, errNull)
	}
}

// argument needs argument i, and returns what read makes of it. An error stops the call.
func argument[T any](c call, i int, read func(name string, v value) (T, error)) (result T) {
	c.need(i)
	if !c.stopped() {
		result, *c.failure = read(c.name, c.args[i])
	}
	return result
}

// operator parses the argument of the operator called name.
type operator func(p *parser, name string, spec value) *node

// exactly parses a list of count arguments.
func (p *parser) exactly(count int, name string, spec value) []*node {
	operands := p.operands(spec)
	if len(operands) != count {
		placeholder := p.fail(16020, "Expression %s takes exactly %d arguments. %d were passed in.", name, count, len(operands))
		return slices.Repeat([]*node{placeholder}, count)
	}
	return operands
}

// fixed is an operator with a list of count arguments.
func fixed(count int, fn function) operator {
	return func(p *parser, name string, spec value) *node {
		return p.apply(name, p.exactly(count, name, spec), fn)
	}
}

// ranged is an operator with a list of least to most arguments, which it loads itself.
func ranged(least, most int, fn function) operator {
	return func(p *parser, name string, spec value) *node {
		operands := p.operands(spec)
		if len(operands) < least || len(operands) > most {
			return p.fail(28667, "Expression %s takes at least %d arguments, and at most %d, but %d were passed in.", name, least, most, len(operands))
		}
		return p.lazily(name, operands, fn)
	}
}

// signature describes an operator whose arguments are the fields of a document.
type signature struct {
	// notDocument and unknown are the codes for another type of argument and for a stray field.
	notDocument, unknown mongo.Code
	params               []param
}

// param is a named argument, with the code for leaving it out.
type param struct {
	name   string
	absent mongo.Code
}

// optional is the code of a param that may be left out.
const optional mongo.Code = 0

// fields returns the arguments unparsed, in the signature's order.
func (p *parser) fields(s signature, name string, spec value) []value {
	specs := make([]value, len(s.params))
	if spec.Type != bsonx.TypeDocument {
		p.check(wrongType(s.notDocument, name, "an object as its argument", spec))
		return specs
	}
	for field, v := range bsonx.Fields(spec.Data) {
		i := slices.IndexFunc(s.params, func(known param) bool { return known.name == field })
		if i < 0 {
			p.fail(s.unknown, "Unrecognized parameter to %s: %s", name, field)
			continue
		}
		specs[i] = v
	}
	for i, wanted := range s.params {
		if wanted.absent != optional && specs[i].Type == bsonx.TypeMissing {
			p.fail(wanted.absent, "Missing '%s' parameter to %s", wanted.name, name)
		}
	}
	return specs
}

// maybe parses an argument that may have been left out, and then gives nil.
func (p *parser) maybe(spec value) *node {
	if spec.Type == bsonx.TypeMissing {
		return nil
	}
	return p.operand(spec)
}

// arguments returns the arguments parsed, in the signature's order.
func (p *parser) arguments(s signature, name string, spec value) []*node {
	operands := make([]*node, len(s.params))
	for i, field := range p.fields(s, name, spec) {
		operands[i] = p.maybe(field)
	}
	return operands
}

// named is an operator with named arguments, which it loads itself.
func named(s signature, fn function) operator {
	return func(p *parser, name string, spec value) *node {
		return p.lazily(name, p.arguments(s, name, spec), fn)
	}
}

// unsupported is an operator that MongoDB has and this server lacks.
func unsupported(p *parser, name string, _ value) *node { return p.check(errs.Unsupported(name)) }

// IsOperator reports whether MongoDB has an expression operator of that name.
func IsOperator(name string) bool { return operators[name] != nil }
