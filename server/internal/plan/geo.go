package plan

import (
	"cmp"
	"encoding/binary"
	"slices"

	"github.com/mongosleuth/mongosleuth/internal/bsonx"
	"github.com/mongosleuth/mongosleuth/internal/mongo"
	"github.com/mongosleuth/mongosleuth/server/internal/collation"
	"github.com/mongosleuth/mongosleuth/server/internal/geo"
	"github.com/mongosleuth/mongosleuth/server/internal/order"
	"github.com/mongosleuth/mongosleuth/server/internal/query"
)

// A key of a 2d or a 2dsphere index has a cell for each field with geometry, as a
// timestamp, whose key is a type and the bits unchanged. The cells of all but a first
// field come again at the end, where they can be read whatever lies before them.

// cellBytes is what a cell takes in a key.
const cellBytes = 9

func cellValue(cell uint64) bsonx.Value { return mongo.Stamp(cell).Value() }

func (ix *Index) defineGeo() (flaw error) {
	if ix.Kind == "2d" {
		flaw = ix.dropCollator()
	}
	defined, err := geo.NewIndex(ix.Document)
	if err != nil {
		return cmp.Or(flaw, err)
	}
	ix.Geo, ix.tuples = defined, ix.geoTuples
	for _, spatial := range defined.Spatial[1:] {
		if spatial {
			ix.pattern = append(ix.pattern, order.Part{})
		}
	}
	return flaw
}

func (ix *Index) geoTuples(doc bsonx.Doc, room int64, visit func([]bsonx.Value)) (multikey order.Multikey, err error) {
	fields, err := ix.Geo.Fields(doc)
	if fields == nil {
		return 0, err
	}
	count := 1
	for i, f := range fields {
		if count *= max(len(f.Values)+len(f.Cells), 1); count > order.MaxTuples {
			return 0, order.ErrTooManyKeys
		}
		if f.Multiple {
			multikey |= 1 << i
		}
	}
	tuple := make([]bsonx.Value, len(ix.pattern))
	// More keys than this are sure to take more than the room.
	for n := range int(min(int64(count), max(room/KeyBytes(nil), 0)+2)) {
		tuple = tuple[:len(fields)]
		for i, f := range fields {
			switch {
			case len(f.Cells) > 0:
				tuple[i], n = cellValue(f.Cells[n%len(f.Cells)]), n/len(f.Cells)
			case len(f.Values) > 0:
				tuple[i], n = f.Values[n%len(f.Values)], n/len(f.Values)
			default:
				tuple[i] = bsonx.Null
			}
			if i > 0 && ix.Geo.Spatial[i] && len(f.Cells) > 0 {
				tuple = append(tuple, tuple[i])
			} else if i > 0 && ix.Geo.Spatial[i] {
				tuple = append(tuple, cellValue(geo.NoCell))
			}
		}
		visit(tuple)
	}
	return multikey, nil
}

// shownCells turns a tuple into the values that MongoDB has for it.
func (ix *Index) shownCells(tuple []bsonx.Value) []bsonx.Value {
	shown := slices.Clone(tuple[:len(ix.Geo.Spatial)])
	for i, v := range shown {
		if ix.Geo.Spatial[i] && v.Type == bsonx.TypeTimestamp {
			shown[i] = ix.Geo.Key(binary.LittleEndian.Uint64(v.Data))
		}
	}
	return shown
}

// cellOf reads the cell of one field in a key.
func (ix *Index) cellOf(key []byte, field int) uint64 {
	if field == 0 {
		if key[0] != bsonx.Rank(bsonx.TypeTimestamp) {
			return geo.NoCell
		}
		return binary.BigEndian.Uint64(key[1:])
	}
	at := len(key)
	for _, spatial := range ix.Geo.Spatial[field:] {
		if spatial {
			at -= cellBytes
		}
	}
	return binary.BigEndian.Uint64(key[at+1:])
}

func cellKey(cell uint64) []byte {
	return bsonx.AppendKey(make([]byte, 0, cellBytes), cellValue(cell), nil)
}

func ofSpan(s geo.Span) interval {
	return interval{Range: Range{cellKey(s.Low), successor(cellKey(s.High))}}
}

// covering bounds a field with geometry.
func (f field) covering(n *query.Node) bounds {
	if n.Op != query.Geo {
		return bounds{}
	}
	spans, ok := f.grid.Cover(n.Geo)
	b := bounds{known: ok, present: ok}
	for _, s := range spans {
		b.intervals = append(b.intervals, ofSpan(s))
	}
	return b
}

// scoreCovering puts a shape ahead of an equality, which beside one is more often on a category than on a key.
const scoreCovering = scorePoints - 1

// geoBounds returns the bounds of the fields of a 2d or a 2dsphere index, and reports
// whether the clauses imply its partial filter and whether they let MongoDB use its first field.
func (q *Query) geoBounds(clauses []query.Node, c Candidate) (fields []bounds, covered, led bool) {
	ix := c.Index
	f := field{collator: ix.Collator, foreign: !collation.Same(ix.Collator, q.Collator)}
	covered = f.impliesPartial(clauses, ix)
	// MongoDB answers no negation from such an index.
	clauses = slices.DeleteFunc(slices.Clone(clauses), func(n query.Node) bool { return n.Op == query.Nor })
	fields = make([]bounds, len(ix.Geo.Spatial))
	for i, spatial := range ix.Geo.Spatial {
		if f.path, f.multikey, f.grid = ix.pattern[i].Path, c.Multikey>>i&1 == 1, nil; spatial {
			f.grid = ix.Geo
		} else if ix.Geo.IsFlat() {
			break
		}
		b := f.all(clauses, f.path, !f.multikey)
		if i == 0 {
			led = b.known && (b.present || !ix.Sparse) || !spatial && slices.ContainsFunc(clauses, f.leads)
		}
		// An element that lacks the field has no key of its own.
		if b.present || !f.multikey {
			fields[i] = b
		}
	}
	return fields, covered, led
}

// leads reports whether MongoDB has bounds for a clause on the field where there are none here.
func (f field) leads(n query.Node) bool {
	return n.Path == f.path && (n.Op == query.Type || n.Value.Type == bsonx.TypeArray && n.Op >= query.Lte && n.Op <= query.Gte && !f.foreign)
}

func (q *Query) geoAccess(clauses []query.Node, c Candidate) access {
	ix := c.Index
	fields, covered, led := q.geoBounds(clauses, c)
	shaped := -1
	for i, b := range slices.Backward(fields) {
		if ix.Geo.Spatial[i] && b.known {
			shaped = i
		}
	}
	a := access{complete: covered && led && (shaped >= 0 || ix.Geo.Dense)}
	if a.Ranges, a.score = ix.ranges(fields); shaped < 0 {
		return a
	}
	if a.score += scoreCovering; shaped > 0 {
		a.Keeps = func(key []byte) bool { return fields[shaped].has(cellKey(ix.cellOf(key, shaped))) }
	}
	return a
}
