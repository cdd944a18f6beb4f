package plan

import (
	"slices"

	"github.com/mongosleuth/mongosleuth/internal/bsonx"
	"github.com/mongosleuth/mongosleuth/server/internal/order"
)

// ForDistinct returns the index from whose keys alone MongoDB answers a
// distinct that has no filter, or nil if it reads the documents.
func ForDistinct(path string, collator bsonx.Collator, candidates []Candidate) *Index {
	var best *Index
	for _, c := range candidates {
		ix := c.Index
		usable := ix.Kind == "" && !ix.Hidden && ix.Partial == nil && ix.Collator == nil && collator == nil && ix.pattern[0].Path == path
		if usable && (best == nil || len(ix.pattern) < len(best.pattern)) {
			best = ix
		}
	}
	return best
}

// Distinct calls visit with the values that distinct finds in a document's keys
// for one of the index's fields. Unlike the document, they hold null for a
// missing field and undefined for an empty array, and arrays within an array
// give their elements.
func (ix *Index) Distinct(doc bsonx.Doc, path string, visit func(bsonx.Value)) {
	at := slices.IndexFunc(ix.pattern, func(p order.Part) bool { return p.Path == path })
	// The document is in the index, so this cannot fail.
	_, _ = ix.pattern.Tuples(doc, func(tuple []bsonx.Value) {
		switch v := tuple[at]; {
		case !ix.holds(tuple):
		case v.Type == bsonx.TypeArray:
			for _, element := range bsonx.Fields(v.Data) {
				visit(element)
			}
		default:
			visit(bsonx.OrNull(v))
		}
	})
}
