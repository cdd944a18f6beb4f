package aggregate

import (
	"cmp"
	"strconv"
	"strings"

	"github.com/mongosleuth/mongosleuth/internal/bsonx"
	"github.com/mongosleuth/mongosleuth/internal/mongo"
	"github.com/mongosleuth/mongosleuth/server/internal/accumulate"
	"github.com/mongosleuth/mongosleuth/server/internal/errs"
	"github.com/mongosleuth/mongosleuth/server/internal/expr"
)

const unknownAccumulator mongo.Code = 15952

// accumulator reduces the documents of a group or a window to one value.
type accumulator struct {
	// input gives what a document contributes.
	input func(bsonx.Doc) (bsonx.Value, error)
	// start begins a reduction. An n may refer to the fields of the group's key.
	start func(key bsonx.Value) (accumulate.State, error)
}

func (c compiler) accumulator(name string, spec bsonx.Value) (accumulator, error) {
	switch name {
	case "$count":
		if spec.Type != bsonx.TypeDocument || bsonx.Len(spec.Data) > 0 {
			return accumulator{}, errs.New(mongo.TypeMismatch, "$count takes no arguments, i.e. $count:{}")
		}
		return c.accumulator("$sum", bsonx.Int32(1))
	case "$firstN", "$lastN", "$minN", "$maxN":
		return c.several(name, spec)
	case "$top", "$bottom", "$topN", "$bottomN":
		return c.top(name, spec)
	case "$median", "$percentile":
		input, ranks, err := expr.PercentileArguments(name, spec, c.env)
		if err != nil {
			return accumulator{}, err
		}
		return c.reducing(input, func() accumulate.State { return accumulate.Percentiles(ranks) })
	case "$accumulator":
		return accumulator{}, errs.Unsupported(name)
	}
	start, ok := accumulate.Plain[name]
	if !ok {
		return accumulator{}, errs.New(unknownAccumulator, "unknown group operator '%s'", name)
	}
	return c.reducing(spec, func() accumulate.State { return start(c.env.Collator) })
}

func (c compiler) reducing(input bsonx.Value, start func() accumulate.State) (accumulator, error) {
	compiled, err := expr.Compile(input, c.env)
	return accumulator{compiled.Eval, func(bsonx.Value) (accumulate.State, error) { return start(), nil }}, err
}

// counted returns the start of a reduction to n values.
func (c compiler) counted(n bsonx.Value, start func(n int64) accumulate.State) (func(bsonx.Value) (accumulate.State, error), error) {
	compiled, err := expr.Compile(n, c.env)
	return func(key bsonx.Value) (accumulate.State, error) {
		root := bsonx.Empty
		if key.Type == bsonx.TypeDocument {
			root = key.Data
		}
		v, err := compiled.Eval(root)
		if err != nil {
			return nil, err
		}
		count, err := accumulate.Count(v)
		return start(count), err
	}, err
}

func (c compiler) several(name string, spec bsonx.Value) (accumulator, error) {
	n, input, err := expr.SeveralArguments(name, spec)
	if err != nil {
		return accumulator{}, err
	}
	compiled, inputErr := expr.Compile(input, c.env)
	start, err := c.counted(n, func(n int64) accumulate.State { return accumulate.Several[name](n, c.env.Collator) })
	return accumulator{compiled.Eval, start}, cmp.Or(inputErr, err)
}

func (c compiler) top(name string, spec bsonx.Value) (accumulator, error) {
	single := !strings.HasSuffix(name, "N")
	args := c.arguments(name, spec, 5788001, 5788002, "n", "output", "sortBy")
	pattern, n := args.typed("sortBy", bsonx.TypeDocument, 10065), args.get("n")
	switch {
	case single && given(n):
		args.fail(5788002, "has an unknown field 'n'")
	case single:
		n = bsonx.Int32(1)
	default:
		args.require(5788003, "n")
	}
	args.require(5788004, "output")
	args.require(5788005, "sortBy")
	output := args.expression("output")
	keyOf, err := c.rankingKey(pattern.Data)
	args.check(err)
	start, err := c.counted(n, func(n int64) accumulate.State {
		return &topState{accumulate.Ranking{N: n, Greatest: strings.HasPrefix(name, "$bottom")}, single}
	})
	args.check(err)
	return accumulator{start: start, input: func(doc bsonx.Doc) (bsonx.Value, error) {
		var key []byte
		v, err := output.Eval(doc)
		if err == nil {
			key, err = keyOf(doc)
		}
		return bsonx.Array(bsonx.String(string(key)), bsonx.OrNull(v)), err
	}}, args.err
}

// rankingKey compiles the sortBy of $top and its kin. Unlike $sort, they read
// each path as an expression does, and then sort by the values that they read.
func (c compiler) rankingKey(pattern bsonx.Doc) (func(bsonx.Doc) ([]byte, error), error) {
	by, err := c.order(pattern)
	if by == nil {
		return func(bsonx.Doc) ([]byte, error) { return nil, nil }, err
	}
	var paths bsonx.Builder
	for i, part := range by.Parts {
		by.Parts[i].Path = strconv.Itoa(i)
		paths.Add(by.Parts[i].Path, bsonx.String("$"+part.Path))
	}
	read, err := expr.Compile(paths.Document(), c.env)
	return func(doc bsonx.Doc) ([]byte, error) {
		values, err := read.Eval(doc)
		if err != nil {
			return nil, err
		}
		return by.AppendKey(nil, values.Data)
	}, err
}

// topState takes pairs of a sort key, as a string, and an output.
type topState struct {
	accumulate.Ranking
	single bool
}

func (t *topState) Add(pair bsonx.Value) error {
	t.Offer([]byte(bsonx.Text(bsonx.Get(pair.Data, "0"))), bsonx.Get(pair.Data, "1"))
	return nil
}

func (t *topState) Result() bsonx.Value {
	switch values := t.Values(); {
	case !t.single:
		return bsonx.Array(values...)
	case len(values) == 0:
		return bsonx.Null
	default:
		return values[0]
	}
}
