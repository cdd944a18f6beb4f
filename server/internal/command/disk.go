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
	// Record takes each change set, under the engine's lock.
	Record(store.ChangeSet, journal.Ending)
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

// record gives the disk what the member has made of an entry. Of the no-ops, only the one that opens a term must last.
func (e *Engine) record(set store.ChangeSet, en *entry) {
	several := len(e.set.members) > 1
	if len(set.Changes) == 0 && (!several || !en.opens && !en.anew && en.by == nil) {
		return
	}
	e.commits.Add(1)
	if e.loading {
		return
	}
	if e.recorded = (mongo.OpTime{}); several {
		e.recorded = en.at
	}
	if disk := e.disk.Load(); disk != nil {
		(*disk).Record(set, journal.Ending{Session: en.by, At: e.recorded, Anew: en.anew})
	}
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

// Checkpoint calls at, while no command runs, with all collections, the sessions that have
// written, and [Engine.Recorded]. The collections may be read until release is called. Old versions that
// are kept for them count towards the memory limit, and while they do not fit, clients' writes wait.
func (e *Engine) Checkpoint(at func(*store.Catalog, []journal.Session, mongo.OpTime)) (release func()) {
	e.lock()
	defer e.mu.Unlock()
	var sessions []journal.Session
	for _, s := range e.sessions {
		if s.hasWritten() {
			sessions = append(sessions, *s.latestWrite())
		}
	}
	pin := e.store.Pin(nil)
	at(e.store.Snapshot(), sessions, e.recorded)
	return func() {
		e.mu.Lock()
		defer e.mu.Unlock()
		e.unpin(pin)
	}
}

// Resume follows the loading of what an earlier process left at a place in the log. It takes
// over that process's sessions, so that a retry does not apply a write again.
func (e *Engine) Resume(sessions []journal.Session, at mongo.OpTime) {
	e.lock()
	defer e.mu.Unlock()
	if e.loading && len(e.set.members) > 1 && at != e.recorded { // The disk has failed to keep up.
		e.applied, e.stale = at, true
		e.shared.Stamp = min(e.shared.Stamp, at.Stamp)
	}
	e.recorded, e.loading, e.unloaded = at, false, nil
	for _, earlier := range sessions {
		if len(earlier.ID) == len(sessionID{}) && e.sessions[sessionID(earlier.ID)] == nil {
			if s := e.followSession(&earlier, nil); !earlier.Transaction {
				s.state = earlierWrite
			}
		}
	}
}

func (c *call) fsync() (err error) {
	e := c.engine
	lock := c.fields.bool("lock")
	if lock && c.Conn == nil {
		return errs.Unsupported("fsync with lock")
	}
	if lock {
		e.locks++
		c.add("info", bsonx.String("now locked against writes, use db.fsyncUnlock() to unlock"))
		c.add("lockCount", bsonx.Int64(int64(e.locks)))
		c.add("seeAlso", bsonx.String("http://dochub.mongodb.org/core/fsynccommand"))
	} else {
		c.add("numFiles", bsonx.Int32(1))
	}
	if disk := e.disk.Load(); disk != nil {
		c.unlocked(func() { err = (*disk).Save() })
	}
	if err != nil && lock && e.locks > 0 {
		e.locks--
		e.set.reconcile()
	}
	return err
}

func (c *call) fsyncUnlock() error {
	e := c.engine
	if e.locks == 0 {
		return errs.New(mongo.IllegalOperation, "fsyncUnlock called when not locked")
	}
	e.locks--
	e.set.reconcile()
	c.add("info", bsonx.String("fsyncUnlock completed"))
	c.add("lockCount", bsonx.Int64(int64(e.locks)))
	return nil
}
