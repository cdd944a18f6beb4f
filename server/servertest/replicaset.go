package servertest

import (
	"github.com/mongosleuth/mongosleuth/server"
	"github.com/mongosleuth/mongosleuth/server/rehearsal"
)

// ReplicaSet is a running replica set on which a test can stage faults.
type ReplicaSet struct {
	*Server
	// Hosts are the host:port of each member. The first is the primary at the start.
	Hosts []string
}

// NewReplicaSet starts an empty set of up to [server.MaxMembers] on free loopback
// ports, which the caller should close. It panics if it cannot listen.
func NewReplicaSet(members int) *ReplicaSet {
	s := start(server.Options{Members: members})
	return &ReplicaSet{s, s.listener.Hosts()}
}

// Rehearse plans a fault as the flag --rehearse does, such as "crash:at=3", and counts
// its writes or its time from now. It panics if the text is no plan for this set.
func (s *ReplicaSet) Rehearse(event string) {
	plan, err := rehearsal.Parse(event)
	must(err)
	must(s.listener.Rehearse(plan))
}

// Events waits until the fault under way is over, and returns all that have been staged, with the writes that each affected.
func (s *ReplicaSet) Events() []rehearsal.Event {
	s.listener.Settle()
	return s.Rehearsed()
}

// Kill ends members, by their place in Hosts, at one moment and as kill -9 does.
func (s *ReplicaSet) Kill(members ...int) { s.listener.Kill(members...) }

// Restart starts members that were killed, with the data that they had. It panics if it cannot listen.
func (s *ReplicaSet) Restart(members ...int) { must(s.listener.Restart(members...)) }
