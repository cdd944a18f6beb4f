package topology

import (
	"slices"
	"time"

	"github.com/mongosleuth/mongosleuth/analyze/internal/rule"
	"github.com/mongosleuth/mongosleuth/history"
)

// testify takes the word of a member that neither takes writes nor knows of a new primary.
func (s *set) testify(w word) {
	s.vacant = w
	o := s.outage
	if o == nil {
		return
	}
	// A primary that was down cannot say what happened meanwhile.
	if r := o.Former; r != nil && r.isOf(w.server) && r.restarted && !o.othersShow() {
		o.Former, o.began, o.witnesses = nil, w.at, nil
	}
	o.witness(w.server, w.at.Time)
}

// knock takes a connection that the former primary refuses. A driver tries every member twice
// a second for as long as it lacks a primary, which shows the outage where no other member does.
func (o *Outage) knock(at history.Sighting) {
	if o.Former.Cause != ByCrash || o.Used.Conn == nil || at.Conn.Client().Address() != o.Used.Conn.Client().Address() {
		return
	}
	switch pause := at.Time.Sub(o.knocked); {
	case o.knocked.IsZero() && at.Time.Sub(o.began.Time) < stalled:
		o.knocked = at.Time
	case pause >= poll*4/5 && pause < 2*poll:
		o.knocked = at.Time
		if len(o.witnesses) == 0 {
			o.until = at.Time
		}
	}
}

// Witnessed reports whether a member shows the outage. Otherwise only a client's search for a primary does.
func (o *Outage) Witnessed() bool { return len(o.witnesses) > 0 }

func (o *Outage) othersShow() bool {
	return slices.ContainsFunc(o.witnesses, func(s *history.Server) bool { return !o.Former.isOf(s) })
}

func (o *Outage) witness(server *history.Server, at time.Time) {
	o.until, o.witnesses = rule.Later(o.until, at), with(o.witnesses, server)
}

func with(servers []*history.Server, server *history.Server) []*history.Server {
	if len(servers) == maxWitnesses || slices.ContainsFunc(servers, func(s *history.Server) bool { return s.Member() == server.Member() }) {
		return servers
	}
	return append(servers, server)
}

// watch takes a member whose log shows that there is no primary.
func (s *set) watch(server *history.Server, at time.Time) {
	if s.lapse(at); s.outage != nil && (s.outage.Next == nil || s.outage.Next.isOf(server)) {
		s.outage.witness(server, at)
		s.outage.watchers = with(s.outage.watchers, server)
	}
}

// unwatch takes a member whose log stops at a time, which is zero if it is not known.
func (s *set) unwatch(server *history.Server, at time.Time) {
	o := s.outage
	if o == nil {
		return
	}
	before := len(o.watchers)
	o.watchers = slices.DeleteFunc(o.watchers, func(s *history.Server) bool { return s.Member() == server.Member() })
	if len(o.watchers) < before && o.Next == nil {
		o.until = rule.Later(o.until, at)
	}
	if at.IsZero() && o.Former != nil && o.Former.isOf(server) && !o.othersShow() {
		s.outage, s.previous = nil, o
	}
}

// lapse gives up an outage that nothing has shown for long.
func (s *set) lapse(now time.Time) {
	if o := s.outage; o != nil && len(o.watchers) == 0 && now.Sub(o.until) > 2*heartbeat {
		s.outage, s.previous = nil, o
	}
}

// presume ends the outage at a reign's election, if a log shows no more of its beginning. A log may have been filtered.
func (s *set) presume(r *Reign) {
	if o := s.outage; o != nil && r != nil && o.Next == r && len(o.watchers) > 0 {
		o.Ended, o.until, s.outage, s.previous = r.Elected, r.Elected.Time, nil, o
	}
}

// postpone takes a sign that the former primary still took writes.
func (o *Outage) postpone(at history.Sighting) {
	if at.Time.After(o.began.Time) {
		o.began = at
	}
}

// succeed ends the outage with the word that a reign takes writes.
func (s *set) succeed(r *Reign, w word) {
	if s.lapse(w.at.Time); s.outage == nil || r != s.reign {
		return
	}
	o := s.outage
	o.void = o.Former == nil && r.Term != 0 && r.Term == o.term
	o.Next, o.Ended, s.outage, s.previous = r, w.at, nil, o
	if w.prompt {
		o.witness(w.server, w.at.Time)
	} else if o.until = o.until.Add(poll); w.at.Time.Before(o.until) {
		o.until = w.at.Time
	}
}

// resume takes a primary that was thought lost, or whose step-down has failed.
func (s *set) resume(r *Reign, w word) {
	if s.outage != nil && !r.admitted {
		s.outage.void, s.outage = true, nil
	}
	s.succeed(r, w)
	r.Ended, r.Cause, r.admitted, r.stuck = history.Sighting{}, "", false, history.Sighting{}
}
