// Package command answers MongoDB's commands. The table in table.go names them all.
//
// Commands run one at a time under the lock of their replica set, which a command gives up
// only while it waits. The request's memory belongs to the caller, so whatever
// outlives a call is cloned.
package command

import (
	"cmp"
	crand "crypto/rand"
	"encoding/binary"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"time"

	"github.com/mongosleuth/mongosleuth/internal/bsonx"
	"github.com/mongosleuth/mongosleuth/internal/mongo"
	"github.com/mongosleuth/mongosleuth/server/internal/aggregate"
	"github.com/mongosleuth/mongosleuth/server/internal/expr"
	"github.com/mongosleuth/mongosleuth/server/internal/search"
	"github.com/mongosleuth/mongosleuth/server/internal/store"
)

// Config is what an [Engine] is made with.
type Config struct {
	// Clock is the server's time. If it is nil the wall clock is used. If it is
	// set, generated ids and random operators are the same on every run.
	Clock func() time.Time
	// MaxMemory is the limit of the engine's [budget] in bytes, or 0.
	MaxMemory int64
}

// Engine is one member of a [Set]: the state that all its connections share.
type Engine struct {
	config Config
	clock  func() time.Time
	membership

	// These have their own guards.
	users      users
	failpoints failpoints
	traffic    Traffic
	operations operations
	commits    atomic.Uint64
	disk       atomic.Pointer[Disk]

	// mu is the lock of the set, and guards all that follows.
	mu     *sync.Mutex
	budget *budget
	store  *store.Store
	// now is the clock as the running command read it.
	now    time.Time
	random *rand.Rand
	// lastID is the part after the time of the latest ObjectId.
	lastID    uint64
	settings  settings
	timetable timetable
	totals    totals
	cursors   map[int64]*cursor
	sessions  map[sessionID]*session
	// stateful counts the sessions that must not be forgotten before their time.
	stateful int
	// transactions are the sessions that have one open.
	transactions map[*session]struct{}
	snapshots    []*snapshot
	// shed says of which things some have been ended for want of memory.
	shed struct{ cursors, snapshots bool }
	// baseEnv is what every command's environment starts from.
	baseEnv expr.Env
	// pipelines holds those that are likely to run again.
	pipelines aggregate.Cache
	// compiled is the memory that the running command has compiled beside its own text.
	compiled int
	// meter counts what the running command examines.
	meter search.Meter
	// running is the call that holds mu. Compiled queries outlive the call that
	// made them, so they ask it whether to stop.
	running *call
}

// MaxMemory is the limit that the engine was made with.
func (e *Engine) MaxMemory() int64 { return e.config.MaxMemory }

func newEngine(config Config, set *Set, index int, b *budget) *Engine {
	seed := [32]byte{byte(index)}
	clock := config.Clock
	if clock == nil {
		clock = time.Now
		crand.Read(seed[:])
	}
	e := &Engine{
		config: config, clock: clock, mu: set.mu, budget: b, random: rand.New(rand.NewChaCha8(seed)), settings: defaultSettings,
		cursors: map[int64]*cursor{}, sessions: map[sessionID]*session{}, transactions: map[*session]struct{}{},
	}
	e.set, e.index, e.state, e.onRollback = set, index, secondary, func() {}
	e.baseEnv = expr.Env{
		Random: e.random.Float64, Interrupt: func() error { return e.running.interrupted() },
		Limit: b.workLimit(), Constants: &e.compiled,
	}
	e.store = store.New(func() time.Time { return e.now }, func() int64 { return b.dataLimit(e) })
	e.store.OnCommit = e.committed
	e.lastID = e.random.Uint64()
	e.now = clock()
	e.started, e.process = e.now, e.newObjectID()
	b.engines = append(b.engines, e)
	return e
}

// Tick does what has come due on the clock, as every command does first.
func (e *Engine) Tick() {
	e.lock()
	defer e.mu.Unlock()
	e.budget.relieve()
}

// Inspect calls read with the live catalogue and the time, while no command runs.
func (e *Engine) Inspect(read func(catalog *store.Catalog, now time.Time)) {
	e.lock()
	defer e.mu.Unlock()
	read(cmp.Or(e.unloaded, e.store.Live()), e.now)
}

// Snapshot returns all collections as they are now, to be read without the engine's
// lock. The memory limit does not see it, so a reader that takes long needs [Engine.Checkpoint].
func (e *Engine) Snapshot() *store.Catalog {
	e.lock()
	defer e.mu.Unlock()
	return e.store.Snapshot()
}

// Empty removes a collection's documents, unseen by change streams. Transactions that use it are aborted.
func (e *Engine) Empty(ns mongo.Namespace) {
	e.lock()
	defer e.mu.Unlock()
	for s := range e.transactions {
		if s.txn.Uses(ns) {
			e.abort(s)
		}
	}
	if coll := e.store.Live().Collection(ns); coll != nil {
		e.store.Empty(coll)
		e.set.recopy(e)
	}
}

// Adopt is [store.Store.Adopt].
func (e *Engine) Adopt(ns mongo.Namespace, id bsonx.Value, doc bsonx.Doc) (inTheWay bsonx.Doc, err error) {
	e.lock()
	defer e.mu.Unlock()
	defer e.set.recopy(e)
	return e.store.Adopt(ns, id, doc)
}

// lock takes the engine's lock and brings it up to the clock.
func (e *Engine) lock() {
	e.mu.Lock()
	e.now = e.clock()
	e.housekeep()
}

// newObjectID counts up from a random start, so that ids sort in the order in which they were made.
func (e *Engine) newObjectID() (id [12]byte) {
	e.lastID++
	binary.BigEndian.PutUint32(id[:], uint32(e.now.Unix()))
	binary.BigEndian.PutUint64(id[4:], e.lastID)
	return id
}

func (e *Engine) newUUID() (id [16]byte) {
	if c := e.running; c != nil && len(c.UUID) == len(id) {
		return [16]byte(c.UUID)
	}
	binary.BigEndian.PutUint64(id[:], e.random.Uint64())
	binary.BigEndian.PutUint64(id[8:], e.random.Uint64())
	id[6], id[8] = id[6]&0x0f|0x40, id[8]&0x3f|0x80 // version 4
	return id
}

// Commits counts the change sets so far.
func (e *Engine) Commits() uint64 { return e.commits.Load() }
