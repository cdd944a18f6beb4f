// Package match decides whether a replayed reply gives the same result as the
// recorded one. It knows what each request fixed and what it left to the
// server, but not why two results might differ.
//
// MongoDB's internal Location codes match any error. The type of a number that a pipeline computed does not count. A
// stored number that comes back as another type differs, also where $out or $merge stored it.
package match

import (
	"bytes"
	"slices"
	"strings"

	"github.com/mongosleuth/mongosleuth/internal/bsonx"
)

// Kind is the way in which two replies differ.
type Kind uint8

// The kinds.
const (
	// Failure is an error on one side only, or two different errors.
	Failure Kind = iota
	// Summary is a count, an upserted id or a list of distinct values.
	Summary
	// Content is one document that differs within.
	Content
	// Membership is a document that only one side returned.
	Membership
	// Order is the same documents in another order.
	Order
)

// Difference is the first place where two replies differ.
type Difference struct {
	Kind               Kind
	Path               string
	Recorded, Replayed bsonx.Value
	// RecordedDoc and ReplayedDoc are the result documents concerned, if any.
	RecordedDoc, ReplayedDoc bsonx.Doc
	// Open is set when the request allows both results, as with a limit and no sort.
	Open bool
	// Limited is set when the results are a part of all that matched, so that a document outside them can shift them.
	Limited bool
	// inOpenValue is set when it lies in a value that was computed from an order that is not fixed.
	inOpenValue bool
	// Further holds, from a [Matcher.Thorough], the differences in other fields and documents.
	Further []*Difference
}

// All iterates over the difference and the further ones.
func (d *Difference) All(yield func(*Difference) bool) {
	if yield(d) {
		slices.Values(d.Further)(yield)
	}
}

// Extra reports whether the replay returned a document that the request and the recorded reply rule out.
func (d *Difference) Extra() bool { return d.Kind == Membership && d.ReplayedDoc != nil && !d.Open }

// Under puts a name before the path.
func (d *Difference) Under(name string) *Difference {
	for _, further := range d.Further {
		further.Under(name)
	}
	if d.Path != "" {
		name += "." + d.Path
	}
	d.Path = name
	return d
}

// Matcher compares replies. It is safe for concurrent use.
type Matcher struct {
	ignored *pathSet
	renamed map[string]string
	// salt stands for the ignored paths in a digest.
	salt     uint64
	thorough bool
}

// Thorough returns a matcher that goes on after the first difference, since one that proves nothing may precede one that does.
func (m Matcher) Thorough() *Matcher {
	m.thorough = true
	return &m
}

// SameDocument reports whether two stored documents are alike in all that counts.
func (m *Matcher) SameDocument(a, b bsonx.Doc) bool {
	return bytes.Equal(a, b) || new(leniency).diffDocuments(m.ignored.strip(a), m.ignored.strip(b)) == nil
}

// New returns a matcher that sets aside the ignored paths, and that expects
// the target to call each database in renamed by its new name.
func New(ignored []string, renamed map[string]string) *Matcher {
	m := &Matcher{renamed: renamed}
	for _, path := range slices.Compact(slices.Sorted(slices.Values(ignored))) {
		m.salt += bsonx.HashText(path)
		if m.ignored == nil {
			m.ignored = &pathSet{}
		}
		// A path may be copied whole from a report, or name a field of the result documents.
		for _, envelope := range []string{"cursor.firstBatch.", "cursor.nextBatch.", "value."} {
			if rest, ok := strings.CutPrefix(path, envelope); ok {
				m.ignored.add(rest)
			}
		}
		for _, within := range []string{"", "fullDocument.", "fullDocumentBeforeChange.", "updateDescription.updatedFields."} {
			m.ignored.add(within + path)
		}
	}
	return m
}
