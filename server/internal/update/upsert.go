package update

import (
	"strings"

	"github.com/mongosleuth/mongosleuth/internal/bsonx"
	"github.com/mongosleuth/mongosleuth/internal/mongo"
	"github.com/mongosleuth/mongosleuth/server/internal/errs"
	"github.com/mongosleuth/mongosleuth/server/internal/query"
)

// Upsert returns the document to insert when the filter matched none. It calls
// newID if neither the filter nor the update gives an _id.
func (u *Update) Upsert(filter *query.Filter, newID func() bsonx.Value) (bsonx.Doc, error) {
	seed, err := u.seed(filter)
	if err != nil {
		return nil, err
	}
	if at := u.root.find("_id"); at >= 0 && !bsonx.Has(seed, "_id") {
		if op := u.root.children[at].op; op == opPush || op == opAddToSet {
			return nil, arrayID()
		}
	}
	doc, err := u.run(&applier{env: u.env, root: seed, position: -1, inserting: true})
	if err != nil {
		return nil, err
	}
	id := bsonx.Get(doc, "_id")
	if id.Type == bsonx.TypeMissing {
		id = newID()
	}
	doc = new(bsonx.Builder).Add("_id", id).AddAll(bsonx.Without(doc, "_id")).Doc()
	return doc, checkStorable(nil, doc)
}

// seed is the document of the filter's equalities. A replacement takes only _id from it.
func (u *Update) seed(filter *query.Filter) (bsonx.Doc, error) {
	var root node
	for _, clause := range filter.Clauses() {
		step, _, dotted := strings.Cut(clause.Path, ".")
		switch {
		case clause.Op != query.Eq || u.IsReplacement() && step != "_id":
			continue
		case u.IsReplacement() && dotted:
			return nil, errs.New(mongo.NotExactValueField, "field at '_id' must be exactly specified, field at sub-path '%s' found", clause.Path)
		case strings.Count(clause.Path, ".") >= MaxDepth:
			return nil, errs.New(mongo.Overflow, "Document exceeds maximum nesting depth of %d", MaxDepth)
		}
		if !root.add(clause.Path, modifier{op: opSet, operand: clause.Value}, nil) {
			return nil, errs.New(mongo.NotSingleValueField, "cannot infer query fields to set, path '%s' is matched twice", clause.Path)
		}
	}
	a := applier{env: u.env, inserting: true}
	return a.document(&root, bsonx.Empty, nil)
}
