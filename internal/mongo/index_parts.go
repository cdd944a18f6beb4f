package mongo

import (
	"fmt"
	"slices"

	"github.com/mongosleuth/mongosleuth/internal/bsonx"
)

// IndexPart is one field of an index's key.
type IndexPart struct {
	Path string
	// Order is "1", "-1" or a special kind.
	Order string
}

// Parts returns the key in one form, whether it is as given or as listed. The fields of a text index come in the order of their names.
func (s IndexSpec) Parts() (parts []IndexPart) {
	words := bsonx.Names(bsonx.Nested(bsonx.Get(s.Document, "weights")))
	at := -1
	for path, value := range bsonx.Fields(s.Key) {
		n, _ := bsonx.Float(value)
		switch kind := KindOf(value); {
		case kind == TextIndex || path == "_ftsx":
			at = len(parts)
			if path != "_fts" && path != "_ftsx" {
				words = append(words, path)
			}
		case kind != "":
			parts = append(parts, IndexPart{path, string(kind)})
		case n < 0:
			parts = append(parts, IndexPart{path, "-1"})
		default:
			parts = append(parts, IndexPart{path, "1"})
		}
	}
	if at >= 0 {
		slices.Sort(words)
		for i, path := range slices.Compact(words) {
			parts = slices.Insert(parts, at+i, IndexPart{path, string(TextIndex)})
		}
	}
	return parts
}

// PartDigests returns for each of the [IndexSpec.Parts] a digest of its path, a colon and its order.
func (s IndexSpec) PartDigests() (digests []string) {
	for _, part := range s.Parts() {
		digests = append(digests, Digest(part.Path)+":"+part.Order)
	}
	return digests
}

// Conditions returns a digest of each condition that a document must meet to be in the index, sorted.
// A sparse index on one field has the condition of the partial index that it equals.
func (s IndexSpec) Conditions() (digests []string) {
	constraints := Constraints(s.Partial)
	if path, _ := bsonx.First(s.Key); s.Sparse && bsonx.Len(s.Key) == 1 {
		constraints = append(constraints, Constraint{Path: path, Keyword: Required})
	}
	for _, c := range constraints {
		digests = append(digests, Digest(c.Path, c.Keyword, c.Digest()))
	}
	slices.Sort(digests)
	return slices.Compact(digests)
}

// Traits returns a digest of the other options that decide which queries can use the index, or "" if it has none.
func (s IndexSpec) Traits() string {
	var traits []string
	if locale := bsonx.Text(bsonx.Get(s.Collation, "locale")); locale != "" && locale != "simple" {
		// A server lists all the options of a collation, also those that were left out.
		strength, given := bsonx.Int(bsonx.Get(s.Collation, "strength"))
		if !given {
			strength = 3
		}
		on := func(option string) bool { return bsonx.Truthy(bsonx.Get(s.Collation, option)) }
		traits = append(traits, fmt.Sprint(locale, strength, on("caseLevel"), on("numericOrdering")))
	}
	for path, value := range bsonx.Fields(s.Projection()) {
		traits = append(traits, fmt.Sprint(path, bsonx.Truthy(value)))
	}
	if traits == nil {
		return ""
	}
	slices.Sort(traits)
	return Digest(traits...)
}

// Projection returns the wildcardProjection as paths and booleans, or nil. _id is left out unless it is included, since to exclude it is the default.
func (s IndexSpec) Projection() bsonx.Doc {
	projection := bsonx.Nested(bsonx.Get(s.Document, "wildcardProjection"))
	if projection == nil {
		return nil
	}
	return flatten(new(bsonx.Builder), "", projection).Doc()
}

func flatten(b *bsonx.Builder, prefix string, projection bsonx.Doc) *bsonx.Builder {
	for name, v := range bsonx.Fields(projection) {
		if v.Type == bsonx.TypeDocument {
			flatten(b, prefix+name+".", v.Data)
		} else if prefix+name != "_id" || bsonx.Truthy(v) {
			b.Add(prefix+name, bsonx.Bool(bsonx.Truthy(v)))
		}
	}
	return b
}

// IndexCounts reads the reply to a createIndexes: how many indexes there were before and after it, or 0,
// and whether it made the collection. From mongos it takes the answer of the first shard.
func IndexCounts(reply bsonx.Doc) (before, after int, created bool) {
	if _, shard := bsonx.First(bsonx.Nested(bsonx.Get(reply, "raw"))); bsonx.Nested(shard) != nil {
		reply = shard.Data
	}
	count := func(name string) int { return int(max(0, bsonx.Clamp(bsonx.Get(reply, name)))) }
	return count("numIndexesBefore"), count("numIndexesAfter"), bsonx.Truthy(bsonx.Get(reply, "createdCollectionAutomatically"))
}
