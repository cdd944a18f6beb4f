package command

import (
	"iter"
	"slices"

	"github.com/mongosleuth/mongosleuth/internal/bsonx"
	"github.com/mongosleuth/mongosleuth/internal/mongo"
	"github.com/mongosleuth/mongosleuth/server/internal/aggregate"
	"github.com/mongosleuth/mongosleuth/server/internal/query"
	"github.com/mongosleuth/mongosleuth/server/internal/store"
)

var listCollectionsFields = schema{{"filter", object}, {"nameOnly", flag}, {"authorizedCollections", flag}, {"cursor", object}}

func (c *call) listCollections() error {
	filter, err := c.listFilter()
	if err != nil {
		return err
	}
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
