package deployment

import (
	"fmt"
	"net"
	"sync/atomic"
	"testing"

	"github.com/mongosleuth/mongosleuth/decode/wire"
	"github.com/mongosleuth/mongosleuth/internal/bsonx"
	"github.com/mongosleuth/mongosleuth/internal/testutil/poll"
	"github.com/mongosleuth/mongosleuth/internal/testutil/wiretest"
)

// member answers every command with its hello, and none while that is nil.
type member struct {
	net.Listener
	hello atomic.Pointer[bsonx.Doc]
}

func newMember(t *testing.T) *member {
	t.Helper()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = listener.Close() })
	m := &member{Listener: listener}
	go func() {
		for conn, err := m.Accept(); err == nil; conn, err = m.Accept() {
			go m.serve(conn)
		}
	}()
	return m
}

func (m *member) serve(conn net.Conn) {
	defer conn.Close()
	var parser wire.Parser
	for message, err := wire.Read(conn); err == nil; message, err = wire.Read(conn) {
		var request wire.Request
		if hello := m.hello.Load(); hello != nil && parser.Request(message, &request) == nil {
			_, _ = conn.Write(wire.AppendMsg(nil, 1, request.ID, 0, *hello))
		}
	}
}

func TestAConnectionHasTheRoleThatSelectionSees(t *testing.T) {
	old, next := newMember(t), newMember(t)
	hello := func(primary bool, term int) *bsonx.Doc {
		return new(wiretest.Doc(t, `{"ok": 1, "ismaster": %t, "secondary": %t, "setName": "r0", "setVersion": 1, "hosts": ["%s", "%s"],
			"electionId": {"$oid": "%024x"}, "maxWireVersion": 25}`, primary, !primary, old.Addr(), next.Addr(), term))
	}
	old.hello.Store(hello(true, 1))
	next.hello.Store(hello(false, 1))
	d, err := Parse(fmt.Sprintf("mongodb://%s/?heartbeatFrequencyMS=500", old.Addr()))
	if err != nil {
		t.Fatal(err)
	}
	topology, err := d.Connect(t.Context())
	if err != nil {
		t.Fatal(err)
	}
	defer topology.Close()
	dial := func(want *member) *Conn {
		t.Helper()
		conn, err := topology.Dial(t.Context(), 0)
		if err != nil {
			t.Fatal(err)
		}
		if conn.address != want.Addr().String() || !conn.Usable() || !conn.TakesWrites() {
			t.Errorf("connected to %s for %s, usable: %t, takes writes: %t", conn.address, want.Addr(), conn.Usable(), conn.TakesWrites())
		}
		return conn
	}
	before := dial(old)
	defer before.Close()

	// The old primary is cut off, so it never says that it has stepped down.
	old.hello.Store(nil)
	next.hello.Store(hello(true, 2))
	poll.Until(t, "the new primary", func() bool { return takesWrites(topology.kindOf(next.Addr().String())) })
	if before.Usable() {
		t.Error("a connection to a replaced primary is still used")
	}
	dial(next).Close()
}
