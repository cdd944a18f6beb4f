package aggregate

import (
	"strconv"
	"strings"

	"github.com/mongosleuth/mongosleuth/internal/bsonx"
	"github.com/mongosleuth/mongosleuth/internal/mongo"
	"github.com/mongosleuth/mongosleuth/server/internal/accumulate"
	"github.com/mongosleuth/mongosleuth/server/internal/errs"
	"github.com/mongosleuth/mongosleuth/server/internal/expr"
)

// accumulator reduces the documents of a group or a window to one value.
type accumulator struct {
	// input gives what a document contributes.
	input func(bsonx.Doc) (bsonx.Value, error)
	// start begins a reduction. An n may refer to the fields of the group's key.
	start func(key bsonx.Value) (accumulate.State, error)
}

// accumulator gives one without a start for a name that is not known.
func (c compiler) accumulator(name string, spec bsonx.Value) accumulator {
	switch name {
	case "$count":
		if spec.Type != bsonx.TypeDocument || bsonx.Len(spec.Data) > 0 {
			c.fail(mongo.TypeMismatch, "$count takes no arguments, i.e. $count:{}")
		}
		return c.accumulator("$sum", bsonx.Int32(1))
	case "$firstN", "$lastN", "$minN", "$maxN":
		n, input, err := expr.SeveralArguments(name, spec)
		c.check(err)
		return c.counted(c.compile(input).Eval, n, func(n int64) accumulate.State { return accumulate.Several[name](n, c.env.Collator) })
	case "$top", "$bottom", "$topN", "$bottomN":
		return c.top(name, spec)
	case "$median", "$percentile":
		input, ranks, err := expr.PercentileArguments(name, spec, c.env)
		c.check(err)
		return accumulator{c.compile(input).Eval, func(bsonx.Value) (accumulate.State, error) { return accumulate.Percentiles(ranks), nil }}
	case "$accumulator":
		c.check(errs.Unsupported(name))
	}
	start, ok := accumulate.Plain[name]
	if !ok {
		return accumulator{}
	}
	return accumulator{c.compile(spec).Eval, func(bsonx.Value) (accumulate.State, error) { return start(c.env.Collator), nil }}
}

// counted is a reduction to n values.
func (c compiler) counted(input func(bsonx.Doc) (bsonx.Value, error), n bsonx.Value, start func(n int64) accumulate.State) accumulator {
	compiled := c.compile(n)
	return accumulator{input, func(key bsonx.Value) (accumulate.State, error) {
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
	}}
}

func (c compiler) top(name string, spec bsonx.Value) accumulator {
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
	keyOf := c.rankingKey(pattern.Data)
	input := func(doc bsonx.Doc) (bsonx.Value, error) {
		var key []byte
		v, err := output.Eval(doc)
		if err == nil {
			key, err = keyOf(doc)
		}
		return bsonx.Array(bsonx.String(string(key)), bsonx.OrNull(v)), err
	}
	return c.counted(input, n, func(n int64) accumulate.State {
		return &topState{accumulate.Ranking{N: n, Greatest: strings.HasPrefix(name, "$bottom")}, single}
	})
}

// rankingKey compiles the sortBy of $top and its kin. Unlike $sort, they read
// each path as an expression does, and then sort by the values that they read.
func (c compiler) rankingKey(pattern bsonx.Doc) func(bsonx.Doc) ([]byte, error) {
	by := c.order(pattern)
	if by == nil {
		return func(bsonx.Doc) ([]byte, error) { return nil, nil }
	}
	var paths bsonx.Builder
	for i, part := range by.Parts {
		if by.Parts[i].Path = strconv.Itoa(i); part.Meta == "" {
			paths.Add(by.Parts[i].Path, bsonx.String("$"+part.Path))
		}
	}
	read := c.compile(paths.Document())
	return func(doc bsonx.Doc) ([]byte, error) {
		values, err := read.Eval(doc)
		if err != nil {
			return nil, err
		}
		return by.AppendKey(nil, values.Data)
	}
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
