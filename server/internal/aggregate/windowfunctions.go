package aggregate

import (
	"bytes"
	"strings"

	"github.com/mongosleuth/mongosleuth/internal/bsonx"
	"github.com/mongosleuth/mongosleuth/internal/mongo"
	"github.com/mongosleuth/mongosleuth/server/internal/accumulate"
)

// function compiles one output of $setWindowFields.
func (w *windows) function(spec bsonx.Value) windowFunction {
	operator := bsonx.With(bsonx.Nested(spec), "window", missing)
	name, argument := bsonx.First(operator)
	if spec.Type != bsonx.TypeDocument || bsonx.Len(operator) != 1 || !strings.HasPrefix(name, "$") {
		w.fail(mongo.FailedToParse, "an output must be an object with one window function, and optionally 'window'")
		return nil
	}
	window := bsonx.Get(spec.Data, "window")
	args := arguments{compiler: w.compiler, owner: name}
	if compile, ok := positional[name]; ok {
		if given(window) {
			args.fail(compile.noWindow, "does not accept a 'window' field")
		}
		return compile.function(w, args, argument)
	}
	if name == "$mergeObjects" {
		w.fail(mongo.FailedToParse, unknownFunction, name)
	}
	b := w.bounds(window)
	switch name {
	case "$derivative", "$integral":
		if name == "$derivative" && !given(window) {
			args.fail(mongo.FailedToParse, "requires explicit window bounds")
		}
		return w.calculus(args, argument, b)
	case "$covariancePop", "$covarianceSamp":
		return w.slide(name, b, w.compile(argument).Eval)
	}
	return w.accumulated(name, argument, b)
}

const unknownFunction = "Unrecognized window function, %s"

// positional holds the functions that look at rows by position, with the code for giving them a window.
var positional = map[string]struct {
	function func(w *windows, args arguments, argument bsonx.Value) windowFunction
	noWindow mongo.Code
}{
	"$rank":           {(*windows).rank, 5371601},
	"$denseRank":      {(*windows).rank, 5371601},
	"$documentNumber": {(*windows).rank, 5371601},
	"$shift":          {(*windows).shift, mongo.FailedToParse},
	"$expMovingAvg":   {(*windows).movingAverage, mongo.FailedToParse},
	"$locf":           {(*windows).carryForward, mongo.FailedToParse},
	"$linearFill":     {(*windows).linearFill, mongo.FailedToParse},
}

// accumulated applies one of $group's accumulators to each window.
func (w *windows) accumulated(name string, argument bsonx.Value, b bounds) windowFunction {
	a := w.accumulator(name, argument)
	if a.start == nil {
		w.fail(mongo.FailedToParse, unknownFunction, name)
	}
	if accumulate.Sliding[name] != nil && given(b.low) {
		return w.slide(name, b, a.input)
	}
	return overSpans(b, a.input, func(values []bsonx.Value) func(span) (bsonx.Value, error) {
		var state accumulate.State
		var held span
		var result bsonx.Value
		return func(s span) (_ bsonx.Value, err error) {
			switch {
			case s.start < s.end && name == "$first":
				return bsonx.OrNull(values[s.start]), nil
			case s.start < s.end && name == "$last":
				return bsonx.OrNull(values[s.end-1]), nil
			case state == nil || s.start != held.start:
				state, err = a.start(missing)
				held = span{s.start, s.start}
			case s == held:
				return result, nil
			}
			for ; err == nil && held.end < s.end; held.end++ {
				err = state.Add(values[held.end])
			}
			if err != nil {
				return missing, err
			}
			result = state.Result()
			return result, nil
		}
	})
}

// overSpans is a function of an input over each row's window. start is given
// a partition's inputs, and what it returns is called for each window in turn.
func overSpans(b bounds, input func(bsonx.Doc) (bsonx.Value, error), start func([]bsonx.Value) func(span) (bsonx.Value, error)) windowFunction {
	return func(rows []row) (rowValues, error) {
		spans, err := b.spans(rows)
		if err != nil {
			return nil, err
		}
		values, err := column(rows, input)
		if err != nil {
			return nil, err
		}
		of := start(values)
		return func(i int) (bsonx.Value, error) { return of(spans[i]) }, nil
	}
}

// slide is a function that follows the window by adding and removing values.
func (w *windows) slide(name string, b bounds, input func(bsonx.Doc) (bsonx.Value, error)) windowFunction {
	return overSpans(b, input, func(values []bsonx.Value) func(span) (bsonx.Value, error) {
		return follow(accumulate.Sliding[name](w.env.Collator), values)
	})
}

func follow(slider accumulate.Slider, values []bsonx.Value) func(span) (bsonx.Value, error) {
	var held span
	return func(s span) (bsonx.Value, error) {
		for ; held.end < s.end; held.end++ {
			slider.Add(values[held.end])
		}
		for ; held.start < s.start; held.start++ {
			slider.Remove(values[held.start])
		}
		return slider.Result(), nil
	}
}

func (w *windows) rank(args arguments, argument bsonx.Value) windowFunction {
	if argument.Type != bsonx.TypeDocument || bsonx.Len(argument.Data) > 0 {
		args.fail(5371603, "must be specified with '{}' as the value")
	}
	w.position(args, 5371602)
	name := args.owner
	return func(rows []row) (rowValues, error) {
		var rank int64
		return func(i int) (bsonx.Value, error) {
			switch {
			case name != "$documentNumber" && i > 0 && bytes.Equal(rows[i].key, rows[i-1].key):
			case name == "$denseRank":
				rank++
			default:
				rank = int64(i) + 1
			}
			return bsonx.Integer(rank), nil
		}, nil
	}
}

// options reads the named arguments of a function, whose errors are all FailedToParse.
func (w *windows) options(outer arguments, argument bsonx.Value, required string, optional ...string) arguments {
	args := w.arguments(outer.owner, argument, mongo.FailedToParse, mongo.FailedToParse, append(optional, required)...)
	if args.require(mongo.FailedToParse, required); w.sortBy == nil {
		args.fail(mongo.FailedToParse, "requires a sortBy")
	}
	return args
}

func (w *windows) shift(outer arguments, argument bsonx.Value) windowFunction {
	args := w.options(outer, argument, "output", "by", "default")
	output, fallback := args.expression("output"), args.constant(bsonx.OrNull(args.get("default")), mongo.FailedToParse, "'default'")
	by, whole := bsonx.ExactInt(args.get("by"))
	if !whole || by != int64(int32(by)) {
		args.fail(mongo.FailedToParse, "requires 'by' to be a 32-bit integer")
	}
	return func(rows []row) (rowValues, error) {
		return func(i int) (v bsonx.Value, err error) {
			if other := i + int(by); other >= 0 && other < len(rows) {
				v, err = output.Eval(rows[other].doc())
			}
			if !given(v) {
				v = fallback
			}
			return bsonx.OrNull(v), err
		}, nil
	}
}

func (w *windows) carryForward(_ arguments, argument bsonx.Value) windowFunction {
	input := w.compile(argument)
	return func(rows []row) (rowValues, error) {
		values, err := column(rows, input.Eval)
		last := bsonx.Null
		return func(i int) (bsonx.Value, error) {
			if !bsonx.IsNullish(values[i]) {
				last = values[i]
			}
			return last, nil
		}, err
	}
}
