// Package ledger keeps the truth of a rehearsal: which writes each fault has
// undone, and of which it has kept their clients from hearing.
package ledger

import (
	"bytes"
	"cmp"
	"math"
	"slices"
	"sync"
	"time"

	"github.com/mongosleuth/mongosleuth/decode/wire"
	"github.com/mongosleuth/mongosleuth/internal/bsonx"
	"github.com/mongosleuth/mongosleuth/internal/mongo"
	"github.com/mongosleuth/mongosleuth/server/internal/store"
	"github.com/mongosleuth/mongosleuth/server/rehearsal"
)

const (
	// MaxListed bounds the changes that await a majority or a reply, and again those that events list. More are only counted.
	MaxListed = 100_000
	// maxID is the size past which an _id is not kept.
	maxID = 1 << 10
)

// Ledger is safe for concurrent use.
type Ledger struct {
	mu       sync.Mutex
	requests uint64
	// open are the requests that await a majority or a reply, with waiting changes among them.
	open    []*Request
	waiting int
	// committed is the latest time that a majority is known to have.
	committed mongo.Stamp
	// retries holds the latest retryable write or transaction of each session that has one in doubt.
	retries map[[16]byte]*retry
	events  []*Event
	// running is the event under way, if any.
	running *Event
	listed  int
}

// Event is a fault with the requests that it has affected.
type Event struct {
	rehearsal.Event
	requests []*Request
}

// retry stands for all the requests with one txnNumber.
type retry struct {
	number       int64
	acknowledged bool
}

// Request is one command of a client that may write.
type Request struct {
	Application, Command string
	// Session and TxnNumber are set if a driver may send it again.
	Session   *[16]byte
	TxnNumber int64

	ledger *Ledger
	number uint64
	time   time.Time
	// changes are those that are listed, of count in all. documents counts those that are to one.
	changes          []change
	count, documents int
	last             mongo.Stamp
	// kept is the time after which its changes were rolled back.
	kept  mongo.Stamp
	retry *retry
	// believed is set if another request with its txnNumber was acknowledged before the rollback.
	answered, acknowledged, believed bool
	// event is the latest that it has met, and filed is set once that lists it.
	event *Event
	filed bool
}

type change struct {
	ns   mongo.Namespace
	kind store.Kind
	at   mongo.Stamp
	id   bsonx.Value
}

// New returns an empty ledger.
func New() *Ledger { return &Ledger{retries: map[[16]byte]*retry{}} }

// Open begins a request. Its [Request.Answer] must follow.
func (l *Ledger) Open(r Request) *Request {
	r.ledger, r.kept = l, math.MaxUint64
	return &r
}

// Add notes a commit.
func (r *Request) Add(set store.ChangeSet, now time.Time) {
	l := r.ledger
	l.mu.Lock()
	defer l.mu.Unlock()
	if r.number == 0 {
		l.requests++
		r.number, r.time, r.event, l.open = l.requests, now, l.running, append(l.open, r)
		if r.Session != nil {
			if r.retry = l.retryOf(r); r.retry == nil {
				r.retry = &retry{number: r.TxnNumber}
				l.retries[*r.Session] = r.retry
			}
		}
	}
	for i := range set.Changes {
		if c := &set.Changes[i]; c.Meta.NS.DB != store.LocalDatabase {
			r.add(c)
		}
	}
}

func (r *Request) add(c *store.Change) {
	var id bsonx.Value
	if c.DDL == nil {
		r.documents++
		if id = bsonx.Get(c.After, "_id"); c.After == nil {
			id = bsonx.Get(c.Before, "_id")
		}
	}
	if r.count, r.last = r.count+1, c.Time; r.ledger.waiting < MaxListed {
		if id.Data = bytes.Clone(id.Data); len(id.Data) > maxID {
			id = bsonx.Value{}
		}
		r.changes = append(r.changes, change{c.Meta.NS, c.Kind, c.Time, id})
		r.ledger.waiting++
	}
}

func (l *Ledger) retryOf(r *Request) *retry {
	if r.Session != nil {
		if found := l.retries[*r.Session]; found != nil && found.number == r.TxnNumber {
			return found
		}
	}
	return nil
}

// WroteDocuments reports whether the request has changed one. Only its own command may ask.
func (r *Request) WroteDocuments() bool { return r != nil && r.documents > 0 }

// Answer ends a request, and says whether its client was left to believe in its success.
func (r *Request) Answer(acknowledged bool) *wire.Effect {
	l := r.ledger
	l.mu.Lock()
	defer l.mu.Unlock()
	r.answered, r.acknowledged = true, acknowledged
	if earlier := l.retryOf(r); earlier != nil && acknowledged {
		earlier.acknowledged = true
		delete(l.retries, *r.Session)
	}
	if !acknowledged && r.count > 0 {
		l.file(r)
	}
	if len(l.retries) > MaxListed {
		clear(l.retries)
	}
	l.release()
	return &wire.Effect{Request: r.number, Documents: r.documents, Doubtful: r.count > 0 && (r.filed || r.last > l.committed)}
}

// Commit notes that a majority has all changes up to a time.
func (l *Ledger) Commit(until mongo.Stamp) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.committed = until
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
			l.waiting -= len(r.changes)
		}
		return r.answered
	})
	if len(rest) < end {
		l.open = slices.Delete(l.open, len(rest), end)
	}
}

func (r *Request) undone() bool { return r.last > r.kept }

// RollBack notes that the changes after a time are gone.
func (l *Ledger) RollBack(kept mongo.Stamp) {
	l.mu.Lock()
	defer l.mu.Unlock()
	cause := l.running
	for _, r := range l.open {
		if r.last <= kept || r.undone() {
			continue
		}
		if cause == nil {
			cause = &Event{Event: rehearsal.Event{Kind: rehearsal.Failover, Start: time.Now(), End: time.Now()}}
			l.events = append(l.events, cause)
		}
		r.kept, r.event, r.believed = kept, cause, r.retry != nil && r.retry.acknowledged
		l.file(r)
	}
	l.release()
}

// file lists a request under the event that it has met, if any.
func (l *Ledger) file(r *Request) {
	switch {
	case r.filed || r.event == nil:
	case l.listed+len(r.changes) > MaxListed || len(r.changes) == 0:
		r.filed = true
		r.event.Unlisted += r.count
	default:
		r.filed, l.listed = true, l.listed+len(r.changes)
		r.event.requests = append(r.event.requests, r)
		r.event.Unlisted += r.count - len(r.changes)
	}
}

// Begin starts an event, which the requests that are open meet too.
func (l *Ledger) Begin(kind rehearsal.Kind, members []string) rehearsal.Event {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.running = &Event{Event: rehearsal.Event{Kind: kind, Start: time.Now(), Members: members}}
	l.events = append(l.events, l.running)
	for _, r := range l.open {
		if !r.filed {
			r.event = l.running
		}
	}
	return l.running.Event
}

// End ends the event under way.
func (l *Ledger) End(elected string, indexes []rehearsal.Index) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.running.End, l.running.Elected, l.running.Indexes, l.running = time.Now(), elected, indexes, nil
}

// Events returns those so far, each with its writes in the order in which they were made.
func (l *Ledger) Events() []rehearsal.Event {
	l.mu.Lock()
	defer l.mu.Unlock()
	events := make([]rehearsal.Event, len(l.events))
	for i, e := range l.events {
		events[i] = e.Event
		slices.SortFunc(e.requests, func(a, b *Request) int { return cmp.Compare(a.number, b.number) })
		for _, r := range e.requests {
			for _, c := range r.changes {
				if fate, affected := r.fate(c); affected {
					events[i].Writes = append(events[i].Writes, rehearsal.Write{
						Request: r.number, Time: r.time, Application: r.Application, Namespace: c.ns.String(), Action: r.action(c), ID: c.id, Fate: fate,
						RolledBack: c.at > r.kept,
					})
				}
			}
		}
	}
	return events
}

func (r *Request) fate(c change) (_ rehearsal.Fate, affected bool) {
	switch undone := c.at > r.kept; {
	case undone && (r.acknowledged || r.believed):
		return rehearsal.Lost, true
	case r.acknowledged:
		return "", false
	case r.retry != nil && r.retry.acknowledged:
		return rehearsal.Retried, true
	case undone:
		return rehearsal.Undone, true
	}
	return rehearsal.Unconfirmed, true
}

var actions = map[store.Kind]string{
	store.Insert: "insert", store.Update: "update", store.Replace: "update", store.Delete: "delete", store.Create: "create",
}

func (r *Request) action(c change) string { return cmp.Or(actions[c.kind], r.Command) }
