package seed

import (
	"maps"
	"slices"
	"strings"

	"github.com/mongosleuth/mongosleuth/internal/bsonx"
	"github.com/mongosleuth/mongosleuth/internal/mongo"
	"github.com/mongosleuth/mongosleuth/replay/internal/order"
	"github.com/mongosleuth/mongosleuth/server"
)

func (c *collection) createIndex(spec bsonx.Doc) bool {
	return c.run("createIndexes", new(bsonx.Builder).Add("indexes", bsonx.Array(bsonx.Document(spec))).Add("ignoreUnknownIndexOptions", bsonx.Bool(true)).Doc())
}

func (c *collection) dropIndex(name string) bool {
	return c.run("dropIndexes", bsonx.With(nil, "index", bsonx.String(name)))
}

func hasIndex(held server.Collection, name string) bool {
	return slices.ContainsFunc(held.Indexes, func(index server.Index) bool { return index.Name == name })
}

func (c *collection) learnsIndexes(step *order.Step) bool {
	return c.Partial() && !c.IndexesKnown() && c.Current() && step.RecordedOK && step.Batch().Cursor == 0
}

// listedIndexes builds the indexes that a listIndexes shows and the server lacks.
func (c *collection) listedIndexes(step *order.Step) {
	if !c.learnsIndexes(step) {
		return
	}
	c.dropGuessed()
	supplied := c.create(nil)
	held, _ := c.server.Collection(c.name.DB, c.name.Collection)
	for _, value := range bsonx.Fields(step.Batch().Documents) {
		spec := mongo.ReadIndexSpec(bsonx.Without(bsonx.Nested(value), "ns"))
		if !hasIndex(held, spec.Name) && !spec.IsID() && c.createIndex(mongo.WithOwnCollation(spec.Document)) {
			supplied = true
			c.saved.index(spec.Name, spec.Document)
		}
	}
	if supplied {
		c.supply(nil)
	}
}

// guessIndex builds the unique index that an error names. The real one may be sparse or partial, which the first contradiction shows.
func (c *collection) guessIndex(name string, key bsonx.Doc) bool {
	if stands, tried := c.guessed[name]; tried || name == "" || key == nil {
		return stands
	}
	c.create(nil)
	held, _ := c.server.Collection(c.name.DB, c.name.Collection)
	if hasIndex(held, name) {
		return true
	}
	if c.guessed == nil {
		c.guessed = map[string]bool{}
	}
	c.dropHelpers()
	spec := new(bsonx.Builder).Add("key", bsonx.Document(key)).Add("name", bsonx.String(name)).Add("unique", bsonx.Bool(true)).Doc()
	if len(c.guessed) >= mongo.MaxIndexes {
		return false
	}
	built := c.createIndex(spec)
	c.guessed[strings.Clone(name)] = built
	if built {
		c.supply(nil)
		c.saved.index(name, spec)
	}
	return built
}

// dropGuessed reports whether there was a guessed index to drop.
func (c *collection) dropGuessed() (dropped bool) {
	for _, name := range slices.Sorted(maps.Keys(c.guessed)) {
		if c.guessed[name] && c.dropIndex(name) {
			c.guessed[name], dropped = false, true
			c.saved.index(name, nil)
		}
	}
	return dropped
}

// fixedOptions cannot be given to a collection that exists.
var fixedOptions = strings.Fields("viewOn capped collation timeseries clusteredIndex")

// listedCollections makes the collections and views that a listCollections shows, with their options.
func (s *Seeder) listedCollections(step *order.Step) {
	for _, value := range bsonx.Fields(step.Batch().Documents) {
		entry := bsonx.Nested(value)
		c, ok := s.collection(step, mongo.Namespace{DB: step.Database, Collection: bsonx.Text(bsonx.Get(entry, "name"))})
		switch options := bsonx.Nested(bsonx.Get(entry, "options")); {
		case !ok || !c.Partial() || !c.Current() || c.OptionsKnown():
		case options != nil:
			c.listed(mongo.CreateOptions(options))
		case bsonx.Text(bsonx.Get(entry, "type")) == "collection" && c.create(nil):
			c.supply(nil)
		}
	}
}

func (c *collection) listed(options bsonx.Doc) {
	held, exists := c.server.Collection(c.name.DB, c.name.Collection)
	anew := exists && slices.ContainsFunc(fixedOptions, func(name string) bool {
		return bsonx.Truthy(bsonx.Get(options, name)) != bsonx.Truthy(bsonx.Get(held.Options, name))
	})
	if anew && !c.run("drop", nil) {
		return
	}
	switch {
	case anew || !exists:
		if anew {
			*c.state = state{name: c.name}
			c.Emptied()
		}
		if !c.create(options) {
			return
		}
	case bsonx.Len(options) == bsonx.Len(held.Options):
		c.TookOptions(options)
		return
	case c.run("collMod", bsonx.Without(options, append([]string{"size", "max"}, fixedOptions...)...)):
		c.saved.define(options)
	default:
		return
	}
	c.supply(nil)
	c.TookOptions(options)
}
