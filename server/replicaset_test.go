package server_test

import (
	"testing"

	"go.mongodb.org/mongo-driver/v2/mongo"

	"github.com/mongosleuth/mongosleuth/internal/testutil/poll"
)

// direct connects to one member, whatever its state.
func direct(t testing.TB, host string) *mongo.Client {
	t.Helper()
	return connect(t, "mongodb://"+host+"/?directConnection=true&retryWrites=false")
}

// wantEqualHashes allows for a driver that has yet to see a member come back.
func wantEqualHashes(t testing.TB, hosts []string, db string) {
	t.Helper()
	var first string
	for _, host := range hosts {
		member := direct(t, host).Database(db)
		poll.Until(t, host+" to answer", func() bool { return member.Client().Ping(t.Context(), nil) == nil })
		reply := mustSend(t, member, `{"dbHash": 1}`)
		if hash := reply.Lookup("collections").String() + reply.Lookup("uuids").String(); first == "" {
			first = hash
		} else if hash != first {
			t.Errorf("%s has %s, and %s has %s", hosts[0], first, host, hash)
		}
	}
}
