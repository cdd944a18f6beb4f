package geo

import (
	"cmp"
	"slices"

	"github.com/mongosleuth/mongosleuth/internal/bsonx"
	"github.com/mongosleuth/mongosleuth/server/internal/errs"
)

// Span is the cells of an index from Low to High, with both. Cells are numbered in the order of their keys.
type Span struct{ Low, High uint64 }

// NoCell is a number that no cell of a 2dsphere index has.
const NoCell = 0

// Grid divides the plane or the sphere into the cells by which an index orders places. Grids that are equal give the same cells.
type Grid interface {
	// Key returns the value that stands for a cell in MongoDB's index.
	Key(cell uint64) bsonx.Value
	// Cover returns spans, in order, that hold a cell of every geometry that
	// matches. It reports false if the index is of no use to the predicate.
	Cover(p *Predicate) ([]Span, bool)
	// Serve returns a query as the index answers it, or nil if it cannot. An error is what is wrong with the query if the index is used.
	Serve(n *Near) (*Near, error)
	// Roots are the spans that hold all cells.
	Roots() []Span
	// Split divides a root, or a span that came from splitting. It returns nil for a single cell.
	Split(s Span) []Span
	// Bound returns a distance that nothing in such a span, or in a single
	// cell, is nearer than. It reports false if the query wants none of it.
	Bound(n *Near, s Span) (float64, bool)

	// cells returns those of the values that a document has at a path.
	cells(values []bsonx.Value) ([]uint64, error)
}

// Index is the definition of a 2d or a 2dsphere index.
type Index struct {
	Grid
	// Paths are those of the key pattern, and Spatial says which hold geometry.
	Paths   []string
	Spatial []bool
	// Dense is set if documents without geometry have keys too.
	Dense bool
}

// NewIndex checks the key pattern and the options in the specification of a 2d or a 2dsphere index.
func NewIndex(spec bsonx.Doc) (*Index, error) {
	ix, flat := new(Index), false
	for path, v := range bsonx.Fields(bsonx.Nested(bsonx.Get(spec, "key"))) {
		switch kind := bsonx.Text(v); {
		case kind == "2d" && flat:
			return nil, errs.New(16800, "can't have 2 geo fields")
		case kind == "2d" && len(ix.Paths) > 0:
			return nil, errs.New(16801, "2d has to be first in index")
		default:
			ix.Paths, ix.Spatial, flat = append(ix.Paths, path), append(ix.Spatial, kind != ""), flat || kind == "2d"
		}
	}
	var err error
	if flat {
		ix.Grid, err = newPlane(spec)
		return ix, err
	}
	s, err := newSphere(spec)
	ix.Grid, ix.Dense = s, s.version == 1
	return ix, err
}

// IsFlat reports whether it is a 2d index, which has no use for its other fields but to filter.
func (ix *Index) IsFlat() bool {
	_, flat := ix.Grid.(plane)
	return flat
}

// Field is what a document has for one field of an index. It has a key for each combination of its fields' values.
type Field struct {
	// Cells are for a field with geometry, and Values for others. Where there are none, the key has null.
	Cells  []uint64
	Values []bsonx.Value
	// Multiple is set if the values came from an array, or if there are several.
	Multiple bool
}

// Fields checks a document's geometry. It returns nil if the index leaves the document out.
func (ix *Index) Fields(doc bsonx.Doc) ([]Field, error) {
	fields, placed := make([]Field, len(ix.Paths)), ix.Dense
	for i, path := range ix.Paths {
		f := &fields[i]
		values, multiple := valuesAt(doc, path)
		if ix.Spatial[i] {
			cells, err := ix.cells(values)
			if err != nil {
				return nil, err
			}
			slices.Sort(cells)
			f.Cells, placed = slices.Compact(cells), placed || len(cells) > 0
		} else {
			f.Values, f.Multiple = ix.plain(values)
		}
		f.Multiple = f.Multiple || multiple || len(f.Cells) > 1
	}
	if !placed {
		return nil, nil
	}
	return fields, nil
}

// plain returns the keys of a field without geometry, and whether any was in an array. A 2d index keeps several as one array.
func (ix *Index) plain(values []bsonx.Value) (keys []bsonx.Value, fromArray bool) {
	for _, v := range values {
		switch fromArray = fromArray || v.Type == bsonx.TypeArray; {
		case v.Type != bsonx.TypeArray:
			keys = append(keys, v)
		case bsonx.Filled(v.Data):
			keys = append(keys, bsonx.Values(v.Data)...)
		case !ix.IsFlat():
			keys = append(keys, bsonx.Undefined)
		}
	}
	keys = bsonx.Distinct(keys, nil)
	if ix.IsFlat() && len(keys) > 1 {
		return []bsonx.Value{bsonx.Array(keys...)}, true
	}
	return keys, fromArray
}

// merged puts spans in order, and joins those that overlap.
func merged(spans []Span) []Span {
	slices.SortFunc(spans, func(a, b Span) int { return cmp.Compare(a.Low, b.Low) })
	kept := spans[:0]
	for _, s := range spans {
		if last := len(kept) - 1; last >= 0 && (s.Low <= kept[last].High || s.Low-1 == kept[last].High) {
			kept[last].High = max(kept[last].High, s.High)
		} else {
			kept = append(kept, s)
		}
	}
	return kept
}
