package command

import (
	"sync"
	"sync/atomic"
	"time"

	"github.com/mongosleuth/mongosleuth/internal/bsonx"
	"github.com/mongosleuth/mongosleuth/internal/mongo"
	"github.com/mongosleuth/mongosleuth/server/internal/errs"
	"github.com/mongosleuth/mongosleuth/server/internal/store"
)

// state is a member's state, by MongoDB's number.
type state int32

const (
	primary   state = 1
	secondary state = 2
	down      state = 8
)

// membership is an engine's part in its set. The set's lock guards it, but for view and shown.
type membership struct {
	set   *Set
	index int
	state state
	// process tells this life of the member from those before, and started is when it began.
	process [12]byte
	started time.Time
	// reign counts the times that it has ceased to take writes.
	reign int
	// yielded is its view at the last of those times.
	yielded *view
	// applied is the last entry that its data holds. shared is the last that is also in the set's log, and is earlier on a former primary.
	applied, shared mongo.OpTime
	// inherited and inheritedCommit are its applied and its horizon at an election, until a view has shown them.
	inherited, inheritedCommit mongo.OpTime
	// recorded is the place that its disk gives for the data.
	recorded mongo.OpTime
	// stale is set when the log cannot bring it up to date, and loading while its data comes back from disk.
	stale, loading bool
	// unloaded is the data that it had before that, which readers in process see meanwhile.
	unloaded *store.Catalog
	// following is the entry that it is applying.
	following *entry
	// rollbacks counts them, and onRollback is told of each under the lock.
	rollbacks  int
	onRollback func()

	// locks counts its fsync locks. yielding is set while it waits to step down.
	locks                  int
	cut, lagging, yielding bool
	// frozen is the time before which it does not stand for election.
	frozen time.Time

	view  atomic.Pointer[view]
	shown shownTimes
}

// view is what a member says of itself and its set, for commands that run without the lock.
type view struct {
	topology
	// counter counts the changes in this life of the member, and changed is closed by the next.
	counter int64
	changed chan struct{}
	// draining is set on a new primary's first view. It is the one before, which a streaming hello must not skip.
	draining *view
	// applied and committed are set on that one, and are the member's times before its term.
	applied, committed mongo.OpTime
}

type topology struct {
	process  [12]byte
	state    state
	writable bool
	// primary is an index, or -1.
	primary int
	term    int64
	// rollbacks counts for two changes each, since MongoDB enters a state for them and leaves it.
	rollbacks int
}

func (v *view) version() bsonx.Value {
	return begin("processId", bsonx.ObjectID(v.process)).Add("counter", bsonx.Int64(v.counter)).Document()
}

// shownTimes are a member's last write and its last that a majority has, for commands that run without the lock.
type shownTimes struct {
	mu                 sync.Mutex
	applied, committed mongo.OpTime
}

func (t *shownTimes) get() (applied, committed mongo.OpTime) {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.applied, t.committed
}

func (e *Engine) showTimes() {
	e.shown.mu.Lock()
	defer e.shown.mu.Unlock()
	e.shown.applied, e.shown.committed = e.applied, e.horizon()
}

// publish renews the view of each member for which something has changed.
func (s *Set) publish() {
	for _, m := range s.members {
		now := topology{process: m.process, state: m.state, writable: m.writable(), primary: -1, rollbacks: m.rollbacks}
		if s.primary != nil && (s.primary == m || !m.cut) {
			now.primary, now.term = s.primary.index, s.term
		}
		old := m.view.Load()
		if old != nil && old.topology == now {
			continue
		}
		next := &view{topology: now, changed: make(chan struct{})}
		if old != nil && old.process == now.process {
			next.counter = old.counter + 1 + int64(now.rollbacks-old.rollbacks)
		}
		if now.writable && m.inherited.Stamp != 0 {
			draining := *next
			draining.state, draining.writable, draining.applied, draining.committed = secondary, false, m.inherited, m.inheritedCommit
			next.counter, next.draining, m.inherited = next.counter+1, &draining, mongo.OpTime{}
		}
		if m.view.Store(next); old != nil {
			close(old.changed)
		}
	}
}

func (e *Engine) writable() bool { return e.state == primary && !e.yielding }

// reachable reports whether the other members hear from this one.
func (e *Engine) reachable() bool { return e.state != down && !e.cut }

// held reports whether the member applies nothing for now, although it may be reachable.
func (e *Engine) held() bool { return e.lagging || e.locks > 0 }

// horizon is the last entry that both the member and a majority have.
func (e *Engine) horizon() mongo.OpTime {
	if e.shared.Stamp < e.set.committed.Stamp {
		return e.shared
	}
	return e.set.committed
}

// Committed returns the member's horizon, and the data there if that is known.
func (e *Engine) Committed() (mongo.Stamp, *store.Catalog) {
	switch at, majority := e.horizon(), e.set.majority; {
	case at == e.applied:
		return at.Stamp, e.store.Live()
	case majority != nil && majority.at == at.Stamp:
		return at.Stamp, majority.catalog
	default:
		return at.Stamp, nil
	}
}

// OnRollback sets a function that must not block or call the engine. MongoDB closes a member's connections then.
func (e *Engine) OnRollback(f func()) {
	e.mu.Lock()
	defer e.mu.Unlock()
	e.onRollback = f
}

// Down reports whether the member has been killed.
func (e *Engine) Down() bool { return e.view.Load().state == down }

// Index is the member's place in its set.
func (e *Engine) Index() int { return e.index }

// writes reports whether the command may change what the set replicates.
func (c *call) writes() bool {
	switch {
	case c.is(mongo.TakesReadConcern):
		return c.name == "aggregate" && mongo.Writes(c.command, c.Body)
	case c.db == store.LocalDatabase && !present(c.TxnNumber):
		return false
	}
	return c.is(mongo.TakesWriteConcern)
}

// checkRole turns away what a member cannot do in its state, and holds up writes while it is locked.
func (c *call) checkRole() error {
	e := c.engine
	switch {
	case e.writable() && e.locks == 0, c.Conn == nil && e.store.Restoring:
	case e.state == down && c.Conn != nil:
		return errKilled
	case c.spec.has(missing):
	case e.writable():
		if c.writes() && c.name != "abortTransaction" {
			return store.ErrBlocked
		}
	case c.Conn != nil && c.is(mongo.NeedsSecondaryOK) && !present(c.Autocommit) && c.db != store.LocalDatabase && !c.secondaryOK():
		return c.roleError(mongo.NotPrimaryNoSecondaryOk, c.worded("not primary and secondaryOk=false", "not master and slaveOk=false"))
	case c.writes() || present(c.Autocommit):
		// A client that awaits no reply learns of the change only so.
		c.result.Disconnect = c.NoReply
		return c.roleError(mongo.NotWritablePrimary, c.worded("not primary", "not master"))
	case c.name == "explain" && explainsWrite(c.arg):
		return errs.New(50746, "Explain's child command cannot run on this node. Are you explaining a write command on a secondary?")
	case c.Conn != nil && c.readLevel() == "linearizable":
		return c.roleError(mongo.NotWritablePrimary, "cannot satisfy linearizable read concern on non-primary node")
	}
	return nil
}

func explainsWrite(command bsonx.Value) bool {
	name, _ := bsonx.First(bsonx.Nested(command))
	return mongo.Lookup(name).Has(mongo.HasStatements)
}

// worded picks the older text for a driver that has not sent helloOk, since some of those go by it.
func (c *call) worded(text, older string) string {
	if c.Conn != nil && !c.Conn.helloOK {
		return older
	}
	return text
}

// forward moves a pipeline that writes from a secondary to the primary, as MongoDB does with its writes.
func (c *call) forward() {
	if v := c.engine.view.Load(); v.state == secondary && v.primary >= 0 && c.name == "aggregate" && c.secondaryOK() && c.writes() {
		c.engine = c.engine.set.members[v.primary]
	}
}

func (c *call) secondaryOK() bool {
	mode := bsonx.Text(bsonx.Get(bsonx.Nested(c.ReadPreference), "mode"))
	return mode != "" && mode != "primary"
}

// errKilled ends a command whose member has gone down. No client sees it.
var errKilled = errs.New(mongo.InterruptedAtShutdown, "interrupted at shutdown")

// roleError gives the reply the topologyVersion, by which a driver knows whether the error is news.
func (c *call) roleError(code mongo.Code, message string) error {
	c.topologyVersion = c.engine.view.Load().version()
	return errs.New(code, "%s", message)
}

// deposed returns an error if the member has ceased to take writes since the command began.
func (c *call) deposed() error {
	if c.reign == c.engine.reign {
		return nil
	}
	// As in MongoDB, the hello that follows is newer than the error, so that a driver keeps it whichever it reads first.
	c.topologyVersion = c.engine.yielded.version()
	return errs.New(mongo.InterruptedDueToReplStateChange, "operation was interrupted")
}
