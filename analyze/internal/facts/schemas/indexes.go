package schemas

import (
	"slices"

	"github.com/mongosleuth/mongosleuth/analyze/internal/facts/catalog"
	"github.com/mongosleuth/mongosleuth/history"
	"github.com/mongosleuth/mongosleuth/internal/bounded"
	"github.com/mongosleuth/mongosleuth/internal/bsonx"
	"github.com/mongosleuth/mongosleuth/internal/mongo"
)

// Index is an index as it was last altered.
type Index struct {
	mongo.IndexSpec
	// Declared is set if the input asked for it, and Repeated if it did so although the index was there.
	Declared, Repeated bool
	// Seeded is set if the dump, or the server before it served, had it.
	Seeded bool
	// Own is set on what stands for the expiry of a time series or a clustered collection, which needs no index.
	Own     bool
	dropped bool
}

// Alteration is a drop of an index, or a collMod of one whose definition is unknown. It has a name or a key.
type Alteration struct {
	mongo.IndexSpec
	Dropped bool
}

func (a Alteration) sameIndex(b Alteration) bool {
	return a.Name == b.Name && slices.Equal(a.Key, b.Key)
}

// find returns the index that a name, or else a key, picks.
func (l *life) find(which mongo.IndexSpec) *Index {
	for i := range l.indexes {
		ix := &l.indexes[i]
		if which.Name != "" && ix.Name == which.Name || which.Name == "" && which.Key != nil && slices.Equal(ix.Parts(), which.Parts()) {
			return ix
		}
	}
	return nil
}

func (l *life) add(ix Index) {
	if !ix.IsID() && ix.Key != nil && len(l.indexes) < catalog.MaxIndexes {
		l.indexes = append(l.indexes, ix)
	}
}

func (l *life) alter(a Alteration) {
	l.altered = slices.DeleteFunc(l.altered, a.sameIndex)
	if len(l.altered) < catalog.MaxIndexes {
		l.altered = append(l.altered, a)
	}
}

// createIndexes takes a request at its word unless the server refused it.
func (c *collection) createIndexes(op *history.Op) {
	if op.Outcome() == history.Failed && !op.Ran() {
		return
	}
	c.use()
	before, after, created := mongo.IndexCounts(op.Answer())
	c.made = c.made || created && len(c.indexes) == 0
	if c.fewest == 0 || before > 0 && before < c.fewest {
		c.fewest = before
	}
	c.most, c.changed = max(c.most, after), op.Reply().At.Time
	for _, doc := range bsonx.Fields(bsonx.Nested(bsonx.Get(op.Request().Body, "indexes"))) {
		declared := Index{IndexSpec: mongo.CopyIndexSpec(bsonx.Nested(doc)), Declared: true, Repeated: after > 0 && before == after}
		if known := c.find(declared.IndexSpec); known == nil {
			c.add(declared)
		} else {
			// To declare a hidden index again does not bring it back.
			declared.Hidden, declared.Repeated = known.Hidden, declared.Repeated || known.Repeated
			*known = declared
		}
	}
}

func (c *collection) listIndexes(op *history.Op) {
	batch := op.Batch()
	if op.Code() == mongo.NamespaceNotFound {
		c.absent()
	}
	// A secondary, or a listing that ran beside a change, may show an earlier state.
	if batch.Documents == nil || op.Request().At.Time.Before(c.changed) || !c.changed.IsZero() && op.Conn().Server().Role() == mongo.Secondary {
		return
	}
	var names []string
	for _, doc := range bsonx.Fields(batch.Documents) {
		spec := mongo.CopyIndexSpec(bsonx.Nested(doc))
		names = append(names, spec.Name)
		if known := c.find(spec); known == nil {
			c.add(Index{IndexSpec: spec})
		} else {
			known.Unique, known.Hidden, known.TTL, known.Expires = spec.Unique, spec.Hidden, spec.TTL, spec.Expires
		}
	}
	if batch.Cursor != 0 {
		return
	}
	c.listed, c.most = true, 0
	for i := range c.indexes {
		if ix := &c.indexes[i]; !ix.Own && !ix.dropped && !slices.Contains(names, ix.Name) {
			ix.dropped, c.unlikeReplay = true, true
		}
	}
}

func (c *collection) dropIndexes(which bsonx.Value) {
	c.older, c.bare = c.beginning()
	for _, each := range bsonx.OneOrMany(which) {
		named := mongo.IndexSpec{Name: bounded.Clip(bsonx.Text(each)), Key: slices.Clone(bsonx.Nested(each))}
		switch known := c.find(named); {
		case named.Name == "*":
			c.cleared, c.most = true, 0
			for i := range c.indexes {
				c.indexes[i].dropped = !c.indexes[i].Own
			}
		case known == nil:
			c.alter(Alteration{IndexSpec: named, Dropped: true})
			if !c.complete(true) {
				c.most = 0
			}
		case !known.dropped:
			known.dropped, c.most = true, max(0, c.most-1)
		}
	}
}

func (c *collection) modifyIndex(change mongo.IndexSpec) {
	if known := c.find(change); known != nil {
		known.Modify(change)
		return
	}
	a := Alteration{IndexSpec: change}
	if at := slices.IndexFunc(c.altered, a.sameIndex); at >= 0 && !c.altered[at].Dropped {
		a = c.altered[at]
		a.Modify(change)
	}
	c.alter(a)
}
