package catalog

import (
	"time"

	"github.com/mongosleuth/mongosleuth/analyze/internal/facts/topology"
	"github.com/mongosleuth/mongosleuth/history"
	"github.com/mongosleuth/mongosleuth/internal/bsonx"
	"github.com/mongosleuth/mongosleuth/internal/mongo"
	"github.com/mongosleuth/mongosleuth/server"
)

// Index is an index that was created, listed or dumped, and not seen to be dropped.
type Index struct {
	definition
	seen    history.Sighting
	since   time.Time
	missing bool
	absence Absence
}

// definition is a specification that owns its memory, with its partial filter compiled.
type definition struct {
	spec mongo.IndexSpec
	// matches is nil if there is no partial filter, or one that cannot be compiled.
	matches func(bsonx.Doc) (bool, error)
}

// Absence is a time during which an index was missing.
type Absence struct {
	// First is the first reply that showed the index missing, and LastSeen the last that showed it before.
	// Back is the reply that showed it again, if any has.
	First, LastSeen, Back history.Sighting
	Proof                 Proof
	// Unsure is set if a drop could have passed unseen.
	Unsure bool
	// After is the restore or restart since LastSeen, if there was one.
	After topology.Incident
}

// Proof is what shows an index to be missing, as the start of a sentence.
type Proof string

const (
	notListed      Proof = "listIndexes does not list"
	collectionGone Proof = "listIndexes finds no collection, and so not"
	recreated      Proof = "createIndexes finds the collection without"
	leftOut        Proof = "the staged restart does not bring back"
	restoredOver   Proof = "mongorestore drops the collection and does not bring back"
)

func define(doc bsonx.Doc) definition {
	d := definition{spec: mongo.CopyIndexSpec(doc)}
	if d.spec.Partial != nil {
		d.matches, _ = server.CompileFilter(d.spec.Partial, d.spec.Collation)
	}
	return d
}

// standsFor reports whether an index of this definition does the job of an earlier one.
func (d *definition) standsFor(ix *Index) bool {
	s, earlier := &d.spec, &ix.spec
	if earlier.Expires && !s.Expires || earlier.Unique && !s.Unique {
		return false
	}
	return s.Name == earlier.Name || mongo.SameKey(s.Key, earlier.Key) && (s.Partial == nil) == (earlier.Partial == nil)
}

// Spec is the latest specification.
func (ix *Index) Spec() mongo.IndexSpec { return ix.spec }

// IsID reports whether this is the index on _id.
func (ix *Index) IsID() bool { return ix.spec.IsID() }

// Seen is the latest reply that showed the index. It is zero if only the dump did.
func (ix *Index) Seen() history.Sighting { return ix.seen }

// Since is when the index began to be known in its present form.
func (ix *Index) Since() time.Time { return ix.since }

// Missing reports whether the latest word is that the index is not there.
func (ix *Index) Missing() bool { return ix.missing }

// Absence is the latest time that the index was missing, which may have ended. It is zero if there was none.
func (ix *Index) Absence() Absence { return ix.absence }

// Covers reports whether the index is certain to hold a document, by its partial filter and its collation.
func (ix *Index) Covers(doc bsonx.Doc) bool {
	if ix.matches == nil {
		return ix.spec.Partial == nil
	}
	matched, err := ix.matches(doc)
	return matched && err == nil
}

func (ix *Index) confirm(d definition, at history.Sighting) {
	if ix.missing {
		ix.missing, ix.absence.Back, ix.since = false, at, at.Time
	}
	if d.spec.Expires != ix.spec.Expires || d.spec.TTL != ix.spec.TTL {
		ix.since = at.Time
	}
	if mongo.SameKey(d.spec.Key, ix.spec.Key) {
		d.spec.Key = ix.spec.Key // Some servers list the fields in another order than they were given.
	}
	ix.definition, ix.seen = d, at
}
