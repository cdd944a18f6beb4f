package query

import (
	"slices"

	"github.com/mongosleuth/mongosleuth/internal/bsonx"
	"github.com/mongosleuth/mongosleuth/server/internal/errs"
	"github.com/mongosleuth/mongosleuth/server/internal/geo"
)

// ErrNearNotAllowed is the error for a $near anywhere but in the search of a collection.
var ErrNearNotAllowed = errs.New(5626500, "$geoNear, $near, and $nearSphere are not allowed in this context, as they sort. Use $geoWithin instead.")

// NearClause is the $near of a filter. It passes every document: the search measures them.
type NearClause struct {
	*geo.Near
	Path string
}

// geoNode reads $geoWithin or $geoIntersects, which must be alone among the operators on a field.
func geoNode(name, path string, operators []byte) (Node, error) {
	if bsonx.Len(operators) > 1 {
		return Node{}, badValue("can't parse extra field beside %s", name)
	}
	predicate, err := geo.ParsePredicate(name, bsonx.Get(operators, name))
	return Node{Op: Geo, Path: path, Value: bsonx.Document(operators), Geo: predicate}, err
}

// near reads all the operators on a field as one $near.
func (p parser) near(path string, operators []byte) (Node, error) {
	if p.search == nil {
		return Node{}, ErrNearNotAllowed
	}
	p.search.near = true
	_, err := geo.ParseNear(operators)
	return Node{Op: Near, Path: path, Value: bsonx.Document(operators)}, err
}

func countNear(nodes []Node) (count int) {
	for _, n := range nodes {
		if count += countNear(n.Children); n.Op == Near {
			count++
		}
	}
	return count
}

// HasNear reports whether the filter was given a $near, even one that cannot affect its result.
func (f *Filter) HasNear() bool { return f != nil && f.near }

// Near returns the $near that all documents must pass, or nil if there is none. It may be nowhere else.
func (f *Filter) Near() (*NearClause, error) {
	at := slices.IndexFunc(f.clauses, func(n Node) bool { return n.Op == Near })
	switch count := countNear(f.clauses); {
	case count == 0:
		return nil, nil
	case count > 1:
		return nil, badValue("Too many geoNear expressions")
	case at < 0:
		return nil, badValue("geo $near must be top-level expr")
	}
	near, err := geo.ParseNear(f.clauses[at].Value.Data)
	return &NearClause{near, f.clauses[at].Path}, err
}
