// Package query compiles MongoDB's filters and matches raw documents against them.
package query

import (
	"slices"

	"github.com/mongosleuth/mongosleuth/internal/bsonx"
	"github.com/mongosleuth/mongosleuth/server/internal/expr"
	"github.com/mongosleuth/mongosleuth/server/internal/geo"
)

// Op is the kind of a [Node].
type Op uint8

// The kinds of node, in the order in which MongoDB tries the clauses of a
// filter. That order decides which array element a positional $ stands for.
const (
	And Op = iota
	Or
	ElemMatchObject
	ElemMatchValue
	Size
	Eq
	Lte
	Lt
	Gt
	Gte
	Regex
	Mod
	Exists
	In
	Bits
	// Nor also stands for $not, $ne, $nin and {$exists: false}, with one child.
	Nor
	Type
	// Geo is a $geoWithin or a $geoIntersects.
	Geo
	Schema
	// Expr has as Children the equalities that it implies, which an index may serve.
	Expr
	Text
	Near
)

// Node is one test of a filter. An And with no children is always true, and
// an Or with none always false.
type Node struct {
	Op Op
	// Path is the dotted path that is tested. Below ElemMatchValue it is empty.
	Path string
	// Value is the operand of a comparison, a Regex, a Type or a Size, and all the operators of a Geo or a Near.
	Value bsonx.Value
	// Values are the operands of an In, sorted and distinct. Its regular expressions are Children.
	Values   []bsonx.Value
	Children []Node
	Geo      *geo.Predicate
	// test is set for Regex, Mod, Bits, Type, Size, Expr, Schema and Text.
	test test
}

type test func(bsonx.Value) (bool, error)

// Filter is a compiled filter. It shares the memory of the document that it
// was compiled from. A nil Filter matches every document.
type Filter struct {
	clauses  []Node
	collator bsonx.Collator
	// text is nil without a $text.
	text *textClause
	// near is set if there is a $near.
	near bool
	// first spares the commonest filter a second allocation.
	first [1]Node
}

// Compile reads a filter that is tested on documents from anywhere, so it may not hold $text or $near.
func Compile(filter bsonx.Doc, env *expr.Env) (*Filter, error) {
	return parser{env: env}.compile(filter)
}

// CompileSearch reads the filter of a search in a collection.
func CompileSearch(filter bsonx.Doc, env *expr.Env) (*Filter, error) {
	return CompileSearchIn(new(Filter), filter, env)
}

// CompileSearchIn is [CompileSearch] into a zero Filter that the caller provides.
func CompileSearchIn(f *Filter, filter bsonx.Doc, env *expr.Env) (*Filter, error) {
	return parser{env: env, search: f}.compile(filter)
}

// CompilePlain reads a filter that may not hold $expr, $jsonSchema, $text or
// $where, such as an array filter or the filter of a partial index.
func CompilePlain(filter bsonx.Doc, env *expr.Env) (*Filter, error) {
	return parser{env: env, plain: true}.compile(filter)
}

// Clauses returns the tests that a document must all pass.
func (f *Filter) Clauses() []Node {
	if f == nil {
		return nil
	}
	return f.clauses
}

// HasExpr reports whether the filter holds $expr at any depth.
func (f *Filter) HasExpr() bool { return hasExpr(f.Clauses()) }

func hasExpr(nodes []Node) bool {
	return slices.ContainsFunc(nodes, func(n Node) bool { return n.Op == Expr || hasExpr(n.Children) })
}

// Match reports whether a document passes the filter.
func (f *Filter) Match(doc bsonx.Doc) (bool, error) {
	matched, _, err := f.MatchPosition(doc)
	return matched, err
}

// MatchPosition also returns the position of the array element that made the
// document match, for the positional operator, or -1 if there is none.
func (f *Filter) MatchPosition(doc bsonx.Doc) (matched bool, position int, err error) {
	if f == nil {
		return true, -1, nil
	}
	m := matcher{collator: f.collator, position: -1}
	matched = m.all(f.clauses, doc)
	return matched && m.err == nil, m.position, m.err
}

// IDEquality returns the value in a filter that is exactly {_id: value}, which
// one lookup answers in full.
func IDEquality(filter bsonx.Doc) (bsonx.Value, bool) {
	name, v := bsonx.First(filter)
	if name != "_id" || len(filter) != len(bsonx.Empty)+len("\x00_id\x00")+len(v.Data) {
		return bsonx.Value{}, false
	}
	switch v.Type {
	case bsonx.TypeArray, bsonx.TypeRegex, bsonx.TypeUndefined:
		return bsonx.Value{}, false
	}
	return v, !isOperators(v)
}
