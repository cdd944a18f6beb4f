package command

import (
	"cmp"

	"github.com/mongosleuth/mongosleuth/internal/bsonx"
	"github.com/mongosleuth/mongosleuth/internal/mongo"
	"github.com/mongosleuth/mongosleuth/server/internal/aggregate"
	"github.com/mongosleuth/mongosleuth/server/internal/errs"
)

var aggregateFields = schema{
	{"pipeline", objects | required}, {"cursor", object}, {"hint", hint}, {"collation", object}, {"let", object},
	{"explain", boolean}, {"allowDiskUse", boolean}, {"bypassDocumentValidation", flag},
}

func (c *call) aggregate() error {
	if c.fields.bool("explain") && c.trial == nil {
		return c.explainAs(c.Body, "queryPlanner")
	}
	if !c.fields.has("cursor") && c.trial == nil {
		return errs.New(mongo.FailedToParse, "The 'cursor' option is required, except for aggregate with the explain argument")
	}
	batchSize, err := c.cursorOptions(defaultBatchSize)
	if err != nil {
		return err
	}
	ns, err := c.aggregateNamespace()
	if err != nil {
		return err
	}
	if err := aggregate.CheckNames(c.fields.doc("pipeline")); err != nil {
		return err
	}
	coll := c.collection(ns)
	env, err := c.env(coll, c.fields)
	if err != nil {
		return err
	}
	if c.opensChangeStream() {
		return c.changeStream(ns, c.fields.doc("pipeline"), env, batchSize)
	}
	source := c.pipelineCatalog(env, c.fields.get("hint"))
	compile := aggregate.Compile
	if coll != nil && !coll.IsView() && env.Collator == nil && !c.fields.has("let") {
		compile = c.engine.pipelines.Compile
	}
	pipeline, err := compile(c.fields.doc("pipeline"), ns, env, source)
	if err != nil {
		return err
	}
	if pipeline.Writes() {
		if err := source.prepareToWrite(); err != nil {
			return err
		}
		// MongoDB would leave the writing to a getMore, but no client depends on that.
		batchSize, c.space.kept = anyBatchSize, true
	}
	c.pipeline, c.sources = pipeline, source
	docs, err := pipeline.Open()
	if err != nil {
		return err
	}
	cur := cursor{ns: aggregateCursorName(ns), stream: docs}
	if err = c.openCursor(&cur, batchSize); err == nil && cur.id == 0 {
		c.engine.pipelines.Return(pipeline)
	}
	return err
}

func aggregateCursorName(ns mongo.Namespace) mongo.Namespace {
	return mongo.Namespace{DB: ns.DB, Collection: cmp.Or(ns.Collection, "$cmd.aggregate")}
}

// aggregateNamespace has no Collection for {aggregate: 1}.
func (c *call) aggregateNamespace() (mongo.Namespace, error) {
	if !bsonx.IsNumber(c.arg) {
		return c.namespace()
	}
	if n, whole := bsonx.ExactInt(c.arg); !whole || n != 1 {
		return mongo.Namespace{}, errs.New(mongo.BadValue, "Invalid command format: the 'aggregate' field must specify a collection name or 1")
	}
	return mongo.Namespace{DB: c.db}, nil
}

func (c *call) opensChangeStream() bool {
	_, first := bsonx.First(c.fields.doc("pipeline"))
	stage, _ := bsonx.First(bsonx.Nested(first))
	return c.name == "aggregate" && stage == "$changeStream"
}
