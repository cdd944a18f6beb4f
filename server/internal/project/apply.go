// Package project reshapes documents: the projection of find, and the stages
// $project, $addFields and $unset.
package project

import (
	"slices"
	"strconv"

	"github.com/mongosleuth/mongosleuth/internal/bsonx"
)

// Projection is a compiled projection. A nil one leaves documents as they are.
type Projection struct {
	root node
	// inclusive says that fields which the projection does not name are dropped.
	inclusive     bool
	hasPositional bool
	// finish holds find's $slice and positional operators, which work on the projected document.
	finish []func(original, projected bsonx.Doc) (bsonx.Doc, error)
}

// maxSpare is the unused bytes that a small result may keep in memory. Whoever holds it counts only its length.
const maxSpare = 256

// IsPositional reports whether the projection has a path that ends in $.
func (p *Projection) IsPositional() bool { return p.hasPositional }

// Apply returns the projected document.
func (p *Projection) Apply(doc bsonx.Doc) (bsonx.Doc, error) {
	if p == nil {
		return doc, nil
	}
	room := len(doc)
	if p.inclusive {
		room = min(room, maxSpare)
	}
	if p.root.computes {
		room += 24 * len(p.root.children) // A guess at what each field adds.
	}
	w := writer{root: doc, inclusive: p.inclusive, out: make([]byte, 4, room)}
	w.fields(&p.root, doc)
	projected, err := bsonx.End(w.out, 0), w.err
	for i := 0; i < len(p.finish) && err == nil; i++ {
		projected, err = p.finish[i](doc, projected)
	}
	if cap(projected) > 2*len(projected)+maxSpare {
		projected = slices.Clone(projected)
	}
	return projected, err
}

// writer builds one projected document.
type writer struct {
	root      bsonx.Doc
	inclusive bool
	out       []byte
	err       error
}

// fields writes the fields that doc has, in its order, and then the computed
// ones that it lacks, in the projection's.
func (w *writer) fields(n *node, doc []byte) {
	var room [32]bool
	written := append(room[:0], make([]bool, len(n.children))...)
	for name, v := range bsonx.Fields(doc) {
		at := n.find(name)
		if at < 0 {
			if !w.inclusive {
				w.out = bsonx.AppendField(w.out, name, v)
			}
			continue
		}
		if child := n.children[at]; child.action != compute || !w.inclusive {
			w.field(child, name, v)
			written[at] = true
		}
	}
	for at, child := range n.children {
		if child.computes && !written[at] {
			w.field(child, child.name, bsonx.Value{})
		}
	}
}

func (w *writer) field(n *node, name string, v bsonx.Value) {
	if w.err != nil {
		return
	}
	switch n.action {
	case include:
		w.out = bsonx.AppendField(w.out, name, v)
	case compute:
		if v, w.err = n.eval(w.root); w.err == nil && v.Type != bsonx.TypeMissing {
			w.out = bsonx.AppendField(w.out, name, v)
			w.err = n.limit.CheckSize(len(w.out))
		}
	case descend:
		w.nested(n, name, v)
	}
}

// nested applies the node's children to a document, or to each in an array.
// Computed fields turn any other value into a document.
func (w *writer) nested(n *node, name string, v bsonx.Value) {
	var start int
	switch {
	case v.Type == bsonx.TypeArray:
		w.out, start = bsonx.Begin(w.out, bsonx.TypeArray, name)
		count := 0
		for _, element := range bsonx.Fields(v.Data) {
			size := len(w.out)
			if w.field(n, strconv.Itoa(count), element); len(w.out) > size {
				count++
			}
		}
		w.out = bsonx.End(w.out, start)
	case v.Type == bsonx.TypeDocument || n.computes:
		w.out, start = bsonx.Begin(w.out, bsonx.TypeDocument, name)
		w.fields(n, bsonx.Nested(v))
		w.out = bsonx.End(w.out, start)
	case !w.inclusive:
		w.out = bsonx.AppendField(w.out, name, v)
	}
}
