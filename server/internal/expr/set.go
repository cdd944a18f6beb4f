package expr

import (
	"cmp"
	"slices"

	"github.com/mongosleuth/mongosleuth/internal/bsonx"
	"github.com/mongosleuth/mongosleuth/internal/mongo"
	"github.com/mongosleuth/mongosleuth/server/internal/accumulate"
)

func setOf(array bsonx.Doc, collator bsonx.Collator) *accumulate.Set {
	return accumulate.NewSet(collator, bsonx.Values(array)...)
}

func setUnion(env *Env, f frame, operands []*node) (value, error) {
	var all []value
	complete, err := eachArray(f, operands, "$setUnion", 17043, func(array bsonx.Doc) {
		all = append(all, bsonx.Values(array)...)
	})
	if !complete {
		return bsonx.Null, err
	}
	return bsonx.Array(bsonx.Distinct(all, env.Collator)...), nil
}

func setIntersection(env *Env, f frame, operands []*node) (value, error) {
	var common []value
	complete, err := eachArray(f, operands, "$setIntersection", 17047, func(array bsonx.Doc) {
		if common == nil {
			common = bsonx.Values(array)
			return
		}
		other := setOf(array, env.Collator)
		if common = bsonx.Distinct(common, env.Collator); other.Len() < len(common) { // Of equal values, the smaller set's is kept.
			common, other = bsonx.Values(array), accumulate.NewSet(env.Collator, common...)
		}
		common = slices.DeleteFunc(common, func(v value) bool { return !other.Has(v) })
	})
	if !complete {
		return bsonx.Null, err
	}
	return bsonx.Array(bsonx.Distinct(common, env.Collator)...), nil
}

// bothArrays checks the two arguments. The codes are for each not being an array.
func (c call) bothArrays(first, second mongo.Code) error {
	return cmp.Or(needArray(first, c.name, c.args[0]), needArray(second, c.name, c.args[1]))
}

func setDifference(c call) (value, error) {
	if err := c.bothArrays(17048, 17049); err != nil {
		return missing, err
	}
	var out bsonx.Builder
	seen := setOf(c.args[1].Data, c.Collator)
	for _, v := range bsonx.Fields(c.args[0].Data) {
		if seen.Add(v) {
			out.Push(v)
		}
	}
	return out.Array(), nil
}

func isSubset(part, whole bsonx.Doc, collator bsonx.Collator) bool {
	set := setOf(whole, collator)
	return !slices.ContainsFunc(bsonx.Values(part), func(v value) bool { return !set.Has(v) })
}

// needArray checks an argument of a set operator.
func needArray(code mongo.Code, name string, v value) error {
	if v.Type != bsonx.TypeArray {
		return wrongType(code, name, "arrays", v)
	}
	return nil
}

func parseSetIsSubset(p *parser, name string, spec value) *node {
	return p.apply(name, p.exactly(2, name, spec), func(c call) (value, error) {
		firstCode := mongo.Code(17046)
		if c.nodes[1].constant && !c.nodes[0].constant {
			firstCode = 17310
		}
		if err := c.bothArrays(firstCode, 17042); err != nil {
			return missing, err
		}
		return bsonx.Bool(isSubset(c.args[0].Data, c.args[1].Data, c.Collator)), nil
	}).checkEarly(1, func(v value) error { return needArray(17311, name, v) })
}

func parseSetEquals(p *parser, name string, spec value) *node {
	operands := p.operands(spec)
	if len(operands) < 2 {
		return p.fail(17045, "%s needs at least two arguments had: %d", name, len(operands))
	}
	return p.lazily(name, operands, setEquals).neverConstant().afterFold(func() error {
		for _, operand := range operands {
			if operand.constant && operand.value.Type != bsonx.TypeArray {
				return wrongType(5887502, name, "arrays", operand.value)
			}
		}
		return nil
	})
}

// setEquals compares each operand with the first constant one, or else with the first.
func setEquals(c call) (value, error) {
	model := max(0, slices.IndexFunc(c.nodes, func(n *node) bool { return n.constant }))
	c.load(model)
	for i := range c.args {
		if i == model {
			continue
		}
		if c.args[model].Type != bsonx.TypeArray || c.load(i) || c.args[i].Type != bsonx.TypeArray {
			return c.fail(17044, "requires arrays")
		}
		if a, b := c.args[model].Data, c.args[i].Data; !isSubset(a, b, c.Collator) || !isSubset(b, a, c.Collator) {
			return no, nil
		}
	}
	return yes, nil
}

// quantifier is $anyElementTrue, for which a true element is decisive, or $allElementsTrue.
func quantifier(decisive bool, notArray mongo.Code) function {
	return taking(bsonx.TypeArray, notArray, func(array value) value {
		for _, v := range bsonx.Fields(array.Data) {
			if bsonx.Truthy(v) == decisive {
				return bsonx.Bool(decisive)
			}
		}
		return bsonx.Bool(!decisive)
	})
}
