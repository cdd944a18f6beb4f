package topology

import (
	"cmp"
	"time"

	"github.com/mongosleuth/mongosleuth/analyze/internal/facts/changes"
	"github.com/mongosleuth/mongosleuth/decode/wire"
	"github.com/mongosleuth/mongosleuth/history"
	"github.com/mongosleuth/mongosleuth/internal/mongo"
	"github.com/mongosleuth/mongosleuth/internal/words"
)

// Cause is why a reign ended.
type Cause string

// The causes. A member that steps down for a reason that the input does not show has ByStepDown too.
const (
	ByCrash     Cause = "crash"
	BySilence   Cause = "unreachable"
	ByIsolation Cause = "cut-off"
	ByStepDown  Cause = "step-down"
	ByShutdown  Cause = "shutdown"
)

// stalled is how far a primary's commit point must be behind when it steps down, to show that it was cut off.
const stalled = 5 * time.Second

// Reign is one member's time as primary. A sighting is zero if the input has not shown it.
type Reign struct {
	// Term is 0 if it is not known.
	Term int64
	// Elected is its election, Writable the first sign that it takes writes, and Ended the first that it no longer does.
	Elected, Writable, Ended history.Sighting
	Cause                    Cause
	// Asker is the client that told it to step down or to shut down, in words.
	Asker     string
	Successor *Reign
	// Captured is set if the input has an application's traffic with it.
	Captured bool
	// Last is its last write, and Committed the last that a majority is known to hold.
	Last, Committed mongo.Stamp
	// Rollback is what a member's log says that it undid afterwards, at Summary. Undone is the first sign of that rollback.
	Rollback        *wire.Rollback
	Summary, Undone history.Sighting

	server *history.Server
	set    *set
	// direct is set once its member has spoken for itself, and admitted once that has said that it is over.
	direct, admitted, restarted bool
	// acknowledged is its latest successful write, and stuck the earliest that its end interrupted.
	acknowledged, stuck history.Sighting
	fate
}

// Server is the member.
func (r *Reign) Server() *history.Server { return r.server.Member() }

// Hearsay reports whether only other members' replies tell of it, which they may do long after its election.
func (r *Reign) Hearsay() bool { return !r.direct && r.Elected.Conn != nil && !r.Elected.Conn.Logged() }

func (r *Reign) isOf(server *history.Server) bool { return r.Server() == server.Member() }

func (r *Reign) running() bool { return r.Ended.Conn == nil }

// write is an operation that has succeeded on a primary.
type write struct {
	op    *history.Op
	reign *Reign
	stamp mongo.Stamp
}

// Written returns the reign in which the operation that is just ending wrote, and the stamp of its last entry.
// The reign is nil unless it is a write or a commit that has succeeded on a server with an oplog.
func (t *Topology) Written(op *history.Op) (*Reign, mongo.Stamp) {
	if t.latestWrite.op != op {
		return nil, 0
	}
	return t.latestWrite.reign, t.latestWrite.stamp
}

// hear takes a hello or a heartbeat.
func (t *Topology) hear(w word) {
	s := t.setOf(w.server)
	switch {
	case w.writable:
		t.rule(s, w).inherit(w)
	case w.term != 0 && w.lastWrite.Term < w.term:
		r := t.crown(s, w, true)
		if r.Writable.Conn == nil {
			r.draining = w
			s.testify(w)
		}
	default:
		t.follow(s, w)
	}
	if w.lastWrite.Stamp != 0 {
		t.compare(s, w)
		t.measureLag(s, w)
	}
}

// rule takes the word of a primary that takes writes, and returns its reign.
func (t *Topology) rule(s *set, w word) *Reign {
	r := t.crown(s, w, false)
	r.Captured = r.Captured || !w.at.Conn.Logged() && !w.at.Conn.Internal()
	if r.Writable.Conn == nil {
		r.Writable = w.at
		s.succeed(r, w)
	}
	// A request that was under way at the end may still be answered, but a later one shows that the reign goes on.
	resumed := !r.admitted || !w.prompt && w.asked.Sub(r.Ended.Time) > time.Second
	switch o := s.outage; {
	case r == s.reign && !r.running() && resumed:
		s.resume(r, w)
	case o != nil && o.Former == r:
		o.postpone(w.at)
	}
	return r
}

// crown returns the reign of a member that has won an election, and begins it if it is new.
// With news set, the election is known to be recent.
func (t *Topology) crown(s *set, w word, news bool) *Reign {
	r := s.find(w.server, w.term)
	if r == nil {
		r = s.add(&Reign{server: w.server})
	}
	if !r.direct {
		r.server, r.direct = w.server, true
	}
	r.Term = cmp.Or(r.Term, w.term)
	if r != s.reign && r.Successor == nil && (s.reign == nil || r.Term == 0 || r.Term > s.reign.Term) {
		t.enthrone(s, r, w.at, news || t.member(w.server).followed)
	}
	return r
}

// enthrone makes a reign the set's current one.
func (t *Topology) enthrone(s *set, r *Reign, at history.Sighting, news bool) {
	if news || s.reign != nil || s.outage != nil {
		t.vacate(s, r, at)
		r.Elected = at
		t.record(Incident{Kind: Elected, At: at, server: r.server, reign: r})
	}
	if s.reign != nil {
		s.reign.Successor = r
	}
	s.reign, s.stood = r, history.Sighting{}
}

// follow takes the word of a member that takes no writes, and has not just been elected.
func (t *Topology) follow(s *set, w word) {
	t.member(w.server).followed = true
	if w.term != 0 { // It still holds its election, but is stepping down.
		r := t.crown(s, w, false)
		r.Writable = cmp.Or(r.Writable, w.at)
	}
	// A reply from before its election can be overtaken by one from after.
	r := s.reignOf(w.server)
	if r != nil && r.direct && (w.lastWrite.Term >= r.Term || w.at.Time.Sub(r.Elected.Time) > time.Second) && !r.restarted {
		var cause Cause
		if w.lastWrite.Term == r.Term && w.committed.Stamp != 0 && w.committed.Stamp < w.lastWrite.Stamp && w.behind() >= stalled {
			cause = ByIsolation
		}
		t.stepDown(s, r, w.at, cause)
	}
	switch {
	case w.leader != nil && w.leader != w.server.Member() && (s.reign == nil || !s.reign.isOf(w.leader) || w.lastWrite.Term > s.reign.Term):
		if s.reign == nil || s.outage != nil || w.lastWrite.Term > s.reign.Term {
			t.hearOfLeader(s, w, 0, false)
		}
	case w.leaderless && w.lastWrite.Term != 0:
		t.suspect(s, w)
		s.testify(w)
	case w.leader != nil && s.reign != nil && s.reign.isOf(w.leader):
		s.testify(w)
	}
}

// hearOfLeader takes one member's word that another is primary. It stands in for the winner's own until that comes.
func (t *Topology) hearOfLeader(s *set, w word, term int64, news bool) {
	r := s.reign
	fresh := r == nil || term > r.Term && r.Term != 0 || !r.isOf(w.leader) && (term == 0 || r.Term == 0) ||
		r.isOf(w.leader) && r.Term != 0 && w.lastWrite.Term > r.Term
	if fresh && r != nil && r.direct && w.at.Time.Sub(r.Elected.Time) < heartbeat && !news && term == 0 && w.lastWrite.Term <= r.Term {
		return // The member has not heard of the latest election yet.
	}
	if fresh {
		r = s.add(&Reign{server: w.leader, Term: term})
		t.enthrone(s, r, w.at, news)
	}
	if !r.direct && r.isOf(w.leader) && !t.watched(w.leader, w.at) {
		s.succeed(r, w)
	}
}

// watched reports whether a member has lately shown its own state.
func (t *Topology) watched(server *history.Server, now history.Sighting) bool {
	return now.Time.Sub(t.member(server).shown) < heartbeat
}

// stepDown takes a primary's own word that it is one no longer. The cause is empty if that does not say why.
func (t *Topology) stepDown(s *set, r *Reign, at history.Sighting, cause Cause) {
	if r.admitted {
		if cause == ByIsolation && r.Cause == ByStepDown && r.Asker == "" && at.Time.Sub(r.Ended.Time) < heartbeat {
			r.Cause = cause
		}
		return
	}
	if order := t.order(r.Server(), at.Time); order != nil {
		r.Asker, cause = order.Sender(), ByStepDown
		if order.Command == "shutdown" {
			cause = ByShutdown
		}
	}
	if t.member(r.server).stopping {
		cause = ByShutdown
	}
	r.admitted = true
	// One that wakes from a long silence to find itself replaced fell by that silence.
	if r.Cause != BySilence || r.Successor == nil || cause == ByIsolation && at.Time.Sub(r.Successor.Elected.Time) < stalled {
		r.Cause = cmp.Or(cause, ByStepDown)
	}
	if r == s.reign || r.Cause == ByIsolation {
		t.record(Incident{Kind: SteppedDown, At: at, server: r.server, reign: r})
	}
	if r == s.reign {
		r.Ended = at
		s.presume(r)
		t.open(s, at)
	}
	if s.outage != nil && s.outage.Former == r {
		s.outage.postpone(at)
	}
}

// order returns the command by which a server was lately told to step down or to shut down, or nil.
func (t *Topology) order(server *history.Server, at time.Time) *changes.Change {
	return t.changes.Latest(server.Deployment(), at, func(c *changes.Change) bool {
		return (c.Command == "replSetStepDown" || c.Command == "shutdown") && c.At.Conn.Server().Member() == server &&
			(c.Ended.IsZero() || at.Sub(c.Ended) < heartbeat)
	})
}

func (t *Topology) loggedStepDown(s *set, e history.Event) {
	server, at, n := e.Conn.Server(), e.Conn.Seen(e.At), e.Notice
	r := s.reignOf(server)
	if r == nil {
		r = s.add(&Reign{server: server})
		s.precede(r)
	}
	r.direct = true
	var cause Cause
	if n.Why == wire.NoMajority {
		cause = ByIsolation
	}
	t.stepDown(s, r, at, cause)
	if n.Why == wire.Asked && r.Cause != ByShutdown {
		r.Cause, r.Asker = ByStepDown, cmp.Or(r.Asker, "a client")
		if n.Asker.IsValid() {
			r.Asker = words.Client(n.Asker, n.Application)
		}
	}
	r.orderly = r.Cause == ByStepDown
	if r == s.reign && !t.member(server).stopping {
		s.watch(server, at.Time)
	}
}

// behind is how long ago, by a member's own clock, the last write was made that it knows a majority to hold.
func (w word) behind() time.Duration {
	now := w.at.Time.Add(w.server.Skew())
	return max(w.lastWrite.Stamp, mongo.NewStamp(uint32(now.Unix()), 0)).Sub(w.committed.Stamp)
}
