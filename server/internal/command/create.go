package command

import (
	"strings"

	"github.com/mongosleuth/mongosleuth/internal/bsonx"
	"github.com/mongosleuth/mongosleuth/internal/mongo"
	"github.com/mongosleuth/mongosleuth/server/internal/collation"
	"github.com/mongosleuth/mongosleuth/server/internal/errs"
	"github.com/mongosleuth/mongosleuth/server/internal/store"
)

var createFields = append(schema{
	{"idIndex", object}, {"autoIndexId", flag}, {"temp", flag}, {"flags", numeric}, {"encryptedFields", object},
}, keptOptions...)

func (c *call) create(ns mongo.Namespace) error {
	if err := checkWritable(ns); err != nil {
		return err
	}
	if c.fields.has("autoIndexId") && !c.fields.bool("autoIndexId") {
		return errs.New(50001, "autoIndexId:false is not allowed for collection %s because it can be replicated", ns)
	}
	options, err := c.newOptions(c.fields)
	if err != nil {
		return err
	}
	if existing := c.collection(ns); existing != nil {
		if c.inTransaction() {
			return errs.New(mongo.NamespaceExists, "Collection %s already exists.", ns)
		}
		if !bsonx.Equal(bsonx.Document(existing.Options), bsonx.Document(options), nil) {
			return errs.New(mongo.NamespaceExists, "namespace %s already exists, but with different options", ns)
		}
		return nil
	}
	return c.atomically(func() error { return c.createCollection(ns, options) })
}

// createCollection adds a collection or a view with the indexes that it is born with. It keeps options.
func (c *call) createCollection(ns mongo.Namespace, options bsonx.Doc) error {
	if err := c.checkDatabaseCase(ns.DB); err != nil {
		return err
	}
	meta := store.NewMeta(ns.Clone(), c.engine.newUUID(), options)
	if c.inTransaction() && !meta.HasIDIndex() {
		return errs.New(mongo.OperationNotSupportedInTransaction, "Cannot create a view or a time-series collection in a multi-document transaction.")
	}
	if meta.IsView() {
		if err := c.defineView(meta); err != nil {
			return err
		}
	}
	spec := firstIndex(meta)
	if spec == nil {
		return c.txn.Create(meta)
	}
	index, err := store.NewIndex(spec)
	if err != nil {
		return err
	}
	return c.txn.Create(meta, index)
}

// checkDatabaseCase refuses a new database whose name differs from another's only in case.
func (c *call) checkDatabaseCase(db string) error {
	if other := c.catalog().DatabaseLike(db); other != "" && other != db {
		return errs.New(mongo.DatabaseDifferCase, "db already exists with different case already have: [%s] trying to create [%s]", other, db)
	}
	return nil
}

var idKey = single("_id", bsonx.Int32(1))

// firstIndex is the specification of the index that a collection is born with, or nil.
func firstIndex(meta *store.Meta) bsonx.Doc {
	key, name := idKey, mongo.IDIndex
	if !meta.HasIDIndex() {
		series := bsonx.Text(bsonx.Path(meta.Options, "timeseries.metaField"))
		if series == "" {
			return nil
		}
		key = begin(series, bsonx.Int32(1)).Add(meta.TimeField, bsonx.Int32(1)).Doc()
		name = strings.Join([]string{series, "1", meta.TimeField, "1"}, "_")
	}
	spec := begin("v", bsonx.Int32(2)).Add("key", bsonx.Document(key)).Add("name", bsonx.String(name))
	if meta.Collator != nil {
		spec.Add("collation", bsonx.Document(collation.Spec(meta.Collator)))
	}
	return spec.Doc()
}

// createLike adds an empty collection with the options and indexes of another.
func (c *call) createLike(ns mongo.Namespace, model *store.Collection) error {
	var indexes []*store.Index
	for _, index := range model.Indexes() {
		fresh, err := store.NewIndex(index.Spec)
		if err != nil {
			return err
		}
		indexes = append(indexes, fresh)
	}
	return c.txn.Create(store.NewMeta(ns.Clone(), c.engine.newUUID(), model.Options), indexes...)
}
