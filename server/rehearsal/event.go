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
	// Writes are the changes that it undid, had turned away, or kept a client from hearing of.
	Writes []Write
	// Unlisted counts more of those, which did not fit.
	Unlisted int
	// Indexes are those that it took away.
	Indexes []Index
}

// Write is one change that a client made to a document or a collection.
type Write struct {
	// Request numbers the commands that have changed something or were refused, from 1.
	Request uint64
	Time    time.Time
	// Application is the name that the client has given itself.
	Application, Namespace string
	// Action is insert, update, delete, or the command that changed a collection.
	Action string
	// ID is the document's _id. It is missing for a collection, and for a refused write that names none.
	ID   bsoncore.Value
	Fate Fate
}

// Fate is what became of a write, and whether its client knows.
type Fate string

// The fates.
const (
	// Lost is a write that was acknowledged, and then rolled back.
	Lost Fate = "lost"
	// Unconfirmed is a write that is there, although its client got an error or no reply.
	Unconfirmed Fate = "unconfirmed"
	// Refused is a write that a member turned away, since it was not primary.
	Refused Fate = "refused"
	// Undone is a write that was never acknowledged, and was rolled back.
	Undone Fate = "undone"
	// Retried is a write whose driver sent it again, and had it acknowledged. It is there once.
	Retried Fate = "retried"
)

// Fates lists them with the worst first.
var Fates = []Fate{Lost, Unconfirmed, Refused, Undone, Retried}

// Index is one that a restart has left out.
type Index struct {
	// Time is when it went.
	Time           time.Time
	DB, Collection string
	// Spec is as listIndexes showed it.
	Spec bsoncore.Document
}
