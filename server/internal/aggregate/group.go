package aggregate

import (
	"strings"

	"github.com/mongosleuth/mongosleuth/internal/bsonx"
	"github.com/mongosleuth/mongosleuth/internal/mongo"
	"github.com/mongosleuth/mongosleuth/server/internal/accumulate"
)

// output is a field of a group that an accumulator fills.
type output struct {
	name, operator string
	accumulator
}

func (c compiler) output(name string, spec bsonx.Value) output {
	operator, argument := bsonx.First(bsonx.Nested(spec))
	switch {
	case spec.Type != bsonx.TypeDocument || !strings.HasPrefix(operator, "$"):
		c.fail(40234, "The field '%s' must be an accumulator object", name)
	case strings.Contains(name, "."):
		c.fail(40235, "The field name '%s' cannot contain '.'", name)
	case strings.HasPrefix(name, "$"):
		c.fail(40236, "The field name '%s' cannot be an operator name", name)
	case bsonx.Len(spec.Data) != 1:
		c.fail(40238, "The field '%s' must specify one accumulator", name)
	case argument.Type == bsonx.TypeArray:
		c.fail(40237, "The %s accumulator is a unary operator", operator)
	}
	a := c.accumulator(operator, argument)
	if a.start == nil {
		c.fail(15952, "unknown group operator '%s'", operator)
	}
	return output{name, operator, a}
}

// tally is the running reductions of one group.
type tally struct {
	outputs []output
	states  []accumulate.State
}

func newTally(outputs []output, key bsonx.Value, memory *account) (tally, error) {
	t := tally{outputs, make([]accumulate.State, len(outputs))}
	for i, o := range outputs {
		var err error
		if t.states[i], err = o.start(key); err != nil {
			return t, err
		}
	}
	return t, memory.charge(2*len(key.Data) + 2*perItem*(1+len(outputs)))
}

func (t tally) add(doc bsonx.Doc, memory *account) error {
	grown := 0
	for i, state := range t.states {
		if accumulate.Settled(state) {
			continue
		}
		v, err := t.outputs[i].input(doc)
		if err != nil {
			return err
		}
		if accumulate.Keeps(state) {
			v = detached(v, doc)
		}
		before := state.Size()
		if err := state.Add(v); err != nil {
			return err
		}
		grown += state.Size() - before
	}
	return memory.charge(grown)
}

// checkResult checks that there is room to copy a group's values into its result.
func (t tally) checkResult(memory *account) error {
	size := 0
	for _, state := range t.states {
		size += state.Size()
	}
	return memory.budget.limit.Check(2*memory.budget.used+size, "the pipeline")
}

func (t tally) result(id bsonx.Value) bsonx.Doc {
	var out bsonx.Builder
	out.Add("_id", id)
	for i, state := range t.states {
		out.Add(t.outputs[i].name, state.Result())
	}
	return out.Doc()
}

type grouping struct {
	collator bsonx.Collator
	key      func(bsonx.Doc) (bsonx.Value, error)
	outputs  []output
}

func (c compiler) group(spec bsonx.Value) stage {
	if spec.Type != bsonx.TypeDocument {
		return c.fail(15947, "a group's fields must be specified in an object")
	}
	g := grouping{collator: c.env.Collator}
	for name, v := range bsonx.Fields(spec.Data) {
		switch {
		case name != "_id":
			g.outputs = append(g.outputs, c.output(name, v))
		case g.key != nil:
			return c.fail(15948, "a group's _id may only be specified once")
		default:
			g.key = c.groupKey(v)
		}
	}
	if g.key == nil {
		return c.fail(15955, "a group specification must include an _id")
	}
	return c.blocking(g.run)
}

// groupKey compiles an _id. Where it is one value, bare or in a document, missing counts as null.
func (c compiler) groupKey(spec bsonx.Value) func(bsonx.Doc) (bsonx.Value, error) {
	name, _ := bsonx.First(bsonx.Nested(spec))
	isObject := spec.Type == bsonx.TypeDocument && !strings.HasPrefix(name, "$")
	for _, v := range bsonx.Fields(bsonx.Nested(spec)) {
		if isObject && (bsonx.IsNumber(v) || v.Type == bsonx.TypeBool) {
			c.fail(17390, "$group does not support inclusion-style expressions")
		}
	}
	single := isObject && bsonx.Len(spec.Data) == 1
	key := c.compile(spec)
	return func(doc bsonx.Doc) (bsonx.Value, error) {
		v, err := key.Eval(doc)
		if single && len(v.Data) == len(bsonx.Empty) {
			v = bsonx.Object(name, bsonx.Null)
		}
		return bsonx.OrNull(v), err
	}
}

// run gives the groups in the order in which they were first seen.
func (g grouping) run(in Stream, memory *account) ([]bsonx.Doc, error) {
	var ids []bsonx.Value
	var tallies []tally
	var key []byte
	index := map[string]int{}
	err := Each(in, func(doc bsonx.Doc) error {
		id, err := g.key(doc)
		if err != nil {
			return err
		}
		key = bsonx.AppendKey(key[:0], id, g.collator)
		i, known := index[string(key)]
		if !known {
			t, err := newTally(g.outputs, id, memory)
			if err != nil {
				return err
			}
			i, index[string(key)] = len(ids), len(ids)
			ids, tallies = append(ids, detached(id, doc)), append(tallies, t)
		}
		return tallies[i].add(doc, memory)
	})
	if err != nil {
		return nil, err
	}
	docs := make([]bsonx.Doc, len(ids))
	for i, id := range ids {
		if err := tallies[i].checkResult(memory); err != nil {
			return nil, err
		}
		docs[i], tallies[i] = tallies[i].result(id), tally{}
	}
	return docs, nil
}

// countAll is the accumulator that counts documents.
var countAll = bsonx.Object("$sum", bsonx.Int32(1))

func (c compiler) count(spec bsonx.Value) stage {
	name := bsonx.Text(spec)
	switch {
	case spec.Type != bsonx.TypeString:
		return c.fail(40156, "the count field must be a non-empty string")
	case name == "":
		return c.fail(40157, "the count field must be a non-empty string")
	case name[0] == '$':
		return c.fail(40158, "the count field cannot be a $-prefixed path")
	case strings.Contains(name, "\x00"):
		return c.fail(40159, "the count field cannot contain a null byte")
	case strings.Contains(name, "."):
		return c.fail(40160, "the count field cannot contain '.'")
	case name == "_id":
		return c.fail(15948, "the count field cannot be '_id'")
	}
	return c.blocking(func(in Stream, _ *account) ([]bsonx.Doc, error) {
		n, err := Count(in)
		if err != nil || n == 0 {
			return nil, err
		}
		return []bsonx.Doc{bsonx.Object(name, bsonx.Integer(n)).Data}, nil
	})
}

// isComputed reports whether a spec is a field path or an operator, as against a constant or an object.
func isComputed(spec bsonx.Value) bool {
	name := bsonx.Text(spec)
	if spec.Type == bsonx.TypeDocument {
		name, _ = bsonx.First(spec.Data)
	}
	return strings.HasPrefix(name, "$")
}

func (c compiler) sortByCount(spec bsonx.Value) stage {
	if !isComputed(spec) {
		code := mongo.Code(40149)
		switch spec.Type {
		case bsonx.TypeDocument:
			code = 40147
		case bsonx.TypeString:
			code = 40148
		}
		return c.fail(code, "the sortByCount field must be a $-prefixed path or an expression inside an object")
	}
	var group bsonx.Builder
	group.Add("_id", spec).Add("count", countAll)
	return c.shorthand(bsonx.Object("$group", group.Document()), bsonx.Object("$sort", bsonx.Object("count", bsonx.Int32(-1))))
}
