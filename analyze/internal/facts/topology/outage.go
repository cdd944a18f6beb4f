package topology

import (
	"cmp"
	"iter"
	"slices"
	"time"

	"github.com/mongosleuth/mongosleuth/analyze/internal/rule"
	"github.com/mongosleuth/mongosleuth/history"
)

const (
	// MaxOutages is how many of the latest outages are remembered.
	MaxOutages = 200
	// poll is how often a driver asks the members while an operation waits for a primary.
	poll = 500 * time.Millisecond
	// maxWitnesses is the most members that a replica set can have.
	maxWitnesses = 50
)

// Outage is a time in which a replica set has no primary that takes writes. Most are far too short to matter.
type Outage struct {
	// Former is the reign whose end began it, and Next the one that ended it or is about to. Either may be nil.
	Former, Next *Reign
	// Ended is the first sign of a new primary. It is zero if there is none so far.
	Ended history.Sighting
	// Used is an application's last request to the former primary.
	Used history.Sighting

	set   *set
	began history.Sighting
	// until is the latest time at which it is known to have lasted.
	until time.Time
	// witnesses are the members that have shown it, and watchers those whose running logs would show its end.
	witnesses, watchers []*history.Server
	// knocked is when the client of Used last tried the former primary, as long as it does so at the pace of a search.
	knocked time.Time
	// term is that of a witness's last write.
	term int64
	// void is set if there proved to be a primary all along.
	void bool
}

// Outages iterates over the outages, from the oldest on.
func (t *Topology) Outages() iter.Seq[*Outage] {
	return func(yield func(*Outage) bool) {
		for _, o := range t.outages {
			if !o.void && !yield(o) {
				return
			}
		}
	}
}

// ForgotOutage reports whether an outage of some length has had to make room for others.
func (t *Topology) ForgotOutage() bool { return t.forgotOutage }

// LastOutage returns the outage of a server's set that is under way, or else the one that ended last, or nil.
func (t *Topology) LastOutage(server *history.Server) *Outage {
	if d := t.deployments.Peek(server.Deployment()); d != nil {
		return cmp.Or(d.outage, d.previous)
	}
	return nil
}

// Set is the name of the replica set, if that is known.
func (o *Outage) Set() string { return o.set.name }

// Began is the first sign of it. A primary that is cut off completes no majority writes, so where all waited, it is the first of those.
func (o *Outage) Began() history.Sighting {
	r := o.Former
	if r != nil && r.Cause == ByIsolation && r.stuck.Conn != nil && r.stuck.Time.Before(o.began.Time) && r.acknowledged.Time.Sub(r.stuck.Time) < time.Second {
		return r.stuck
	}
	return o.began
}

// Until is the time up to which it is known to have lasted, given that of the latest event.
func (o *Outage) Until(now time.Time) time.Time {
	if o == o.set.outage && len(o.witnesses) > 0 && (len(o.watchers) > 0 && o.Next == nil || now.Sub(o.until) < 2*poll) {
		return now
	}
	return rule.Later(o.until, o.Began().Time)
}

// OnlyWitness is the one member that shows the outage, if it may merely be cut off from a primary. Otherwise it is nil.
func (o *Outage) OnlyWitness() *history.Server {
	if len(o.witnesses) != 1 || o.Next != nil && o.Next.isOf(o.witnesses[0]) {
		return nil
	}
	if r := o.Former; r != nil && !r.isOf(o.witnesses[0]) && (r.admitted || r.Cause == ByCrash) {
		return nil
	}
	return o.witnesses[0].Member()
}

func (t *Topology) open(s *set, began history.Sighting) {
	if s.outage != nil {
		return
	}
	s.outage = &Outage{Former: s.reign, set: s, began: began, until: began.Time}
	if s.reign != nil {
		s.outage.Used = t.member(s.reign.server).used
	}
	if len(t.outages) == MaxOutages {
		// The shortest makes room, so that a night of step-downs does not push out the one that mattered.
		shortest := slices.MinFunc(t.outages, func(a, b *Outage) int { return cmp.Compare(a.weight(), b.weight()) })
		t.forgotOutage = t.forgotOutage || shortest.weight() >= time.Second
		t.outages = slices.DeleteFunc(t.outages, func(o *Outage) bool { return o == shortest })
	}
	t.outages = append(t.outages, s.outage)
}

func (o *Outage) weight() time.Duration {
	if o.void {
		return 0
	}
	return o.until.Sub(o.Began().Time)
}

// lose ends the reign of a primary that has stopped answering.
func (t *Topology) lose(s *set, r *Reign) {
	m := t.member(r.server)
	r.Ended, r.Cause = m.silent, BySilence
	if m.stopping {
		r.Cause = ByShutdown
	} else if m.hungUp {
		r.Cause = ByCrash
	}
	t.open(s, m.silent)
}

// missing returns the set's primary if that has not answered for a while. Where none is known,
// it takes the only member that has lately fallen silent to have been it.
func (t *Topology) missing(s *set, witness *history.Server, now time.Time) *Reign {
	lost := func(m *member) bool {
		return m.silent.Conn != nil && (m.hungUp || m.silent.Conn.Logged() || now.Sub(m.silent.Time) > 2*poll)
	}
	if r := s.reign; r != nil {
		if r.running() && !r.isOf(witness) && lost(t.member(r.server)) {
			return r
		}
		return nil
	}
	var silent []*history.Server
	for server, m := range t.members.All() {
		if server.Deployment() == witness.Deployment() && server.Member() == server && server != witness.Member() && lost(m) && now.Sub(m.silent.Time) < heartbeat {
			silent = append(silent, server)
		}
	}
	if len(silent) != 1 {
		return nil
	}
	r := s.reignOf(silent[0])
	if r == nil {
		r = s.add(&Reign{server: silent[0]})
	}
	s.precede(r)
	return r
}

// suspect takes the word of a member that knows of no primary.
func (t *Topology) suspect(s *set, w word) {
	s.lapse(w.at.Time)
	if r := t.missing(s, w.server, w.at.Time); r != nil {
		t.lose(s, r)
	}
	if s.reign == nil || !s.reign.running() {
		t.open(s, w.at)
		s.outage.term = w.lastWrite.Term
	}
}

// vacate ends the current reign for an election, and begins the outage that lasts until the winner takes writes.
func (t *Topology) vacate(s *set, winner *Reign, at history.Sighting) {
	s.lapse(at.Time)
	s.presume(s.reign)
	known := s.outage != nil
	stood := s.stood.Conn != nil && at.Time.Sub(s.stood.Time) < stalled
	if s.reign != nil || stood {
		if r := t.missing(s, winner.server, at.Time); r != nil {
			t.lose(s, r)
		}
	}
	t.open(s, at)
	o, r := s.outage, s.reign
	o.Next = winner
	if r != nil && r.running() {
		r.Ended = at
	}
	// The winner's log says for how long it had not heard from the primary.
	timedOut := stood && (r == nil || !r.admitted && r.Cause != ByCrash && !r.restarted)
	if since := s.stood.Time.Add(-s.timeout); timedOut && since.Before(o.began.Time) {
		o.began, o.began.Time = s.stood, since
		if r != nil {
			r.Cause = cmp.Or(r.Cause, BySilence)
			o.postpone(r.acknowledged)
		}
	}
	if !known && s.vacant.at.Time.After(o.began.Time) {
		o.witness(s.vacant.server, s.vacant.at.Time)
	}
	if r != nil && (r.Cause == BySilence || r.Cause == ByCrash) && !r.restarted {
		t.record(Incident{Kind: Unreachable, At: o.began, server: r.server, refuses: r.Cause == ByCrash})
	}
}
