package aggregate

import (
	"bytes"
	"cmp"
	"strings"

	"github.com/mongosleuth/mongosleuth/internal/bsonx"
	"github.com/mongosleuth/mongosleuth/internal/mongo"
	"github.com/mongosleuth/mongosleuth/server/internal/accumulate"
	"github.com/mongosleuth/mongosleuth/server/internal/errs"
	"github.com/mongosleuth/mongosleuth/server/internal/expr"
)

// function compiles one output of $setWindowFields.
func (w *windows) function(spec bsonx.Value) (windowFunction, error) {
	operator := bsonx.With(bsonx.Nested(spec), "window", missing)
	name, argument := bsonx.First(operator)
	if spec.Type != bsonx.TypeDocument || bsonx.Len(operator) != 1 || !strings.HasPrefix(name, "$") {
		return nil, errs.New(mongo.FailedToParse, "an output must be an object with one window function, and optionally 'window'")
	}
	window := bsonx.Get(spec.Data, "window")
	args := &arguments{stage: name, env: w.env}
	if compile, ok := positional[name]; ok {
		if given(window) {
			args.fail(compile.noWindow, "does not accept a 'window' field")
		}
		return compile.function(w, args, argument), args.err
	}
	if name == "$mergeObjects" {
		return nil, unknownFunction(name)
	}
	b, err := w.bounds(window)
	if err != nil {
		return nil, err
	}
	switch name {
	case "$derivative", "$integral":
		if name == "$derivative" && !given(window) {
			args.fail(mongo.FailedToParse, "requires explicit window bounds")
		}
		return w.calculus(args, argument, b), args.err
	case "$covariancePop", "$covarianceSamp":
		pair, err := expr.Compile(argument, w.env)
		return slide(b, pair.Eval, func() accumulate.Slider { return accumulate.Covariance(name == "$covarianceSamp") }), err
	}
	return w.accumulated(name, argument, b)
}

func unknownFunction(name string) error {
	return errs.New(mongo.FailedToParse, "Unrecognized window function, %s", name)
}

// positional holds the functions that look at rows by position, with the code for giving them a window.
var positional = map[string]struct {
	function func(w *windows, args *arguments, argument bsonx.Value) windowFunction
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
func (w *windows) accumulated(name string, argument bsonx.Value, b bounds) (windowFunction, error) {
	a, err := w.accumulator(name, argument)
	if errs.CodeOf(err) == unknownAccumulator {
		return nil, unknownFunction(name)
	}
	if start := accumulate.Sliding[name]; start != nil && given(b.low) {
		return slide(b, a.input, func() accumulate.Slider { return start(w.env.Collator) }), err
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
	}), err
}

// overSpans is a function of an input over each row's window. start is given
// a partition's inputs, and what it returns is called for each window in turn.
func overSpans(b bounds, input func(bsonx.Doc) (bsonx.Value, error), start func([]bsonx.Value) func(span) (bsonx.Value, error)) windowFunction {
	return func(rows []row, emit func(bsonx.Value) error) error {
		spans, err := b.spans(rows)
		if err != nil {
			return err
		}
		values, err := column(rows, input)
		if err != nil {
			return err
		}
		of := start(values)
		for _, s := range spans {
			v, err := of(s)
			if err := cmp.Or(err, emit(v)); err != nil {
				return err
			}
		}
		return nil
	}
}

// slide is a function that follows the window by adding and removing values.
func slide(b bounds, input func(bsonx.Doc) (bsonx.Value, error), start func() accumulate.Slider) windowFunction {
	return overSpans(b, input, func(values []bsonx.Value) func(span) (bsonx.Value, error) {
		return follow(start(), values)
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

func (w *windows) rank(args *arguments, argument bsonx.Value) windowFunction {
	if argument.Type != bsonx.TypeDocument || bsonx.Len(argument.Data) > 0 {
		args.fail(5371603, "must be specified with '{}' as the value")
	}
	w.position(args, 5371602)
	name := args.stage
	return func(rows []row, emit func(bsonx.Value) error) (err error) {
		var rank int64
		for i := 0; err == nil && i < len(rows); i++ {
			switch {
			case name != "$documentNumber" && i > 0 && bytes.Equal(rows[i].key, rows[i-1].key):
			case name == "$denseRank":
				rank++
			default:
				rank = int64(i) + 1
			}
			err = emit(bsonx.Integer(rank))
		}
		return err
	}
}

// options reads the named arguments of a function, whose errors are all FailedToParse.
func (w *windows) options(outer *arguments, argument bsonx.Value, required string, optional ...string) *arguments {
	args := w.arguments(outer.stage, argument, mongo.FailedToParse, mongo.FailedToParse, append(optional, required)...)
	if args.require(mongo.FailedToParse, required); w.sortBy == nil {
		args.fail(mongo.FailedToParse, "requires a sortBy")
	}
	return args
}

func (w *windows) shift(outer *arguments, argument bsonx.Value) windowFunction {
	args := w.options(outer, argument, "output", "by", "default")
	output, fallback := args.expression("output"), args.constant(bsonx.OrNull(args.get("default")), mongo.FailedToParse, "'default'")
	by, whole := bsonx.ExactInt(args.get("by"))
	if !whole || by != int64(int32(by)) {
		args.fail(mongo.FailedToParse, "requires 'by' to be a 32-bit integer")
	}
	outer.check(args.err)
	return func(rows []row, emit func(bsonx.Value) error) (err error) {
		for i := 0; err == nil && i < len(rows); i++ {
			var v bsonx.Value
			if other := i + int(by); other >= 0 && other < len(rows) {
				v, err = output.Eval(rows[other].doc)
			}
			if !given(v) {
				v = fallback
			}
			err = cmp.Or(err, emit(bsonx.OrNull(v)))
		}
		return err
	}
}

// running is a function of an input so far. start returns what takes each value of a partition in turn.
func running(input *expr.Expr, start func() func(bsonx.Value) bsonx.Value) windowFunction {
	return func(rows []row, emit func(bsonx.Value) error) error {
		next := start()
		values, err := column(rows, input.Eval)
		for i := 0; err == nil && i < len(rows); i++ {
			err = emit(next(values[i]))
		}
		return err
	}
}

func (w *windows) carryForward(args *arguments, argument bsonx.Value) windowFunction {
	return running(args.compile(argument), func() func(bsonx.Value) bsonx.Value {
		last := bsonx.Null
		return func(v bsonx.Value) bsonx.Value {
			if !bsonx.IsNullish(v) {
				last = v
			}
			return last
		}
	})
}
