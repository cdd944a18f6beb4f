package command

import (
	"cmp"

	"github.com/mongosleuth/mongosleuth/internal/bsonx"
	"github.com/mongosleuth/mongosleuth/internal/mongo"
	"github.com/mongosleuth/mongosleuth/server/internal/errs"
	"github.com/mongosleuth/mongosleuth/server/internal/store"
)

var createIndexesFields = schema{
	{"indexes", objects | required}, {"commitQuorum", anything}, {"ignoreUnknownIndexOptions", flag}, {"v", numeric},
}

func (c *call) createIndexes(t target) error {
	coll, err := t.collection()
	if err != nil {
		return err
	}
	indexes, err := c.parseIndexes(coll)
	if err != nil {
		return err
	}
	isNew := coll == nil || c.inTransaction() && c.txn.Created(t.ns)
	if coll, err = t.ensure(); err != nil {
		return err
	}
	before := len(coll.Indexes())
	err = c.atomically(func() error {
		for _, index := range indexes {
			if err := c.addIndex(c.collection(t.ns), index); err != nil {
				return err
			}
		}
		return nil
	})
	if err != nil {
		return err
	}
	c.addIndexCounts(before, len(c.collection(t.ns).Indexes()), len(indexes), isNew)
	return nil
}

func (c *call) parseIndexes(coll *store.Collection) (indexes []*store.Index, err error) {
	var inherited bsonx.Collator
	if coll != nil {
		inherited = coll.Collator
	}
	for _, spec := range bsonx.Fields(c.fields.doc("indexes")) {
		if c.fields.bool("ignoreUnknownIndexOptions") {
			spec.Data = fieldsOf(spec.Data).arrange(indexFields)
		}
		index, err := newIndex(spec.Data, inherited)
		if err == nil {
			err = c.unlessRestoring(cmp.Or(index.Flaw, c.checkGeoVersion(index)))
		}
		if err != nil {
			return nil, err
		}
		indexes = append(indexes, index)
	}
	if len(indexes) == 0 {
		return nil, errs.New(mongo.BadValue, "Must specify at least one index to create")
	}
	return indexes, nil
}

// addIndex builds an index, unless the collection has it already.
func (c *call) addIndex(coll *store.Collection, index *store.Index) error {
	if isIDKey(index.Key) && coll.HasIDIndex() {
		return nil
	}
	if coll.TimeField != "" {
		if err := c.unlessRestoring(checkSeriesIndex(coll, index)); err != nil {
			return err
		}
	}
	if exists, err := findTwin(coll, index); exists || err != nil {
		return err
	}
	switch {
	case len(coll.Indexes()) >= mongo.MaxIndexes:
		return errs.New(mongo.CannotCreateIndex, "add index fails, too many indexes for %s", coll.NS)
	case c.inTransaction() && (!c.txn.Created(coll.NS) || coll.Len() > 0):
		return errs.New(mongo.OperationNotSupportedInTransaction, "Cannot create new indexes on existing or non-empty collection %s in a multi-document transaction.", coll.NS)
	}
	return c.txn.CreateIndex(coll, index)
}

// The fields that tell indexes apart, and those that only make one differ from its twin.
var (
	indexIdentity = []string{"key", "unique", "sparse", "partialFilterExpression", "collation", "wildcardProjection"}
	indexDetail   = []string{"expireAfterSeconds", "hidden", "weights", "default_language", "language_override", "bits", "min", "max",
		"coarsestIndexedLevel", "finestIndexedLevel"}
)

// findTwin reports whether the collection has this very index. One that is only like it is an error.
func findTwin(coll *store.Collection, index *store.Index) (bool, error) {
	if named := coll.Index(index.Name); named != nil && !agree(named, index, indexIdentity) {
		return false, errs.New(mongo.IndexKeySpecsConflict, "An existing index has the same name as the requested index, %q, but another key or options", index.Name)
	}
	for _, other := range coll.Indexes() {
		switch identical := agree(other, index, indexIdentity); {
		case !identical && hasKind(other.Key, "text") && hasKind(index.Key, "text"):
			return false, errs.New(mongo.CannotCreateIndex, "only one text index per collection allowed, found existing text index %q", other.Name)
		case !identical:
		case other.Name != index.Name:
			return false, errs.New(mongo.IndexOptionsConflict, "Index already exists with a different name: %s", other.Name)
		case !agree(other, index, indexDetail):
			return false, errs.New(mongo.IndexOptionsConflict, "An equivalent index already exists with the same name, %q, but different options", index.Name)
		default:
			return true, nil
		}
	}
	return false, nil
}

func agree(a, b *store.Index, names []string) bool {
	for _, name := range names {
		x, y := bsonx.Get(a.Spec, name), bsonx.Get(b.Spec, name)
		if name == "sparse" {
			x, y = bsonx.Bool(a.Sparse), bsonx.Bool(b.Sparse)
		}
		if !bsonx.Equal(x, y, nil) {
			return false
		}
	}
	return true
}

func (c *call) addIndexCounts(before, after, asked int, isNew bool) {
	c.addInt("numIndexesBefore", before)
	c.addInt("numIndexesAfter", after)
	if after > before || isNew {
		c.add("createdCollectionAutomatically", bsonx.Bool(isNew))
	}
	if quorum := c.fields.get("commitQuorum"); present(quorum) {
		c.add("commitQuorum", quorum)
	} else {
		c.add("commitQuorum", bsonx.String("votingMembers"))
	}
	if after == before {
		c.add("note", bsonx.String("all indexes already exist"))
	} else if after-before < asked {
		c.add("note", bsonx.String("index already exists"))
	}
}
