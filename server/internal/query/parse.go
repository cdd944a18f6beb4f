package query

import (
	"cmp"
	"slices"
	"strings"

	"github.com/mongosleuth/mongosleuth/internal/bsonx"
	"github.com/mongosleuth/mongosleuth/internal/mongo"
	"github.com/mongosleuth/mongosleuth/server/internal/errs"
	"github.com/mongosleuth/mongosleuth/server/internal/expr"
)

// parser reads filters. Its methods append to a list of nodes that must all
// pass, so nested conjunctions come out flat.
type parser struct {
	env *expr.Env
	// plain bans the operators that look at a whole document.
	plain bool
	// nested is set inside $elemMatch.
	nested bool
	// negated is set inside $nor.
	negated bool
	// search is the filter being read, if it may have clauses that need an index.
	search *Filter
}

func badValue(format string, args ...any) error { return errs.New(mongo.BadValue, format, args...) }

func (p parser) compile(filter bsonx.Doc) (*Filter, error) {
	f := p.search
	if f == nil {
		f = new(Filter)
	}
	f.collator = p.env.Collator
	clauses, err := p.clauses(f.first[:0], filter)
	if err != nil {
		return nil, err
	}
	if f.clauses = sorted(clauses); slices.ContainsFunc(clauses, isFalse) {
		f.clauses = []Node{{Op: Or}}
	}
	return f, nil
}

func isTrue(n Node) bool  { return n.Op == And && len(n.Children) == 0 }
func isFalse(n Node) bool { return n.Op == Or && len(n.Children) == 0 }

func sorted(nodes []Node) []Node {
	if len(nodes) > 1 {
		slices.SortStableFunc(nodes, func(a, b Node) int {
			return cmp.Or(cmp.Compare(a.Op, b.Op), strings.Compare(a.Path, b.Path))
		})
	}
	return nodes
}

// conjunction makes one node of several that must all pass.
func conjunction(nodes []Node) Node {
	switch {
	case len(nodes) == 1:
		return nodes[0]
	case slices.ContainsFunc(nodes, isFalse):
		return Node{Op: Or}
	}
	return Node{Op: And, Children: sorted(nodes)}
}

func negation(n Node) Node { return Node{Op: Nor, Children: []Node{n}} }

func (p parser) clauses(dst []Node, filter []byte) ([]Node, error) {
	for name, v := range bsonx.Fields(filter) {
		var err error
		switch {
		case strings.HasPrefix(name, "$") && !isDBRefField(name):
			dst, err = p.topLevel(dst, name, v)
		case isOperators(v):
			dst, err = p.operators(dst, name, v.Data)
		default:
			dst, err = literal(dst, name, v)
		}
		if err != nil {
			return nil, err
		}
	}
	return dst, nil
}

// literal reads a value that stands for itself or, if a regular expression, for what it matches.
func literal(dst []Node, path string, v bsonx.Value) ([]Node, error) {
	if v.Type == bsonx.TypeRegex {
		n, err := regexNode(path, v)
		return append(dst, n), err
	}
	n, err := comparison(Eq, path, v)
	return append(dst, n), err
}

func isDBRefField(name string) bool { return name == "$ref" || name == "$id" || name == "$db" }

// isOperators tells {$gt: 1} from a document to compare with, which may be a DBRef.
func isOperators(v bsonx.Value) bool {
	if v.Type != bsonx.TypeDocument {
		return false
	}
	name, _ := bsonx.First(v.Data)
	return strings.HasPrefix(name, "$") &&
		(!bsonx.Has(v.Data, "$ref") || !bsonx.Has(v.Data, "$id"))
}

func isTopLevel(name string) bool {
	switch name {
	case "$and", "$or", "$nor", "$comment", "$alwaysTrue", "$alwaysFalse",
		"$expr", "$jsonSchema", "$sampleRate", "$text", "$where":
		return true
	}
	return isDBRefField(name)
}

func (p parser) topLevel(dst []Node, name string, v bsonx.Value) ([]Node, error) {
	switch name {
	case "$and", "$or", "$nor":
		return p.logical(dst, name, v)
	case "$comment":
		return dst, nil
	case "$alwaysTrue", "$alwaysFalse":
		if n, _ := bsonx.ExactInt(v); n != 1 {
			return nil, errs.New(mongo.FailedToParse, "%s must be an integer value of 1", name)
		}
		if name == "$alwaysFalse" {
			dst = append(dst, Node{Op: Or})
		}
		return dst, nil
	}
	n, err := p.whole(name, v)
	return append(dst, n), err
}

func (p parser) whole(name string, v bsonx.Value) (Node, error) {
	switch {
	case !isTopLevel(name):
		return Node{}, badValue("unknown top level operator: %s", name)
	case p.nested && name != "$jsonSchema":
		return Node{}, badValue("%s can only be applied to the top-level document", name)
	case p.plain && name == "$where" || p.search == nil && name == "$text":
		return Node{}, badValue("%s is not allowed in this context", name)
	case p.plain:
		return Node{}, errs.New(mongo.QueryFeatureNotAllowed, "%s is not allowed in this context", name)
	case name == "$text":
		return p.text(v)
	case name == "$expr":
		return p.expression(v)
	case name == "$jsonSchema":
		t, err := compileSchema(v)
		return Node{Op: Schema, test: t}, err
	case name == "$sampleRate":
		return p.sampleRate(v)
	}
	return Node{}, errs.Unsupported(name)
}

func (p parser) expression(v bsonx.Value) (Node, error) {
	e, err := expr.Compile(v, p.env)
	if err != nil {
		return Node{}, err
	}
	n := Node{Op: Expr, test: func(doc bsonx.Value) (bool, error) {
		result, err := e.Eval(doc.Data)
		return bsonx.Truthy(result), err
	}}
	for _, equality := range e.Equalities() {
		if !bsonx.IsNullish(equality.Value) && equality.Value.Type != bsonx.TypeArray {
			n.Children = append(n.Children, Node{Op: Eq, Path: equality.Path, Value: equality.Value})
		}
	}
	return n, nil
}

func (p parser) sampleRate(v bsonx.Value) (Node, error) {
	if rate, ok := bsonx.Float(v); !ok || !(rate >= 0 && rate <= 1) {
		return Node{}, badValue("argument to $sampleRate must be a number in [0, 1]")
	}
	random := bsonx.Object("$rand", bsonx.Document(bsonx.Empty))
	return p.expression(bsonx.Object("$lt", bsonx.Array(random, v)))
}

func (p parser) logical(dst []Node, name string, v bsonx.Value) ([]Node, error) {
	if v.Type != bsonx.TypeArray || bsonx.Len(v.Data) == 0 {
		return nil, badValue("%s argument must be a non-empty array", name)
	}
	var branches []Node
	p.negated = p.negated || name == "$nor"
	for _, branch := range bsonx.Fields(v.Data) {
		if branch.Type != bsonx.TypeDocument {
			return nil, badValue("%s argument's entries must be objects", name)
		}
		nodes, err := p.clauses(nil, branch.Data)
		if err != nil {
			return nil, err
		}
		if name == "$and" {
			dst = append(dst, nodes...)
		} else if n := conjunction(nodes); n.Op == Or {
			branches = append(branches, n.Children...)
		} else {
			branches = append(branches, n)
		}
	}
	switch name {
	case "$and":
		return dst, nil
	case "$nor":
		if slices.ContainsFunc(branches, isTrue) {
			return append(dst, Node{Op: Or}), nil
		}
		return append(dst, Node{Op: Nor, Children: sorted(branches)}), nil
	}
	return p.disjunction(dst, branches), nil
}

// disjunction simplifies as MongoDB does, which shows in what an upsert
// inserts and in what a positional $ sees.
func (p parser) disjunction(dst, branches []Node) []Node {
	switch {
	case slices.ContainsFunc(branches, isTrue):
		return dst
	case len(branches) == 1 && branches[0].Op == And:
		return append(dst, branches[0].Children...)
	case len(branches) == 1:
		return append(dst, branches[0])
	}
	in := Node{Op: In}
	for _, n := range branches {
		switch in.Path = branches[0].Path; {
		case n.Path == in.Path && n.Op == Eq && n.Value.Type != bsonx.TypeRegex:
			in.Values = append(in.Values, n.Value)
		case n.Path == in.Path && n.Op == Regex:
			in.Children = append(in.Children, n)
		default:
			return append(dst, Node{Op: Or, Children: sorted(branches)})
		}
	}
	return append(dst, p.simplifyIn(in))
}
