package expr

import (
	"github.com/mongosleuth/mongosleuth/internal/bsonx"
	"github.com/mongosleuth/mongosleuth/internal/mongo"
	"github.com/mongosleuth/mongosleuth/server/internal/accumulate"
	"github.com/mongosleuth/mongosleuth/server/internal/errs"
)

func reduce(state accumulate.State, values []value) (value, error) {
	for _, v := range values {
		if err := state.Add(v); err != nil {
			return missing, err
		}
	}
	return state.Result(), nil
}

// reduction is an accumulator applied to several operands, or to the elements of a single one.
func reduction(rules algebra) operator {
	return func(p *parser, name string, spec value) *node {
		start := accumulate.Plain[name]
		body := func(env *Env, f frame, operands []*node) (value, error) {
			values, err := evalAll(f, operands)
			if err != nil {
				return missing, err
			}
			if len(values) == 1 {
				values = bsonx.OneOrMany(values[0])
			}
			return reduce(start(env.Collator), values)
		}
		if spec.Type == bsonx.TypeArray && bsonx.Len(spec.Data) > 1 {
			return chain(rules, body)(p, name, spec)
		}
		return chain(opaque, body)(p, "", spec) // Unnamed, it is not merged into an outer one.
	}
}

func severalSignature(name string) signature {
	s := signature{5787900, 5787901, []param{{"n", 5787906}, {"input", 5787907}}}
	if name == "$firstN" || name == "$lastN" {
		s.notDocument = 5787801
	}
	return s
}

// SeveralArguments takes apart the argument of $firstN, $lastN, $minN or $maxN.
func SeveralArguments(name string, spec bsonx.Value) (n, input bsonx.Value, err error) {
	var p parser
	fields := p.fields(severalSignature(name), name, spec)
	return fields[0], fields[1], p.err
}

func parseSeveral(p *parser, name string, spec value) *node {
	return p.lazily(name, p.arguments(severalSignature(name), name, spec), func(c call) (value, error) {
		c.load(0)
		n, err := accumulate.Count(c.args[0])
		switch {
		case err != nil:
			return missing, err
		case c.load(1) || c.args[1].Type != bsonx.TypeArray:
			return c.wrongType(5788200, "an array as its input", c.args[1])
		}
		return reduce(accumulate.Several[name](n, c.Collator), bsonx.Values(c.args[1].Data))
	}).unfolded()
}

// PercentileArguments takes apart the argument of $percentile, or of $median, which has no ranks.
func PercentileArguments(name string, spec bsonx.Value, env *Env) (input bsonx.Value, ranks []float64, err error) {
	s := signature{7436201, mongo.IDLUnknownField, []param{{"input", mongo.IDLFailedToParse}, {"method", mongo.IDLFailedToParse}}}
	if name == "$percentile" {
		s.notDocument, s.params = 7436200, append(s.params, param{"p", mongo.IDLFailedToParse})
	}
	var p parser
	fields := p.fields(s, name, spec)
	switch {
	case p.err != nil:
		err = p.err
	case fields[1].Type != bsonx.TypeString:
		err = wrongType(mongo.TypeMismatch, name, "a string for 'method'", fields[1])
	case bsonx.Text(fields[1]) != "approximate":
		err = errs.New(mongo.BadValue, "Currently only 'approximate' can be used as percentile 'method'.")
	case name == "$percentile":
		ranks, err = percentileRanks(fields[2], env)
	}
	return fields[0], ranks, err
}

func percentileRanks(spec value, env *Env) ([]float64, error) {
	const want = "$percentile requires 'p' to be a constant array of numbers from 0 to 1"
	compiled, err := Compile(spec, env)
	if err != nil {
		return nil, err
	}
	list, known := compiled.Constant()
	if !known {
		return nil, errs.New(7750300, want)
	}
	if list.Type != bsonx.TypeArray || bsonx.Len(list.Data) == 0 {
		return nil, errs.New(7750301, want)
	}
	var ranks []float64
	for _, v := range bsonx.Fields(list.Data) {
		rank, ok := bsonx.Float(v)
		if !ok {
			return nil, errs.New(7750302, want)
		}
		if bsonx.IsNaN(v) || rank < 0 || rank > 1 {
			return nil, errs.New(7750303, want)
		}
		ranks = append(ranks, rank)
	}
	return ranks, nil
}

func parsePercentile(p *parser, name string, spec value) *node {
	input, ranks, err := PercentileArguments(name, spec, p.env)
	if err != nil {
		return p.check(err)
	}
	return p.apply(name, []*node{p.operand(input)}, func(c call) (value, error) {
		return reduce(accumulate.Percentiles(ranks), bsonx.OneOrMany(c.args[0]))
	})
}
