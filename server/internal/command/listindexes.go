package command

import (
	"github.com/mongosleuth/mongosleuth/internal/bsonx"
	"github.com/mongosleuth/mongosleuth/internal/mongo"
	"github.com/mongosleuth/mongosleuth/server/internal/aggregate"
)

var listIndexesFields = schema{{"cursor", object}, {"includeBuildUUIDs", flag}, {"includeIndexBuildInfo", flag}}

func (c *call) listIndexes() error {
	coll, err := c.existing()
	if err != nil {
		return err
	}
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
