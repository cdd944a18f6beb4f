package command

import (
	"go.mongodb.org/mongo-driver/v2/x/bsonx/bsoncore"

	"github.com/mongosleuth/mongosleuth/internal/bsonx"
	"github.com/mongosleuth/mongosleuth/internal/mongo"
	"github.com/mongosleuth/mongosleuth/server/internal/errs"
	"github.com/mongosleuth/mongosleuth/server/internal/project"
	"github.com/mongosleuth/mongosleuth/server/internal/query"
)

var findAndModifyFields = schema{
	{"query", object}, {"update", anything}, {"remove", flag}, {"new", flag}, {"upsert", flag}, {"sort", object}, {"fields", object},
	{"arrayFilters", objects}, {"hint", hint}, {"collation", object}, {"let", object},
	{"bypassDocumentValidation", flag}, {"bypassEmptyTsReplacement", boolean}, {"stmtId", numeric},
}

func (c *call) findAndModify(t target) error {
	f := c.fields
	if err := checkFindAndModify(f); err != nil {
		return err
	}
	ch := change{options: f, filter: f.doc("query"), update: f.get("update"), meta: metaFor(f.doc("fields"), nil)}
	projection, err := c.returnedFields(&t, ch)
	if err != nil {
		return err
	}
	// A transaction's write cannot be undone by itself if its reply turns out to be large.
	if c.inTransaction() {
		if err := c.needRoom(bsonx.MaxSize); err != nil {
			return err
		}
	}
	var value bsonx.Doc
	done, err := c.once(0, func() (outcome, error) { return t.apply(ch) })
	if value = done.before; f.bool("new") {
		value = done.after
	}
	if err != nil {
		c.undo()
		return err
	}
	// As in MongoDB, the write stays even if the projection fails.
	if value != nil {
		if value, err = projection.Apply(value); err != nil {
			return err
		}
	}
	if err := c.needRoom(len(value)); err != nil {
		return err
	}
	c.addModified(done, value)
	return c.checkpoint()
}

func checkFindAndModify(f fields) error {
	switch remove := f.bool("remove"); {
	case !remove && !f.has("update"):
		return errs.New(mongo.FailedToParse, "Either an update or remove=true must be specified")
	case !remove:
		return checkUpdateType(f.get("update"))
	case f.has("update") || f.has("arrayFilters") || f.bool("upsert") || f.bool("new"):
		return errs.New(mongo.FailedToParse, "Cannot specify remove=true together with an update, arrayFilters, upsert=true or new=true")
	}
	return nil
}

// returnedFields compiles the projection, which is nil if there is none. A
// mistake in the change is reported before one in the projection.
func (c *call) returnedFields(t *target, ch change) (*project.Projection, error) {
	if !bsonx.Filled(c.fields.doc("fields")) {
		return nil, nil
	}
	coll, err := t.collection()
	if err != nil {
		return nil, err
	}
	env, err := c.env(coll, c.fields)
	if err != nil {
		return nil, err
	}
	if _, err := ch.compile(c.space.updateRoom(), env); err != nil {
		return nil, err
	}
	filter, err := query.CompileSearch(ch.filter, env)
	if err != nil {
		return nil, err
	}
	projection, err := project.CompileFind(c.fields.doc("fields"), filter, env.WithMeta(ch.meta))
	if err == nil && projection.IsPositional() && c.fields.bool("new") {
		return nil, errs.New(mongo.BadValue, "cannot use a positional projection and return the new document")
	}
	return projection, err
}

func (c *call) addModified(done outcome, value bsonx.Doc) {
	var start int
	c.reply, start = bsonx.Begin(c.reply, bsonx.TypeDocument, "lastErrorObject")
	c.addInt("n", done.n)
	if !c.fields.bool("remove") {
		c.reply = bsoncore.AppendBooleanElement(c.reply, "updatedExisting", done.before != nil)
	}
	c.add("upserted", done.upserted)
	c.reply = bsonx.End(c.reply, start)
	if value == nil {
		c.add("value", bsonx.Null)
	} else {
		c.add("value", bsonx.Document(value))
	}
	if len(c.retried) > 0 {
		c.addInt("retriedStmtId", int(c.retried[0]))
	}
}
