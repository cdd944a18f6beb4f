//go:build integration

package mongotest

import (
	"strings"
	"testing"

	"go.mongodb.org/mongo-driver/v2/bson"

	"github.com/mongosleuth/mongosleuth/internal/testutil/poll"
)

// Set is a replica set whose members a test can kill and restart. Unlike those
// of [Initiate], they have equal priorities, so none takes over unasked.
type Set struct {
	// URI is the connection string for drivers.
	URI string
	// Hosts holds the address of each member.
	Hosts   []string
	t       testing.TB
	members []*Process
}

// NewSet starts a set of some size and waits until it has elected a primary.
func NewSet(t testing.TB, size int) *Set {
	t.Helper()
	s := &Set{t: t}
	var members bson.A
	for i := range size {
		p := Standalone(t, "--replSet", SetName)
		s.members, s.Hosts = append(s.members, p), append(s.Hosts, p.Addr)
		members = append(members, bson.M{"_id": i, "host": p.Addr})
	}
	s.URI = "mongodb://" + strings.Join(s.Hosts, ",") + "/?replicaSet=" + SetName

	// With chaining, a locked secondary could hold back another. The election
	// timeout stays at 10 s, so that a busy machine causes no elections.
	settings := bson.M{"chainingAllowed": false, "heartbeatIntervalMillis": 500}
	admin := Connect(t, s.members[0].URI()).Database("admin")
	initiate := bson.M{"replSetInitiate": bson.M{"_id": SetName, "members": members, "settings": settings}}
	if err := admin.RunCommand(t.Context(), initiate).Err(); err != nil {
		t.Fatal(err)
	}
	poll.Until(t, "an election", func() bool {
		return admin.RunCommand(t.Context(), bson.M{"replSetStepUp": 1}).Err() == nil
	})
	return s
}

// Kill ends members as kill -9 would.
func (s *Set) Kill(members ...int) {
	for _, member := range members {
		s.members[member].Kill()
	}
}

// Restart starts members again from their own data, and waits until they listen.
func (s *Set) Restart(members ...int) {
	s.t.Helper()
	for _, member := range members {
		s.members[member].Restart(s.t)
	}
}
