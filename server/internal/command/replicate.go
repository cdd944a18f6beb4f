package command

import (
	"slices"
	"sort"

	"github.com/mongosleuth/mongosleuth/internal/dump/journal"
	"github.com/mongosleuth/mongosleuth/internal/mongo"
	"github.com/mongosleuth/mongosleuth/server/internal/store"
)

const (
	// maxLogBytes is the most that is kept for members that are behind. One that needs more copies all data instead.
	maxLogBytes = 128 << 20
	// entryBytes is what an entry takes beside its changes.
	entryBytes = 160
)

// log holds the entries that some member has yet to apply, and so is mostly empty.
type log struct {
	// head is the last entry so far.
	head    mongo.OpTime
	entries []entry
	bytes   int64
}

// entry is one commit of a primary. A no-op has no changes.
type entry struct {
	store.ChangeSet
	at mongo.OpTime
	// by is nil unless a client may retry the write, and outcomes are then what its statements did.
	by       *journal.Session
	outcomes map[int32]outcome
	// opens is set on the no-op with which a term begins, and anew on what stands for a copy of all data.
	opens, anew bool
	bytes       int64
}

// committed tells those who follow the data of a change set: the member's own, or one that it has taken from the primary.
func (e *Engine) committed(set store.ChangeSet) {
	e.users.follow(e.store.Live(), set)
	if e.following != nil {
		e.record(set, e.following)
		return
	}
	en, c := entry{ChangeSet: set, at: e.applied}, e.running
	if c != nil {
		c.noteCommit(&en)
	}
	if e.state != primary {
		e.record(set, &en)
		e.set.wake()
		return
	}
	if c != nil && c.Unseen {
		e.store.Share(set.Changes[0].Meta.NS)
	} else {
		e.set.history.Record(set, e.now)
	}
	en.at = mongo.OpTime{Term: e.set.term, Stamp: e.store.Changed()}
	e.record(set, &en)
	e.set.append(&en)
}

// noteCommit adds to an entry what the members need to answer a retry.
func (c *call) noteCommit(en *entry) {
	e := c.engine
	if c.wrote = true; c.write != nil {
		c.write.Add(en.ChangeSet)
	}
	if c.session == nil || !present(c.TxnNumber) || len(e.set.members) == 1 && e.disk.Load() == nil {
		return
	}
	if en.by = c.session.latestWrite(); len(e.set.members) > 1 && len(c.remembered) > 0 {
		en.outcomes = make(map[int32]outcome, len(c.remembered))
		for _, id := range c.remembered {
			en.outcomes[id] = c.session.outcomes[id]
		}
	}
}

// noop has the primary write an entry that only moves the time on.
func (s *Set) noop(opens bool) {
	p := s.primary
	if p == nil || p.locks > 0 {
		return
	}
	en := entry{at: mongo.OpTime{Term: s.term, Stamp: p.store.Advance()}, opens: opens}
	p.record(store.ChangeSet{}, &en)
	s.append(&en)
}

// append hands the primary's entry to the members that follow it, and keeps it for the others.
func (s *Set) append(en *entry) {
	s.head, s.primary.applied, s.primary.shared = en.at, en.at, en.at
	wanted := false
	for _, m := range s.members {
		switch {
		case m == s.primary:
		case s.follows(m):
			s.apply(m, new(*en), s.primary) // A copy, so that a single member allocates none.
		default:
			wanted = wanted || !m.stale
		}
	}
	if wanted {
		s.keep(*en)
	}
	s.advance()
}

// follows reports whether a member takes entries as they come.
func (s *Set) follows(m *Engine) bool {
	return s.primary != nil && m != s.primary && s.primary.reachable() && m.reachable() && !m.held()
}

func (s *Set) keep(en entry) {
	en.ChangeSet, en.bytes = en.Detach()
	en.bytes += entryBytes + int64(len(en.outcomes))*outcomeBytes
	s.entries, s.bytes = append(s.entries, en), s.bytes+en.bytes
	if s.bytes <= min(maxLogBytes, s.primary.budget.room()) {
		return
	}
	// The members that are furthest behind are given up.
	for _, m := range s.members {
		m.stale = m.stale || m.shared.Stamp < s.entries[0].at.Stamp
	}
	s.trim()
}

// trim forgets the entries that no member can still use.
func (s *Set) trim() {
	base := s.head.Stamp
	for _, m := range s.members {
		if !m.stale {
			base = min(base, m.shared.Stamp)
		}
	}
	s.retain(s.after(base), len(s.entries))
}

// after returns the position of the first entry that is later than a time.
func (l *log) after(t mongo.Stamp) int {
	return sort.Search(len(l.entries), func(i int) bool { return l.entries[i].at.Stamp > t })
}

func (l *log) retain(from, to int) {
	if to-from == len(l.entries) {
		return
	}
	l.entries, l.bytes = slices.Clone(l.entries[from:to:to]), 0
	for i := range l.entries {
		l.bytes += l.entries[i].bytes
	}
	if len(l.entries) == 0 {
		l.entries = nil
	}
}

// apply has a member take the next entry. If that does not fit its data, it copies that of a member that has the entry.
func (s *Set) apply(m *Engine, en *entry, source *Engine) {
	m.now, m.following = source.now, en
	err := m.store.Follow(en.ChangeSet, en.at.Stamp)
	if m.following = nil; err != nil {
		s.copy(m, source)
		if m.applied != en.at {
			return
		}
		// The source may be in the middle of this commit, and its session not yet show it.
		m.record(store.ChangeSet{}, en)
	}
	if m.applied, m.shared = en.at, en.at; en.by != nil {
		m.followSession(en.by, en.outcomes)
	}
	m.budget.relieve()
}

// catchUp brings a member as far as another that is not stale.
func (s *Set) catchUp(m, source *Engine) {
	if m.stale {
		s.copy(m, source)
	}
	for i := s.after(m.shared.Stamp); i < len(s.entries) && m.shared.Stamp < source.shared.Stamp; i++ {
		s.apply(m, &s.entries[i], source)
	}
}

// copy is both initial sync and rollback: a member gives up its data for that of another.
func (s *Set) copy(m, source *Engine) {
	if m.applied != m.shared {
		m.rollbacks++
		m.onRollback()
	}
	m.forgetClients()
	for _, old := range m.sessions {
		m.endSession(old)
	}
	m.now, m.following = source.now, &entry{at: source.applied, anew: true}
	err := m.store.Copy(source.store.Live(), source.applied.Stamp)
	if m.following = nil; err != nil {
		panic("a member cannot copy what another holds: " + err.Error())
	}
	m.applied, m.shared, m.stale = source.applied, source.shared, false
	for _, theirs := range source.sessions {
		if theirs.hasWritten() {
			m.copySession(theirs)
			m.record(store.ChangeSet{}, &entry{at: m.applied, by: theirs.latestWrite()})
		}
	}
	m.budget.relieve()
}

// recopy has the other members take over a change that one has made without an entry.
func (s *Set) recopy(from *Engine) {
	if len(s.members) > 1 {
		for _, m := range s.members {
			m.stale = m.stale || m != from
		}
		s.reconcile()
	}
}

// advance moves the commit point as far as a majority has come, and tells those who wait for that.
func (s *Set) advance() {
	before := s.committed
	for _, m := range s.members {
		if m.shared.Stamp > s.committed.Stamp && s.holders(m.shared.Stamp) >= s.quorum() {
			s.committed = m.shared
		}
	}
	if s.committed != before {
		s.dropMajority()
		if s.ledger != nil {
			s.ledger.Commit(s.committed.Stamp)
		}
	}
	if s.committed != s.head {
		s.keepMajority()
	}
	for _, m := range s.members {
		m.showTimes()
	}
	s.wake()
}

// keepMajority takes the data of the commit point from a member that stands there. Of the majority that came so far, one does.
func (s *Set) keepMajority() {
	for _, m := range s.members {
		if s.majority == nil && m.applied == s.committed && !m.loading {
			s.majority = &snapshot{at: s.committed.Stamp, pin: m.store.Pin(s.dropMajority), catalog: m.store.Snapshot()}
		}
	}
}

func (s *Set) dropMajority() {
	if s.majority != nil {
		s.majority.pin.Release()
		s.majority = nil
	}
}
