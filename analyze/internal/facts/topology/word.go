package topology

import (
	"cmp"
	"time"

	"github.com/mongosleuth/mongosleuth/decode/wire"
	"github.com/mongosleuth/mongosleuth/history"
	"github.com/mongosleuth/mongosleuth/internal/bounded"
	"github.com/mongosleuth/mongosleuth/internal/bsonx"
	"github.com/mongosleuth/mongosleuth/internal/mongo"
)

// word is what a member says of itself in a hello, a heartbeat, the reply to a write or its log. Any part may be unknown.
type word struct {
	server *history.Server
	at     history.Sighting
	// asked is when the request was sent, unless the word is prompt: pushed or logged as soon as the state changed.
	asked  time.Time
	prompt bool
	// writable is set on a primary that takes writes. term is set on any that has won its election.
	writable bool
	term     int64
	// secondary is set on a hello in that state, which excludes a rollback.
	secondary bool
	// leader is the member that it takes to be primary. leaderless is set if it knows of none.
	leader     *history.Server
	leaderless bool

	lastWrite, committed mongo.OpTime
	// version is that of a hello.
	version int64
}

// replied takes any operation to which a server has sent a reply.
func (t *Topology) replied(op *history.Op) {
	server := op.Conn().Server()
	m := t.member(server)
	m.answer()
	if !m.probed && op.Ran() {
		m.probed, m.standalone = true, !bsonx.Has(op.Answer(), "operationTime")
	}
	g, greets := op.Greeting()
	switch role := server.Role(); {
	case greets:
		t.greeted(op, g)
	case role == mongo.Standalone || role == mongo.Router || role == "" && m.standalone:
	case !op.Reply().OK || op.Reply().WriteConcernError || op.Code().SteppingDown():
		t.turnedAway(op)
	case op.Answer() == nil:
	case op.Command().Has(mongo.HasStatements) || op.Command().Name == "commitTransaction":
		t.wrote(op)
	case op.Command().Name == "replSetHeartbeat":
		t.heartbeat(op)
	case op.Request().DB == "local" && op.Request().Collection == "oplog.rs":
		t.readOplog(op)
	}
}

func (t *Topology) greeted(op *history.Op, g history.Greeting) {
	server, at := op.Conn().Server(), op.Replied()
	if g.Restarted {
		t.restarted(op.Conn(), at, g.RunningSince)
	}
	m, s := t.member(server), t.setOf(server)
	// Without a hello from before, a restart shows as a process that is younger than the member's last write.
	r := s.reignOf(server)
	if g.Restarted || r != nil && !r.restarted && r.Last != 0 && mongo.NewStamp(uint32(g.Process.Timestamp().Unix()), 0) > r.Last {
		t.restart(server, at)
	}
	m.stopping = m.stopping && at.Time.Sub(m.stopped) < 2*heartbeat
	if g.ReplicaSet == "" || g.Role == mongo.Router {
		return
	}
	if s.name != g.ReplicaSet {
		s.name = bounded.Clip(g.ReplicaSet)
	}
	s.voters, s.majorityByDefault = len(g.Hosts)+len(g.Arbiters), g.MajorityByDefault()
	t.hear(word{
		server: server, at: at, asked: op.Request().At.Time, prompt: op.Awaited() || !op.Requested(),
		writable: g.Role == mongo.Primary, term: mongo.TermOf(g.Election), leader: g.Leader, leaderless: g.Leader == nil,
		lastWrite: g.LastWrite, committed: g.Committed, version: g.Version, secondary: g.Role == mongo.Secondary,
	})
}

func (t *Topology) heartbeat(op *history.Op) {
	const primary, rollingBack = 1, 9
	reply := op.Answer()
	leader, named := bsonx.Int(bsonx.Get(reply, "primaryId"))
	w := word{
		server: op.Conn().Server(), at: op.Replied(), asked: op.Request().At.Time, leaderless: !named || leader < 0,
		lastWrite: mongo.ReadOpTime(bsonx.Nested(bsonx.Get(reply, "opTime"))),
		committed: mongo.ReadOpTime(bsonx.Nested(bsonx.Path(reply, "$replData.lastOpCommitted"))),
	}
	if w.lastWrite.Stamp == 0 {
		return
	}
	s := t.setOf(w.server)
	if s.name == "" {
		s.name = bounded.Clip(bsonx.Text(bsonx.Get(reply, "set")))
	}
	switch bsonx.Clamp(bsonx.Get(reply, "state")) {
	case primary: // A primary takes writes once it has made the first entry of its term.
		w.term = bsonx.Clamp(bsonx.Get(reply, "term"))
		w.writable = w.lastWrite.Term == w.term
	case rollingBack:
		t.rollingBack(w.server, w.at)
	}
	t.hear(w)
}

// wrote takes a write that has succeeded.
func (t *Topology) wrote(op *history.Op) {
	written := mongo.WrittenAt(op.Answer())
	if written.Stamp == 0 || op.Request().DB == "local" {
		return
	}
	server := op.Conn().Server()
	s := t.setOf(server)
	r := s.reignOf(server)
	switch {
	case written.Term != 0:
		r = t.rule(s, word{server: server, at: op.Replied(), asked: op.Request().At.Time, writable: true, term: written.Term})
	case r == nil: // Without a term, the reply could be a router's.
		r = s.add(&Reign{server: server, Writable: op.Replied()})
	}
	r.Last, r.acknowledged = max(r.Last, written.Stamp), op.Replied()
	t.latestWrite = write{op, r, written.Stamp}
	s.overtake(mongo.OpTime{Term: r.Term, Stamp: written.Stamp}, op.Replied())
}

func (t *Topology) turnedAway(op *history.Op) {
	server, code := op.Conn().Server(), op.Code()
	if code == mongo.ShutdownInProgress && op.Command().Has(mongo.Greets) || code == mongo.InterruptedAtShutdown && !op.Conn().Internal() {
		t.stop(server, op.Replied())
	}
	interrupted := code == mongo.PrimarySteppedDown || code == mongo.InterruptedDueToReplStateChange
	if !interrupted && code != mongo.NotWritablePrimary && code != mongo.NotPrimaryNoSecondaryOk || op.Conn().Internal() {
		return
	}
	s := t.setOf(server)
	r := s.reignOf(server)
	if r == nil || r.Writable.Conn == nil || !interrupted && op.Request().At.Time.Before(r.Writable.Time) {
		return
	}
	t.stepDown(s, r, op.Replied(), "")
	waits := op.Command().Has(mongo.HasStatements) || op.Command().Name == "commitTransaction"
	if interrupted && waits && op.Requested() && (r.stuck.Conn == nil || op.Asked().Time.Before(r.stuck.Time)) {
		r.stuck = op.Asked()
	}
}

func (t *Topology) noticed(e history.Event) {
	server, at, n := e.Conn.Server(), e.Conn.Seen(e.At), e.Notice
	if !n.Witness.IsValid() {
		t.serverOf(e.Conn)
	}
	m, s := t.member(server), t.setOf(server)
	s.name = cmp.Or(n.Set, s.name)
	switch own := (word{server: server, at: at, prompt: true, term: n.Term}); {
	case n.Witness.IsValid():
		t.heard(s, e)
	case n.Kind == wire.Started:
		if n.Again {
			t.restarted(e.Conn, at, at.Time)
		}
		t.restart(server, at)
	case n.Kind == wire.Stopped:
		t.stop(server, at)
	case n.Kind == wire.InState && n.State == "STARTUP2":
		m.started = at.Time
	case n.Kind == wire.InState && n.State == "ROLLBACK":
		t.rollingBack(server, at)
	case n.Kind == wire.Standing && at.Time.Sub(m.started) > 3*n.Timeout:
		s.stood, s.timeout = at, n.Timeout
		s.watch(server, at.Time)
	case n.Kind == wire.Elected:
		m.answer()
		t.crown(s, own, true)
		s.watch(server, at.Time)
	case n.Kind == wire.Writable:
		own.writable = true
		t.rule(s, own)
	case n.Kind == wire.SteppingDown:
		t.loggedStepDown(s, e)
	case n.Kind == wire.RolledBack:
		t.loggedRollback(s, e)
	}
}

// heard takes what one member's log says of another.
func (t *Topology) heard(s *set, e history.Event) {
	server, at, n := e.Conn.Server(), e.Conn.Seen(e.At), e.Notice
	switch m := t.member(server); {
	case n.Why == wire.Gone:
		t.gone(server, at)
		if s.reign != nil && s.reign.isOf(server) {
			s.watch(e.Witness, at.Time)
		}
	case n.State == "DOWN":
		m.miss(at)
	case n.State == "ROLLBACK":
		t.rollingBack(server, at)
	case n.State == "PRIMARY":
		m.answer()
		t.hearOfLeader(s, word{server: e.Witness, at: at, prompt: true, leader: server}, n.Term, n.Kind == wire.Elected)
	default:
		m.answer()
	}
}
