package send

import (
	"github.com/mongosleuth/mongosleuth/internal/bsonx"
	"github.com/mongosleuth/mongosleuth/internal/mongo"
	"github.com/mongosleuth/mongosleuth/replay/internal/match"
	"github.com/mongosleuth/mongosleuth/replay/internal/order"
)

// ask puts a question of replay's own to the target, on a step's connection and outside
// its session. The answer must fit one batch. It returns nil if the command failed.
func (p *Player) ask(step *order.Step, db string, question bsonx.Doc) (documents bsonx.Doc) {
	stableAPI := bsonx.Without(mongo.WithContext(new(bsonx.Builder), step.Body), "lsid", "txnNumber", "autocommit", "$db")
	body := new(bsonx.Builder).AddAll(question).AddAll(stableAPI).Add("$db", bsonx.String(db)).Doc()
	a := p.target.Send(Request{Body: body, Deployment: step.Deployment, Conn: step.Conn, Spare: step.Spare, Untaped: true, Idempotent: true})
	if !a.OK() {
		return nil
	}
	return mongo.BatchOf(a.Reply).Documents
}

// oracle lets the matcher ask the target. It is nil in a transaction, whose writes a question would not see.
func (p *Player) oracle(step *order.Step) match.Oracle {
	if step.Transaction != nil || p.loadTest {
		return nil
	}
	return func(aggregate bsonx.Doc) bool {
		documents := p.ask(step, step.Op.Namespace().DB, aggregate)
		return documents != nil && bsonx.Len(documents) == 0
	}
}
