package order

import (
	"iter"

	"github.com/mongosleuth/mongosleuth/internal/bsonx"
	"github.com/mongosleuth/mongosleuth/internal/mongo"
	"github.com/mongosleuth/mongosleuth/replay/outcome"
)

// Query describes the documents in the step's replies. They count as stored only if they are those of its one collection.
func (s *Step) Query() (q mongo.Query) {
	switch {
	case s.Op == nil || s.Command == "getMore" && s.Cursor == nil:
	case s.Command == "findAndModify":
		q = mongo.Query{Stored: true, Projected: bsonx.Filled(bsonx.Nested(bsonx.Get(s.Body, "fields")))}
	case s.Command == "find" || s.Command == "aggregate" || s.Command == "getMore":
		q = s.Op.Query()
	}
	q.Stored = q.Stored && len(s.Touched) == 1 && s.Views == nil
	return q
}

// Filter is that of a query, or of a write's first statement.
func (s *Step) Filter() bsonx.Doc {
	for _, statement := range s.Statements() {
		return statement.Filter
	}
	return mongo.FilterOf(s.Command, s.Body)
}

// Shown iterates over the stored documents that the recorded reply gives whole.
// That of a findAndModify is from before or from after its change: see [Step.ShowsResult].
func (s *Step) Shown() iter.Seq[bsonx.Doc] {
	return func(yield func(bsonx.Doc) bool) {
		if q := s.Query(); !q.Stored || q.Projected || s.Recorded == nil {
			return
		}
		whole := func(v bsonx.Value) bool {
			return v.Type != bsonx.TypeDocument || !bsonx.Has(v.Data, "_id") || yield(v.Data)
		}
		if s.Command == "findAndModify" {
			whole(bsonx.Get(s.Recorded, "value"))
			return
		}
		for _, value := range bsonx.Fields(s.Batch().Documents) {
			if !whole(value) {
				return
			}
		}
	}
}

// ShowsResult reports whether the step is a findAndModify that returns its document as changed.
func (s *Step) ShowsResult() bool {
	return s.Command == "findAndModify" && bsonx.Truthy(bsonx.Get(s.Body, "new"))
}

// Results says what became of each statement of Body in a reply.
func (s *Step) Results(reply bsonx.Doc) []mongo.Result {
	n := len(s.kept)
	if s.kept == nil && s.call != nil {
		n = s.call.NumStatements()
	}
	return mongo.Results(s.Command, s.Body, reply, n)
}

// learnViews notes the views that a recorded listCollections shows, which the bundled server is then given.
func (s *Sequencer) learnViews(d *draft) {
	if d.Command != "listCollections" || s.options.Remote() || d.Recorded == nil || d.Doubt != outcome.None {
		return
	}
	for _, entry := range bsonx.Fields(d.Op.Batch().Documents) {
		if options := bsonx.Nested(bsonx.Get(bsonx.Nested(entry), "options")); bsonx.Has(options, "viewOn") {
			name := mongo.Namespace{DB: d.Database, Collection: bsonx.Text(bsonx.Get(entry.Data, "name"))}
			s.defineView(d.deployment, s.collection(d.deployment, name), options)
		}
	}
}
