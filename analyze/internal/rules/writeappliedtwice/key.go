package writeappliedtwice

import (
	"github.com/mongosleuth/mongosleuth/analyze/internal/rule"
	"github.com/mongosleuth/mongosleuth/history"
	"github.com/mongosleuth/mongosleuth/internal/bsonx"
	"github.com/mongosleuth/mongosleuth/internal/mongo"
)

// originOf is the same for the writes from one address to the namespace of a hash.
func originOf(conn *history.Conn, namespace uint64) uint64 {
	return bsonx.Mix(namespace, rule.HashAddress(conn))
}

// keyOf is the same for a statement and the one that an application builds to send it again.
// It is 0 for a statement that is idempotent, or that has nothing to be known by.
func keyOf(call *history.Call, i int, st *mongo.Statement) uint64 {
	d := call.Fingerprint(i)
	if d.Intent == 0 || st.Hazard() == "" {
		return 0
	}
	return bsonx.Mix(originOf(call.Conn(), d.Namespace), d.Intent) | 1
}
