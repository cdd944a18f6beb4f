// Package expr compiles and evaluates aggregation expressions and accumulators
// on raw BSON, with MongoDB 8.0's results and error codes.
//
// An expression is parsed into a tree of nodes, each with a closure that
// evaluates it. Constant subtrees are then folded where MongoDB folds them,
// because that decides which errors a pipeline raises without any document.
// The table in operators.go lists every operator.
package expr

import (
	"cmp"

	"github.com/mongosleuth/mongosleuth/internal/bsonx"
	"github.com/mongosleuth/mongosleuth/internal/mongo"
	"github.com/mongosleuth/mongosleuth/server/internal/errs"
)

type value = bsonx.Value

// missing is the result of reading a field that is not there.
var missing value

// Expr is a compiled expression. It is safe for concurrent use.
type Expr struct {
	root      *node
	slots     int
	readsRoot bool
	limit     Limit
}

// Compile parses an expression and folds its constants.
func Compile(spec bsonx.Value, env *Env) (*Expr, error) {
	p := &parser{env: env, folded: env.folding()}
	before := p.folded.bytes
	root := p.operand(spec)
	if err := cmp.Or(p.err, p.folded.check()); err != nil {
		return nil, err
	}
	if !env.unfolded {
		if err := env.foldingFailed(root.fold()); err != nil {
			return nil, err
		}
	}
	env.keep(p.folded.bytes - before)
	return &Expr{root: root, slots: p.slots, readsRoot: p.readsRoot, limit: env.Limit}, nil
}

// Eval evaluates the expression on a document. The result may be missing, and
// may share the document's memory.
func (e *Expr) Eval(root bsonx.Doc) (bsonx.Value, error) {
	f := frame{root: root, limit: e.limit}
	if e.slots > 0 {
		f.locals = make([]value, e.slots)
	}
	return e.root.eval(f)
}

// Constant returns the expression's value, if it is known without a document.
func (e *Expr) Constant() (bsonx.Value, bool) { return e.root.value, e.root.constant }

// Equality says that a field equals a value that does not depend on the document.
type Equality struct {
	Path string
	// Value is the constant, and missing when Variable is set instead.
	Value bsonx.Value
	// Variable is a declared variable that had no value at compile time.
	Variable *Variable
}

// Equalities returns the terms of the form {$eq: ["$path", x]} that must all
// hold for the expression to be true.
func (e *Expr) Equalities() []Equality { return e.root.equalities(nil) }

func (n *node) equalities(found []Equality) []Equality {
	switch n.operator {
	case "$and":
		for _, term := range n.operands {
			found = term.equalities(found)
		}
	case "$eq":
		for i, field := range n.operands {
			if other := n.operands[1-i]; field.path != "" && (other.constant || other.variable != nil) {
				found = append(found, Equality{field.path, other.value, other.variable})
			}
		}
	}
	return found
}

// frame is the state of one evaluation.
type frame struct {
	root bsonx.Doc
	// locals holds the variables of $let, $map and the like.
	locals []value
	// held is the bytes that the operators around the current one are keeping.
	held  int
	limit Limit
}

// hold counts bytes that stay in memory while further operands are evaluated in this frame.
func (f *frame) hold(size int) error {
	f.held += size
	return f.limit.checkHeld(f.held)
}

type evaluator func(frame) (value, error)

// node is one operator or leaf. Folding changes nodes in place, so evaluators
// must go through their operands' nodes each time.
type node struct {
	eval     evaluator
	operator string
	// operands has nil for an optional argument that was left out.
	operands []*node

	constant bool
	value    value
	// computed is set on a constant that folding made.
	computed bool
	// path is set on a reference to a field of the document.
	path string
	// variable is set on a reference to the whole of a variable that has no value yet.
	variable *Variable

	// varies keeps a node from being folded when its operands are all constant.
	varies bool
	folded *folding
	// customFold, if set, replaces the usual folding.
	customFold func() error
}

// folding counts the constants that folding has made for a command.
type folding struct {
	bytes int
	limit Limit
}

func (f *folding) check() error { return f.limit.checkHeld(f.bytes) }

func constant(v value) *node {
	return &node{constant: true, value: v, eval: func(frame) (value, error) { return v, nil }}
}

// fold replaces constant subtrees by their values.
func (n *node) fold() error {
	if n.customFold != nil {
		return n.customFold()
	}
	return n.foldUsually()
}

func (n *node) foldUsually() error {
	known := !n.varies && !n.constant
	for _, operand := range n.operands {
		if operand == nil {
			continue
		}
		if err := operand.fold(); err != nil {
			return err
		}
		known = known && operand.constant
	}
	if !known {
		return nil
	}
	v, err := n.eval(frame{limit: n.folded.limit})
	if err == nil {
		err = n.countConstant(v, n.operands)
	}
	if err == nil {
		*n = *constant(v)
		n.computed = true
	}
	return err
}

// countConstant counts a value that takes the place of some operands.
func (n *node) countConstant(v value, operands []*node) error {
	n.folded.bytes += len(v.Data)
	for _, operand := range operands {
		if operand != nil && operand.computed {
			n.folded.bytes -= len(operand.value.Data)
		}
	}
	return n.folded.check()
}

// evalAll evaluates nodes in order. A nil node gives missing.
func evalAll(f frame, nodes []*node) ([]value, error) {
	values, size := make([]value, len(nodes)), 0
	for i, n := range nodes {
		if n == nil {
			continue
		}
		v, err := n.eval(f)
		if err != nil {
			return nil, err
		}
		values[i], size = v, size+len(v.Data)
		if err := cmp.Or(f.limit.CheckSize(size), f.hold(len(v.Data))); err != nil {
			return nil, err
		}
	}
	return values, nil
}

// CheckDepth refuses a computed document or array that nests deeper than BSON may.
func CheckDepth(doc bsonx.Doc) error {
	const leastPerLevel = 7
	if len(doc) > bsonx.MaxDepth*leastPerLevel && bsonx.Validate(doc) != nil {
		return errs.New(mongo.Overflow, "a computed value exceeds the limit of %d levels of nesting", bsonx.MaxDepth)
	}
	return nil
}
