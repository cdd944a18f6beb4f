package replay

import (
	"strings"
	"sync"

	"github.com/mongosleuth/mongosleuth/internal/bsonx"
	"github.com/mongosleuth/mongosleuth/replay/internal/match"
)

// An updateOne or a deleteOne takes whichever matching document its server
// finds first, and no reply says which. So the target is asked beforehand
// which documents match. Where there are several, any of them may end up
// unlike the recorded one.

const (
	// maxQuestions is how often the target is asked about the filters on one set
	// of fields. The later ones are taken to be like those.
	maxQuestions = 100
	// questionTime is how long the target may work on an answer, in milliseconds.
	questionTime = 2000
)

// choice is what a write to one of several documents leaves open.
type choice struct {
	collection namespace
	// among lists the documents by their ids.
	among footprint
	// update is the zero Value for a delete.
	update bsonx.Value
}

// filterKind is the filters on the same fields of one collection.
type filterKind struct {
	collection namespace
	fields     uint64
}

// answers is what the target has said about a kind of filter.
type answers struct {
	count   int
	several bool
}

// choices finds the writes that had several documents to choose from. It is safe for concurrent use.
type choices struct {
	// always is set for a deployment. The bundled server notices by itself where its own indexes compete.
	always bool

	mu    sync.Mutex
	kinds recent[filterKind, answers]
}

// before returns what an op is about to leave open.
func (c *choices) before(o *op, to target) (open []choice) {
	command, body := o.request.Command, o.request.Body
	if o.kind != kindWrite || command == "insert" || !c.always && !o.unforeseeable() {
		return nil
	}
	form, batched := batchForms[command]
	// If no statement found a document, there was no choice.
	if !batched || !bsonx.Truthy(bsonx.Get(o.recorded(), "n")) && command != "bulkWrite" {
		return nil
	}
	spaces := bsonx.Values(bsonx.Nested(bsonx.Get(body, "nsInfo")))
	for _, each := range bsonx.Fields(bsonx.Nested(bsonx.Get(body, form.statements))) {
		statement, ns := bsonx.Nested(each), namespace{o.request.DB, o.request.Collection}
		filter := bsonx.Get(statement, form.filter)
		if filter.Type != bsonx.TypeDocument || match.FindsOne(filter) || writesMany(command, statement) ||
			bsonx.Path(statement, "sort._id").Type != bsonx.TypeMissing {
			continue
		}
		if _, first := bsonx.First(statement); command == "bulkWrite" {
			i, _ := bsonx.Int(first)
			if i < 0 || i >= int64(len(spaces)) {
				continue
			}
			ns = parseNamespace(bsonx.Text(bsonx.Get(bsonx.Nested(spaces[i]), "ns")))
		}
		if among, several := c.candidates(o, to, ns, statement, filter); several {
			open = append(open, choice{ns, among, bsonx.Get(statement, form.update)})
		}
	}
	return open
}

// unforeseeable reports whether the recorded server may have found documents in an order that the bundled server cannot know.
func (o *op) unforeseeable() bool {
	for _, c := range o.written {
		if c.oddIndex {
			return true
		}
	}
	return o.routed
}

// candidates returns the documents that a statement may take, if there are several.
func (c *choices) candidates(o *op, to target, ns namespace, statement bsonx.Doc, filter bsonx.Value) (among footprint, several bool) {
	kind := filterKind{collection: namespace{strings.Clone(ns.db), strings.Clone(ns.name)}}
	for name := range bsonx.Fields(filter.Data) {
		kind.fields |= fieldBit(name)
	}
	if before := c.note(kind, 1, false); before.count >= maxQuestions {
		return footprint{}, before.several
	}
	find, sort := findIDs(ns.name, filter, maxPins+1), bsonx.Nested(bsonx.Get(statement, "sort"))
	find.Add("collation", bsonx.Get(statement, "collation")).Add("let", bsonx.Get(o.request.Body, "let"))
	question := find.Add("maxTimeMS", bsonx.Int32(questionTime)).Doc()
	if bsonx.Len(sort) > 0 {
		keys := bsonx.Rewrite(sort, func(string, bsonx.Value) bsonx.Value { return bsonx.Int32(1) })
		question = bsonx.WithPath(bsonx.WithPath(question, "sort", bsonx.Document(sort)), "projection", bsonx.Document(keys))
	}
	batch := ask(o, to, ns.db, question)
	if batch == nil {
		c.note(kind, maxQuestions, false)
		return footprint{}, false
	}
	found := bsonx.Values(batch)
	for i, doc := range found {
		if !tied(sort, bsonx.Nested(found[0]), bsonx.Nested(doc)) {
			found = found[:i]
			break
		}
	}
	if len(found) < 2 {
		return footprint{}, false
	}
	c.note(kind, 0, true)
	for _, doc := range found {
		if !among.add("_id", bsonx.Get(bsonx.Nested(doc), "_id")) {
			return footprint{}, true
		}
	}
	return among, true
}

func tied(sort, a, b bsonx.Doc) bool {
	for key := range bsonx.Fields(sort) {
		x, y := bsonx.Path(a, key), bsonx.Path(b, key)
		if bsonx.IsNullish(x) != bsonx.IsNullish(y) || !bsonx.IsNullish(x) && !bsonx.Equal(x, y, nil) {
			return false
		}
	}
	return true
}

// note adds to what is known of a kind of filter, and returns what was known before.
func (c *choices) note(kind filterKind, questions int, several bool) answers {
	c.mu.Lock()
	defer c.mu.Unlock()
	before, _ := c.kinds.get(kind)
	c.kinds.put(kind, answers{min(before.count+questions, maxQuestions), before.several || several})
	return before
}
