package expr

import (
	"slices"

	"github.com/mongosleuth/mongosleuth/internal/bsonx"
	"github.com/mongosleuth/mongosleuth/server/internal/errs"
)

var yes, no = bsonx.Bool(true), bsonx.Bool(false)

// comparison is an operator with one result for each way that two values can compare.
func comparison(less, equal, greater value) operator {
	results := [...]value{less, equal, greater}
	return func(p *parser, name string, spec value) *node {
		operands, collator := p.exactly(2, name, spec), p.env.Collator
		return &node{operator: name, operands: operands, eval: func(f frame) (value, error) {
			a, err := operands[0].eval(f)
			if err == nil {
				err = f.hold(len(a.Data))
			}
			if err != nil {
				return missing, err
			}
			b, err := operands[1].eval(f)
			return results[bsonx.Compare(a, b, collator)+1], err
		}}
	}
}

// connective is $or, for which a true operand is decisive, or $and.
func connective(decisive bool) operator {
	parse := chain(commutative, func(_ *Env, f frame, operands []*node) (value, error) {
		for _, operand := range operands {
			if v, err := operand.eval(f); err != nil || bsonx.Truthy(v) == decisive {
				return bsonx.Bool(decisive), err
			}
		}
		return bsonx.Bool(!decisive), nil
	})
	return func(p *parser, name string, spec value) *node {
		n := parse(p, name, spec)
		return n.afterFold(func() error {
			if last := n.operands[len(n.operands)-1]; last.constant && bsonx.Truthy(last.value) == decisive {
				*n = *constant(bsonx.Bool(decisive))
			}
			return nil
		})
	}
}

func not(c call) (value, error) { return bsonx.Bool(!bsonx.Truthy(c.args[0])), nil }

var condSignature = signature{0, 17083, []param{{"if", 17080}, {"then", 17081}, {"else", 17082}}}

func parseCond(p *parser, name string, spec value) *node {
	var operands []*node
	if spec.Type == bsonx.TypeDocument {
		operands = p.arguments(condSignature, name, spec)
	} else {
		operands = p.exactly(3, name, spec)
	}
	return &node{operands: operands, eval: func(f frame) (value, error) {
		condition, err := operands[0].eval(f)
		switch {
		case err != nil:
			return missing, err
		case bsonx.Truthy(condition):
			return operands[1].eval(f)
		}
		return operands[2].eval(f)
	}}
}

func parseIfNull(p *parser, name string, spec value) *node {
	operands := p.operands(spec)
	if len(operands) < 2 {
		return p.fail(1257300, "%s needs at least two arguments, had: %d", name, len(operands))
	}
	n := &node{operands: operands, eval: func(f frame) (v value, err error) {
		for _, operand := range operands {
			if v, err = operand.eval(f); err != nil || !bsonx.IsNullish(v) {
				break
			}
		}
		return v, err
	}}
	return n.afterFold(func() error {
		first := slices.IndexFunc(operands, func(o *node) bool { return !o.constant || !bsonx.IsNullish(o.value) })
		if operands[first].constant {
			*n = *operands[first]
		}
		return nil
	})
}

var (
	switchSignature = signature{40060, 40067, []param{{"branches", optional}, {"default", optional}}}
	branchSignature = signature{40062, 40063, []param{{"case", 40064}, {"then", 40065}}}
)

// choice is a $switch. Each branch is a condition and a result.
type choice struct {
	branches  [][]*node
	otherwise *node
}

func parseSwitch(p *parser, name string, spec value) *node {
	fields := p.fields(switchSignature, name, spec)
	if fields[0].Type != bsonx.TypeArray && fields[0].Type != bsonx.TypeMissing {
		return p.check(wrongType(40061, name, "an array for 'branches'", fields[0]))
	}
	c := &choice{}
	for _, branch := range bsonx.Fields(fields[0].Data) {
		c.branches = append(c.branches, p.arguments(branchSignature, name, branch))
	}
	c.otherwise = p.maybe(fields[1])
	if len(c.branches) == 0 {
		return p.fail(40068, "$switch requires at least one branch")
	}
	n := &node{eval: c.eval}
	n.customFold = func() error {
		err := c.fold()
		if err == nil && len(c.branches) == 0 {
			*n = *c.otherwise
		}
		return err
	}
	return n
}

func (c *choice) eval(f frame) (value, error) {
	for _, branch := range c.branches {
		condition, err := branch[0].eval(f)
		if err != nil {
			return missing, err
		}
		if bsonx.Truthy(condition) {
			return branch[1].eval(f)
		}
	}
	if c.otherwise == nil {
		return missing, errs.New(40066, "$switch could not find a matching branch for an input, and no default was specified.")
	}
	return c.otherwise.eval(f)
}

// fold drops the branches that can never be taken, without folding their results.
func (c *choice) fold() error {
	var open [][]*node
	for _, branch := range c.branches {
		if err := branch[0].fold(); err != nil {
			return err
		}
		if !branch[0].constant {
			if err := branch[1].fold(); err != nil {
				return err
			}
			open = append(open, branch)
		} else if bsonx.Truthy(branch[0].value) {
			if c.otherwise != nil {
				if err := c.otherwise.fold(); err != nil {
					return err
				}
			}
			c.otherwise = branch[1]
			break
		}
	}
	c.branches = open
	switch {
	case c.otherwise != nil:
		return c.otherwise.fold()
	case len(open) == 0:
		return errs.New(40069, "Cannot execute a switch statement where all the cases evaluate to false without a default")
	}
	return nil
}

// parseExpr reads $expr inside an expression, where it changes nothing.
func parseExpr(p *parser, _ string, spec value) *node { return p.operand(spec) }

func parseRand(p *parser, name string, spec value) *node {
	switch arguments := bsonx.Nested(spec); {
	case arguments == nil:
		return p.check(wrongType(10065, name, "an object", spec))
	case bsonx.Len(arguments) > 0:
		return p.fail(3040501, "$rand does not currently accept arguments")
	}
	env := p.env
	return &node{varies: true, eval: func(frame) (value, error) { return bsonx.Double(env.Rand()), nil }}
}
