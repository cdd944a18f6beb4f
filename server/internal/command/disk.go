package command

import (
	"github.com/mongosleuth/mongosleuth/internal/bsonx"
	"github.com/mongosleuth/mongosleuth/internal/dump/journal"
	"github.com/mongosleuth/mongosleuth/internal/mongo"
	"github.com/mongosleuth/mongosleuth/server/internal/errs"
	"github.com/mongosleuth/mongosleuth/server/internal/store"
)

// Disk keeps an engine's data beyond its process.
type Disk interface {
	// Record takes each change set, under the engine's lock. The session is nil unless a client may retry the write.
	Record(store.ChangeSet, *journal.Session)
	// Confirm returns nil if the change sets so far would outlast the process or, with sync, a power cut.
	Confirm(sync bool) error
	// Save is what the fsync command does.
	Save() error
}

// SetDisk has the engine keep its data on disk, or nowhere if that is nil.
func (e *Engine) SetDisk(disk Disk) {
	e.mu.Lock()
	defer e.mu.Unlock()
	if disk == nil {
		e.disk.Store(nil)
	} else {
		e.disk.Store(&disk)
	}
}

// SetRestoring turns [store.Store.Restoring] on or off.
func (e *Engine) SetRestoring(on bool) {
	e.mu.Lock()
	defer e.mu.Unlock()
	e.store.Restoring = on
}

func (e *Engine) record(set store.ChangeSet) {
	disk := e.disk.Load()
	if disk == nil {
		return
	}
	var by *journal.Session
	if c := e.running; c != nil {
		if c.wrote = true; c.session != nil && present(c.TxnNumber) {
			by = c.session.latestWrite()
		}
	}
	(*disk).Record(set, by)
}

// confirm runs between a write and its reply, without the engine's lock. It
// waits for the disk, and takes the acknowledgement back if the disk has failed.
func (c *call) confirm() {
	disk := c.engine.disk.Load()
	if disk == nil || c.Conn == nil || !c.acknowledgesWrite() {
		return
	}
	if err := (*disk).Confirm(c.wantsSync()); err != nil && c.writeConcernError == nil {
		c.add("writeConcernError", concernError(mongo.WriteConcernFailed,
			"the write is applied, but is lost if the server stops before a save succeeds: "+err.Error()).Document())
	}
}

// acknowledgesWrite also holds for a write that changed nothing, since that may repeat one that did.
func (c *call) acknowledgesWrite() bool {
	switch {
	case c.spec == nil || !c.is(mongo.TakesWriteConcern):
		return false
	case present(c.Autocommit):
		return c.name == "commitTransaction"
	}
	return c.wrote || !c.is(mongo.TakesReadConcern)
}

// wantsSync follows MongoDB, where a majority has a write once it is on disk, and is a replica set's default.
func (c *call) wantsSync() bool {
	concern := bsonx.Nested(c.WriteConcern)
	w := bsonx.Get(concern, "w")
	return bsonx.Truthy(bsonx.Get(concern, "j")) || bsonx.Truthy(bsonx.Get(concern, "fsync")) ||
		bsonx.Text(w) == "majority" || !present(w) && !c.standalone()
}

// Checkpoint calls at, while no command runs, with all collections and with the sessions
// that have written. The collections may be read until release is called. Old versions that
// are kept for them count towards the memory limit, and while they do not fit, clients' writes wait.
func (e *Engine) Checkpoint(at func(*store.Catalog, []journal.Session)) (release func()) {
	e.lock()
	defer e.mu.Unlock()
	var sessions []journal.Session
	for _, s := range e.sessions {
		if s.state == txnCommitted || s.state == earlierWrite || s.state == retryableWrite && (s.shed || len(s.outcomes) > 0) {
			sessions = append(sessions, *s.latestWrite())
		}
	}
	pin := e.store.Pin(nil)
	at(e.store.Snapshot(), sessions)
	return func() {
		e.mu.Lock()
		defer e.mu.Unlock()
		e.unpin(pin)
	}
}

func (s *session) latestWrite() *journal.Session {
	return &journal.Session{ID: s.id[:], Number: s.number, Transaction: s.state == txnOpen || s.state == txnCommitted}
}

// Resume takes over the sessions of an earlier process, so that a retry does not apply a write again.
func (e *Engine) Resume(sessions []journal.Session) {
	e.lock()
	defer e.mu.Unlock()
	for _, earlier := range sessions {
		if len(earlier.ID) != len(sessionID{}) {
			continue
		}
		s, err := e.useSession(sessionID(earlier.ID))
		if err != nil || e.keepSession(s) != nil {
			return
		}
		e.renumber(s, earlier.Number)
		if s.state = earlierWrite; earlier.Transaction {
			s.state = txnCommitted
		}
	}
}

func (c *call) fsync() (err error) {
	if c.fields.bool("lock") {
		return errs.Unsupported("fsync with lock")
	}
	if disk := c.engine.disk.Load(); disk != nil {
		c.unlocked(func() { err = (*disk).Save() })
	}
	c.add("numFiles", bsonx.Int32(1))
	return err
}
