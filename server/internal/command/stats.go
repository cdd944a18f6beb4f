package command

import (
	"github.com/mongosleuth/mongosleuth/internal/bsonx"
	"github.com/mongosleuth/mongosleuth/internal/mongo"
	"github.com/mongosleuth/mongosleuth/server/internal/errs"
	"github.com/mongosleuth/mongosleuth/server/internal/store"
)

// Nothing is compressed or padded, so a collection's storage size is that of its documents.

var (
	dbStatsFields   = schema{{"scale", numeric}, {"freeStorage", flag}}
	collStatsFields = schema{{"scale", numeric}, {"verbose", flag}, {"waitForLock", flag}, {"numericOnly", flag}}
)

// scale is the number of bytes in the unit that sizes are asked for.
func (c *call) scale() (int64, error) {
	if c.fields.has("scale") && c.fields.int("scale") < 1 {
		return 0, errs.New(mongo.BadValue, "Scale factor must be greater than zero")
	}
	return max(c.fields.int("scale"), 1), nil
}

func (c *call) dbStats(unit int64) error {
	var collections, views, documents, size, indexes, indexSize int64
	for coll := range c.catalog().In(c.db) {
		if coll.IsView() {
			views++
			continue
		}
		collections++
		documents += int64(coll.Len())
		size += coll.Bytes()
		indexes += int64(len(coll.Indexes()))
		indexSize += coll.IndexBytes()
	}
	scaled := func(bytes int64) bsonx.Value { return bsonx.Double(float64(bytes) / float64(unit)) }
	c.add("db", c.DB)
	c.add("collections", bsonx.Int64(collections))
	c.add("views", bsonx.Int64(views))
	c.add("objects", bsonx.Int64(documents))
	c.add("avgObjSize", bsonx.Double(float64(size)/float64(max(documents, 1))))
	c.add("dataSize", scaled(size))
	c.add("storageSize", scaled(size))
	c.add("indexes", bsonx.Int64(indexes))
	c.add("indexSize", scaled(indexSize))
	c.add("totalSize", scaled(size+indexSize))
	c.add("scaleFactor", bsonx.Int64(unit))
	return nil
}

func (c *call) collStats(unit int64) error {
	ns := mongo.Namespace{DB: c.db, Collection: bsonx.Text(c.arg)}
	coll := c.catalog().Collection(ns)
	if coll != nil && coll.IsView() {
		return errIsView(ns)
	}
	c.add("ns", bsonx.String(ns.String()))
	c.addAll(storageStats(coll, unit))
	return nil
}

// storageStats measures a collection. One that does not exist is nil, and has nothing.
func storageStats(coll *store.Collection, unit int64) bsonx.Doc {
	var documents, size, indexSize int64
	var indexSizes, stats bsonx.Builder
	if coll != nil {
		documents, size, indexSize = int64(coll.Len()), coll.Bytes(), coll.IndexBytes()
		for _, index := range coll.Indexes() {
			indexSizes.Add(index.Name, bsonx.Integer(index.Bytes()/unit))
		}
	}
	stats.Add("size", bsonx.Integer(size/unit)).Add("count", bsonx.Integer(documents))
	if documents > 0 {
		stats.Add("avgObjSize", bsonx.Integer(size/documents))
	}
	stats.Add("numOrphanDocs", bsonx.Int32(0)).Add("storageSize", bsonx.Integer(size/unit))
	if coll != nil {
		stats.Add("freeStorageSize", bsonx.Int32(0)).Add("capped", bsonx.Bool(coll.Capped()))
		if coll.Capped() {
			stats.Add("max", bsonx.Integer(coll.MaxDocuments)).Add("maxSize", bsonx.Integer(coll.MaxBytes/unit))
		}
		stats.Add("indexBuilds", bsonx.Array())
	}
	stats.Add("nindexes", bsonx.Integer(int64(indexSizes.Len()))).Add("totalIndexSize", bsonx.Integer(indexSize/unit))
	stats.Add("indexSizes", indexSizes.Document()).Add("totalSize", bsonx.Integer((size+indexSize)/unit))
	return stats.Add("scaleFactor", bsonx.Integer(unit)).Doc()
}
