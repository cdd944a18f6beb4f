package command

import (
	"math"

	"github.com/mongosleuth/mongosleuth/internal/bsonx"
	"github.com/mongosleuth/mongosleuth/internal/mongo"
	"github.com/mongosleuth/mongosleuth/server/internal/aggregate"
	"github.com/mongosleuth/mongosleuth/server/internal/errs"
	"github.com/mongosleuth/mongosleuth/server/internal/search"
)

var countFields = schema{
	{"query", object}, {"limit", anything}, {"skip", natural}, {"hint", hint}, {"collation", object}, {"fields", anything},
}

func (c *call) count(ns mongo.Namespace) error {
	f, coll := c.fields, c.collection(ns)
	limit, err := countLimit(f.get("limit"))
	if err != nil {
		return err
	}
	q := search.Query{Filter: f.doc("query"), Hint: f.get("hint"), Skip: f.int("skip"), Limit: limit}
	if coll != nil && !coll.IsView() && !bsonx.Filled(q.Filter) && !present(q.Hint) && !f.has("collation") && c.trial == nil {
		n := max(int64(coll.Len())-q.Skip, 0)
		if q.Limit > 0 {
			n = min(n, q.Limit)
		}
		c.add("n", bsonx.Integer(n))
		return nil
	}
	docs, err := c.read(ns, coll, q, nil)
	if err != nil {
		return err
	}
	n, err := aggregate.Count(docs)
	c.add("n", bsonx.Integer(n))
	return err
}

// countLimit reads a limit whose sign does not matter. It is 0 where there is none.
func countLimit(v bsonx.Value) (int64, error) {
	switch n, whole := bsonx.ExactInt(v); {
	case !present(v):
		return 0, nil
	case !bsonx.IsNumber(v) || whole && n == math.MinInt64:
		return 0, errs.New(mongo.BadValue, "limit value is not a valid number")
	case !whole:
		return 0, errs.New(mongo.FailedToParse, "Expected an integer for limit")
	default:
		return max(n, -n), nil
	}
}
