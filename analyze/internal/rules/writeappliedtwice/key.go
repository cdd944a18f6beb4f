package writeappliedtwice

import (
	"github.com/mongosleuth/mongosleuth/analyze/internal/rule"
	"github.com/mongosleuth/mongosleuth/history"
	"github.com/mongosleuth/mongosleuth/internal/bsonx"
	"github.com/mongosleuth/mongosleuth/internal/mongo"
)

// originOf is the same for the writes from one address to one namespace.
func originOf(conn *history.Conn, ns mongo.Namespace) uint64 {
	return bsonx.Mix(ns.Hash(), rule.HashAddress(conn))
}

// keyOf is the same for a statement and the one that an application builds to send it again.
// It is 0 for a statement that is idempotent, or that has nothing to be known by.
func keyOf(conn *history.Conn, st *mongo.Statement) uint64 {
	if st.Hazard() == "" {
		return 0
	}
	content := st.HashContent()
	if content == 0 {
		return 0
	}
	return bsonx.Mix(originOf(conn, st.Namespace), content) | 1
}
