package btree

import "iter"

// maxHeight is enough for more items than a machine has bytes.
const maxHeight = 12

// Iter is a place in a tree, good until the next write to that tree. Each move
// reports whether it has come to an item. After one that has not, only
// [Iter.First], [Iter.Last] and [Iter.Seek] may follow.
type Iter[T any] struct {
	// path leads from the root to the item. Above that, it says which child was taken.
	path  [maxHeight]step[T]
	depth int
}

type step[T any] struct {
	node *node[T]
	at   int
}

// Item returns the item at the iterator's place.
func (it *Iter[T]) Item() T {
	top := it.path[it.depth-1]
	return top.node.items[top.at]
}

// First moves to a tree's first item.
func (it *Iter[T]) First(t *Tree[T]) bool {
	it.depth = 0
	return it.leftmost(t.root)
}

// Last moves to a tree's last item.
func (it *Iter[T]) Last(t *Tree[T]) bool {
	it.depth = 0
	return it.rightmost(t.root)
}

// Seek moves to the first item that is not less than like, and also reports whether it is equal.
func (it *Iter[T]) Seek(t *Tree[T], like T) (ok, equal bool) {
	it.depth = 0
	for n := t.root; n != nil; {
		at, found := t.find(n.items, like)
		if it.push(n, at); found {
			return true, true
		}
		if n.children == nil {
			break
		}
		n = n.children[at]
		n.fetch()
	}
	return it.climb(), false
}

// Next moves to the following item.
func (it *Iter[T]) Next() bool {
	top := &it.path[it.depth-1]
	if top.at++; top.node.children != nil {
		return it.leftmost(top.node.children[top.at])
	}
	return it.climb()
}

// Prev moves to the preceding item.
func (it *Iter[T]) Prev() bool {
	if top := it.path[it.depth-1]; top.node.children != nil {
		return it.rightmost(top.node.children[top.at])
	}
	for ; it.depth > 0; it.depth-- {
		if top := &it.path[it.depth-1]; top.at > 0 {
			top.at--
			return true
		}
	}
	return false
}

func (it *Iter[T]) push(n *node[T], at int) {
	it.path[it.depth] = step[T]{n, at}
	it.depth++
}

// climb leaves the nodes that have been read to their end.
func (it *Iter[T]) climb() bool {
	for it.depth > 0 && it.path[it.depth-1].at == len(it.path[it.depth-1].node.items) {
		it.depth--
	}
	return it.depth > 0
}

func (it *Iter[T]) leftmost(n *node[T]) bool {
	if n == nil {
		return false
	}
	for ; n.children != nil; n = n.children[0] {
		it.push(n, 0)
	}
	it.push(n, 0)
	return true
}

func (it *Iter[T]) rightmost(n *node[T]) bool {
	if n == nil {
		return false
	}
	for ; n.children != nil; n = n.children[len(n.items)] {
		it.push(n, len(n.items))
	}
	it.push(n, len(n.items)-1)
	return true
}

// All iterates over the items in order.
func (t *Tree[T]) All() iter.Seq[T] {
	return func(yield func(T) bool) {
		var it Iter[T]
		for ok := it.First(t); ok && yield(it.Item()); {
			ok = it.Next()
		}
	}
}

// From iterates over the items that are not less than like.
func (t *Tree[T]) From(like T) iter.Seq[T] {
	return func(yield func(T) bool) {
		var it Iter[T]
		for ok, _ := it.Seek(t, like); ok && yield(it.Item()); {
			ok = it.Next()
		}
	}
}

// Before moves to the last item that is less than like.
func (it *Iter[T]) Before(t *Tree[T], like T) bool {
	if ok, _ := it.Seek(t, like); ok {
		return it.Prev()
	}
	return it.Last(t)
}
