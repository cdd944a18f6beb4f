package ledger

import (
	"bytes"
	"math"
	"slices"
	"time"

	"github.com/mongosleuth/mongosleuth/decode/wire"
	"github.com/mongosleuth/mongosleuth/internal/bsonx"
	"github.com/mongosleuth/mongosleuth/internal/mongo"
	"github.com/mongosleuth/mongosleuth/server/internal/store"
	"github.com/mongosleuth/mongosleuth/server/rehearsal"
)

// maxID is the size past which an _id is not kept.
const maxID = 1 << 10

// Command is one that a client sends to write, or to commit.
type Command struct {
	Application, Name string
	Namespace         mongo.Namespace
	// Body is not kept.
	Body bsonx.Doc
	// Session and TxnNumber are set if a driver may send it again.
	Session   *[16]byte
	TxnNumber int64
	// Left reports whether the client can no longer be answered.
	Left func() bool
}

// Request is a command under way.
type Request struct {
	ledger            *Ledger
	application, name string
	left              func() bool
	time              time.Time
	// opened is its place in the order in which requests came.
	opened uint64
	// number is 0 until it has changed something, or has been turned away.
	number uint64
	// parts has one for each document of an insert, and otherwise one. current is the one that the last change belonged to.
	parts   []attempt
	current int
	// documents counts its changes to one, and held those of all changes that it keeps.
	documents, held int
	// last is the time of its last change, and kept the one after which they were rolled back.
	last, kept mongo.Stamp
	// event is the latest that it has met.
	event                           *event
	refused, answered, acknowledged bool
}

// attempt is one sending of one write.
type attempt struct {
	request *Request
	intent
	// retry is the same for a driver's attempts, and 0 where it makes only one.
	retry uint64
	// changes are those that it made, but for unlisted more.
	changes  []change
	unlisted int
	// write is set once the request has been answered.
	write *write
}

type change struct {
	ns     mongo.Namespace
	action string
	at     mongo.Stamp
	id     bsonx.Value
}

func keepID(id bsonx.Value) bsonx.Value {
	if len(id.Data) > maxID {
		return bsonx.Value{}
	}
	return bsonx.Value{Type: id.Type, Data: bytes.Clone(id.Data)}
}

// Open begins a request. Its [Request.Answer] must follow.
func (l *Ledger) Open(c Command) *Request {
	r := &Request{ledger: l, application: c.Application, name: c.Name, left: c.Left, time: time.Now(), opened: l.opened.Add(1), kept: math.MaxUint64}
	for i, meant := range l.intents(&c) {
		a := attempt{request: r, intent: meant}
		if c.Session != nil {
			a.retry = bsonx.Mix(bsonx.Mix(bsonx.HashText(string(c.Session[:])), uint64(c.TxnNumber)), uint64(i)) | 1
		}
		r.parts = append(r.parts, a)
	}
	return r
}

var actions = map[store.Kind]string{store.Insert: "insert", store.Update: "update", store.Replace: "update", store.Delete: "delete"}

// Add notes a commit.
func (r *Request) Add(set store.ChangeSet) {
	r.ledger.mu.Lock()
	defer r.ledger.mu.Unlock()
	r.enter()
	for i := range set.Changes {
		switch c := &set.Changes[i]; {
		case c.Meta.NS.DB == store.LocalDatabase:
		case c.DDL == nil:
			doc := c.After
			if r.documents++; doc == nil {
				doc = c.Before
			}
			r.add(change{c.Meta.NS, actions[c.Kind], c.Time, bsonx.Get(doc, "_id")})
		case c.Kind != store.Create || r.name == "create": // A collection that is made on the way is no write of its own.
			r.add(change{ns: c.Meta.NS, action: r.name, at: c.Time})
		}
	}
}

func (r *Request) add(c change) {
	// Inserts come in the order of their statements, of which some may have failed.
	for c.action == "insert" && r.current < len(r.parts)-1 && !r.parts[r.current].awaits(c.id) {
		r.current++
	}
	a := &r.parts[r.current]
	if r.last = c.at; r.ledger.waiting >= rehearsal.MaxListed {
		a.unlisted++
		return
	}
	c.id = keepID(c.id)
	a.changes = append(a.changes, c)
	r.held++
	r.ledger.waiting++
}

// awaits reports whether the insert of an _id can be this attempt's.
func (a *attempt) awaits(id bsonx.Value) bool {
	asked := a.asked[0].id
	return !a.changed() && (asked.Type == bsonx.TypeMissing || bsonx.Identical(asked, id))
}

func (a *attempt) changed() bool { return len(a.changes)+a.unlisted > 0 }

// enter gives the request its number, unless it has one.
func (r *Request) enter() {
	if l := r.ledger; r.number == 0 {
		l.requests++
		r.number, r.event, l.open = l.requests, l.running, append(l.open, r)
	}
}

// Refuse notes that the request has failed before it could change anything. A driver may learn of a fault only so, after its end.
func (r *Request) Refuse() {
	l := r.ledger
	l.mu.Lock()
	defer l.mu.Unlock()
	if r.number != 0 || len(l.events) == 0 {
		return
	}
	// A commit also fails for reasons of its own.
	last := l.events[len(l.events)-1]
	if began := r.parts[0].began; l.running != nil || !began.After(last.End) {
		r.enter()
		r.refused, r.event = true, last
	}
}

func (r *Request) undone() bool { return r.last > r.kept }

// WroteDocuments reports whether the request has changed one. Only its own command may ask.
func (r *Request) WroteDocuments() bool { return r != nil && r.documents > 0 }

// Answer ends a request, and says whether its client was left to believe in its success.
func (r *Request) Answer(acknowledged bool) *wire.Effect {
	l := r.ledger
	l.mu.Lock()
	defer l.mu.Unlock()
	// A client that has given up waiting may have sent this request in the place of another.
	for _, earlier := range l.open[max(0, len(l.open)-maxDeparted):] {
		if !earlier.answered && earlier.opened < r.opened && earlier.left() {
			l.answer(earlier, false)
		}
	}
	if l.answer(r, acknowledged); r.held == 0 && r.last > l.committed {
		l.spill(r)
	}
	l.release()
	listed := slices.ContainsFunc(r.parts, func(a attempt) bool { return a.write != nil && a.write.event != nil })
	return &wire.Effect{Request: r.number, Listed: listed, AtRisk: r.last > l.committed}
}

// spill forgets all but the number of the changes of a request for which there was no room.
func (l *Ledger) spill(r *Request) {
	for i, open := range slices.Backward(l.open) {
		if open == r {
			l.open = slices.Delete(l.open, i, i+1)
			l.spilled, l.spilledUntil = l.spilled+max(r.documents, 1), max(l.spilledUntil, r.last)
			return
		}
	}
}

// maxDeparted is how many of the latest open requests are looked through for those whose clients have left.
const maxDeparted = 256
