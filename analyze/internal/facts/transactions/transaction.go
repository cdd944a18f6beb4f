package transactions

import (
	"fmt"
	"slices"
	"time"

	"github.com/mongosleuth/mongosleuth/analyze/captured"
	"github.com/mongosleuth/mongosleuth/history"
	"github.com/mongosleuth/mongosleuth/internal/bsonx"
	"github.com/mongosleuth/mongosleuth/internal/mongo"
	"github.com/mongosleuth/mongosleuth/internal/words"
)

// Outcome says whether a transaction is open, or how it ended.
type Outcome uint8

// The outcomes.
const (
	Open Outcome = iota
	Committed
	// Aborted is by its client, which may also have ended its session or begun other work in it.
	Aborted
	// Failed is by an error in one of its statements or its commit.
	Failed
	// Expired is by a server whose log says that it had been open for too long.
	Expired
	// Vanished is without a word from its client, as when it outlives the server's limit or its session is killed.
	Vanished
	// Over is an end of which the input shows no more than the time.
	Over
)

// Transaction is one attempt at a multi-statement transaction. It keeps no message in memory.
type Transaction struct {
	// Began is its first request in the input, and Ended is zero while it is [Open].
	Began, Ended history.Sighting
	Outcome      Outcome
	// Older is set if it began before the input. Unseen is set if only its waiters in a log show it: Began is then one of those.
	Older, Unseen bool
	// Attempt is 1, and one more for each write conflict in a row that its session had just before. FirstTried is when those began.
	Attempt    int
	FirstTried time.Time
	// Queued is the first command that had to wait for it to have a collection to itself, or nil.
	Queued *Exclusive

	set     *Transactions
	session mongo.SessionID
	uuid    [16]byte
	number  int64
	// since is the earliest time at which it is known to have been open.
	since time.Time
	// active is its latest request or reply, conn the connection of that, and idle its longest pause before.
	active time.Time
	conn   *history.Conn
	idle   time.Duration
	// asked is when its unanswered request was sent, if there is one. reading is set if that writes nothing.
	asked   time.Time
	reading bool
	// closing is when its client asked for its end.
	closing time.Time
	// stalled is the latest time in which it waited for a server that served nobody else either.
	stalled span

	namespaces []mongo.Namespace
	holds      holds
	// holdsMore is set if it has written documents that holds has no room for.
	holdsMore bool
	// lasting is set on an Unseen one while nothing shows that it has ended.
	lasting bool
}

// Duration is how long it has been open, or was. For an Older or Unseen one, it is the part that the input shows.
func (t *Transaction) Duration() time.Duration { return t.until().Sub(t.since) }

// Idle is the longest that the server has waited for its next request. It is 0 for an Unseen one.
func (t *Transaction) Idle() time.Duration {
	if t.Unseen || !t.asked.IsZero() {
		return t.idle
	}
	return max(t.idle, t.until().Sub(t.active))
}

// MostlyIdle reports whether one pause makes up most of its duration.
func (t *Transaction) MostlyIdle() bool { return t.Idle() > t.Duration()/2 }

// Deserted reports whether its client closed the connection that it had last used, and left it open.
func (t *Transaction) Deserted() bool {
	return !t.Unseen && t.closing.IsZero() && t.conn.Closing() && t.conn.Close().At.Time.Before(t.until())
}

// Owner is its client in words. It is empty for an Unseen one.
func (t *Transaction) Owner() string {
	if t.Unseen {
		return ""
	}
	return Clients{t.Began.Conn}.String()
}

// Session is the id by which killSessions ends it, if that is known.
func (t *Transaction) Session() captured.Value {
	if t.uuid == [16]byte{} {
		return captured.Value{}
	}
	return captured.Of(bsonx.Binary(uuidSubtype, t.uuid[:]))
}

// String is a phrase such as "a transaction of 10.0.0.5 (etl), idle for 8.7 s".
func (t *Transaction) String() string {
	state, length := "open", t.Duration()
	if t.MostlyIdle() {
		state, length = "idle", t.Idle()
	}
	return fmt.Sprintf("a transaction%s, %s for %s%s",
		words.When(!t.Unseen, " of %s", t.Owner()), state, words.When(t.Older, "at least ")+words.When(t.Unseen, "about "), words.Duration(length))
}

// Namespace is the first collection that it has used, or zero.
func (t *Transaction) Namespace() mongo.Namespace {
	if len(t.namespaces) == 0 {
		return mongo.Namespace{}
	}
	return t.namespaces[0]
}

// WroteBefore reports whether a request of an earlier time has changed a document of a collection.
func (t *Transaction) WroteBefore(ns mongo.Namespace, at time.Time) bool {
	key := ns.Hash()
	return slices.ContainsFunc(t.holds.all, func(h hold) bool { return h.namespace == key && h.since.Before(at) })
}

func (t *Transaction) until() time.Time {
	if t.Outcome == Open {
		return t.set.pass.Now()
	}
	return t.Ended.Time
}

// released is when it let go of its documents, or the zero time. A commit does so before it waits for its write concern.
func (t *Transaction) released() time.Time {
	if t.closing.IsZero() {
		return t.Ended.Time
	}
	return t.closing
}

// uses reports whether it has read or written in a collection, or in a database if ns names no collection.
func (t *Transaction) uses(ns mongo.Namespace) bool {
	return slices.ContainsFunc(t.namespaces, func(used mongo.Namespace) bool { return covers(ns, used) })
}

func (t *Transaction) use(ns mongo.Namespace) {
	if ns.Collection != "" && len(t.namespaces) < maxNamespaces && !slices.Contains(t.namespaces, ns) {
		t.namespaces = append(t.namespaces, ns)
	}
}

func covers(whole, part mongo.Namespace) bool {
	return whole.DB == part.DB && (whole.Collection == "" || whole.Collection == part.Collection)
}

const uuidSubtype = 4

func sessionUUID(body bsonx.Doc) (id [16]byte) {
	subtype, data, ok := bsonx.Path(body, "lsid.id").BinaryOK()
	if ok && subtype == uuidSubtype {
		copy(id[:], data)
	}
	return id
}
