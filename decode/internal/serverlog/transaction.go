package serverlog

import (
	"github.com/mongosleuth/mongosleuth/decode/wire"
	"github.com/mongosleuth/mongosleuth/internal/bsonx"
	"github.com/mongosleuth/mongosleuth/internal/mongo"
)

func transactionExpired(l *line) {
	lsid := bsonx.NewBuilder(0)
	lsid.Add("id", typed("$uuid", l.attr.Get("sessionId.uuid.$uuid")))
	session := mongo.SessionOf(bsonx.Value{Type: bsonx.TypeDocument, Data: lsid.Doc()})
	l.resolve(0).notify(l.at, wire.Notice{Kind: wire.TransactionAborted, Session: session})
}
