package match

import (
	"strconv"
	"strings"

	"github.com/mongosleuth/mongosleuth/internal/bsonx"
)

// maxFurtherFields bounds the differing fields that are listed for one document.
const maxFurtherFields = 32

// findings gathers the differences in one batch.
type findings struct {
	thorough bool
	first    *Difference
	firstAt  int
	// all is kept only if thorough is set.
	all []*Difference
}

// add takes the difference, which may be nil, of the document at a position.
func (f *findings) add(d *Difference, position int) {
	if d == nil {
		return
	}
	d.Under(strconv.Itoa(position))
	if f.thorough {
		f.all = append(append(f.all, d), d.Further...)
		d.Further = nil
	}
	// An open value must not stand in the way of a difference in a fixed one.
	if f.first == nil || f.first.inOpenValue && !d.inOpenValue || f.first.inOpenValue == d.inOpenValue && position < f.firstAt {
		f.first, f.firstAt = d, position
	}
}

// result returns the first difference, which there must be. open and limited hold for all.
func (f *findings) result(open, limited bool) *Difference {
	f.first.Open, f.first.Limited = f.first.Open || open, limited
	for _, d := range f.all {
		// One document out of its place can put others out of theirs.
		if d != f.first && d.Kind != Order {
			d.Open, d.Limited = d.Open || open, limited
			f.first.Further = append(f.first.Further, d)
		}
	}
	return f.first
}

// otherFields returns a difference for each further top-level field in which two versions of a document differ.
func (r *Results) otherFields(first *Difference, a, b bsonx.Doc) (further []*Difference) {
	p := r.promise
	if len(p.open) > 0 {
		a, b = p.fixedPart(bsonx.Document(a)).Data, p.fixedPart(bsonx.Document(b)).Data
	}
	for d := first; len(further) < maxFurtherFields; further = append(further, d) {
		name, _, _ := strings.Cut(d.Path, ".")
		a, b = bsonx.Without(a, name, d.Path), bsonx.Without(b, name, d.Path)
		d = p.diffDocuments(a, b)
		if d == nil {
			break
		}
		d.Kind, d.RecordedDoc, d.ReplayedDoc = Content, first.RecordedDoc, first.ReplayedDoc
	}
	return further
}
