package server

import (
	"fmt"
	"sync/atomic"
	"time"

	"go.mongodb.org/mongo-driver/v2/x/bsonx/bsoncore"

	"github.com/mongosleuth/mongosleuth/decode/wire"
	"github.com/mongosleuth/mongosleuth/server/internal/command"
	"github.com/mongosleuth/mongosleuth/server/internal/ledger"
	"github.com/mongosleuth/mongosleuth/server/internal/scram"
)

// Options configures a [Server]. The zero value is ready for use.
type Options struct {
	// Clock is the server's time, which drives TTL indexes and all timeouts. It
	// is read at each call. If it is nil the wall clock is used. If it is set,
	// generated ids and random operators are the same on every run.
	Clock func() time.Time
	// MaxMemory bounds, in bytes, all that the server holds between commands. The
	// command that runs may take as much again. Zero is no limit.
	//
	// Writes are refused once documents and indexes fill it, while reads and
	// deletes go on. Snapshots, transactions, cursors, the history of change
	// streams and the results of retryable writes have what is left, and at least
	// an eighth of the limit. Past that, the oldest of them are ended.
	MaxMemory int64
	// Members is the size of the replica set, from 1 to [MaxMembers]. Zero is one. They divide MaxMemory between them.
	Members int
}

// MaxMembers is the size of the largest replica set, as that of MongoDB's voting members.
const MaxMembers = 7

// Server is a replica set with all its databases. Its methods work on the primary. It is safe for concurrent use.
type Server struct {
	set *command.Set
	// disowned holds the collections that have lost a document to [Server.Disown]. The set's lock guards it.
	disowned map[[16]byte]bool
	// data is nil without a data directory.
	data   atomic.Pointer[DataDir]
	ledger *ledger.Ledger
}

func serverOf(set *command.Set) *Server {
	return &Server{set: set, disowned: map[[16]byte]bool{}, ledger: ledger.New()}
}

// New returns an empty server. It starts no goroutine, and needs no closing. It panics at a number of members that is out of range.
func New(options Options) *Server {
	if options.Members < 0 || options.Members > MaxMembers {
		panic(fmt.Sprintf("server: a replica set has 1 to %d members, not %d", MaxMembers, options.Members))
	}
	return serverOf(command.NewSet(command.Config{Clock: options.Clock, MaxMemory: options.MaxMemory}, max(options.Members, 1)))
}

// Sibling returns an empty server of one member with the same options. The two share one
// memory limit, and only one of them runs a command at a time.
func (s *Server) Sibling() *Server { return serverOf(s.set.Sibling()) }

func (s *Server) engine() *command.Engine { return s.set.Leader() }

// Request is a command for [Server.Run].
type Request struct {
	// Body is the command with its $db, and with document sequences folded in
	// as arrays. It must be valid BSON at every depth. It is not kept or changed.
	Body bsoncore.Document
	// IDs are used, by statement index, where the server would generate an _id.
	// That of a findAndModify has index 0.
	IDs map[int]bsoncore.Value
	// Buffer, if set, is memory that the reply may be written to.
	Buffer []byte
	// Unseen makes a change to one collection's definition as if it had always been so, as [Server.Adopt] does for a document.
	Unseen bool
}

// Result is the answer to a [Request].
type Result struct {
	// Reply is the reply's body, which is the caller's to keep.
	Reply bsoncore.Document
	Plan  Plan
	// Search counts what the command examined in all, with the joins of a pipeline.
	Search wire.Search
	// Unsupported names the feature for lack of which the command, or one of its writes, failed.
	Unsupported string
	// Blocked is set when the command did nothing, because MongoDB would have
	// held it until an open transaction ended. Run it again after that. Its
	// reply is a WriteConflict error.
	Blocked bool
	// OutOfMemory is set when the result may not be MongoDB's because of
	// [Options.MaxMemory]: the command was refused, it needed something that had
	// been ended, or it made the server end a transaction.
	OutOfMemory bool
	// Arbitrary is set when a write to one document had several to choose from,
	// and several indexes to find them by, so that MongoDB may take another.
	Arbitrary bool
}

// Plan says how a command found its documents. It is zero if it looked for none.
type Plan struct {
	// Scan is set when the collection was read in natural order.
	Scan bool
	// Index is the name of the index that was read.
	Index string
	// Examined counts the documents looked at, and Held those in the collection.
	Examined, Held int
}

// Run answers a command in process. It never waits: a getMore that awaits data
// returns what there is. It needs no login, and a recorded command can be
// passed as it is, because the cluster times, maxTimeMS and the number of
// members in its write concern are ignored.
func (s *Server) Run(request Request) Result {
	r := s.engine().Run(command.Request{Body: request.Body, IDs: request.IDs, Buffer: request.Buffer, Unseen: request.Unseen})
	return Result{
		Reply: r.Reply, Plan: Plan(r.Plan), Search: r.Search, Unsupported: r.Unsupported, Blocked: r.Blocked, OutOfMemory: r.OutOfMemory, Arbitrary: r.Arbitrary,
	}
}

// HasUsers reports whether any user exists, so that clients must log in.
func (s *Server) HasUsers() bool { return s.engine().HasUsers() }

// SetUser creates a user in the admin database, or changes its password.
func (s *Server) SetUser(name, password string) error {
	credentials, err := scram.Derive(name, password, scram.Mechanisms)
	if err != nil {
		return err
	}
	return s.engine().SetUser(name, credentials)
}
