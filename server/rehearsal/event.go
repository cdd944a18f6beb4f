package rehearsal

import (
	"time"

	"go.mongodb.org/mongo-driver/v2/x/bsonx/bsoncore"
)

// MaxListed bounds the writes that all events list, and again those that await a majority. More are only counted.
const MaxListed = 100_000

// Event is a fault that has been staged.
type Event struct {
	Kind Kind
	// End is when the set was whole again. It is zero until then.
	Start, End time.Time
	// Members are those that it struck, as host:port. Elected is the primary that followed, if there was an election.
	Members []string
	Elected string
	// Writes are the changes that it undid, or made to fail.
	Writes []Write
	// Unlisted counts more of those, which did not fit.
	Unlisted int
	// Later counts the commands that have written, or tried to, since its start.
	Later int64
	// Indexes are those that it took away.
	Indexes []Index
}

// Write is one change that a client made to a document or a collection.
type Write struct {
	// Request is the number of the command that first sent it.
	Request uint64
	Time    time.Time
	// Application is the name that the client has given itself.
	Application, Namespace string
	// Action is insert, update (also for an upsert), delete, or the command that changed a collection.
	Action string
	// ID is the document's _id. It is missing for a collection, and for a refused write that names none.
	ID   bsoncore.Value
	Fate Fate
	// Habitual is set on one that is [Doubled] if its client sends equal writes at other times too, and so may have meant both.
	Habitual bool
}

// Fate is what became of a write, and whether its client knows.
type Fate string

// The fates. A write fails if its client gets an error or no reply, whether or not it is applied.
const (
	// Lost is a write that was acknowledged, or awaited no reply, and is not there.
	Lost Fate = "lost"
	// Doubled is a write that failed, was sent again by the application, and was applied both times.
	Doubled Fate = "doubled"
	// Dropped is a write that failed, was not sent again with success, and is not there.
	Dropped Fate = "dropped"
	// Unconfirmed is a write that failed, was not sent again with success, and is there all the same.
	Unconfirmed Fate = "unconfirmed"
	// Resent is a write that failed and was sent again by the application, without harm.
	Resent Fate = "resent"
	// Retried is a write that failed and was sent again by its driver. It is there once.
	Retried Fate = "retried"
)

// Fates lists them with the worst first.
var Fates = []Fate{Lost, Doubled, Dropped, Unconfirmed, Resent, Retried}

// Abandoned reports whether the application has given the write up.
func (f Fate) Abandoned() bool { return f == Dropped || f == Unconfirmed }

// Index is one that a restart has left out.
type Index struct {
	// Time is when it went.
	Time           time.Time
	DB, Collection string
	// Spec is as listIndexes showed it.
	Spec bsoncore.Document
}
