package state

import (
	"slices"
	"strings"
	"time"

	"github.com/mongosleuth/mongosleuth/internal/bsonx"
	"github.com/mongosleuth/mongosleuth/internal/extjson"
	"github.com/mongosleuth/mongosleuth/internal/mongo"
	"github.com/mongosleuth/mongosleuth/server"
)

// IndexSpec is what an index's specification says. It owns its memory.
type IndexSpec struct {
	// Document is the specification as it was given.
	Document               bsonx.Doc
	Name                   string
	Key, Partial           bsonx.Doc
	Unique, Sparse, Hidden bool
	// TTL is expireAfterSeconds, if Expires is set.
	TTL     int64
	Expires bool
}

// ReadIndexSpec reads an index as createIndexes, listIndexes and dumps give it.
func ReadIndexSpec(doc bsonx.Doc) IndexSpec {
	spec := IndexSpec{Document: slices.Clone(doc)}
	for name, value := range bsonx.Fields(spec.Document) {
		switch name {
		case "spec": // listIndexes wraps an index that is being built
			return ReadIndexSpec(bsonx.Nested(value))
		case "name":
			spec.Name = Clip(bsonx.Text(value))
		case "key":
			spec.Key = bsonx.Nested(value)
		case "partialFilterExpression":
			spec.Partial = bsonx.Nested(value)
		case "unique":
			spec.Unique = bsonx.Truthy(value)
		case "sparse":
			spec.Sparse = bsonx.Truthy(value)
		case "hidden":
			spec.Hidden = bsonx.Truthy(value)
		case "expireAfterSeconds":
			spec.TTL, spec.Expires = bsonx.Int(value)
		}
	}
	return spec
}

// IsID reports whether this is the index on _id, which every collection has.
func (s *IndexSpec) IsID() bool {
	field, direction := bsonx.First(s.Key)
	return field == "_id" && bsonx.Len(s.Key) == 1 && bsonx.IsNumber(direction)
}

// KeyText is the key pattern as mongosh takes it.
func (s *IndexSpec) KeyText() string {
	var parts []string
	for field, value := range bsonx.Fields(s.Key) {
		if n, ok := bsonx.ExactInt(value); ok {
			value = bsonx.Integer(n)
		}
		parts = append(parts, string(extjson.AppendValue(append(extjson.AppendString(nil, field), ": "...), value)))
	}
	return "{" + strings.Join(parts, ", ") + "}"
}

// sameKey ignores the order of fields, which some servers do not keep.
func sameKey(a, b bsonx.Doc) bool {
	for field, value := range bsonx.Fields(a) {
		if other := bsonx.Get(b, field); other.Type == bsonx.TypeMissing || !bsonx.Equal(value, other, nil) {
			return false
		}
	}
	return bsonx.Len(a) == bsonx.Len(b)
}

// standsFor reports whether this index does the job of an earlier one.
func (s *IndexSpec) standsFor(earlier *IndexSpec) bool {
	if earlier.Expires && !s.Expires || earlier.Unique && !s.Unique {
		return false
	}
	return s.Name == earlier.Name || sameKey(s.Key, earlier.Key) && (s.Partial == nil) == (earlier.Partial == nil)
}

// Index is an index that was created, listed or dumped, and not seen to be dropped.
type Index struct {
	IndexSpec
	// Seen is the latest reply that showed it. It has no Conn if only the dump did.
	Seen Sighting
	// Since is when it began to be known in its present form.
	Since time.Time
	// Missing is set while the latest word is that it is not there.
	Missing *Absence
	// Outage is its latest absence that has ended.
	Outage *Absence

	covers func(bsonx.Doc) bool
}

// Absence is a time during which an index was missing.
type Absence struct {
	// First and Last are replies that showed it missing. Back is the one that showed it again.
	First, Last, Back Sighting
	// LastSeen is the reply that last showed it before.
	LastSeen Sighting
	// Proof says what showed it missing.
	Proof Proof
	// Unsure is set when a drop could have passed unseen.
	Unsure bool
	// After is the restore or restart since it was last seen, if there was one.
	After *Incident
}

// Proof is what shows an index to be missing, as the start of a sentence.
type Proof string

// The proofs.
const (
	NotListed      Proof = "listIndexes does not list"
	CollectionGone Proof = "listIndexes finds no collection, and so not"
	Recreated      Proof = "createIndexes finds the collection without"
	RestoredOver   Proof = "mongorestore drops the collection and does not bring back"
)

// Covers reports whether the index is certain to hold a document.
func (ix *Index) Covers(doc bsonx.Doc) bool {
	if ix.Partial == nil {
		return true
	}
	if ix.covers == nil {
		matches, err := server.CompileFilter(ix.Partial, mongo.ReadIndexSpec(ix.Document).Collation)
		ix.covers = func(doc bsonx.Doc) bool {
			if err != nil {
				return false
			}
			matched, _ := matches(doc)
			return matched
		}
	}
	return ix.covers(doc)
}
