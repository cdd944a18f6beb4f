package command

import (
	"cmp"
	"slices"
	"strings"

	"github.com/mongosleuth/mongosleuth/internal/bsonx"
	"github.com/mongosleuth/mongosleuth/internal/mongo"
	"github.com/mongosleuth/mongosleuth/server/internal/errs"
	"github.com/mongosleuth/mongosleuth/server/internal/search"
)

var explainFields = schema{{"verbosity", text}}

// explainable are the commands that have a plan.
var explainable = []string{"find", "aggregate", "count", "distinct", "update", "delete", "findAndModify", "findandmodify"}

// trial is a run of a command whose writes are undone and whose documents are only counted.
type trial struct{ returned int64 }

func (c *call) explain() error {
	err := cmp.Or(object.check(c.name, c.name, c.arg), c.fields.oneOf(c.name, "verbosity", "queryPlanner", "executionStats", "allPlansExecution"))
	if err != nil {
		return err
	}
	return c.explainAs(c.arg.Data, c.fields.text("verbosity"))
}

// explainAs tries a command, and replies with the plan that it used.
func (c *call) explainAs(body bsonx.Doc, verbosity string) error {
	if c.inTransaction() {
		return errs.New(mongo.OperationNotSupportedInTransaction, "Cannot run 'explain' in a multi-document transaction.")
	}
	inner := &call{Request: Request{Body: body, Conn: c.Conn}, engine: c.engine, space: new(workspace), deadline: c.deadline, reply: make([]byte, 4)}
	inner.DB, inner.txn, inner.trial = c.DB, c.txn, new(trial)
	if err := inner.parse(); err != nil {
		return err
	}
	if !slices.Contains(explainable, inner.name) || inner.opensChangeStream() {
		return errs.New(mongo.IllegalOperation, "Cannot explain cmd: %s", inner.name)
	}
	inner.Generic = mongo.Generic{}
	c.engine.running = inner
	err := inner.spec.run(inner)
	c.engine.running = c
	if c.undo(); err != nil {
		return err
	}
	var report search.Report
	if inner.search != nil {
		report = inner.search.Report
	}
	stages := bsonx.Document(inner.stages(report))
	c.add("explainVersion", bsonx.String("1"))
	c.add("queryPlanner", begin("namespace", bsonx.String(c.db+"."+bsonx.Text(inner.arg))).
		Add("indexFilterSet", bsonx.Bool(false)).Add("winningPlan", stages).Add("rejectedPlans", bsonx.Array()).Document())
	if verbosity != "queryPlanner" {
		c.add("executionStats", bsonx.Document(inner.executionStats(report, stages)))
	}
	c.add("command", bsonx.Document(body))
	return nil
}

// stages describes a search as MongoDB's tree of stages.
func (c *call) stages(r search.Report) bsonx.Doc {
	stage := func(name string) *bsonx.Builder { return begin("stage", bsonx.String(name)) }
	direction := bsonx.String("forward")
	if r.Reverse {
		direction = bsonx.String("backward")
	}
	var top *bsonx.Builder
	wrap := func(name string) { top = stage(name).Add("inputStage", top.Document()) }
	switch r.Method {
	case search.Nothing:
		return stage("EOF").Doc()
	case search.CollectionScan:
		top = stage("COLLSCAN").Add("direction", direction)
	case search.Lookup:
		top = stage("EXPRESS_IXSCAN").Add("keyPattern", bsonx.Document(r.Index.Key)).Add("indexName", bsonx.String(r.Index.Name))
	case search.IndexScan:
		if r.ByDistance {
			top = stage("GEO_NEAR_"+strings.ToUpper(r.Index.Kind)).Add("keyPattern", bsonx.Document(r.Index.Key)).Add("indexName", bsonx.String(r.Index.Name))
			if len(c.search.Filter.Clauses()) > 1 {
				wrap("FETCH")
			}
			break
		}
		top = stage("IXSCAN").Add("keyPattern", bsonx.Document(r.Index.Key)).Add("indexName", bsonx.String(r.Index.Name)).
			Add("isUnique", bsonx.Bool(r.Index.Unique)).Add("isSparse", bsonx.Bool(r.Index.Sparse)).
			Add("isPartial", bsonx.Bool(r.Index.Partial != nil)).Add("direction", direction)
		if wrap("FETCH"); r.Text != nil {
			wrap("TEXT_MATCH")
			top.Add("indexName", bsonx.String(r.Index.Name)).Add("parsedTextQuery", bsonx.Document(r.Text.Describe())).
				Add("textIndexVersion", bsonx.Int32(r.Text.Index.Version))
		}
	}
	if r.Sorts {
		wrap("SORT")
	}
	switch {
	case c.name == "count":
		wrap("COUNT")
	case c.name == "delete" || c.fields.bool("remove"):
		wrap("DELETE")
	case c.name == "update" || c.fields.has("update"):
		wrap("UPDATE")
	}
	return top.Doc()
}

func (c *call) executionStats(r search.Report, stages bsonx.Value) bsonx.Doc {
	returned, keys := c.trial.returned, 0
	if bsonx.Get(bsonx.End(c.reply, 0), "value").Type == bsonx.TypeDocument {
		returned = 1 // by findAndModify
	}
	if r.Index != nil {
		keys = r.Examined
	}
	return begin("executionSuccess", bsonx.Bool(true)).Add("nReturned", bsonx.Integer(returned)).
		Add("totalKeysExamined", bsonx.Integer(int64(keys))).Add("totalDocsExamined", bsonx.Integer(int64(r.Examined))).
		Add("executionStages", stages).Doc()
}
