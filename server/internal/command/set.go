package command

import (
	"encoding/binary"
	"sync"
	"sync/atomic"
	"time"

	"github.com/mongosleuth/mongosleuth/internal/mongo"
	"github.com/mongosleuth/mongosleuth/server/internal/changes"
	"github.com/mongosleuth/mongosleuth/server/internal/ledger"
)

// Set is a replica set. Its members are engines that share one lock, so it needs no protocol:
// it sees every member at once, hands each change set on as it is committed, and decides elections.
type Set struct {
	id      [12]byte
	members []*Engine
	// leader is the primary, or the member that last was.
	leader atomic.Pointer[Engine]

	// mu guards all that follows, and the members.
	mu *sync.Mutex
	// changed is closed by the next commit, end of a transaction or change of a member, if anyone waits.
	changed chan struct{}
	history *changes.History
	log
	// committed is the latest place in the log that a majority has. While that is not its head, majority is the data there, if that is known.
	committed mongo.OpTime
	majority  *snapshot

	// primary is nil between elections.
	primary *Engine
	term    int64
	elected time.Time
	// electAt is the earliest time for an election, and quitAt when a primary that lacks a majority steps down.
	electAt, quitAt time.Time
	alarm           *time.Timer

	// ledger and cue are nil unless the set is rehearsing.
	ledger *ledger.Ledger
	cue    Cue
}

// Cue is what stages faults. It is called under the set's lock.
type Cue interface {
	// Wrote follows each write of a client that has changed documents, before the reply. If it returns
	// a function, that is called without the lock, and reports whether the client's connection is to be closed.
	Wrote(awaitsReply bool) func() (hangUp bool)
	// Stuck is called when a client's command has to wait for other members.
	Stuck()
}

// NewSet returns a set of members with no data, the first of which is primary. They divide the memory limit between them.
func NewSet(config Config, size int) *Set {
	budgets := make([]*budget, size)
	for i := range budgets {
		budgets[i] = newBudget((config.MaxMemory + int64(size) - 1) / int64(size))
	}
	return newSet(config, new(sync.Mutex), budgets...)
}

func newSet(config Config, mu *sync.Mutex, budgets ...*budget) *Set {
	s := &Set{mu: mu, term: 1}
	for i, b := range budgets {
		s.members = append(s.members, newEngine(config, s, i, b))
		s.members[i].store.ShareTime(s.members[0].store)
	}
	first := s.members[0]
	s.id = first.process
	s.history = changes.NewHistory(binary.BigEndian.Uint32(first.process[8:]), s.openChangeStreams, first.budget.room)
	first.state, s.primary, s.elected = primary, first, first.now
	s.leader.Store(first)
	s.publish()
	return s
}

// Sibling returns a set of one with no data that shares the first member's clock and memory limit.
func (s *Set) Sibling() *Set {
	s.mu.Lock()
	defer s.mu.Unlock()
	return newSet(s.members[0].config, s.mu, s.members[0].budget)
}

// Members lists the members. The caller must not change the slice.
func (s *Set) Members() []*Engine { return s.members }

// Leader is the primary or, while there is none, the member that last was.
func (s *Set) Leader() *Engine { return s.leader.Load() }

// Rehearse has the set account for the writes of its clients from now on.
func (s *Set) Rehearse(l *ledger.Ledger, cue Cue) {
	s.change(func() { s.ledger, s.cue = l, cue })
}

// wake ends every [call.wait].
func (s *Set) wake() {
	if s.changed != nil {
		close(s.changed)
		s.changed = nil
	}
}

// changes returns the channel that the next wake closes.
func (s *Set) changes() <-chan struct{} {
	if s.changed == nil {
		s.changed = make(chan struct{})
	}
	return s.changed
}

// change runs f under the lock, and then brings the set in line with it.
func (s *Set) change(f func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, m := range s.members {
		m.now = m.clock()
	}
	f()
	s.reconcile()
}

// quorum is the size of a majority.
func (s *Set) quorum() int { return len(s.members)/2 + 1 }

// count counts the members that pass a test.
func (s *Set) count(test func(*Engine) bool) (n int) {
	for _, m := range s.members {
		if test(m) {
			n++
		}
	}
	return n
}

// holders counts the members that have the log up to a time.
func (s *Set) holders(until mongo.Stamp) int {
	return s.count(func(m *Engine) bool { return m.shared.Stamp >= until })
}
