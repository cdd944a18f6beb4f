package command

import (
	"github.com/mongosleuth/mongosleuth/internal/bsonx"
	"github.com/mongosleuth/mongosleuth/internal/mongo"
	"github.com/mongosleuth/mongosleuth/server/internal/aggregate"
	"github.com/mongosleuth/mongosleuth/server/internal/errs"
	"github.com/mongosleuth/mongosleuth/server/internal/expr"
	"github.com/mongosleuth/mongosleuth/server/internal/project"
	"github.com/mongosleuth/mongosleuth/server/internal/query"
	"github.com/mongosleuth/mongosleuth/server/internal/search"
	"github.com/mongosleuth/mongosleuth/server/internal/store"
)

var findFields = schema{
	{"filter", strictObject}, {"limit", natural}, {"singleBatch", boolean}, {"sort", strictObject}, {"projection", strictObject},
	{"skip", natural}, {"batchSize", natural}, {"hint", hint}, {"collation", strictObject}, {"let", object},
	{"min", strictObject}, {"max", strictObject}, {"returnKey", boolean}, {"showRecordId", boolean},
	{"tailable", boolean}, {"awaitData", boolean}, {"noCursorTimeout", boolean},
	{"allowDiskUse", boolean}, {"allowPartialResults", boolean}, {"oplogReplay", boolean}, {"readOnce", boolean}, {"term", long},
}

func (c *call) find(ns mongo.Namespace) error {
	f, coll := c.fields, c.collection(ns)
	if err := c.checkTailable(coll); err != nil {
		return err
	}
	cur := cursor{ns: ns, singleBatch: f.bool("singleBatch"), noTimeout: f.bool("noCursorTimeout"), awaitData: f.bool("awaitData")}
	q := search.Query{
		Filter: f.doc("filter"), Sort: f.doc("sort"), Hint: f.get("hint"),
		Min: f.doc("min"), Max: f.doc("max"), Skip: f.int("skip"), Limit: f.int("limit"),
	}
	if f.bool("tailable") {
		q.Hint = bsonx.Document(naturalOrder)
	}
	meta := metaFor(f.doc("projection"), q.Sort)
	var err error
	cur.stream, err = c.read(ns, coll, q, meta)
	if err != nil {
		return err
	}
	if bsonx.Filled(f.doc("projection")) || f.bool("returnKey") || f.bool("showRecordId") {
		if cur.stream, err = c.shape(cur.stream, coll, meta); err != nil {
			return err
		}
	}
	if err := meta.Check(); err != nil {
		return err
	}
	// MongoDB closes a tailable cursor on an empty collection, since it has no place to hold.
	if f.bool("tailable") && coll != nil && coll.Len() > 0 {
		cur.ended = c.search.Done // at the limit of the query
	}
	batchSize := int64(defaultBatchSize)
	if f.has("batchSize") {
		batchSize = f.int("batchSize")
	}
	return c.openCursor(&cur, batchSize)
}

// metaFor returns a place for metadata if a projection or a sort may read any, and otherwise nil.
func metaFor(projection, sort bsonx.Doc) *expr.Meta {
	if bsonx.HasAnywhere(projection, "$meta") || bsonx.HasAnywhere(sort, "$meta") {
		return new(expr.Meta)
	}
	return nil
}

var naturalOrder = single("$natural", bsonx.Int32(1))

func (c *call) checkTailable(coll *store.Collection) error {
	switch f := c.fields; {
	case !f.bool("tailable") && f.bool("awaitData"):
		return errs.New(mongo.FailedToParse, "Cannot set 'awaitData' without also setting 'tailable'")
	case !f.bool("tailable"):
	case bsonx.Filled(f.doc("sort")) && !bsonx.Equal(f.get("sort"), bsonx.Document(naturalOrder), nil):
		return errs.New(mongo.BadValue, "cannot use tailable option with a sort other than {$natural: 1}")
	case f.bool("singleBatch"):
		return errs.New(mongo.BadValue, "cannot use tailable option with the 'singleBatch' option")
	case c.inTransaction():
		return errs.New(mongo.OperationNotSupportedInTransaction, "Cannot open a tailable cursor within a transaction")
	case coll != nil && coll.IsView():
		return errs.New(mongo.InvalidPipelineOperator, "Tailable cursors are not supported in aggregation.")
	case coll != nil && !coll.Capped():
		return errs.New(mongo.BadValue, "tailable cursor requested on non capped collection")
	}
	return nil
}

// read starts a query on a collection or a view, under the command's collation and let. Meta may be nil.
func (c *call) read(ns mongo.Namespace, coll *store.Collection, q search.Query, meta *expr.Meta) (aggregate.Stream, error) {
	env, err := c.env(coll, c.fields)
	if err != nil {
		return nil, err
	}
	if env.Meta = meta; coll != nil && coll.IsView() {
		return c.readView(ns, q, env)
	}
	return c.startSearch(coll, q, env)
}

// shaped is a find's documents as its projection, returnKey and showRecordId present them.
type shaped struct {
	source aggregate.Stream
	// search is the source, unless that is a view.
	search                  *search.Search
	projection              *project.Projection
	returnKey, showRecordID bool
	// sortKeys are the fields of the projection that returnKey keeps.
	sortKeys []string
}

func (c *call) shape(source aggregate.Stream, coll *store.Collection, meta *expr.Meta) (aggregate.Stream, error) {
	s := &shaped{source: source, returnKey: c.fields.bool("returnKey"), showRecordID: c.fields.bool("showRecordId")}
	for name, v := range bsonx.Fields(c.fields.doc("projection")) {
		if s.returnKey && bsonx.Text(bsonx.Get(bsonx.Nested(v), "$meta")) == expr.SortKey {
			s.sortKeys = append(s.sortKeys, name)
		}
	}
	var filter *query.Filter
	if s.search, _ = source.(*search.Search); s.search != nil {
		filter = s.search.Filter
	} else if s.returnKey || s.showRecordID {
		return nil, errs.New(mongo.InvalidPipelineOperator, "returnKey and showRecordId are not supported on a view")
	}
	env, err := c.env(coll, c.fields)
	if err != nil {
		return nil, err
	}
	s.projection, err = project.CompileFind(c.fields.doc("projection"), filter, env.WithMeta(meta))
	if err == nil && s.search == nil && meta.Wants(expr.TextScore) {
		return nil, expr.Unavailable(expr.TextScore) // even if the view has a $text
	}
	return s, err
}

func (s *shaped) Next() (bsonx.Doc, error) {
	var (
		hit search.Hit
		err error
	)
	if s.search != nil {
		hit, err = s.search.NextHit()
	} else {
		hit.Doc, err = s.source.Next()
	}
	switch {
	case hit.Doc == nil || err != nil:
		return nil, err
	case s.returnKey:
		key := s.search.Key(hit.Doc)
		for _, name := range s.sortKeys {
			key = bsonx.With(key, name, s.search.Meta().Get(expr.SortKey))
		}
		return key, nil
	}
	doc, err := s.projection.Apply(hit.Doc)
	if err == nil && s.showRecordID {
		doc = new(bsonx.Builder).AddAll(doc).Add("$recordId", bsonx.Int64(int64(hit.Record))).Doc()
	}
	return doc, err
}

func (s *shaped) Done() bool { return s.search != nil && s.search.Done() }
