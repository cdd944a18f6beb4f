package query

import (
	"cmp"
	"slices"
	"strings"

	"github.com/mongosleuth/mongosleuth/internal/bsonx"
	"github.com/mongosleuth/mongosleuth/internal/mongo"
	"github.com/mongosleuth/mongosleuth/server/internal/errs"
)

// maxForks bounds the work on one document where steps such as "0" name both
// positions and fields, which doubles it at each level.
const maxForks = 1 << 21

// matcher is the state of matching one document.
type matcher struct {
	collator bsonx.Collator
	// position is the outermost array position at which the latest test passed.
	position int
	forks    int
	// err is the first failure, which voids the result.
	err error
}

func (m *matcher) all(nodes []Node, doc []byte) bool {
	for i := range nodes {
		if !m.document(&nodes[i], doc) {
			return false
		}
	}
	return true
}

// any leaves the position alone: a positional $ does not see into $or or $not.
func (m *matcher) any(nodes []Node, doc []byte) bool {
	position, matched := m.position, false
	for i := 0; i < len(nodes) && !matched; i++ {
		matched = m.document(&nodes[i], doc)
	}
	m.position = position
	return matched
}

func (m *matcher) document(n *Node, doc []byte) bool {
	switch n.Op {
	case And:
		return m.all(n.Children, doc)
	case Or:
		return m.any(n.Children, doc)
	case Nor:
		return !m.any(n.Children, doc)
	case Expr, Schema, Text:
		return m.run(n.test, bsonx.Document(doc))
	case Near:
		return true
	default:
		return m.path(n, doc, n.Path)
	}
}

// path reports whether any value that the path reaches in doc passes the test.
func (m *matcher) path(n *Node, doc []byte, path string) bool {
	for {
		name, rest, more := strings.Cut(path, ".")
		v := bsonx.Get(doc, name)
		switch {
		case !more || rest == "" && v.Type == bsonx.TypeArray:
			return m.leaf(n, v)
		case v.Type == bsonx.TypeArray:
			return m.through(n, v.Data, rest)
		case v.Type != bsonx.TypeDocument:
			return m.value(n, bsonx.Value{})
		}
		doc, path = v.Data, rest
	}
}

// leaf tests the value at the end of a path and, if it is an array, each of its elements.
func (m *matcher) leaf(n *Node, v bsonx.Value) bool {
	if v.Type == bsonx.TypeArray && n.Op != Size && n.Op != ElemMatchObject && n.Op != ElemMatchValue {
		i := 0
		for _, element := range bsonx.Fields(v.Data) {
			if m.value(n, element) {
				m.position = i
				return true
			}
			i++
		}
	}
	return m.value(n, v)
}

// through follows a path across an array. Its first part may name a field of
// any document in the array, or a position in the array itself.
func (m *matcher) through(n *Node, array []byte, path string) bool {
	first, rest, more := strings.Cut(path, ".")
	i := 0
	for index, element := range bsonx.Fields(array) {
		if element.Type == bsonx.TypeDocument && m.path(n, element.Data, path) ||
			index == first && !more && m.value(n, element) {
			m.position = i
			return true
		}
		if index == first && more && m.fork() && (element.Type == bsonx.TypeDocument && m.path(n, element.Data, rest) ||
			element.Type == bsonx.TypeArray && m.through(n, element.Data, rest)) {
			return true
		}
		i++
	}
	return false
}

// fork counts a second way to read a step, and reports whether it may be tried.
func (m *matcher) fork() bool {
	if m.forks++; m.forks > maxForks && m.err == nil {
		m.err = errs.New(mongo.BadValue, "the numeric steps of a filter's paths can be read in more than %d ways", maxForks)
	}
	return m.err == nil
}

// value tests one value, without looking at the node's path.
func (m *matcher) value(n *Node, v bsonx.Value) bool {
	switch n.Op {
	case Eq:
		return bsonx.Equal(bsonx.OrNull(v), n.Value, m.collator)
	case Lte, Lt, Gt, Gte:
		return m.compare(n.Op, bsonx.OrNull(v), n.Value)
	case Exists:
		return v.Type != bsonx.TypeMissing
	case In:
		_, found := slices.BinarySearchFunc(n.Values, bsonx.OrNull(v), m.order)
		return found || m.anyValue(n.Children, v)
	case Geo:
		matches, err := n.Geo.Matches(v)
		m.err = cmp.Or(m.err, err)
		return matches
	case And:
		return m.allValue(n.Children, v)
	case Or:
		return m.anyValue(n.Children, v)
	case Nor:
		return !m.anyValue(n.Children, v)
	case ElemMatchObject, ElemMatchValue:
		return v.Type == bsonx.TypeArray && m.element(n, v.Data)
	default:
		return m.run(n.test, v)
	}
}

func (m *matcher) allValue(nodes []Node, v bsonx.Value) bool {
	for i := range nodes {
		if !m.value(&nodes[i], v) {
			return false
		}
	}
	return true
}

func (m *matcher) anyValue(nodes []Node, v bsonx.Value) bool {
	for i := range nodes {
		if m.value(&nodes[i], v) {
			return true
		}
	}
	return false
}

func (m *matcher) element(n *Node, array []byte) bool {
	position, i := m.position, 0
	for _, element := range bsonx.Fields(array) {
		if n.Op == ElemMatchValue && m.allValue(n.Children, element) ||
			n.Op == ElemMatchObject && bsonx.Nested(element) != nil && m.all(n.Children, element.Data) {
			m.position = i
			return true
		}
		i++
	}
	m.position = position
	return false
}

// compare orders only values of like types, except against MinKey and MaxKey.
// NaN is neither above nor below another number.
func (m *matcher) compare(op Op, v, operand bsonx.Value) bool {
	if operand.Type != bsonx.TypeMinKey && operand.Type != bsonx.TypeMaxKey &&
		(bsonx.Rank(v.Type) != bsonx.Rank(operand.Type) || bsonx.IsNaN(v) != bsonx.IsNaN(operand)) {
		return false
	}
	switch order := m.order(v, operand); op {
	case Lte:
		return order <= 0
	case Lt:
		return order < 0
	case Gt:
		return order > 0
	default:
		return order >= 0
	}
}

func (m *matcher) order(a, b bsonx.Value) int { return bsonx.Compare(a, b, m.collator) }

func (m *matcher) run(t test, v bsonx.Value) bool {
	if m.err != nil {
		return false
	}
	var passed bool
	passed, m.err = t(v)
	return passed
}
