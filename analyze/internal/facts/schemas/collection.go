package schemas

import (
	"slices"
	"time"

	"github.com/mongosleuth/mongosleuth/history"
	"github.com/mongosleuth/mongosleuth/internal/bsonx"
	"github.com/mongosleuth/mongosleuth/internal/mongo"
)

// collection is all that has gone by one name.
type collection struct {
	name mongo.Namespace
	db   *database
	life
	// past is what it had in its earlier lives.
	past Schema
	// filled is set once the input or the dump may have put documents in it, and dropped once a drop has named it.
	filled, dropped bool
	// older is set if it held a document or an index from before the input, and existed if it was at least there.
	older, existed bool
	// bare is set if its first life began without an index.
	bare bool
	// doubtful is set if it was queried while it may have had an index that replay lacks. unlikeReplay is set if the two surely differed.
	doubtful, unlikeReplay bool
}

// life is a collection from its making, or the start of the input, to its drop.
type life struct {
	indexes   []Index
	altered   []Alteration
	validator Validator
	// made is set if the input or the dump shows its beginning, and so all that it was given.
	made bool
	used bool
	// listed is set once the server has named all its indexes, and described once it has shown its validator.
	listed, described bool
	// cleared is set if all indexes were dropped since its last use.
	cleared bool
	// fewest and most are how many indexes createIndexes has counted, less those dropped since, or 0.
	// Replies to builds that run side by side come in any order, so only the extremes mean anything.
	fewest, most int
	// changed is when the last reply to a change of its schema came.
	changed time.Time
}

// seed gives a collection what it had before the input, which replay has too.
func (c *collection) seed(options bsonx.Doc, specs []bsonx.Doc) {
	c.made, c.listed, c.described, c.filled = true, true, true, true
	c.setOptions(options, false)
	for _, spec := range specs {
		c.add(Index{IndexSpec: mongo.CopyIndexSpec(spec), Seeded: true})
	}
}

func (c *collection) follow(op *history.Op) {
	switch name := op.Command().Name; name {
	case "drop":
		if op.Ran() || op.Code() == mongo.NamespaceNotFound {
			c.dropped = true
			c.end()
		}
	case "create":
		c.create(op)
	case "collMod":
		c.modify(op)
	case "createIndexes":
		c.createIndexes(op)
	case "listIndexes":
		c.listIndexes(op)
	case "dropIndexes":
		if op.Outcome() != history.Failed || op.Code() == mongo.IndexNotFound {
			c.dropIndexes(bsonx.Get(op.Request().Body, "index"))
		}
	case "convertToCapped":
		// The capped copy has only the index on _id.
		if op.Ran() {
			c.dropIndexes(bsonx.String("*"))
		}
	case "insert":
		c.filled = true
		c.use()
	case "delete":
		// Suites clean up with deletes, so one shows nothing of what the application works with.
		c.noteDocuments(op)
	default:
		if op.Command().Has(mongo.Queries) || op.Command().Has(mongo.HasStatements) {
			c.noteDocuments(op)
			c.query()
		}
	}
}

// use settles that the collection works without the indexes that were dropped since its last use.
// Without a use after it, a drop is taken for the clean-up of a test.
func (c *collection) use() {
	if !c.used {
		// What an earlier life had merely inherited is no part of this run's schema.
		c.past.Indexes = slices.DeleteFunc(c.past.Indexes, func(ix Index) bool { return !ix.Declared })
		c.past.Validators = slices.DeleteFunc(c.past.Validators, func(v Validator) bool { return !v.Declared })
	}
	c.used, c.listed, c.cleared = true, c.listed || c.cleared, false
	for i := len(c.indexes) - 1; i >= 0; i-- {
		if ix := &c.indexes[i]; ix.dropped {
			c.alter(Alteration{IndexSpec: mongo.IndexSpec{Name: ix.Name, Key: ix.Key}, Dropped: true})
			c.indexes = slices.Delete(c.indexes, i, i+1)
		}
	}
}

func (c *collection) query() {
	c.use()
	c.doubtful = c.doubtful || !c.complete(true) || c.foreign()
}

// noteDocuments looks for documents that the input did not write.
func (c *collection) noteDocuments(op *history.Op) {
	if c.filled || c.made || c.older || !op.Ran() {
		return
	}
	body := op.Request().Body
	switch name := op.Command().Name; name {
	case "count":
		c.older = bsonx.Truthy(bsonx.Get(op.Answer(), "n"))
	case "distinct":
		c.older = bsonx.Filled(bsonx.Nested(bsonx.Get(op.Answer(), "values")))
	case "find", "aggregate":
		// These stages answer for an empty collection too.
		c.older = !op.Batch().Empty() && !mongo.HasStage(body, "$facet", "$unionWith", "$collStats", "$indexStats", "$changeStream")
	default:
		counts := op.Counts()
		c.older, c.filled = counts.Found() > 0, counts.Upserted > 0
	}
}

// absent takes proof that the collection does not exist, which a write that ran beside the question can outdate.
func (c *collection) absent() {
	c.made = c.made || !c.filled && !c.older && len(c.indexes) == 0
}

// end takes a drop.
func (c *collection) end() {
	c.older, c.bare = c.beginning()
	if c.used {
		c.past = c.past.with(&c.life)
	}
	c.life = life{made: true}
}

// beginning reports whether the collection had something from before the input, or is known to have had no index then.
func (c *collection) beginning() (older, bare bool) {
	if c.made {
		return c.older, c.bare
	}
	inherited := c.fewest > 1 || slices.ContainsFunc(c.indexes, func(ix Index) bool { return !ix.Declared })
	return c.older || c.existed || inherited, c.fewest == 1
}

// uncounted reports whether the server has counted more indexes than are known.
func (l *life) uncounted() bool {
	known := 1
	for i := range l.indexes {
		if !l.indexes[i].dropped && !l.indexes[i].Own {
			known++
		}
	}
	return l.most > known
}

// complete reports whether a life has no other index. Its beginning proves that only if the input is whole.
func (l *life) complete(whole bool) bool {
	return (l.listed || l.made && whole || l.most > 0) && !l.uncounted()
}

// foreign reports whether a life has an index that replay lacks.
func (l *life) foreign() bool {
	return l.uncounted() || slices.ContainsFunc(l.indexes, func(ix Index) bool { return !ix.Declared && !ix.Seeded })
}
