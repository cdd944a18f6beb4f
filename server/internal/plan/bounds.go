package plan

import (
	"math"
	"slices"
	"strings"

	"github.com/mongosleuth/mongosleuth/internal/bsonx"
	"github.com/mongosleuth/mongosleuth/server/internal/geo"
	"github.com/mongosleuth/mongosleuth/server/internal/order"
	"github.com/mongosleuth/mongosleuth/server/internal/query"
)

// bounds hold at least one key of every document that passes some clauses.
// They may hold more, since the filter is always applied afterwards.
type bounds struct {
	intervals
	// known is false if the clauses say nothing that an index can use.
	known bool
	// present says that the field cannot be missing, so a sparse index will do.
	present bool
}

func boundsOf(list ...interval) bounds {
	s := union(list...)
	return bounds{intervals: s, known: true, present: !s.has(nullKey)}
}

// field finds the bounds of one field of an index.
type field struct {
	path     string
	multikey bool
	collator bsonx.Collator
	// foreign says that the query and the index order strings differently.
	foreign bool
	// grid is set if the field holds geometry.
	grid geo.Grid
}

// positional reports whether a step may name an array position. Filters and
// index keys then disagree on nulls and nested arrays.
func (f field) positional() bool {
	return f.multikey && slices.ContainsFunc(strings.Split(f.path, ".")[1:], order.IsPosition)
}

// all combines clauses that must all pass. With arrays each may pass on
// another element, so only one of them can be used.
func (f field) all(nodes []query.Node, path string, oneValue bool) bounds {
	var result bounds
	for i := range nodes {
		switch b := f.clause(&nodes[i], path); {
		case !b.known:
		case !result.known:
			result = b
		case oneValue:
			result.intervals, result.present = result.intersect(b.intervals), result.present || b.present
		case b.allPoints() && !result.allPoints():
			result = b
		}
	}
	return result
}

// clause bounds the field, which is at path as seen from the node.
func (f field) clause(n *query.Node, path string) bounds {
	outermost := path == f.path
	switch {
	case n.Op == query.And || n.Op == query.Expr:
		return f.all(n.Children, path, !f.multikey)
	case n.Op == query.Nor && outermost && len(n.Children) == 1 && n.Children[0].Path == path:
		return f.negation(&n.Children[0])
	case n.Op == query.ElemMatchObject && !f.positional() && strings.HasPrefix(path, n.Path+"."):
		return f.all(n.Children, path[len(n.Path)+1:], false)
	case n.Path != path:
		return bounds{}
	case n.Op == query.ElemMatchValue && !f.positional() && path != "":
		return f.all(n.Children, "", true)
	}
	b := f.leaf(n)
	if b.known && !b.present && f.positional() {
		return bounds{}
	}
	return b
}

func (f field) leaf(n *query.Node) bounds {
	if f.grid != nil {
		return f.covering(n)
	}
	switch n.Op {
	case query.Eq:
		return f.oneOf([]bsonx.Value{n.Value}, nil)
	case query.In:
		return f.oneOf(n.Values, n.Children)
	case query.Regex:
		return f.oneOf(nil, []query.Node{*n})
	case query.Lt, query.Lte, query.Gt, query.Gte:
		return f.comparison(n.Op, n.Value)
	case query.Mod:
		return boundsOf(ofRanks(bsonx.TypeDouble, bsonx.TypeDouble))
	case query.Exists:
		return bounds{intervals: intervals{everything}, known: true, present: true}
	case query.Type:
		return ofType(n)
	}
	return bounds{}
}

// collated reports whether a value's key would differ between the query and the index.
func (f field) collated(v bsonx.Value) bool {
	return f.foreign && (bsonx.Nested(v) != nil || bsonx.Rank(v.Type) == bsonx.Rank(bsonx.TypeString))
}

func (f field) oneOf(values []bsonx.Value, patterns []query.Node) bounds {
	list := make([]interval, 0, len(values))
	for _, v := range values {
		if f.collated(v) {
			return bounds{}
		}
		list = append(list, pointAt(v, f.collator))
		if v.Type == bsonx.TypeArray && f.multikey {
			_, first := bsonx.First(v.Data) // Missing has the key of undefined, as an empty array does.
			list = append(list, pointAt(first, f.collator))
		}
	}
	for _, n := range patterns {
		list = append(list, f.textsMatching(n.Value), pointAt(n.Value, nil))
	}
	return boundsOf(list...)
}

// textsMatching narrows the strings to those that start as an anchored pattern does.
func (f field) textsMatching(regex bsonx.Value) interval {
	texts := ofRanks(bsonx.TypeString, bsonx.TypeString)
	pattern, options := regex.Regex()
	prefix, anchored := strings.CutPrefix(pattern, "^")
	if !anchored || options != "" || f.collator != nil || strings.Contains(pattern, "|") {
		return texts
	}
	if end := strings.IndexFunc(prefix, func(r rune) bool { return r > '~' || strings.ContainsRune(`\^$.[()?*+{`, r) }); end >= 0 {
		prefix = prefix[:max(end-1, 0)] // What follows the last character may make it optional.
	}
	low := slices.Concat(texts.Low, []byte(prefix))
	return interval{Range: Range{low, successor(low)}}
}

func (f field) comparison(op query.Op, v bsonx.Value) bounds {
	if f.collated(v) || v.Type == bsonx.TypeArray {
		return bounds{}
	}
	if v.Type == bsonx.TypeMinKey || v.Type == bsonx.TypeMaxKey {
		return boundsOf(everything)
	}
	at, in := pointAt(v, f.collator), ofRanks(v.Type, v.Type)
	if bsonx.IsNaN(v) {
		in.Range = at.Range
	} else if bsonx.IsNumber(v) {
		in.Low = aboveNaN
	}
	switch op {
	case query.Lt:
		in.High = at.Low
	case query.Lte:
		in.High = at.High
	case query.Gt:
		in.Low = at.High
	default:
		in.Low = at.Low
	}
	return boundsOf(in)
}

var aboveNaN = pointAt(bsonx.Double(math.NaN()), nil).High

func ofType(n *query.Node) bounds {
	if n.AcceptsType(bsonx.TypeArray) {
		return bounds{}
	}
	var list []interval
	for t := range 256 {
		if t := bsonx.Type(t); n.AcceptsType(t) {
			list = append(list, ofRanks(t, t))
		}
	}
	return boundsOf(list...)
}

func (f field) negation(n *query.Node) bounds {
	if n.Op == query.Exists && !f.positional() && f.grid == nil {
		return boundsOf(pointAt(bsonx.Null, nil))
	}
	b := f.exact(n)
	if !b.known || f.multikey && (!b.present || f.positional()) {
		return bounds{}
	}
	return boundsOf(b.complement()...)
}

// exact returns bounds only where every value inside them passes the node.
func (f field) exact(n *query.Node) bounds {
	inexact := func(v bsonx.Value) bool {
		return v.Type == bsonx.TypeArray || v.Type == bsonx.TypeMinKey || v.Type == bsonx.TypeMaxKey
	}
	switch n.Op {
	case query.Eq, query.In, query.Lt, query.Lte, query.Gt, query.Gte:
		if !inexact(n.Value) && !slices.ContainsFunc(n.Values, inexact) && len(n.Children) == 0 {
			return f.leaf(n)
		}
	}
	return bounds{}
}

// implies reports whether every document that passes the clauses is sure to pass the node.
func (f field) implies(clauses []query.Node, n *query.Node) bool {
	implied := func(child query.Node) bool { return f.implies(clauses, &child) }
	switch {
	case n.Op == query.And:
		return every(n.Children, implied)
	case n.Op == query.Or && slices.ContainsFunc(n.Children, implied):
		return true
	}
	return slices.ContainsFunc(clauses, func(clause query.Node) bool { return f.clauseImplies(&clause, n) })
}

// impliesPartial reports whether the clauses imply an index's partial filter, if it has one.
func (f field) impliesPartial(clauses []query.Node, ix *Index) bool {
	return every(ix.partial.Clauses(), func(n query.Node) bool { return f.implies(clauses, &n) })
}

func (f field) clauseImplies(clause, n *query.Node) bool {
	switch {
	case clause.Op == query.And:
		return f.implies(clause.Children, n)
	case clause.Op == query.Or:
		return every(clause.Children, func(branch query.Node) bool { return f.implies([]query.Node{branch}, n) })
	case clause.Path != n.Path:
		return false
	case n.Op == query.Exists:
		return clause.Op == query.Geo || f.leaf(clause).present
	case n.Op == query.Geo:
		return clause.Op == query.Geo && (bsonx.Identical(clause.Value, n.Value) || clause.Geo.Implies(n.Geo))
	case n.Op == query.Type:
		return clause.Op == query.Type && bsonx.Identical(clause.Value, n.Value)
	}
	inner, outer := f.leaf(clause), f.exact(n)
	return inner.known && outer.known && len(inner.intersect(outer.complement())) == 0
}

func every(nodes []query.Node, holds func(query.Node) bool) bool {
	return !slices.ContainsFunc(nodes, func(n query.Node) bool { return !holds(n) })
}
