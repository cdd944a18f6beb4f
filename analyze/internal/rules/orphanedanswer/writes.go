package orphanedanswer

import (
	"bytes"

	"github.com/mongosleuth/mongosleuth/history"
	"github.com/mongosleuth/mongosleuth/internal/bsonx"
	"github.com/mongosleuth/mongosleuth/internal/mongo"
)

func (c *checker) written(op *history.Op) {
	for _, st := range op.Statements() {
		switch {
		case st.Action == mongo.Insert:
			if bytes.Contains(st.Document, c.marker) {
				c.learn(st.Namespace, st.Document, op.Request().At, true)
			}
		case c.answers.Len() == 0 || op.Outcome() == history.Failed:
		case st.Action == mongo.Delete && op.Command().Name != "findAndModify":
			c.eachTarget(&st, st.ID, func(key uint64, a *answer) {
				c.count(c.groups, a)
				c.answers.Delete(key)
			})
		case st.Action == mongo.Delete || bytes.Contains(st.Document, c.consumed):
			c.consume(op, &st)
		}
	}
}

// consume follows a write that marks messages, or takes one off the bus.
func (c *checker) consume(op *history.Op, st *mongo.Statement) {
	b, isBus := c.buses.Get(st.Namespace)
	if !isBus {
		return
	}
	id, request := st.ID, bsonx.Get(st.Filter, c.answerField)
	if taken := mongo.TakenID(op.Reply().Body); taken.Type != bsonx.TypeMissing {
		id = taken
	}
	_, listed := mongo.AppendIDs(nil, st.Filter)
	changed, counts := bsonx.Int(bsonx.Get(op.Reply().Body, "nModified"))
	switch {
	case id.Type != bsonx.TypeMissing || listed:
		c.eachTarget(st, id, func(_ uint64, a *answer) {
			if !a.consumed && a.polls > 0 {
				b.slowest = max(b.slowest, c.Since(a.firstPoll.Time))
			}
			a.consumed = true
		})
	case counts && changed == 0, bsonx.Get(op.Reply().Body, "value").Type == bsonx.TypeNull:
	case !bsonx.IsNullish(request) && request.Type != bsonx.TypeDocument:
		c.answered.Put(st.Namespace.HashID(request), c.Now())
	default:
		b.swept = c.Now()
	}
}

// eachTarget visits the known answer with that id. If the id is missing, it visits those that the filter lists.
func (c *checker) eachTarget(st *mongo.Statement, id bsonx.Value, visit func(uint64, *answer)) {
	ids := []bsonx.Value{id}
	if id.Type == bsonx.TypeMissing {
		ids, _ = mongo.AppendIDs(nil, st.Filter)
	}
	for _, id := range ids {
		key := st.Namespace.HashID(id)
		if a := c.answers.Peek(key); a != nil {
			visit(key, a)
		}
	}
}
