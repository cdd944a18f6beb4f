package ruletest

import (
	"fmt"
	"time"

	"github.com/mongosleuth/mongosleuth/decode/wire"
	"github.com/mongosleuth/mongosleuth/internal/testutil/wiretest"
)

// Set is a replica set of three, whose members are numbered from 1. The first is primary in term 1.
type Set struct {
	*wiretest.Script
	// Members has the state of each, by its number.
	Members [4]SetMember
	// Streams makes the monitors' replies come unasked, as on connections that are older than the input.
	Streams bool

	monitors  [4]*wiretest.Conn
	increment int
}

// SetMember is what a member says of itself.
type SetMember struct {
	// Term is set on the winner of an election, and Writable once that takes writes.
	Term     int
	Writable bool
	// Leader is the number of the member that it takes to be primary, or 0.
	Leader          int
	Last, Committed Entry
	Version         int
}

// Entry is a place in an oplog.
type Entry struct {
	Term               int
	Seconds, Increment int64
}

func (e Entry) stamp() string {
	return fmt.Sprintf(`{"$timestamp": {"t": %d, "i": %d}}`, e.Seconds, e.Increment)
}

func (e Entry) String() string { return fmt.Sprintf(`{"ts": %s, "t": %d}`, e.stamp(), e.Term) }

// NewSet has a monitor greet each member.
func NewSet(s *wiretest.Script) *Set {
	set := &Set{Script: s}
	first := set.entry(1)
	for n := 1; n <= 3; n++ {
		set.Members[n] = SetMember{Leader: 1, Last: first, Committed: first, Version: 1}
		set.monitors[n] = s.Dial(wiretest.Client{Server: Address(n), MidStream: true})
	}
	set.Members[1].Term, set.Members[1].Writable = 1, true
	set.Show(1, 2, 3)
	return set
}

// Address is that of a member.
func Address(n int) string { return fmt.Sprintf("10.0.0.%d:27017", n) }

func (s *Set) entry(term int) Entry {
	s.increment++
	return Entry{term, s.Now().Unix(), int64(s.increment)}
}

func (s *Set) hello(n int) string {
	m := s.Members[n]
	text := fmt.Sprintf(`{"setName": "rs0", "hosts": ["db1:1", "db2:1", "db3:1"], "me": "db%d:1", "maxWireVersion": 25, "isWritablePrimary": %t, "secondary": %t,
		"lastWrite": {"opTime": %s, "majorityOpTime": %s}, "topologyVersion": {"counter": %d}, "operationTime": %s`,
		n, m.Writable, !m.Writable, m.Last, m.Committed, m.Version, m.Last.stamp())
	if m.Leader != 0 {
		text += fmt.Sprintf(`, "primary": "db%d:1"`, m.Leader)
	}
	if m.Term != 0 {
		text += fmt.Sprintf(`, "electionId": {"$oid": "7fffffff%016x"}`, m.Term)
	}
	return text + "}"
}

// Show has members answer their monitors.
func (s *Set) Show(members ...int) {
	for _, n := range members {
		if !s.Streams {
			s.monitors[n].Send(`{"hello": 1, "$db": "admin"}`)
		}
		s.monitors[n].Reply("%s", s.hello(n))
	}
}

// Poll shows members twice a second, for a time.
func (s *Set) Poll(d time.Duration, members ...int) {
	for range d / (time.Second / 2) {
		s.Wait(time.Second / 2)
		s.Show(members...)
	}
}

// Join connects an application to a member.
func (s *Set) Join(application string, n int) *wiretest.Conn {
	return s.Connect(wiretest.Client{Application: application, Server: Address(n), Hello: s.hello(n)})
}

// Write sends a request to a primary, which answers with the given fields and its new last entry.
func (s *Set) Write(c *wiretest.Conn, n int, request, fields string) {
	m := &s.Members[n]
	m.Last = s.entry(m.Term)
	c.Send("%s", request).Reply(`{%s, "electionId": {"$oid": "7fffffff%016x"}, "operationTime": %s}`, fields, m.Term, m.Last.stamp())
}

// Replicate brings the other members up to a member's last entry.
func (s *Set) Replicate(from int) {
	for n := range s.Members {
		s.Members[n].Last, s.Members[n].Committed = s.Members[from].Last, s.Members[from].Last
	}
}

// Depose leaves every member without a primary.
func (s *Set) Depose() {
	for n := range s.Members {
		m := &s.Members[n]
		m.Term, m.Writable, m.Leader = 0, false, 0
	}
}

// Crash has the first member close its connections, and refuse new ones.
func (s *Set) Crash() {
	s.Depose()
	s.monitors[1].Close(wire.Server)
	s.Emit(wire.Event{Kind: wire.Troubled, Trouble: &wire.Trouble{Kind: wire.Refused, Server: wire.ParseAddress(Address(1)), Began: wire.Position{Time: s.Now()}}})
}

// Elect makes the second member primary in term 2. A streaming monitor also sees it just before it takes writes.
func (s *Set) Elect() {
	m := &s.Members[2]
	m.Term, m.Leader, m.Version = 2, 2, m.Version+2
	if s.Streams {
		s.Show(2)
	}
	m.Writable, m.Last, m.Version = true, s.entry(2), m.Version+1
	s.Show(2)
}

// Log adds a notice about a member of a [Set].
func Log(s *wiretest.Script, n int, notice wire.Notice) {
	notice.Server = wire.ParseAddress(Address(n))
	s.Emit(wire.Event{Kind: wire.Noticed, Notice: &notice})
}
