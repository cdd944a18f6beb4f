package command

import (
	"cmp"

	"github.com/mongosleuth/mongosleuth/internal/bsonx"
	"github.com/mongosleuth/mongosleuth/internal/mongo"
	"github.com/mongosleuth/mongosleuth/server/internal/aggregate"
	"github.com/mongosleuth/mongosleuth/server/internal/errs"
)

var (
	updateFields = append(schema{{"updates", objects | required}, {"let", object}}, batchFields...)
	// updateOptions are the fields that an update statement has in bulkWrite too.
	updateOptions = schema{
		{"multi", boolean}, {"upsert", boolean}, {"arrayFilters", objects}, {"hint", hint}, {"collation", object}, {"sort", object},
	}
	updateStatementFields = append(schema{{"q", object | required}, {"u", anything | required}, {"c", object}}, updateOptions...)
)

func (c *call) update(t target) error {
	return c.runChanges(t, c.fields.doc("updates"), func(statement bsonx.Doc) (change, error) {
		f, err := updateStatementFields.parse(make(fields, 0, 4), "update.updates", statement)
		if err != nil {
			return change{}, err
		}
		return newUpdate(f, f.doc("q"), f.get("u"), f.doc("c"))
	})
}

func newUpdate(options fields, filter bsonx.Doc, update bsonx.Value, constants bsonx.Doc) (change, error) {
	ch := change{options: options, filter: filter, update: update, constants: constants, multi: options.bool("multi")}
	if ch.multi && options.has("sort") {
		return ch, errs.New(mongo.FailedToParse, "Cannot specify sort with multi=true")
	}
	return ch, checkUpdateType(update)
}

// runChanges parses all of an update's or a delete's statements, and then runs them.
func (c *call) runChanges(t target, statements bsonx.Doc, parse func(bsonx.Doc) (change, error)) error {
	if err := checkStatements(statements); err != nil {
		return err
	}
	changes := make([]change, 0, 1)
	for _, statement := range bsonx.Fields(statements) {
		ch, err := parse(statement.Data)
		if err != nil {
			return err
		}
		ch.index = len(changes)
		changes = append(changes, ch)
	}
	err := c.runBatch(statements, func(index int, _ bsonx.Doc) (outcome, error) { return t.apply(changes[index]) })
	if err != nil || !c.failed {
		return err
	}
	// An unknown stage fails the whole command in MongoDB, but only after the statements have run.
	for _, ch := range changes {
		if ch.update.Type == bsonx.TypeArray {
			err = cmp.Or(err, aggregate.CheckNames(ch.update.Data))
		}
	}
	return err
}

var (
	deleteFields          = append(schema{{"deletes", objects | required}, {"let", object}}, batchFields...)
	deleteStatementFields = schema{{"q", object | required}, {"limit", anything | required}, {"hint", hint}, {"collation", object}}
)

func (c *call) delete(t target) error {
	return c.runChanges(t, c.fields.doc("deletes"), func(statement bsonx.Doc) (change, error) {
		f, err := deleteStatementFields.parse(make(fields, 0, 2), "delete.deletes", statement)
		if err != nil {
			return change{}, err
		}
		limit, _ := bsonx.Float(f.get("limit"))
		if limit != 0 && limit != 1 {
			return change{}, errs.New(mongo.FailedToParse, "The limit field in delete objects must be 0 or 1. Got %v", limit)
		}
		return change{options: f, filter: f.doc("q"), multi: limit == 0}, nil
	})
}
