// Package ledger keeps the truth of a rehearsal: which writes each fault has undone
// or made to fail, and what their clients did about that.
//
// Two writes are equal if they differ only in dates and a new _id. For a write that was not applied, any write of its
// kind to the same document counts as sending it again. A write for which a driver found no member is never seen.
package ledger

import (
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/mongosleuth/mongosleuth/internal/bounded"
	"github.com/mongosleuth/mongosleuth/internal/mongo"
	"github.com/mongosleuth/mongosleuth/server/rehearsal"
)

// maxHabits bounds the writes that are known again when their clients repeat them.
const maxHabits = 10_000

// Ledger is safe for concurrent use.
type Ledger struct {
	opened atomic.Uint64

	mu sync.Mutex
	// requests counts those that have changed something, or have been turned away.
	requests uint64
	// open are the requests that await a majority or a reply, with waiting changes among them.
	open    []*Request
	waiting int
	// spilled counts the changes without a majority for which there was no room among those, and spilledUntil is the time of the last.
	spilled      int
	spilledUntil mongo.Stamp
	// committed is the latest time that a majority is known to have.
	committed mongo.Stamp
	// transactions has the latest of each session.
	transactions *bounded.Recent[[16]byte, *transaction]
	// failed holds the writes that are listed and not acknowledged, under each of their keys.
	failed map[uint64][]*write
	// habits holds the contents of writes that met no fault.
	habits *bounded.Recent[uint64, struct{}]

	events []*event
	// running is the event under way, if any.
	running *event
	// listed counts the changes that events list.
	listed int
	// indexes are all that events have taken away.
	indexes []rehearsal.Index
}

// event is a fault with the writes that it has affected.
type event struct {
	rehearsal.Event
	writes []*write
	// before counts the requests up to its start.
	before uint64
}

// New returns an empty ledger.
func New() *Ledger {
	return &Ledger{
		transactions: bounded.NewRecent[[16]byte, *transaction](maxHabits), failed: map[uint64][]*write{},
		habits: bounded.NewRecent[uint64, struct{}](maxHabits),
	}
}

// Commit notes that a majority has all changes up to a time.
func (l *Ledger) Commit(until mongo.Stamp) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.committed = until; until >= l.spilledUntil {
		l.spilled = 0
	}
	l.release()
}

// release forgets the requests to which nothing more can happen. It looks no further than the first that waits for a majority.
func (l *Ledger) release() {
	end := 0
	for end < len(l.open) && (l.open[end].last <= l.committed || l.open[end].undone()) {
		end++
	}
	rest := slices.DeleteFunc(l.open[:end], func(r *Request) bool {
		if r.answered {
			l.waiting -= r.held
		}
		return r.answered
	})
	if len(rest) < end {
		l.open = slices.Delete(l.open, len(rest), end)
	}
}

// RollBack notes that the changes after a time are gone.
func (l *Ledger) RollBack(kept mongo.Stamp) {
	l.mu.Lock()
	defer l.mu.Unlock()
	cause := sync.OnceValue(func() *event {
		if l.running != nil {
			return l.running
		}
		return l.add(rehearsal.Event{Kind: rehearsal.Failover, Start: time.Now(), End: time.Now()})
	})
	if l.spilled > 0 && l.spilledUntil > kept {
		cause().Unlisted += l.spilled
		l.spilled = 0
	}
	for _, r := range l.open {
		if r.last <= kept || r.undone() {
			continue
		}
		if r.kept, r.event = kept, cause(); r.answered {
			l.fileUndone(r)
		}
	}
	l.release()
}

// Lose notes indexes that the event under way has taken away.
func (l *Ledger) Lose(indexes []rehearsal.Index) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.running.Indexes, l.indexes = indexes, append(l.indexes, indexes...)
}

// Lost returns the indexes of all events, in order. The caller must not change the slice.
func (l *Ledger) Lost() []rehearsal.Index {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.indexes
}

func (l *Ledger) add(e rehearsal.Event) *event {
	l.events = append(l.events, &event{Event: e, before: l.requests})
	return l.events[len(l.events)-1]
}

// Begin starts an event, which the requests that are open meet too.
func (l *Ledger) Begin(kind rehearsal.Kind, members []string) rehearsal.Event {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.running = l.add(rehearsal.Event{Kind: kind, Start: time.Now(), Members: members})
	for _, r := range l.open {
		r.event = l.running
	}
	return l.running.Event
}

// End ends the event under way.
func (l *Ledger) End(elected string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.running.End, l.running.Elected, l.running = time.Now(), elected, nil
}

// Faults returns the events so far without their writes, which take long to list.
func (l *Ledger) Faults() []rehearsal.Event {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.faults()
}

func (l *Ledger) faults() []rehearsal.Event {
	events := make([]rehearsal.Event, len(l.events))
	for i, e := range l.events {
		events[i] = e.Event
		events[i].Later = int64(l.requests - e.before)
	}
	return events
}

// Events returns those so far, each with its writes in the order in which they were made.
func (l *Ledger) Events() []rehearsal.Event {
	l.mu.Lock()
	defer l.mu.Unlock()
	events := l.faults()
	for i, e := range l.events {
		slices.SortStableFunc(e.writes, compareWrites)
		for _, w := range e.writes {
			if w.previous == nil {
				events[i].Writes = l.appendRows(events[i].Writes, w)
			}
		}
	}
	return events
}
