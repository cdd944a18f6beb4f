package command

import (
	"bytes"
	"fmt"
	"maps"
	"slices"

	"github.com/mongosleuth/mongosleuth/internal/bsonx"
	"github.com/mongosleuth/mongosleuth/internal/mongo"
	"github.com/mongosleuth/mongosleuth/server/internal/aggregate"
	"github.com/mongosleuth/mongosleuth/server/internal/collation"
	"github.com/mongosleuth/mongosleuth/server/internal/errs"
	"github.com/mongosleuth/mongosleuth/server/internal/expr"
	"github.com/mongosleuth/mongosleuth/server/internal/query"
	"github.com/mongosleuth/mongosleuth/server/internal/search"
	"github.com/mongosleuth/mongosleuth/server/internal/store"
	"github.com/mongosleuth/mongosleuth/server/internal/update"
)

// pipelineCatalog is the database as one pipeline sees it. It lives as long as
// the pipeline's cursor, so it works for whichever call is running.
type pipelineCatalog struct {
	engine  *Engine
	catalog *store.Catalog
	env     *expr.Env
	hint    bsonx.Value
	// room, which may be nil, is for the main search.
	room *search.Room
	// found is the last document that Lookup gave, and output where writes go.
	found  search.Hit
	output *target
	// inner has the latest search of each pipeline inside the main one.
	inner map[*aggregate.Pipeline]*search.Search
	// listedBytes is the size of the lists of sessions that it has been given.
	listedBytes int
}

func (c *call) pipelineCatalog(env *expr.Env, hint bsonx.Value) *pipelineCatalog {
	return &pipelineCatalog{engine: c.engine, catalog: c.catalog(), env: env, hint: hint, room: c.space.searchRoom()}
}

// prepareToWrite makes a pipeline that ends in $out or $merge blind to its own writes.
func (p *pipelineCatalog) prepareToWrite() error {
	switch c := p.engine.running; {
	case c.inTransaction():
		return errs.New(mongo.OperationNotSupportedInTransaction, "$out and $merge cannot be used in a transaction")
	case c.readLevel() == "linearizable" || c.snapshot != nil:
		return errs.New(mongo.InvalidOptions, "$out and $merge cannot be used with a '%s' read concern level", c.readLevel())
	}
	p.catalog = p.catalog.Snapshot()
	return p.engine.running.checkSaves()
}

// park readies the inner searches to wait, and returns the memory that the pipeline's sources keep. A nil catalogue has none.
func (p *pipelineCatalog) park() int {
	if p == nil {
		return 0
	}
	total := p.listedBytes
	for _, inner := range p.inner {
		own, stored := inner.Park()
		total += own + stored
	}
	return total
}

func (p *pipelineCatalog) View(ns mongo.Namespace) (string, bsonx.Doc, bool) {
	coll := p.catalog.Collection(ns)
	if coll == nil || !coll.IsView() {
		return "", nil, false
	}
	p.engine.compiled += query.CompiledSize(coll.Options)
	return coll.ViewOn, bsonx.Nested(bsonx.Get(coll.Options, "pipeline")), true
}

func (p *pipelineCatalog) Find(ns mongo.Namespace, q aggregate.Query) (aggregate.Stream, error) {
	c := p.engine.running
	if err := c.checkNamespace(ns); err != nil {
		return nil, err
	}
	if c.inTransaction() {
		c.txn.Use(ns)
	}
	wanted := search.Query{Filter: q.Filter, Sort: q.Sort, Limit: q.Limit, Meter: &p.engine.meter}
	if q.Main {
		wanted.Hint, wanted.Room, p.room = p.hint, p.room, nil
	}
	coll := p.catalog.Collection(ns)
	if wanted.GeoNear = q.Near != nil; wanted.GeoNear {
		var err error
		if wanted.Filter, err = nearFilter(ns, coll, q.Near); err != nil {
			return nil, err
		}
	}
	found, err := search.Open(p.catalog, coll, wanted, q.Env)
	if err != nil {
		return nil, err
	}
	if q.Sampled {
		wanted.Meter.Unsure = true
	}
	if q.Main {
		c.search = found
	} else if q.Reader != nil {
		if p.inner == nil {
			p.inner = map[*aggregate.Pipeline]*search.Search{}
		}
		p.inner[q.Reader] = found
	}
	// Only Next is passed on: MongoDB's pipelines learn of their end by reading it.
	return struct{ aggregate.Stream }{found}, nil
}

func (p *pipelineCatalog) Indexes(ns mongo.Namespace) (indexes []mongo.IndexSpec) {
	coll := p.catalog.Collection(ns)
	if coll == nil {
		return nil
	}
	for _, index := range coll.Indexes() {
		if index.Partial == nil && !index.Hidden && collation.Same(index.Collator, p.env.Collator) {
			indexes = append(indexes, index.IndexSpec)
		}
	}
	return indexes
}

func (p *pipelineCatalog) target(ns mongo.Namespace) (*target, *store.Collection, error) {
	if p.output == nil {
		c := p.engine.running
		if _, err := c.fullNamespace(ns.String()); err != nil {
			return nil, nil, err
		}
		t, err := c.target(ns)
		if err != nil {
			return nil, nil, err
		}
		p.output = &t
	}
	coll, err := p.output.collection()
	return p.output, coll, err
}

func (p *pipelineCatalog) Lookup(ns mongo.Namespace, filter bsonx.Doc) (bsonx.Doc, error) {
	t, coll, err := p.target(ns)
	if err != nil {
		return nil, err
	}
	found, err := search.Open(t.call.catalog(), coll, search.Query{Filter: filter, Limit: 1}, p.env)
	if err != nil {
		return nil, err
	}
	p.found, err = found.NextHit()
	return p.found.Doc, err
}

func (p *pipelineCatalog) Write(ns mongo.Namespace, before, after bsonx.Doc) error {
	t, coll, err := p.target(ns)
	switch {
	case err != nil:
		return err
	case before == nil:
		_, err := t.insert(after, -1)
		return err
	case slices.Equal(before, after):
		return nil
	}
	if after, err = t.call.storable(after, -1); err != nil {
		return err
	}
	return t.replace(coll, p.found, update.Result{Doc: after, Modified: true, Replaced: true})
}

// ReplaceAll fills a new collection and renames it over the old, as MongoDB does.
func (p *pipelineCatalog) ReplaceAll(ns mongo.Namespace, docs []bsonx.Doc) error {
	t, old, err := p.target(ns)
	if err != nil {
		return err
	}
	if old != nil && old.Capped() {
		return errs.New(17152, "namespace '%s' is capped so it can't be used for $out", ns)
	}
	c := t.call
	scratch := target{call: c, ns: mongo.Namespace{DB: ns.DB, Collection: fmt.Sprintf("tmp.agg_out.%x", c.engine.newUUID())}}
	return c.atomically(func() error {
		if old != nil {
			err = c.createLike(scratch.ns, old)
		} else {
			_, err = scratch.ensure()
		}
		for i := 0; i < len(docs) && err == nil; i++ {
			_, err = scratch.insert(docs[i], -1)
		}
		if err != nil {
			return err
		}
		return c.txn.Rename(c.collection(scratch.ns), t.ns.Clone())
	})
}

// Source runs the first stages that report on the server.
func (p *pipelineCatalog) Source(ns mongo.Namespace, stage string, spec bsonx.Value) (aggregate.Stream, error) {
	e, coll := p.engine, p.catalog.Collection(ns)
	if e.running.inTransaction() {
		return nil, errs.New(mongo.OperationNotSupportedInTransaction, "Stage not supported inside of a multi-document transaction: %s", stage)
	}
	switch stage {
	case "$collStats":
		if coll == nil {
			return nil, errs.New(mongo.NamespaceNotFound, "Collection [%s] not found.", ns)
		}
		return e.collStatsStage(coll, bsonx.Nested(spec))
	case "$indexStats":
		return indexStatsStage(coll), nil
	case "$listLocalSessions", "$listSessions":
		sessions := e.listSessionsStage()
		p.listedBytes += sessions.Bytes()
		return sessions, nil
	}
	return nil, errs.Unsupported(stage)
}

func (e *Engine) collStatsStage(coll *store.Collection, spec bsonx.Doc) (aggregate.Stream, error) {
	var b bsonx.Builder
	b.Add("ns", bsonx.String(coll.NS.String())).Add("localTime", bsonx.Date(e.now.UnixMilli()))
	for option, value := range bsonx.Fields(spec) {
		switch option {
		case "count":
			b.Add("count", bsonx.Integer(int64(coll.Len())))
		case "storageStats":
			b.Add("storageStats", bsonx.Document(storageStats(coll, max(bsonx.Clamp(bsonx.Get(bsonx.Nested(value), "scale")), 1))))
		default:
			return nil, errs.Unsupported("$collStats." + option)
		}
	}
	return &aggregate.List{b.Doc()}, nil
}

// indexStatsStage lists the indexes. Their use is not counted, so it has no accesses field.
func indexStatsStage(coll *store.Collection) aggregate.Stream {
	var docs aggregate.List
	if coll != nil {
		for _, index := range coll.Indexes() {
			docs = append(docs, new(bsonx.Builder).
				Add("name", bsonx.String(index.Name)).Add("key", bsonx.Document(index.Key)).Add("spec", bsonx.Document(index.Spec)).Doc())
		}
	}
	return &docs
}

func (e *Engine) listSessionsStage() *aggregate.List {
	var docs aggregate.List
	for _, id := range slices.SortedFunc(maps.Keys(e.sessions), func(a, b sessionID) int { return bytes.Compare(a[:], b[:]) }) {
		docs = append(docs, new(bsonx.Builder).
			Add("_id", bsonx.Document(id.document())).Add("lastUse", bsonx.Date(e.sessions[id].lastUse.UnixMilli())).Doc())
	}
	return &docs
}
