//go:build integration

package command

import (
	"net"
	"testing"

	"github.com/cockroachdb/datadriven"

	"github.com/mongosleuth/mongosleuth/decode/wire"
	"github.com/mongosleuth/mongosleuth/internal/bsonx"
	"github.com/mongosleuth/mongosleuth/internal/testutil/mongotest"
)

// TestScriptsOnMongod shows that the replies in testdata/script are real MongoDB's.
func TestScriptsOnMongod(t *testing.T) {
	conn, err := net.Dial("tcp", mongotest.ReplicaSet(t).Addr)
	if err != nil {
		t.Fatal(err)
	}
	defer conn.Close()
	datadriven.Walk(t, "testdata/script", func(t *testing.T, path string) {
		send := func(body bsonx.Doc) bsonx.Doc {
			if _, err := conn.Write(wire.AppendMsg(nil, 1, 0, 0, body)); err != nil {
				t.Fatal(err)
			}
			message, err := wire.Read(conn)
			if err != nil {
				t.Fatal(err)
			}
			var reply wire.Reply
			if err := new(wire.Parser).Reply(message, nil, &reply); err != nil {
				t.Fatal(err)
			}
			return reply.Body
		}
		send(parseDoc(t, `{killAllSessions: [], $db: "admin"}`))
		send(parseDoc(t, `{dropDatabase: 1, $db: "t"}`))
		send(parseDoc(t, `{dropDatabase: 1, $db: "u"}`))
		runScript(t, path, send)
	})
}
