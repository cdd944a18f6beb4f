package update

import (
	"cmp"
	"slices"
	"strings"

	"github.com/mongosleuth/mongosleuth/server/internal/order"
)

// indexedChildren is how many children a node has before it finds them by a map.
const indexedChildren = 16

// node is what an update does at one path: a leaf holds a modifier, any other node children.
type node struct {
	// name is a field's name, a position, "$", or "$[id]" where filter is set.
	name string
	modifier
	filter   *arrayFilter
	children []*node
	byName   map[string]int
}

func (n *node) isLeaf() bool { return n.op != opNone }

// isOverElements reports whether the node's children are $[] and $[id], which do not mix with others.
func (n *node) isOverElements() bool { return len(n.children) > 0 && n.children[0].filter != nil }

func (n *node) find(name string) int {
	if n.byName == nil {
		for at, child := range n.children {
			if child.name == name {
				return at
			}
		}
		return -1
	}
	if at, ok := n.byName[name]; ok {
		return at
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

// spare returns an empty node: the one that waits past the end of the children, if there is one.
func (n *node) spare() *node {
	if room := n.children[len(n.children):cap(n.children)]; len(room) > 0 && room[0] != nil {
		return room[0]
	}
	return new(node)
}

// add places a modifier at a dotted path, and reports false if that conflicts with another.
func (n *node) add(path string, m modifier, filters arrayFilters) bool {
	name, rest, more := strings.Cut(path, ".")
	filter := filters.forStep(name)
	if n.isLeaf() || len(n.children) > 0 && n.isOverElements() != (filter != nil) {
		return false
	}
	if at := n.find(name); at >= 0 {
		return more && n.children[at].add(rest, m, filters)
	}
	child := n.spare()
	child.name, child.filter = name, filter
	if n.adopt(child); more {
		return child.add(rest, m, filters)
	}
	child.modifier = m
	return true
}

// sort puts children in the order in which MongoDB applies them, and so adds new fields.
func (n *node) sort() {
	slices.SortFunc(n.children, func(a, b *node) int { return compareNames(a.name, b.name) })
	if n.byName != nil {
		for at, child := range n.children {
			n.byName[child.name] = at
		}
	}
}

func compareNames(a, b string) int {
	if order.IsPosition(a) && order.IsPosition(b) && a[0] != '0' && b[0] != '0' {
		return cmp.Or(len(a)-len(b), strings.Compare(a, b))
	}
	return strings.Compare(a, b)
}

func (n *node) sortAll() {
	n.sort()
	for _, child := range n.children {
		child.sortAll()
	}
}

// merge combines two nodes that turn out to stand for the same element, or returns nil if they conflict.
func merge(a, b *node) *node {
	if a.isLeaf() || b.isLeaf() || a.isOverElements() != b.isOverElements() {
		return nil
	}
	both := &node{name: a.name, filter: a.filter}
	for _, child := range slices.Concat(a.children, b.children) {
		if !both.absorb(child) {
			return nil
		}
	}
	both.sort()
	return both
}

// absorb adds a child, merging it with one of the same name, and reports false if they conflict.
func (n *node) absorb(child *node) bool {
	at := n.find(child.name)
	if at < 0 {
		n.adopt(child)
		return true
	}
	n.children[at] = merge(n.children[at], child)
	return n.children[at] != nil
}
