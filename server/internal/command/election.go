package command

import (
	"slices"
	"time"

	"github.com/mongosleuth/mongosleuth/internal/mongo"
)

const (
	// electionDelay is how long the set is without a primary after losing one. MongoDB takes its electionTimeout.
	electionDelay = 200 * time.Millisecond
	// handoffDelay is the same after a step-down, and about MongoDB's. The hello that then names the new primary must come after
	// the errors of the old one's clients: on such an error, PyMongo forgets what it knows of the member until the next hello.
	handoffDelay = 30 * time.Millisecond
	// electionTimeout is how long a primary goes on without a majority, as in MongoDB.
	electionTimeout = 10 * time.Second
)

// reconcile does all that the states of the members call for: a step-down, an election, and catching up.
func (s *Set) reconcile() {
	now := time.Now()
	switch {
	case s.primary == nil || s.count(func(m *Engine) bool { return m.state != down }) >= s.quorum():
		s.quitAt = time.Time{}
	case s.quitAt.IsZero():
		s.quitAt = now.Add(electionTimeout)
	case !now.Before(s.quitAt):
		s.depose(electionDelay)
	}
	if s.primary == nil && !now.Before(s.electAt) {
		if winner := s.candidate(); winner != nil {
			s.elect(winner)
		}
	}
	s.replicate()
	s.publish()
	s.setAlarm(now)
}

// replicate brings the members that follow the primary up to date.
func (s *Set) replicate() {
	for _, m := range s.members {
		if s.follows(m) {
			s.catchUp(m, s.primary)
		}
	}
	s.trim()
	s.advance()
}

// setAlarm has the set look again at the next time at which something falls due.
func (s *Set) setAlarm(now time.Time) {
	due := []time.Time{s.quitAt, s.electAt}
	for _, m := range s.members {
		if s.primary == nil {
			due = append(due, m.frozen)
		}
	}
	if s.alarm != nil {
		s.alarm.Stop()
	}
	if due = slices.DeleteFunc(due, func(t time.Time) bool { return !t.After(now) }); len(due) > 0 {
		s.alarm = time.AfterFunc(slices.MinFunc(due, time.Time.Compare).Sub(now), func() { s.change(func() {}) })
	}
}

// depose makes the primary a secondary, and puts off the election for a time.
func (s *Set) depose(pause time.Duration) {
	s.primary.yield()
	s.primary.state, s.primary.yielding = secondary, false
	s.primary, s.electAt, s.quitAt = nil, time.Now().Add(pause), time.Time{}
}

// yield is the first step of a step-down. It aborts the primary's transactions, and fails the writes that wait.
func (e *Engine) yield() {
	e.abortAll()
	e.reign++
	e.yielding = true
	e.set.publish()
	e.yielded = e.view.Load()
}

func (e *Engine) abortAll() {
	for session := range e.transactions {
		e.abort(session)
	}
}

// furthest returns the reachable member that has most of the log. It is nil unless a majority is reachable, so it has all that was committed.
func (s *Set) furthest() (best *Engine) {
	if s.count((*Engine).reachable) < s.quorum() {
		return nil
	}
	for _, m := range s.members {
		if m.reachable() && (best == nil || m.shared.Stamp > best.shared.Stamp || m.shared == best.shared && m.applied == m.shared) {
			best = m
		}
	}
	return best
}

// electable reports whether a member may stand, and can get all that the reachable members have.
func (s *Set) electable(m *Engine) bool {
	best := s.furthest()
	return best != nil && m.state == secondary && !m.cut && !m.held() && !time.Now().Before(m.frozen) && (!m.stale || best.applied == best.shared)
}

// candidate returns the electable member that is furthest, or nil. Of equals it takes the next after the last primary.
func (s *Set) candidate() (winner *Engine) {
	for i := range s.members {
		m := s.members[(s.Leader().index+1+i)%len(s.members)]
		if s.electable(m) && (winner == nil || m.shared.Stamp > winner.shared.Stamp) {
			winner = m
		}
	}
	return winner
}

// elect begins a term. What only unreachable members have is cut from the log.
func (s *Set) elect(winner *Engine) {
	if best := s.furthest(); winner.applied != best.shared {
		s.catchUp(winner, best)
	}
	winner.stale = false
	s.rollBack(winner.applied)
	s.term++
	winner.inherited, winner.inheritedCommit = winner.applied, winner.horizon()
	winner.state, s.primary, s.elected = primary, winner, winner.now
	s.leader.Store(winner)
	s.replicate()
	s.keepMajority()
	s.noop(true)
}

// rollBack ends the log at an entry.
func (s *Set) rollBack(kept mongo.OpTime) {
	s.head = kept
	s.retain(0, s.after(kept.Stamp))
	s.history.RollBack(kept.Stamp)
	if s.committed.Stamp > kept.Stamp { // Disks have failed.
		s.committed = kept
		s.dropMajority()
	}
	for _, m := range s.members {
		if m.shared.Stamp > kept.Stamp {
			m.shared, m.stale = kept, true
		}
	}
	if s.ledger != nil {
		s.ledger.RollBack(kept.Stamp)
	}
}
