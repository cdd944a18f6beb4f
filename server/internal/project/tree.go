package project

import (
	"strings"

	"github.com/mongosleuth/mongosleuth/internal/bsonx"
	"github.com/mongosleuth/mongosleuth/server/internal/errs"
	"github.com/mongosleuth/mongosleuth/server/internal/expr"
)

type action uint8

const (
	descend action = iota
	include
	exclude
	compute
)

// indexedChildren is how many children a node has before it finds them by a map.
const indexedChildren = 16

// node is what a projection does with one field.
type node struct {
	name   string
	action action
	eval   func(root bsonx.Doc) (bsonx.Value, error)
	limit  expr.Limit
	// computes is set if this field, or one below it, is computed.
	computes bool
	children []*node
	byName   map[string]int
}

func (n *node) find(name string) int {
	if n.byName != nil {
		if at, ok := n.byName[name]; ok {
			return at
		}
		return -1
	}
	for at, child := range n.children {
		if child.name == name {
			return at
		}
	}
	return -1
}

func (n *node) adopt(child *node) {
	if n.children = append(n.children, child); len(n.children) < indexedChildren {
		return
	}
	if n.byName == nil {
		n.byName = map[string]int{}
	}
	for at := len(n.byName); at < len(n.children); at++ {
		n.byName[n.children[at].name] = at
	}
}

// add places a leaf at a dotted path.
func (n *node) add(path string, leaf node) error {
	leaf.computes = leaf.action == compute
	for rest := path; ; {
		n.computes = n.computes || leaf.computes
		name, after, more := strings.Cut(rest, ".")
		switch at := n.find(name); {
		case at >= 0 && !more:
			return errs.New(31250, "Path collision at %s", path)
		case at >= 0 && n.children[at].action != descend:
			return errs.New(31249, "Path collision at %s remaining portion %s", path, after)
		case at >= 0:
			n = n.children[at]
		case more:
			child := &node{name: name}
			n.adopt(child)
			n = child
		default:
			leaf.name = name
			n.adopt(&leaf)
			return nil
		}
		rest = after
	}
}
