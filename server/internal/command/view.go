package command

import (
	"github.com/mongosleuth/mongosleuth/internal/bsonx"
	"github.com/mongosleuth/mongosleuth/internal/mongo"
	"github.com/mongosleuth/mongosleuth/server/internal/aggregate"
	"github.com/mongosleuth/mongosleuth/server/internal/errs"
	"github.com/mongosleuth/mongosleuth/server/internal/expr"
	"github.com/mongosleuth/mongosleuth/server/internal/plan"
	"github.com/mongosleuth/mongosleuth/server/internal/query"
	"github.com/mongosleuth/mongosleuth/server/internal/search"
	"github.com/mongosleuth/mongosleuth/server/internal/store"
)

const (
	// viewsCollection lists a database's views, as in MongoDB. Only the server writes to it.
	viewsCollection = "system.views"
	// maxViewDepth is how many views may be stacked.
	maxViewDepth = 20
)

// readView answers a query on a view as a pipeline.
func (c *call) readView(ns mongo.Namespace, q search.Query, env *expr.Env) (aggregate.Stream, error) {
	if bsonx.Filled(q.Min) || bsonx.Filled(q.Max) {
		return nil, errs.New(mongo.InvalidPipelineOperator, "min and max are not supported on a view")
	}
	// Only count learns that it reads a view before it looks for a text index.
	if filter, err := query.CompileSearch(q.Filter, env.WithMeta(nil)); err == nil && filter.HasText() && c.name != "count" {
		return nil, plan.ErrNoTextIndex
	}
	var stages bsonx.Builder
	add := func(wanted bool, stage string, spec bsonx.Value) {
		if wanted {
			stages.Push(bsonx.Object(stage, spec))
		}
	}
	if first, _ := bsonx.First(q.Sort); first == "$natural" {
		q.Hint, q.Sort = bsonx.Document(q.Sort), nil
	}
	add(bsonx.Filled(q.Filter), "$match", bsonx.Document(q.Filter))
	add(bsonx.Filled(q.Sort), "$sort", bsonx.Document(q.Sort))
	add(q.Skip > 0, "$skip", bsonx.Int64(q.Skip))
	add(q.Limit > 0, "$limit", bsonx.Int64(q.Limit))
	source := c.pipelineCatalog(env, q.Hint)
	pipeline, err := aggregate.Compile(stages.Doc(), ns, env, source)
	if err != nil {
		return nil, err
	}
	c.pipeline, c.sources = pipeline, source
	return pipeline.Open()
}

// defineView checks the definition of a view, and lists it.
func (c *call) defineView(view *store.Meta) error {
	on := mongo.Namespace{DB: view.NS.DB, Collection: view.ViewOn}
	if err := c.checkNamespace(on); err != nil {
		return err
	}
	for depth, next := 1, on; ; depth++ {
		if next == view.NS {
			return errs.New(mongo.GraphContainsCycle, "View cycle detected: %s reads itself", view.NS)
		}
		below := c.collection(next)
		if below == nil || !below.IsView() {
			break
		}
		if depth >= maxViewDepth {
			return errs.New(mongo.ViewDepthLimitExceeded, "View depth limit exceeded; maximum depth is %d", maxViewDepth)
		}
		next.Collection = below.ViewOn
	}
	env, err := c.env(nil, fieldsOf(view.Options))
	if err != nil {
		return err
	}
	pipeline, err := aggregate.Compile(bsonx.Get(view.Options, "pipeline").Data, on, env, c.pipelineCatalog(env, bsonx.Value{}))
	if err != nil {
		return err
	}
	if pipeline.Writes() {
		return errs.New(mongo.OptionNotSupportedOnView, "$out and $merge cannot be used in the view definition of %s", view.NS)
	}
	return c.listView(view.NS, view.Options)
}

// listView brings system.views up to date. The options are nil for a view that is gone.
func (c *call) listView(ns mongo.Namespace, options bsonx.Doc) error {
	t := target{call: c, ns: mongo.Namespace{DB: ns.DB, Collection: viewsCollection}}
	views, err := t.ensure()
	if err != nil {
		return err
	}
	id := bsonx.String(ns.String())
	if record, doc := views.ByID(id); doc != nil {
		if err := c.txn.Delete(t.ns, record, doc); err != nil {
			return err
		}
	}
	if options == nil {
		return nil
	}
	return t.add(begin("_id", id).AddAll(options).Doc())
}
