package query

import (
	"slices"

	"github.com/mongosleuth/mongosleuth/internal/bsonx"
	"github.com/mongosleuth/mongosleuth/server/internal/expr"
	"github.com/mongosleuth/mongosleuth/server/internal/text"
)

// textClause is the $text of a filter. It passes every document until it is bound to an index.
type textClause struct {
	request text.Request
	query   *text.Query
	env     *expr.Env
	// found says that only documents which the index has found are tested.
	found bool
	// misplaced is reported only once the index is known to exist, as in MongoDB.
	misplaced error
}

// A search of short words takes up to searchGrowth times its size in terms and ranges. Only a long one is worth the check.
const searchGrowth, longSearch = 64, 4 << 10

func (p parser) text(v bsonx.Value) (Node, error) {
	request, err := text.ParseRequest(v)
	if err == nil && len(v.Data) > longSearch {
		err = p.env.Limit.Check(len(v.Data)*searchGrowth, "the $text")
	}
	clause := &textClause{request: request, env: p.env}
	if p.search.text != nil {
		clause.misplaced = badValue("Too many text expressions")
	} else if p.negated {
		clause.misplaced = badValue("text expression not allowed in nor")
	}
	p.search.text = clause
	return Node{Op: Text, test: clause.test}, err
}

func (t *textClause) test(doc bsonx.Value) (bool, error) {
	if t.query == nil {
		return true, nil
	}
	if !t.found {
		if found, err := t.query.Finds(doc.Data); !found {
			return false, err
		}
	}
	return t.query.Accepts(doc.Data, t.env.Check)
}

// HasText reports whether the filter was given a $text, even one that cannot affect its result.
func (f *Filter) HasText() bool { return f != nil && f.text != nil }

// BindText has an index read the filter's $text. If that is one of the
// [Filter.Clauses], the filter may then be given only documents that the index has found.
func (f *Filter) BindText(index *text.Index) (_ *text.Query, err error) {
	if f.text.query, err = index.Query(f.text.request); err != nil {
		return nil, err
	}
	f.text.found = slices.ContainsFunc(f.clauses, func(n Node) bool { return n.Op == Text })
	return f.text.query, f.text.misplaced
}

// HoldsText reports whether a node is a $text, or has one below it.
func HoldsText(n Node) bool { return n.Op == Text || slices.ContainsFunc(n.Children, HoldsText) }

// MatchedByText reports whether a document that has passed the filter passes the branches that lead to its $text.
func (f *Filter) MatchedByText(doc bsonx.Doc) bool {
	m := matcher{collator: f.collator}
	for nodes := f.clauses; !f.text.found; {
		at := slices.IndexFunc(nodes, HoldsText)
		if at < 0 || !m.document(&nodes[at], doc) {
			return false
		}
		if nodes[at].Op == Text {
			break
		}
		nodes = nodes[at].Children
	}
	return true
}
