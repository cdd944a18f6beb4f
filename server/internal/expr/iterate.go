package expr

import (
	"cmp"
	"math"

	"github.com/mongosleuth/mongosleuth/internal/bsonx"
	"github.com/mongosleuth/mongosleuth/internal/mongo"
	"github.com/mongosleuth/mongosleuth/server/internal/errs"
)

var (
	mapSignature    = signature{16878, 16879, []param{{"input", 16880}, {"in", 16882}, {"as", optional}}}
	filterSignature = signature{28646, 28647, []param{{"input", 28648}, {"cond", 28650}, {"as", optional}, {"limit", optional}}}
	reduceSignature = signature{40075, 40076, []param{{"input", 40077}, {"initialValue", 40078}, {"in", 40079}}}
)

// loop evaluates a body once for each element of an array.
type loop struct {
	env         *Env
	input, body *node
	// slot is that of the variable that holds the element.
	slot int
}

// loop parses the input, the body and the optional name of the element.
func (p *parser) loop(input, body, as value, more ...string) *loop {
	l, name := &loop{env: p.env, input: p.operand(input)}, "this"
	if as.Type != bsonx.TypeMissing {
		name = bsonx.Text(as)
		p.check(CheckVariableName(name))
	}
	l.body, l.slot = p.scoped(body, append([]string{name}, more...)...)
	return l
}

// node evaluates the input and, unless that is null, has run go over it.
func (l *loop) node(name string, notArray mongo.Code, other *node, run func(f frame, array bsonx.Doc) (value, error)) *node {
	return &node{varies: true, operands: []*node{l.input, other, l.body}, eval: func(f frame) (value, error) {
		v, err := l.input.eval(f)
		switch {
		case err != nil || bsonx.IsNullish(v):
			return bsonx.Null, err
		case v.Type != bsonx.TypeArray:
			return missing, wrongType(notArray, name, "an array as its input", v)
		}
		f.held += len(v.Data)
		return run(f, v.Data)
	}}
}

// step evaluates the body for element i, with the result so far of that size.
func (l *loop) step(f frame, i int, element value, size int) (value, error) {
	if err := cmp.Or(l.env.Tick(i), f.hold(size)); err != nil {
		return missing, err
	}
	f.locals[l.slot] = element
	return l.body.eval(f)
}

func parseMap(p *parser, name string, spec value) *node {
	fields := p.fields(mapSignature, name, spec)
	l := p.loop(fields[0], fields[1], fields[2])
	return l.node(name, 16883, nil, func(f frame, array bsonx.Doc) (value, error) {
		var out bsonx.Builder
		for _, element := range bsonx.Fields(array) {
			v, err := l.step(f, out.Len(), element, out.Size())
			if err := cmp.Or(err, f.limit.CheckSize(out.Size()+len(v.Data))); err != nil {
				return missing, err
			}
			out.Push(bsonx.OrNull(v))
		}
		return out.Array(), nil
	})
}

func parseFilter(p *parser, name string, spec value) *node {
	fields := p.fields(filterSignature, name, spec)
	l, limit := p.loop(fields[0], fields[1], fields[2]), p.maybe(fields[3])
	return l.node(name, 28651, limit, func(f frame, array bsonx.Doc) (value, error) {
		elements := bsonx.Values(array)
		most, err := filterLimit(f, limit, len(elements))
		var out bsonx.Builder
		for i := 0; err == nil && i < len(elements) && out.Len() < most; i++ {
			var keep value
			if keep, err = l.step(f, i, elements[i], out.Size()); bsonx.Truthy(keep) {
				out.Push(elements[i])
			}
		}
		return out.Array(), err
	})
}

// filterLimit evaluates the limit, unless there are no elements to apply it to.
func filterLimit(f frame, limit *node, elements int) (int, error) {
	if limit == nil || elements == 0 {
		return math.MaxInt, nil
	}
	v, err := limit.eval(f)
	most, whole := int32Of(v)
	switch {
	case err != nil || bsonx.IsNullish(v):
		return math.MaxInt, err
	case !whole:
		return 0, wrongType(327391, "$filter", "a limit that is a 32-bit integer", v)
	case most <= 0:
		return 0, errs.New(327392, "$filter: limit must be greater than 0: %d", most)
	}
	return most, nil
}

func parseReduce(p *parser, name string, spec value) *node {
	fields := p.fields(reduceSignature, name, spec)
	l, initial := p.loop(fields[0], fields[2], missing, "value"), p.operand(fields[1])
	return l.node(name, 40080, initial, func(f frame, array bsonx.Doc) (value, error) {
		result, err := initial.eval(f)
		checked := 0
		for i, element := range bsonx.Values(array) {
			if err != nil {
				break
			}
			f.locals[l.slot+1] = result
			// Checking only when the size has doubled keeps the work linear.
			if result, err = l.step(f, i, element, len(result.Data)); err == nil && len(result.Data) > 2*checked {
				checked, err = len(result.Data), CheckDepth(bsonx.Nested(result))
			}
		}
		return result, err
	})
}
