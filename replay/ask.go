package replay

import (
	"github.com/mongosleuth/mongosleuth/decode/wire"
	"github.com/mongosleuth/mongosleuth/internal/bsonx"
	"github.com/mongosleuth/mongosleuth/replay/internal/match"
)

// ask puts a question of replay's own to the target, on an op's connection and
// outside its session. The answer must fit one batch. That is nil if the command failed.
func ask(o *op, to target, db string, question bsonx.Doc) (batch bsonx.Doc) {
	x := &wire.Exchange{Conn: o.x.Conn}
	body := new(bsonx.Builder).AddAll(question)
	for _, name := range stableAPIFields {
		body.Add(name, bsonx.Get(o.request.Body, name))
	}
	x.Request.Body = body.Add("$db", bsonx.String(db)).Doc()
	aside := &op{x: x, request: &x.Request, command: command{kind: kindRead}, conn: o.conn, site: o.site, hidden: true, aside: true}
	if reply := to.send(aside, x.Request.Body, 0).reply; reply != nil && match.OK(reply) {
		_, _, batch = batchOf(reply)
	}
	return batch
}

// findIDs starts a find of the ids of up to limit documents.
func findIDs(collection string, filter bsonx.Value, limit int32) *bsonx.Builder {
	find := new(bsonx.Builder).Add("find", bsonx.String(collection)).Add("filter", filter)
	find.Add("projection", bsonx.Document(bsonx.With(nil, "_id", bsonx.Int32(1))))
	return find.Add("limit", bsonx.Int32(limit)).Add("batchSize", bsonx.Int32(limit)).Add("singleBatch", bsonx.Bool(true))
}

// oracle lets the matcher ask the target. It is nil in a transaction, whose writes a question would not see.
func (p *player) oracle(o *op, to target) match.Oracle {
	if o.txn != nil || p.loadTest {
		return nil
	}
	return func(aggregate bsonx.Doc) bool {
		batch := ask(o, to, o.request.DB, aggregate)
		return batch != nil && bsonx.Len(batch) == 0
	}
}
