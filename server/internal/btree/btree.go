// Package btree is a copy-on-write B-tree that accounts for its memory.
//
// Each node carries the epoch in which it was made. A write changes the nodes
// of its own epoch in place, copies the older ones, and reports each node that
// it makes or lets go. That is what tells the store how much memory a snapshot
// keeps alive.
package btree

import (
	"reflect"
	"slices"
	"unsafe"

	"github.com/mongosleuth/mongosleuth/internal/prefetch"
)

const (
	// maxItems leaves room for one more, so that a node can split after an insertion.
	// With items of 40 bytes, as the store's are, a node then just fills one of the allocator's sizes.
	maxItems = 29
	minItems = maxItems / 2
	// headerBytes is the size of a node without its items and children.
	headerBytes  = 64
	pointerBytes = 8
)

// Epoch orders the times at which things are made.
type Epoch uint64

// Writer says in which epoch trees are changed, and hears what that does to memory.
type Writer struct {
	// Epoch must move on whenever a tree is copied, for the copy and for the original.
	Epoch Epoch
	// Made adds up the bytes of the nodes that were made or grown.
	Made int64
	// Retire, if set, is told of each node that leaves a tree.
	Retire func(born Epoch, bytes int64)
}

// Tree is an ordered set. Assigning it makes a copy that shares all its nodes.
type Tree[T any] struct {
	root  *node[T]
	len   int
	bytes int64
	find  Finder[T]
}

// Finder returns the place of an item among sorted ones, and whether an equal one is there.
type Finder[T any] func(items []T, item T) (at int, found bool)

// By returns the Finder for a comparison.
func By[T any](compare func(a, b T) int) Finder[T] {
	return func(items []T, item T) (int, bool) { return slices.BinarySearchFunc(items, item, compare) }
}

type node[T any] struct {
	born  Epoch
	items []T
	// children is nil in a leaf.
	children []*node[T]
}

// fullNode is a node next to its items, so that a search reaches both in one place.
type fullNode[T any] struct {
	node[T]
	room [maxItems + 1]T
}

// innerNode is a full node next to its children.
type innerNode[T any] struct {
	fullNode[T]
	links [maxItems + 2]*node[T]
}

// fetch asks for all of a node at once. A search would otherwise wait for its header, its items and its children in turn.
func (n *node[T]) fetch() { prefetch.From(n, unsafe.Sizeof(innerNode[T]{})) }

func (n *node[T]) size() int64 {
	return headerBytes + int64(cap(n.items))*int64(reflect.TypeFor[T]().Size()) + int64(cap(n.children))*pointerBytes
}

// New returns an empty tree.
func New[T any](find Finder[T]) Tree[T] { return Tree[T]{find: find} }

// Len counts the items.
func (t *Tree[T]) Len() int { return t.len }

// Bytes is the memory of the nodes, without what their items point to.
func (t *Tree[T]) Bytes() int64 { return t.bytes }

// Same reports whether two trees are copies of one another, with no write since.
func (t *Tree[T]) Same(other *Tree[T]) bool { return t.root == other.root }

// Get returns the item that equals like.
func (t *Tree[T]) Get(like T) (item T, found bool) {
	for n := t.root; n != nil; {
		at, found := t.find(n.items, like)
		if found {
			return n.items[at], true
		}
		if n.children == nil {
			break
		}
		n = n.children[at]
		n.fetch()
	}
	return item, false
}

// Precedes reports whether the whole tree comes before an item, as it does before the next value of a counter or a clock.
func (t *Tree[T]) Precedes(item T) bool {
	n := t.root
	if n == nil {
		return true
	}
	for n.children != nil {
		n = n.children[len(n.items)]
	}
	at, _ := t.find(n.items[len(n.items)-1:], item)
	return at > 0
}

// Set adds an item, and returns the equal one that it replaces.
func (t *Tree[T]) Set(w *Writer, item T) (old T, replaced bool) {
	atEnd := t.Precedes(item)
	if t.root == nil {
		t.root = t.make(w, 1, true)
	}
	if atEnd && t.push(w, item) {
		return old, false
	}
	old, replaced = t.set(w, &t.root, item, atEnd)
	if len(t.root.items) > maxItems {
		below := t.root
		t.root = t.make(w, maxItems+1, false)
		t.root.children = append(t.root.children, below)
		t.split(w, t.root, 0, atEnd)
	}
	if !replaced {
		t.len++
	}
	return old, replaced
}

// push adds an item after all others, and reports false if that would take more room than the last leaf has.
func (t *Tree[T]) push(w *Writer, item T) bool {
	n := t.own(w, &t.root)
	for n.children != nil {
		n = t.own(w, &n.children[len(n.items)])
	}
	if len(n.items) == min(cap(n.items), maxItems) {
		return false
	}
	n.items, t.len = append(n.items, item), t.len+1
	return true
}

// set leaves a node that has grown too full for its parent to split. atEnd says that the item goes to the end of the tree.
func (t *Tree[T]) set(w *Writer, link **node[T], item T, atEnd bool) (old T, replaced bool) {
	n := t.own(w, link)
	at, found := len(n.items), false
	if !atEnd {
		at, found = t.find(n.items, item)
	}
	switch {
	case found:
		old, n.items[at] = n.items[at], item
		return old, true
	case n.children == nil:
		if len(n.items) == cap(n.items) {
			t.grow(w, n)
		}
		n.items = slices.Insert(n.items, at, item)
		return old, false
	case !atEnd:
		n.children[at].fetch()
	}
	old, replaced = t.set(w, &n.children[at], item, atEnd)
	if len(n.children[at].items) > maxItems {
		t.split(w, n, at, atEnd)
	}
	return old, replaced
}

// split halves a child. After an append it leaves the child all but full, as nothing more is likely to go there.
func (t *Tree[T]) split(w *Writer, parent *node[T], at int, atEnd bool) {
	left, middle := parent.children[at], minItems
	if atEnd {
		middle = maxItems - 1
	}
	right := t.make(w, maxItems+1, left.children == nil)
	parent.items = slices.Insert(parent.items, at, left.items[middle])
	parent.children = slices.Insert(parent.children, at+1, right)
	right.items = append(right.items, left.items[middle+1:]...)
	left.items = slices.Delete(left.items, middle, len(left.items))
	if left.children != nil {
		right.children = append(right.children, left.children[middle+1:]...)
		left.children = slices.Delete(left.children, middle+1, len(left.children))
	}
}

// Delete removes the item that equals like, and returns it.
func (t *Tree[T]) Delete(w *Writer, like T) (old T, found bool) {
	if t.root == nil {
		return old, false
	}
	if old, found = t.delete(w, &t.root, func(items []T) (int, bool) { return t.find(items, like) }); found {
		t.len--
	}
	if root := t.root; len(root.items) == 0 {
		if t.root = nil; root.children != nil {
			t.root = root.children[0]
		}
		t.retire(w, root)
	}
	return old, found
}

// delete removes the item that locate leads to. Without locate, that is the last.
func (t *Tree[T]) delete(w *Writer, link **node[T], locate func([]T) (int, bool)) (old T, found bool) {
	n := t.own(w, link)
	at := len(n.items)
	if locate != nil {
		at, found = locate(n.items)
	} else if n.children == nil {
		at, found = at-1, true
	}
	switch {
	case n.children == nil:
		if found {
			old = n.items[at]
			n.items = slices.Delete(n.items, at, at+1)
		}
		return old, found
	case found:
		old = n.items[at]
		n.items[at], _ = t.delete(w, &n.children[at], nil)
	default:
		n.children[at].fetch()
		old, found = t.delete(w, &n.children[at], locate)
	}
	if len(n.children[at].items) < minItems {
		t.rebalance(w, n, min(at, len(n.items)-1))
	}
	return old, found
}

// rebalance joins the children on either side of an item, or moves one item to the emptier of them.
func (t *Tree[T]) rebalance(w *Writer, parent *node[T], at int) {
	left, right := t.own(w, &parent.children[at]), t.own(w, &parent.children[at+1])
	switch n := len(left.items); {
	case n+len(right.items) < maxItems:
		left.items = append(append(left.items, parent.items[at]), right.items...)
		left.children = append(left.children, right.children...)
		parent.items, parent.children = slices.Delete(parent.items, at, at+1), slices.Delete(parent.children, at+1, at+2)
		t.retire(w, right)
	case n > len(right.items):
		right.items = slices.Insert(right.items, 0, parent.items[at])
		parent.items[at] = left.items[n-1]
		if left.items = slices.Delete(left.items, n-1, n); left.children != nil {
			right.children = slices.Insert(right.children, 0, left.children[n])
			left.children = slices.Delete(left.children, n, n+1)
		}
	default:
		left.items = append(left.items, parent.items[at])
		parent.items[at] = right.items[0]
		if right.items = slices.Delete(right.items, 0, 1); left.children != nil {
			left.children = append(left.children, right.children[0])
			right.children = slices.Delete(right.children, 0, 1)
		}
	}
}

// Cleared returns an empty tree with the same order.
func (t *Tree[T]) Cleared() Tree[T] { return New(t.find) }

// Nodes calls visit with the epoch, the size and the items of each node.
func (t *Tree[T]) Nodes(visit func(born Epoch, bytes int64, items []T)) {
	if t.root != nil {
		t.root.walk(visit)
	}
}

func (n *node[T]) walk(visit func(Epoch, int64, []T)) {
	visit(n.born, n.size(), n.items)
	for _, child := range n.children {
		child.walk(visit)
	}
}

// own returns a node that may be changed in place.
func (t *Tree[T]) own(w *Writer, link **node[T]) *node[T] {
	if (*link).born != w.Epoch {
		t.clone(w, link)
	}
	return *link
}

func (t *Tree[T]) clone(w *Writer, link **node[T]) {
	n := *link
	fresh := t.make(w, cap(n.items), n.children == nil)
	fresh.items, fresh.children = append(fresh.items, n.items...), append(fresh.children, n.children...)
	t.retire(w, n)
	*link = fresh
}

func (t *Tree[T]) make(w *Writer, room int, leaf bool) *node[T] {
	var n *node[T]
	switch {
	case !leaf:
		inner := new(innerNode[T])
		n, inner.items, inner.children = &inner.node, inner.room[:0], inner.links[:0]
	case room > maxItems:
		full := new(fullNode[T])
		n, full.items = &full.node, full.room[:0]
	default:
		n = &node[T]{items: make([]T, 0, room)}
	}
	n.born = w.Epoch
	t.bytes, w.Made = t.bytes+n.size(), w.Made+n.size()
	return n
}

// grow makes room in a tree's only node. All others have their full size from the start.
func (t *Tree[T]) grow(w *Writer, n *node[T]) {
	before := n.size()
	n.items = append(make([]T, 0, min(2*cap(n.items), maxItems+1)), n.items...)
	t.bytes, w.Made = t.bytes+n.size()-before, w.Made+n.size()-before
}

func (t *Tree[T]) retire(w *Writer, n *node[T]) {
	if t.bytes -= n.size(); w.Retire != nil {
		w.Retire(n.born, n.size())
	}
}
