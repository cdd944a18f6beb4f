package command

import (
	"iter"
	"maps"
	"slices"

	"github.com/mongosleuth/mongosleuth/internal/bsonx"
	"github.com/mongosleuth/mongosleuth/internal/mongo"
	"github.com/mongosleuth/mongosleuth/server/internal/aggregate"
	"github.com/mongosleuth/mongosleuth/server/internal/query"
	"github.com/mongosleuth/mongosleuth/server/internal/store"
)

var listDatabasesFields = schema{{"filter", object}, {"nameOnly", flag}, {"authorizedDatabases", flag}}

func (c *call) listDatabases(filter *query.Filter) error {
	// Every deployment has these three.
	sizes := map[string]int64{"admin": 0, "config": 0, store.LocalDatabase: 0}
	for coll := range c.catalog().All() {
		sizes[coll.NS.DB] += coll.Bytes() + coll.IndexBytes()
	}
	var (
		databases bsonx.Builder
		total     int64
	)
	nameOnly := c.fields.bool("nameOnly")
	for _, name := range slices.Sorted(maps.Keys(sizes)) {
		b := begin("name", bsonx.String(name))
		if !nameOnly {
			b.Add("sizeOnDisk", bsonx.Int64(sizes[name])).Add("empty", bsonx.Bool(false))
		}
		doc := b.Doc()
		if matched, err := filter.Match(doc); err != nil {
			return err
		} else if matched {
			databases.Push(bsonx.Document(doc))
			total += sizes[name]
		}
	}
	c.add("databases", databases.Array())
	if !nameOnly {
		c.add("totalSize", bsonx.Int64(total))
		c.add("totalSizeMb", bsonx.Int64(total>>20))
	}
	return nil
}

var listCollectionsFields = schema{{"filter", object}, {"nameOnly", flag}, {"authorizedCollections", flag}, {"cursor", object}}

func (c *call) listCollections(filter *query.Filter) error {
	var docs aggregate.List
	for coll := range c.listCandidates() {
		doc := describeCollection(coll, c.fields.bool("nameOnly"))
		if matched, err := filter.Match(doc); err != nil {
			return err
		} else if matched {
			docs = append(docs, doc)
		}
	}
	return c.openList(mongo.Namespace{DB: c.db, Collection: "$cmd.listCollections"}, docs)
}

func (c *call) listFilter() (*query.Filter, error) {
	env, err := c.env(nil, nil)
	if err != nil {
		return nil, err
	}
	return query.Compile(c.fields.doc("filter"), env)
}

// listCandidates spares a filter on one name the reading of all the others.
func (c *call) listCandidates() iter.Seq[*store.Collection] {
	name := bsonx.Text(bsonx.Get(c.fields.doc("filter"), "name"))
	if name == "" {
		return c.catalog().In(c.db)
	}
	var found []*store.Collection
	if coll := c.catalog().Collection(mongo.Namespace{DB: c.db, Collection: name}); coll != nil {
		found = append(found, coll)
	}
	return slices.Values(found)
}

func describeCollection(coll *store.Collection, nameOnly bool) bsonx.Doc {
	kind := "collection"
	if coll.IsView() {
		kind = "view"
	} else if coll.TimeField != "" {
		kind = "timeseries"
	}
	b := begin("name", bsonx.String(coll.NS.Collection)).Add("type", bsonx.String(kind))
	if nameOnly {
		return b.Doc()
	}
	info := begin("readOnly", bsonx.Bool(coll.IsView()))
	if kind == "collection" {
		info.Add("uuid", uuidValue(coll.UUID))
	}
	b.Add("options", bsonx.Document(coll.Options)).Add("info", info.Document())
	if kind == "collection" && !present(bsonx.Get(coll.Options, "clusteredIndex")) {
		b.Add("idIndex", bsonx.Document(coll.Indexes()[0].Spec))
	}
	return b.Doc()
}

var listIndexesFields = schema{{"cursor", object}, {"includeBuildUUIDs", flag}, {"includeIndexBuildInfo", flag}}

func (c *call) listIndexes(coll *store.Collection) error {
	var specs aggregate.List
	for _, index := range coll.Indexes() {
		specs = append(specs, index.Spec)
	}
	if clustered := bsonx.Nested(bsonx.Get(coll.Options, "clusteredIndex")); clustered != nil {
		spec := new(bsonx.Builder).AddAll(clustered)
		if seconds, expires := bsonx.Int(bsonx.Get(coll.Options, "expireAfterSeconds")); expires {
			spec.Add("expireAfterSeconds", bsonx.Integer(seconds))
		}
		specs[0] = spec.Add("clustered", bsonx.Bool(true)).Doc()
	}
	return c.openList(coll.NS, specs)
}

// openList replies with a cursor over documents that are all known.
func (c *call) openList(ns mongo.Namespace, docs aggregate.List) error {
	batchSize, err := c.cursorOptions(anyBatchSize)
	if err != nil {
		return err
	}
	return c.openCursor(&cursor{ns: ns, stream: &docs}, batchSize)
}
