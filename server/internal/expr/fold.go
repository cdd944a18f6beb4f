package expr

import "github.com/mongosleuth/mongosleuth/internal/bsonx"

// algebra says how far the constants among an operator's operands may be combined ahead of time.
type algebra int

const (
	// opaque operators fold only when every operand is constant.
	opaque algebra = iota
	// leftOnly operators combine their leading constants.
	leftOnly
	// associative operators combine neighbouring constants.
	associative
	// commutative operators combine all their constants, and put the result last.
	commutative
)

// chained is the body of an operator with any number of operands, which it evaluates as it needs them.
type chained func(env *Env, f frame, operands []*node) (value, error)

// chain is an operator with any number of operands. Regrouping them as
// MongoDB does shows in which operand's null or error is met first.
func chain(rules algebra, body chained) operator {
	return func(p *parser, name string, spec value) *node {
		env := p.env
		n := &node{operator: name, operands: p.operands(spec)}
		n.eval = func(f frame) (value, error) { return body(env, f, n.operands) }
		n.customFold = func() error {
			if err := n.foldUsually(); err != nil || n.constant || rules == opaque {
				return err
			}
			return n.regroup(rules, func(constants []*node) (value, error) { return body(env, frame{limit: env.Limit}, constants) })
		}
		return n
	}
}

func (n *node) regroup(rules algebra, combine func([]*node) (value, error)) error {
	var done, constants []*node
	flush := func() error {
		if len(constants) > 1 {
			v, err := combine(constants)
			if err == nil {
				err = n.countConstant(v, constants)
			}
			if err != nil {
				return err
			}
			constants = []*node{constant(v)}
		}
		done, constants = append(done, constants...), nil
		return nil
	}
	operands := n.operands
	if rules != leftOnly {
		operands = n.flattened()
	}
	for i, operand := range operands {
		if operand.constant {
			constants = append(constants, operand)
			continue
		}
		if rules != commutative {
			if err := flush(); err != nil {
				return err
			}
		}
		if rules == leftOnly {
			done = append(done, operands[i:]...)
			break
		}
		done = append(done, operand)
	}
	err := flush()
	if err == nil {
		n.operands = done
	}
	return err
}

// flattened returns the operands, with those of the same operator replaced by their own.
func (n *node) flattened() []*node {
	var operands []*node
	for _, operand := range n.operands {
		if operand.operator == n.operator {
			operands = append(operands, operand.operands...)
		} else {
			operands = append(operands, operand)
		}
	}
	return operands
}

// afterFold adds a step to the folding of n, which is skipped if n has become a constant.
func (n *node) afterFold(step func() error) *node {
	before := n.customFold
	if before == nil {
		before = n.foldUsually
	}
	n.customFold = func() error {
		if err := before(); err != nil || n.constant {
			return err
		}
		return step()
	}
	return n
}

// neverConstant has folding stop at the operands of n.
func (n *node) neverConstant() *node {
	n.varies = true
	return n
}

// unfolded has folding leave n and its operands alone.
func (n *node) unfolded() *node {
	n.customFold = func() error { return nil }
	return n
}

// checkEarly has check look at operand i during folding, if that is a
// constant, so that a bad one is an error even where there is no document.
func (n *node) checkEarly(i int, check func(value) error) *node {
	return n.afterFold(func() error {
		if i >= len(n.operands) || n.operands[i] == nil || !n.operands[i].constant {
			return nil
		}
		return check(n.operands[i].value)
	})
}

// optionEarly is checkEarly for an operand that, if it is the constant null, makes n that constant.
func (n *node) optionEarly(i int, check func(value) error) *node {
	return n.checkEarly(i, func(v value) error {
		if bsonx.IsNullish(v) {
			*n = *constant(bsonx.Null)
			return nil
		}
		return check(v)
	})
}
