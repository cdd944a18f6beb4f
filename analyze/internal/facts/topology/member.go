package topology

import (
	"time"

	"github.com/mongosleuth/mongosleuth/decode/wire"
	"github.com/mongosleuth/mongosleuth/history"
	"github.com/mongosleuth/mongosleuth/internal/mongo"
)

// heartbeat is the longest that a driver's monitor, or a member, leaves between two looks at a server, with some slack.
const heartbeat = 15 * time.Second

// member is a server under all its names.
type member struct {
	// silent is the first request, attempt to connect or heartbeat that it has failed since it last answered.
	silent history.Sighting
	// hungUp is set if it has closed or refused a connection since then.
	hungUp bool
	// stopping is set from the first sign of a shutdown, at stopped, until it runs again.
	stopping bool
	stopped  time.Time
	// started is when its log last showed it start, or join a set.
	started time.Time
	// used is an application's latest request.
	used history.Sighting
	// followed is set once it has been seen as anything but a primary.
	followed bool
	// probed is set once a reply has shown whether it has an oplog, and standalone if it has none.
	probed, standalone bool

	lastWrite mongo.Stamp
	shown     time.Time
	lag       time.Duration
	lagKnown  bool
}

func (t *Topology) member(s *history.Server) *member {
	if s = s.Member(); s != t.latestServer {
		t.latestServer, t.latestMember = s, t.members.Ensure(s, func() *member { return new(member) })
	}
	return t.latestMember
}

// Lag is how far a member's last write was behind its primary's, in whole seconds, when it last showed it.
// It reports false if that was long ago, or if the primary's is not known.
func (t *Topology) Lag(s *history.Server) (time.Duration, bool) {
	m := t.members.Peek(s.Member())
	if m == nil || !m.lagKnown || t.pass.Since(m.shown) > 2*heartbeat {
		return 0, false
	}
	return m.lag, true
}

// measureLag takes a member's last write. Monitors ask all members at once, so the primary's may come just after the others'.
func (t *Topology) measureLag(s *set, w word) {
	m := t.member(w.server)
	m.lastWrite, m.shown, m.lagKnown = w.lastWrite.Stamp, w.at.Time, false
	if s.reign == nil || s.reign.Last == 0 {
		return
	}
	measure := func(m *member) { m.lag, m.lagKnown = max(0, s.reign.Last.Sub(m.lastWrite)), true }
	measure(m)
	if !s.reign.isOf(w.server) {
		return
	}
	for server, peer := range t.members.All() {
		if server.Deployment() == w.server.Deployment() && w.at.Time.Sub(peer.shown) < time.Second {
			measure(peer)
		}
	}
}

func (m *member) miss(at history.Sighting) {
	if m.silent.Conn == nil {
		m.silent = at
	}
}

func (m *member) answer() { m.silent, m.hungUp = history.Sighting{}, false }

func (t *Topology) asked(call *history.Call) {
	if call.Conn().Logged() {
		return
	}
	m := t.member(call.Conn().Server())
	if !call.Awaited() && !call.Request().NoReply {
		m.miss(call.Asked())
	}
	if !call.Conn().Internal() && !call.Command().Has(mongo.Housekeeping) {
		m.used = call.Asked()
	}
}

func (t *Topology) hangUp(conn *history.Conn) {
	if conn.Close().By == wire.Server && !conn.Logged() {
		m, at := t.member(conn.Server()), conn.Seen(conn.Close().At)
		m.miss(at)
		m.hungUp = true
		if r := t.setOf(conn.Server()).reignOf(conn.Server()); r != nil {
			r.dismiss(at)
		}
	}
}

func (t *Topology) troubled(e history.Event) {
	switch at := e.Conn.Seen(e.Trouble.Began); e.Trouble.Kind {
	case wire.Refused:
		t.gone(e.Conn.Server(), at)
	case wire.Unanswered:
		t.member(e.Conn.Server()).miss(at)
	}
}

// gone takes a server that refuses connections.
func (t *Topology) gone(server *history.Server, at history.Sighting) {
	m, s := t.member(server), t.setOf(server)
	m.miss(at)
	m.hungUp = true
	r := s.reignOf(server)
	switch {
	case r != nil && r.Cause == ByStepDown && at.Time.Sub(r.Ended.Time) < 2*heartbeat:
		t.stop(server, at)
	case m.stopping, s.name == "" && r == nil:
	default:
		t.record(Incident{Kind: Unreachable, At: m.silent, server: server, refuses: true})
	}
	if r != nil && r == s.reign && r.running() {
		t.lose(s, r)
	}
	if o := s.outage; o != nil && r != nil && o.Former == r {
		o.knock(at)
	}
}

// stop takes the first sign that a server shuts down.
func (t *Topology) stop(server *history.Server, at history.Sighting) {
	m, s := t.member(server), t.setOf(server)
	if m.stopping {
		return
	}
	m.stopping, m.stopped = true, at.Time
	t.record(Incident{Kind: ShutDown, At: at, server: server})
	s.unwatch(server, at.Time)
	if r := s.reignOf(server); r != nil && r.Cause == ByStepDown && at.Time.Sub(r.Ended.Time) < 2*heartbeat {
		r.Cause = ByShutdown
	}
}

// restart takes a new process of a server.
func (t *Topology) restart(server *history.Server, at history.Sighting) {
	m, s := t.member(server), t.setOf(server)
	s.unwatch(server, time.Time{})
	if r := s.reignOf(server); r != nil {
		r.restarted = true
		if r.running() {
			r.Ended, r.Cause = at, ByCrash
			if m.stopping {
				r.Cause = ByShutdown
			}
		}
	}
	m.stopping, m.started = false, at.Time
}
