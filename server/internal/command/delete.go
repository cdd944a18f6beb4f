package command

import (
	"github.com/mongosleuth/mongosleuth/internal/bsonx"
	"github.com/mongosleuth/mongosleuth/internal/mongo"
	"github.com/mongosleuth/mongosleuth/server/internal/errs"
)

var (
	deleteFields          = append(schema{{"deletes", objects | required}, {"let", object}}, batchFields...)
	deleteStatementFields = schema{{"q", object | required}, {"limit", anything | required}, {"hint", hint}, {"collation", object}}
)

func (c *call) delete() error {
	return c.runChanges(c.fields.doc("deletes"), func(statement bsonx.Doc) (change, error) {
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
