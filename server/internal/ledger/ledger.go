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

// maxID is the size past which an _id is not kept.
const maxID = 1 << 10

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
	// rolledBack holds the numbers of the listed requests that were undone whole, and indexes all that events have taken away.
	rolledBack map[uint64]bool
	indexes    []rehearsal.Index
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
	refused                          bool
	// event is the latest that it has met, and filed is set once that lists it.
	event *Event
	filed bool
}

type change struct {
	ns     mongo.Namespace
	action string
	at     mongo.Stamp
	id     bsonx.Value
}

// New returns an empty ledger.
func New() *Ledger { return &Ledger{retries: map[[16]byte]*retry{}, rolledBack: map[uint64]bool{}} }

// Open begins a request. Its [Request.Answer] must follow.
func (l *Ledger) Open(r Request) *Request {
	r.ledger, r.kept = l, math.MaxUint64
	return &r
}

// Add notes a commit.
func (r *Request) Add(set store.ChangeSet, now time.Time) {
	r.ledger.mu.Lock()
	defer r.ledger.mu.Unlock()
	r.enter(now)
	for i := range set.Changes {
		switch c := &set.Changes[i]; {
		case c.Meta.NS.DB == store.LocalDatabase:
		case c.DDL == nil:
			doc := c.After
			if r.documents++; doc == nil {
				doc = c.Before
			}
			r.add(change{c.Meta.NS, actions[c.Kind], c.Time, bsonx.Get(doc, "_id")})
		case c.Kind != store.Create || r.Command == "create": // A collection that is made on the way is no write of its own.
			r.add(change{ns: c.Meta.NS, action: r.Command, at: c.Time})
		}
	}
}

var actions = map[store.Kind]string{store.Insert: "insert", store.Update: "update", store.Replace: "update", store.Delete: "delete"}

// Refuse notes that the request was turned away with these statements. A driver may learn of a fault only so, after its end.
func (r *Request) Refuse(statements []mongo.Statement, now time.Time) {
	l := r.ledger
	l.mu.Lock()
	defer l.mu.Unlock()
	if r.number != 0 || len(l.events) == 0 {
		return
	}
	r.enter(now)
	r.refused, r.event = true, l.events[len(l.events)-1]
	for _, st := range statements {
		r.add(change{ns: st.Namespace.Clone(), action: st.Action.String(), id: st.ID})
	}
}

// enter gives the request its number, unless it has one.
func (r *Request) enter(now time.Time) {
	l := r.ledger
	if r.number != 0 {
		return
	}
	l.requests++
	r.number, r.time, r.event, l.open = l.requests, now, l.running, append(l.open, r)
	if r.retry = l.retryOf(r); r.retry == nil && r.Session != nil {
		r.retry = &retry{number: r.TxnNumber}
		l.retries[*r.Session] = r.retry
	}
}

func (r *Request) add(c change) {
	if r.count, r.last = r.count+1, c.at; r.ledger.waiting >= rehearsal.MaxListed {
		return
	}
	if len(c.id.Data) > maxID {
		c.id = bsonx.Value{}
	}
	c.id.Data = bytes.Clone(c.id.Data)
	r.changes = append(r.changes, c)
	r.ledger.waiting++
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
	if len(l.retries) > rehearsal.MaxListed {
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
		if l.file(r); len(r.changes) > 0 && r.changes[0].at > kept && len(l.rolledBack) < rehearsal.MaxListed {
			l.rolledBack[r.number] = true
		}
	}
	l.release()
}

// RolledBack reports whether all that a request has changed is undone.
func (l *Ledger) RolledBack(request uint64) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.rolledBack[request]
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

// file lists a request under the event that it has met, if any.
func (l *Ledger) file(r *Request) {
	switch {
	case r.filed || r.event == nil:
	case l.listed+len(r.changes) > rehearsal.MaxListed || len(r.changes) == 0:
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
func (l *Ledger) End(elected string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.running.End, l.running.Elected, l.running = time.Now(), elected, nil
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
						Request: r.number, Time: r.time, Application: r.Application, Namespace: c.ns.String(), Action: c.action, ID: c.id, Fate: fate,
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
	case r.refused:
		return rehearsal.Refused, true
	case undone:
		return rehearsal.Undone, true
	}
	return rehearsal.Unconfirmed, true
}
