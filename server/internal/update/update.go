// Package update applies MongoDB's updates to raw documents: operators,
// replacements and pipelines.
package update

import (
	"bytes"
	"errors"
	"strings"

	"github.com/mongosleuth/mongosleuth/internal/bsonx"
	"github.com/mongosleuth/mongosleuth/internal/mongo"
	"github.com/mongosleuth/mongosleuth/server/internal/aggregate"
	"github.com/mongosleuth/mongosleuth/server/internal/errs"
	"github.com/mongosleuth/mongosleuth/server/internal/expr"
	"github.com/mongosleuth/mongosleuth/server/internal/query"
)

// Update is a compiled update. It shares the memory of what it was compiled from.
type Update struct {
	env         *expr.Env
	replacement bsonx.Doc
	pipeline    *aggregate.Transform
	// root holds the operators, if the update is neither of the above.
	root       node
	positional bool
	// first has the spare children of root. Most updates need no more.
	first struct {
		nodes [3]node
		links [3]*node
	}
}

// Result is what an update made of one document.
type Result struct {
	// Doc is the original itself unless Modified, and may equal it even then.
	Doc      bsonx.Doc
	Modified bool
	// Replaced says that a change stream reports a replacement and not an update.
	Replaced bool
	Trace    Trace
}

// Compile reads the "u" of an update statement and its array filters, which may be nil.
func Compile(spec bsonx.Value, arrayFilters bsonx.Doc, env *expr.Env) (*Update, error) {
	return CompileIn(new(Update), spec, arrayFilters, env)
}

// CompileIn is [Compile] into an Update that the caller is done with.
func CompileIn(u *Update, spec bsonx.Value, arrayFilters bsonx.Doc, env *expr.Env) (*Update, error) {
	filters, err := parseArrayFilters(arrayFilters, env)
	if err != nil {
		return nil, err
	}
	*u = Update{env: env}
	for i := range u.first.nodes {
		u.first.links[i] = &u.first.nodes[i]
	}
	u.root.children = u.first.links[:0]
	switch first, _ := bsonx.First(bsonx.Nested(spec)); {
	case spec.Type == bsonx.TypeArray && len(filters) > 0:
		err = errs.New(mongo.FailedToParse, "arrayFilters may not be specified for pipeline-style updates")
	case spec.Type == bsonx.TypeArray:
		u.pipeline, err = aggregate.CompileUpdate(spec.Data, env)
	case spec.Type != bsonx.TypeDocument:
		err = errs.New(mongo.FailedToParse, "Update argument must be either an object or an array")
	case strings.HasPrefix(first, "$"):
		err = u.parseOperators(spec.Data, filters)
	default:
		u.replacement = spec.Data
	}
	if err != nil {
		return nil, err
	}
	return u, nil
}

// IsReplacement reports whether the update is a whole document.
func (u *Update) IsReplacement() bool { return u.replacement != nil }

// Apply updates a document that matched the filter, which a positional $ consults.
func (u *Update) Apply(doc bsonx.Doc, filter *query.Filter) (Result, error) {
	a := applier{env: u.env, root: doc, position: -1}
	if u.positional {
		var err error
		if _, a.position, err = filter.MatchPosition(doc); err != nil {
			return Result{}, err
		}
	}
	updated, err := u.run(&a)
	if err != nil || !a.rewritten && bytes.Equal(updated, doc) {
		return Result{Doc: doc}, err
	}
	result := Result{Doc: updated, Modified: true, Replaced: u.IsReplacement(), Trace: a.trace}
	if u.pipeline != nil {
		result.Trace.computed = true
		result.Replaced = !worthADelta(doc, updated)
	}
	return result, nil
}

// run returns the new document, checked for storage.
func (u *Update) run(a *applier) (doc bsonx.Doc, err error) {
	switch {
	case u.replacement != nil:
		doc, err = u.replace(a, u.replacement)
	case u.pipeline != nil:
		if doc, err = u.pipeline.Apply(a.root); err == nil {
			doc, err = u.replace(a, doc)
		}
	default:
		doc, err = a.document(&u.root, a.root, nil)
	}
	if err != nil {
		return nil, err
	}
	return doc, checkStorable(a.root, doc)
}

// replace gives the new document the old one's _id, unless it has its own, and puts _id first.
func (u *Update) replace(a *applier, doc bsonx.Doc) (bsonx.Doc, error) {
	a.rewritten = !bytes.Equal(doc, a.root) && bsonx.Filled(doc)
	id := bsonx.Get(doc, "_id")
	if id.Type == bsonx.TypeMissing {
		id = bsonx.Get(a.root, "_id")
	}
	if a.inserting && a.rewritten && id.Type == bsonx.TypeArray {
		return nil, errArrayID
	}
	b := bsonx.NewBuilder(len(doc) + len(id.Data) + len("\x00_id\x00"))
	b.Add("_id", id)
	for name, v := range bsonx.Fields(doc) {
		if strings.HasPrefix(name, "$") && u.pipeline == nil && !a.inserting {
			return nil, dollarPrefixed(name)
		}
		if v.Type == bsonx.TypeTimestamp && bsonx.Identical(v, bsonx.Timestamp(0, 0)) && u.pipeline == nil {
			v = currentTimestamp(u.env)
		}
		if name != "_id" {
			b.Add(name, v)
		}
	}
	return b.Doc(), nil
}

func currentTimestamp(env *expr.Env) bsonx.Value {
	if env.ClusterTime.Type == bsonx.TypeTimestamp {
		return env.ClusterTime
	}
	return bsonx.Timestamp(uint32(env.Now.Unix()), 1)
}

// Upsert returns the document to insert when the filter matched none. It calls
// newID if neither the filter nor the update gives an _id.
func (u *Update) Upsert(filter *query.Filter, newID func() bsonx.Value) (bsonx.Doc, error) {
	doc, err := u.upsert(filter, newID)
	if errors.Is(err, errTooLarge) {
		return nil, errs.New(17420, "Document to upsert is larger than %d", bsonx.MaxSize)
	}
	return doc, err
}

func (u *Update) upsert(filter *query.Filter, newID func() bsonx.Value) (bsonx.Doc, error) {
	seed, err := u.seed(filter)
	if err != nil {
		return nil, err
	}
	if at := u.root.find("_id"); at >= 0 && !bsonx.Has(seed, "_id") {
		if op := u.root.children[at].op; op == opPush || op == opAddToSet {
			return nil, errArrayID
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
			return nil, errTooDeep
		}
		if !root.add(clause.Path, modifier{op: opSet, operand: clause.Value}, nil) {
			return nil, errs.New(mongo.NotSingleValueField, "cannot infer query fields to set, path '%s' is matched twice", clause.Path)
		}
	}
	a := applier{env: u.env, inserting: true}
	return a.document(&root, bsonx.Empty, nil)
}
