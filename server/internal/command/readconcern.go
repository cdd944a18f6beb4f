package command

import (
	"cmp"
	"slices"
	"time"

	"github.com/mongosleuth/mongosleuth/internal/bsonx"
	"github.com/mongosleuth/mongosleuth/internal/mongo"
	"github.com/mongosleuth/mongosleuth/server/internal/errs"
	"github.com/mongosleuth/mongosleuth/server/internal/store"
)

const (
	// snapshotHistory is how long a snapshot read can be repeated, as in MongoDB.
	snapshotHistory = 5 * time.Minute
	// maxSnapshots is how many are kept for that. The oldest makes way.
	maxSnapshots = 1000
)

// snapshot is all collections as they were at a cluster time.
type snapshot struct {
	at      mongo.Stamp
	catalog *store.Catalog
	taken   time.Time
	pin     *store.Pin
}

var readConcernFields = schema{
	{"level", text}, {"afterClusterTime", anything}, {"atClusterTime", anything}, {"afterOpTime", object}, {"provenance", text},
}

func (c *call) checkReadConcern() error {
	if !present(c.ReadConcern) {
		return nil
	}
	if err := object.check(c.name, "readConcern", c.ReadConcern); err != nil {
		return err
	}
	f, err := readConcernFields.parse(make(fields, 0, 4), "readConcern", c.ReadConcern.Data)
	if err := cmp.Or(err, f.oneOf("readConcern", "level", "local", "majority", "linearizable", "available", "snapshot")); err != nil {
		return err
	}
	for _, name := range []string{"afterClusterTime", "atClusterTime"} {
		switch v := f.get(name); {
		case !present(v) || c.Conn == nil:
		case v.Type != bsonx.TypeTimestamp:
			return timestamp.check("readConcern", name, v)
		case mongo.StampOf(v) > c.engine.store.Time():
			return errs.New(mongo.InvalidOptions, "readConcern %s value must not be greater than the current clusterTime", name)
		}
	}
	return c.checkReadLevel(f)
}

func (c *call) checkReadLevel(f fields) error {
	level := f.text("level")
	switch {
	case f.has("atClusterTime") && level != "snapshot":
		return errs.New(mongo.InvalidOptions, "atClusterTime field can be set only if level is equal to snapshot")
	case f.has("atClusterTime") && f.has("afterClusterTime"):
		return errs.New(mongo.InvalidOptions, "Can not specify both afterClusterTime and atClusterTime")
	case present(c.StartTransaction) && f.has("atClusterTime") && c.Conn != nil:
		return errs.Unsupported("atClusterTime in a transaction")
	case present(c.StartTransaction):
		if level == "linearizable" || level == "available" {
			return errs.New(mongo.InvalidOptions, "The readConcern level must be either 'local' (default), 'majority' or 'snapshot' in order to run in a transaction")
		}
	case present(c.Autocommit) && len(f) > 0:
		return errs.New(mongo.InvalidOptions, "Only the first command in a transaction may specify a readConcern")
	case level == "" || level == "local":
	case c.name == "getMore": // It reads as its cursor does. PyMongo repeats the level in a snapshot session.
	case !c.is(mongo.TakesReadConcern):
		return errs.New(mongo.InvalidOptions, "Command %s does not support readConcern level %s :: caused by :: read concern not supported", c.name, level)
	case level == "snapshot" && !c.is(mongo.Transactional):
		return errs.New(mongo.InvalidOptions, "Command %s does not support readConcern level %s :: caused by :: read concern snapshot not supported", c.name, level)
	}
	return nil
}

func (c *call) readLevel() string {
	return bsonx.Text(bsonx.Get(bsonx.Nested(c.ReadConcern), "level"))
}

// readsCommitted reports whether the command may see only what a majority has. A transaction waits for that at its commit instead.
func (c *call) readsCommitted() bool {
	level := c.readLevel()
	return (level == "majority" || level == "snapshot") && !present(c.Autocommit) && c.name != "getMore" && c.db != store.LocalDatabase
}

// awaitReadConcern holds a command until its member has come to the cluster time that it names.
func (c *call) awaitReadConcern() error {
	if !present(c.ReadConcern) || c.Conn == nil {
		return nil
	}
	e, concern := c.engine, c.ReadConcern.Data
	wanted := max(mongo.StampOf(bsonx.Get(concern, "afterClusterTime")), mongo.StampOf(bsonx.Get(concern, "atClusterTime")))
	for {
		if e.set.head.Stamp < wanted && e.set.primary != nil {
			e.set.primary.now = e.now
			e.set.noop(false)
		}
		if reached := e.applied.Stamp; reached >= wanted && (!c.readsCommitted() || e.horizon().Stamp >= wanted) {
			return c.checkRole()
		}
		if err := c.awaitMembers(time.Time{}); err != nil {
			return err
		}
	}
}

// chooseSnapshot finds what a command is to read, if that is not the live data.
func (c *call) chooseSnapshot() error {
	if !present(c.ReadConcern) || !c.readsCommitted() {
		return nil
	}
	at, catalog := c.engine.Committed()
	switch c.operationTime = at; {
	case catalog == nil:
		return errs.New(mongo.ReadConcernMajorityNotAvailableYet, "Read concern majority reads are currently not possible.")
	case c.readLevel() == "snapshot":
		return c.takeSnapshot(at)
	case catalog != c.engine.store.Live() && !c.writes() && !c.opensChangeStream() && !c.fields.bool("tailable"):
		c.majority = c.engine.set.majority
	}
	return nil
}

// takeSnapshot finds or takes the snapshot for a read at that level, by default at the commit point.
func (c *call) takeSnapshot(at mongo.Stamp) error {
	e := c.engine
	switch asked := bsonx.Get(c.ReadConcern.Data, "atClusterTime"); {
	case !present(asked):
	case c.Conn != nil:
		at = mongo.StampOf(asked)
	case c.session != nil && c.session.snapshotTime != 0:
		// The time asked for is another server's name for this session's last snapshot.
		at = c.session.snapshotTime
	}
	if c.session != nil && c.Conn == nil {
		if err := e.keepSession(c.session); err != nil {
			return err
		}
		c.session.snapshotTime = at
	}
	if c.snapshot = e.set.snapshotAt(at); c.snapshot != nil {
		return nil
	}
	taken := &snapshot{at: at, taken: e.now}
	end := func() {
		e.shed.snapshots = true
		taken.pin.Release()
		e.snapshots = slices.DeleteFunc(e.snapshots, func(s *snapshot) bool { return s == taken })
	}
	switch majority := e.set.majority; {
	case at >= min(e.store.Changed(), e.applied.Stamp):
		taken.pin, taken.catalog = e.store.Pin(end), e.store.Snapshot()
	case majority != nil && at == majority.at:
		taken.pin, taken.catalog = majority.pin.Share(end), majority.catalog
	default:
		return gone(e.shed.snapshots, mongo.SnapshotTooOld, "the bundled server keeps only the times of its last %d snapshot reads, for %v", maxSnapshots, snapshotHistory)
	}
	if len(e.snapshots) == maxSnapshots {
		e.dropSnapshots(1)
	}
	c.snapshot, e.snapshots = taken, append(e.snapshots, taken)
	return nil
}

// snapshotAt returns the snapshot that any member has of a time, or nil. A session may read from one member after another.
func (s *Set) snapshotAt(at mongo.Stamp) *snapshot {
	for _, m := range s.members {
		if i := slices.IndexFunc(m.snapshots, func(s *snapshot) bool { return s.at == at }); i >= 0 {
			return m.snapshots[i]
		}
	}
	return nil
}

// dropSnapshots forgets the n oldest.
func (e *Engine) dropSnapshots(n int) {
	for _, s := range e.snapshots[:n] {
		s.pin.Release()
	}
	e.snapshots = slices.Delete(e.snapshots, 0, n)
}
