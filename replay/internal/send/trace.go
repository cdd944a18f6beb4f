package send

import (
	"bytes"

	"github.com/mongosleuth/mongosleuth/internal/bsonx"
	"github.com/mongosleuth/mongosleuth/internal/mongo"
	"github.com/mongosleuth/mongosleuth/replay/internal/order"
)

// writesUnnamed reports whether a step can change documents whose _id it does not give.
func writesUnnamed(step *order.Step) bool {
	if step.Class != mongo.ClassWrite {
		return step.Class == mongo.ClassDrop
	}
	named := false
	for _, statement := range step.Statements() {
		if statement.Filter != nil && statement.ID.Type == bsonx.TypeMissing {
			return true
		}
		named = true
	}
	return !named
}

// traced plays a write, and notes whether the traced documents are the same afterwards.
func (p *Player) traced(step *order.Step, effort Effort) Result {
	inTransaction := step.Transaction != nil
	starts := step.StartsTransaction || bsonx.Truthy(bsonx.Get(step.Body, "startTransaction"))
	before, knownBefore := p.look(step, effort.Trace, inTransaction && !starts)
	r := p.command(step, effort)
	after, knownAfter := p.look(step, effort.Trace, inTransaction)
	if knownBefore && knownAfter && !bytes.Equal(before, after) {
		r.Hit = effort.Trace
	}
	return r
}

// look returns the documents with these ids in the collections that a step writes, one after another.
// It reports false if the target would not say, as in a transaction that has failed.
func (p *Player) look(step *order.Step, ids []bsonx.Value, inTransaction bool) (documents []byte, ok bool) {
	for _, c := range step.Written {
		find := findByIDs(c.Name.Collection, ids)
		if inTransaction {
			find.AddAll(bsonx.Without(mongo.WithContext(new(bsonx.Builder), step.Body), "$db"))
		}
		body := find.Add("$db", bsonx.String(c.Name.DB)).Doc()
		a := p.target.Send(Request{Body: body, Deployment: step.Deployment, Conn: step.Conn, Untaped: true, Idempotent: true, InTransaction: inTransaction})
		if !a.OK() {
			return nil, false
		}
		documents = append(documents, mongo.BatchOf(a.Reply).Documents...)
	}
	return documents, true
}
