package update

import (
	"strconv"
	"strings"

	"github.com/mongosleuth/mongosleuth/internal/bsonx"
	"github.com/mongosleuth/mongosleuth/internal/mongo"
	"github.com/mongosleuth/mongosleuth/server/internal/errs"
	"github.com/mongosleuth/mongosleuth/server/internal/expr"
	"github.com/mongosleuth/mongosleuth/server/internal/order"
)

// maxPadding is how many nulls setting a position may add to an array, as in MongoDB.
const maxPadding = 1_500_000

// applier applies a tree of operators to one document.
type applier struct {
	env  *expr.Env
	root bsonx.Doc
	// position is what $ stands for, or -1.
	position  int
	inserting bool
	// arrays counts the arrays around the value at hand.
	arrays int
	// grown sums what the document has gained, so that growth is stopped early.
	grown int
	// rewritten is set where MongoDB counts a modification even if no byte changes.
	rewritten bool
	trace     Trace
}

// place is the path to the value at hand, linked from its end. The document itself is nil.
type place struct {
	parent *place
	name   string
}

func (p *place) join(separator string) string {
	if p.parent == nil {
		return strings.Clone(p.name)
	}
	return p.parent.join(separator) + separator + p.name
}

func (p *place) path() string { return p.join(".") }

// value returns what the node makes of a value. Both may be missing.
func (a *applier) value(n *node, v bsonx.Value, at *place) (bsonx.Value, error) {
	switch {
	case n.isLeaf():
		return a.leaf(n, v, at)
	case n.isOverElements():
		return a.elements(n, v, at)
	}
	n, err := a.resolve(n, at)
	switch {
	case err != nil:
		return v, err
	case v.Type == bsonx.TypeArray:
		return a.positions(n, v, at)
	case v.Type == bsonx.TypeDocument:
		v.Data, err = a.document(n, v.Data, at)
		return v, err
	case v.Type != bsonx.TypeMissing:
		return v, a.blocked(n, at)
	}
	created, err := a.document(n, bsonx.Empty, at)
	if !bsonx.Filled(created) {
		return v, err
	}
	return bsonx.Document(created), err
}

func (a *applier) leaf(n *node, old bsonx.Value, at *place) (bsonx.Value, error) {
	v, err := a.modify(&n.modifier, old, at)
	if err != nil {
		return v, err
	}
	if n.rewrites(old) {
		if a.rewritten = true; bsonx.Identical(old, v) {
			for p := at; p != nil; p = p.parent {
				a.trace.mark(p, rewritten)
			}
		}
	}
	if bsonx.Nested(old) != nil && !n.onlyAppended(old, v) {
		a.trace.mark(at, whole)
	}
	return v, a.grow(len(v.Data) - len(old.Data))
}

// grow allows twice the limit, since other fields may yet shrink.
func (a *applier) grow(size int) error {
	if a.grown += size; a.grown > 2*bsonx.MaxSize {
		return errTooLarge
	}
	return nil
}

// resolve replaces a child named $ by the position that the filter matched.
func (a *applier) resolve(n *node, at *place) (*node, error) {
	if n.find("$") < 0 {
		return n, nil
	}
	if a.position < 0 {
		return nil, badValue("The positional operator did not find the match needed from the query.")
	}
	resolved := &node{name: n.name}
	for _, child := range n.children {
		if child.name == "$" {
			renamed := *child
			renamed.name, child = strconv.Itoa(a.position), &renamed
		}
		if !resolved.absorb(child) {
			return nil, conflict(at.path() + "." + child.name)
		}
	}
	resolved.sort()
	return resolved, nil
}

// blocked visits a node whose path runs into a value that cannot hold it.
func (a *applier) blocked(n *node, at *place) error {
	switch {
	case n.isOverElements():
		return badValue("The path '%s' must exist in the document in order to apply array updates.", at.path())
	case n.op == opRename:
		if moved, err := a.rename(bsonx.Text(n.operand), bsonx.Value{}, at); moved.Type == bsonx.TypeMissing {
			return err
		}
	case n.op == opUnset || n.op == opSetOnInsert && !a.inserting:
		return nil
	}
	if n.isLeaf() {
		return errs.New(mongo.PathNotViable, "Cannot create field '%s' in element '%s'", n.name, at.path())
	}
	n, err := a.resolve(n, at)
	for i := 0; err == nil && i < len(n.children); i++ {
		err = a.blocked(n.children[i], at)
	}
	return err
}

// lengthSize is what a document has before its first field.
const lengthSize = 4

// slot is the value of one field before and after.
type slot struct {
	old, new bsonx.Value
	// end is where the old field ends in its document.
	end int
}

func (a *applier) document(n *node, doc []byte, at *place) ([]byte, error) {
	var (
		slotRoom  [6]slot
		foundRoom [6]int
	)
	// found lists the slots of the fields that are there, in the order of the document.
	slots, found, end := append(slotRoom[:0], make([]slot, len(n.children))...), foundRoom[:0], lengthSize
	for name, v := range bsonx.Fields(doc) {
		end += fieldOverhead + len(name) + len(v.Data)
		if i := n.find(name); i >= 0 && slots[i].old.Type == bsonx.TypeMissing {
			if slots[i].old, slots[i].end, found = v, end, append(found, i); len(found) == len(slots) {
				break
			}
		}
	}
	size, changed := len(doc), false
	for i, child := range n.children {
		s := &slots[i]
		var err error
		if s.new, err = a.value(child, s.old, &place{at, child.name}); err != nil {
			return nil, err
		}
		if at == nil && child.name == "_id" && s.old.Type != bsonx.TypeMissing && !bsonx.Identical(s.old, s.new) {
			return nil, errImmutableID
		}
		if at == nil && !a.inserting && strings.HasPrefix(child.name, "$") && s.new.Type != bsonx.TypeMissing {
			return nil, dollarPrefixed(child.name)
		}
		if size += len(s.new.Data) - len(s.old.Data); s.old.Type == bsonx.TypeMissing {
			size += len(child.name) + 2
		}
		changed = changed || !bsonx.Identical(s.old, s.new)
	}
	if !changed {
		return doc, nil
	}
	out, copied := make([]byte, 0, max(size, len(bsonx.Empty))), 0
	for _, i := range found {
		s, name := &slots[i], n.children[i].name
		out, copied = append(out, doc[copied:s.end-len(s.old.Data)-len(name)-fieldOverhead]...), s.end
		if s.new.Type != bsonx.TypeMissing {
			out = bsonx.AppendField(out, name, s.new)
		}
	}
	out = append(out, doc[copied:len(doc)-1]...)
	for i, child := range n.children {
		if s := &slots[i]; s.old.Type == bsonx.TypeMissing && s.new.Type != bsonx.TypeMissing {
			out = bsonx.AppendField(out, child.name, s.new)
		}
	}
	return bsonx.End(out, 0), nil
}

// positions applies children that name positions in an array.
func (a *applier) positions(n *node, array bsonx.Value, at *place) (bsonx.Value, error) {
	a.arrays++
	defer func() { a.arrays-- }()
	elements := bsonx.Values(array.Data)
	for _, child := range n.children {
		i, err := strconv.Atoi(child.name)
		if err != nil || !order.IsPosition(child.name) {
			if err := a.blocked(child, at); err != nil {
				return array, err
			}
			continue
		}
		var old bsonx.Value
		if i < len(elements) {
			old = elements[i]
		}
		switch v, err := a.value(child, old, &place{at, child.name}); {
		case err != nil:
			return array, err
		case i < len(elements):
			elements[i] = bsonx.OrNull(v)
		case v.Type != bsonx.TypeMissing:
			if i > len(elements) {
				a.trace.mark(at, padded)
			}
			if elements, err = a.pad(elements, i); err != nil {
				return array, err
			}
			elements = append(elements, v)
		}
	}
	return bsonx.Array(elements...), nil
}

func (a *applier) pad(elements []bsonx.Value, length int) ([]bsonx.Value, error) {
	if length-len(elements) > maxPadding {
		return nil, errs.New(mongo.CannotBackfillArray, "can't backfill more than %d elements", maxPadding)
	}
	if err := a.grow((fieldOverhead + len(strconv.Itoa(length))) * (length - len(elements))); err != nil {
		return nil, err
	}
	for len(elements) < length {
		elements = append(elements, bsonx.Null)
	}
	return elements, nil
}

// elements applies $[] and $[id].
func (a *applier) elements(n *node, array bsonx.Value, at *place) (bsonx.Value, error) {
	if array.Type != bsonx.TypeArray {
		return array, badValue("Cannot apply array updates to '%s', which is missing or not an array", at.path())
	}
	a.arrays++
	defer func() { a.arrays-- }()
	b := bsonx.NewBuilder(len(array.Data))
	changed := 0
	for index, old := range bsonx.Fields(array.Data) {
		v := old
		here := &place{at, index}
		chosen, err := choose(n.children, old, here)
		if chosen != nil {
			v, err = a.value(chosen, old, here)
		}
		if err != nil {
			return array, err
		}
		if b.Push(bsonx.OrNull(v)); !bsonx.Identical(v, old) {
			changed++
		}
	}
	if changed > 1 {
		a.trace.mark(at, whole)
	}
	return b.Array(), nil
}

// choose merges the nodes whose filters pass an element. It returns nil if none does.
func choose(nodes []*node, element bsonx.Value, at *place) (*node, error) {
	var chosen *node
	for _, n := range nodes {
		switch matched, err := n.filter.match(element); {
		case err != nil:
			return nil, err
		case matched && chosen == nil:
			chosen = n
		case matched:
			if chosen = merge(chosen, n); chosen == nil {
				return nil, conflict(at.path())
			}
		}
	}
	return chosen, nil
}
