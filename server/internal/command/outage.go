package command

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/mongosleuth/mongosleuth/internal/mongo"
	"github.com/mongosleuth/mongosleuth/server/internal/store"
	"github.com/mongosleuth/mongosleuth/server/rehearsal"
)

// Kill ends the processes of members at one moment. Each keeps what MongoDB has on disk: its data, and its record of retryable writes.
func (s *Set) Kill(members ...*Engine) {
	s.change(func() {
		for _, m := range members {
			if m == s.primary {
				s.depose(electionDelay)
			}
			m.forgetClients()
			m.failpoints.reset()
			m.state, m.locks, m.frozen, m.settings = down, 0, time.Time{}, defaultSettings
		}
	})
}

// forgetClients ends all that a member holds for its clients between their commands.
func (e *Engine) forgetClients() {
	e.abortAll()
	for _, cur := range e.cursors {
		e.closeCursor(cur)
	}
	e.dropSnapshots(len(e.snapshots))
}

// Revive starts members that are down.
func (s *Set) Revive(members ...*Engine) {
	s.change(func() {
		for _, m := range members {
			m.state, m.started, m.process = secondary, m.now, m.newObjectID()
		}
	})
}

// Unload empties a member that is down, for its data to come back from disk. [Engine.Resume] ends that.
func (e *Engine) Unload() {
	e.set.change(func() {
		if !e.loading {
			e.loading, e.unloaded = true, e.store.Snapshot()
		}
		e.store.Clear()
		e.users.reload(nil)
	})
}

// Open starts a set whose members are all down, and have loaded what an earlier process left. The one
// that had come furthest is elected, and any that stands elsewhere copies its data.
func (s *Set) Open(first *Engine) {
	s.change(func() {
		s.term = first.recorded.Term
		if s.term == 0 { // Until its directory has a place in the log, a copy of it would pass for data from outside the set.
			first.record(store.ChangeSet{}, &entry{at: mongo.OpTime{Term: 1, Stamp: first.store.Advance()}, opens: true})
		}
		s.log, s.committed = log{head: first.recorded}, first.recorded
		s.dropMajority()
		first.store.AdvanceTo(s.head.Stamp)
		for _, m := range s.members {
			m.state, m.applied, m.shared, m.stale = secondary, m.recorded, m.recorded, false
		}
		for _, m := range s.members {
			if m.recorded != s.head {
				s.copy(m, first)
			}
		}
		s.elect(first)
		s.history.Forget(s.head.Stamp - 1)
	})
}

// Recorded is the place in the log that the member's disk gives for its data. It is zero outside a set of several.
func (e *Engine) Recorded() mongo.OpTime {
	e.mu.Lock()
	defer e.mu.Unlock()
	return e.recorded
}

// StepDown deposes the primary, if there is one. It hands its role on, unless it is cut off.
func (s *Set) StepDown() {
	s.change(func() {
		switch {
		case s.primary == nil:
		case s.primary.cut:
			s.depose(electionDelay)
		default:
			s.depose(handoffDelay)
		}
	})
}

// Cut parts a member from the others, though not from its clients, or joins it to them again. A primary stays that until [Set.StepDown].
func (s *Set) Cut(m *Engine, on bool) { s.change(func() { m.cut = on }) }

// Hold keeps a secondary from applying entries, or lets it catch up.
func (s *Set) Hold(m *Engine, on bool) { s.change(func() { m.lagging = on }) }

// AwaitPrimary returns once there is one, or nil when ctx ends.
func (s *Set) AwaitPrimary(ctx context.Context) *Engine {
	for {
		s.mu.Lock()
		found, changed := s.primary, s.changes()
		s.mu.Unlock()
		if found != nil {
			return found
		}
		select {
		case <-changed:
		case <-ctx.Done():
			return nil
		}
	}
}

// DropIndexes takes all indexes but those on _id from members that are all down, unseen by change streams.
// It returns those of the member that last was primary.
func (s *Set) DropIndexes() (lost []rehearsal.Index, err error) {
	s.change(func() {
		s.dropMajority()
		for _, m := range s.members {
			txn := m.store.Direct()
			for _, coll := range slices.Collect(m.store.Live().All()) {
				for _, index := range coll.Indexes() {
					if index.Name == mongo.IDIndex || coll.NS.DB == store.LocalDatabase {
						continue
					}
					err = errors.Join(err, txn.DropIndex(txn.Catalog().Collection(coll.NS), index.Name))
					if m == s.Leader() {
						lost = append(lost, rehearsal.Index{Time: time.Now(), DB: coll.NS.DB, Collection: coll.NS.Collection, Spec: index.Spec})
					}
				}
			}
			txn.Commit()
			// The log could bring an index back.
			m.stale = m.stale || m.applied != s.head
		}
	})
	return lost, err
}
