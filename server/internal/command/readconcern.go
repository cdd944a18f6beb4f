package command

import (
	"cmp"
	"encoding/binary"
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
	at      store.Timestamp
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
		case timestampOf(v) > c.engine.store.Time():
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

// chooseSnapshot finds or takes the snapshot for a read at that level outside a transaction.
func (c *call) chooseSnapshot() error {
	if !present(c.ReadConcern) || c.inTransaction() || c.readLevel() != "snapshot" || c.name == "getMore" {
		return nil
	}
	e := c.engine
	at := e.store.Time()
	switch asked := bsonx.Get(c.ReadConcern.Data, "atClusterTime"); {
	case !present(asked):
	case c.Conn != nil:
		at = timestampOf(asked)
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
	i := slices.IndexFunc(e.snapshots, func(s *snapshot) bool { return s.at == at })
	if i < 0 && at < e.store.Changed() {
		return gone(e.shed.snapshots, mongo.SnapshotTooOld, "the bundled server keeps only the times of its last %d snapshot reads, for %v", maxSnapshots, snapshotHistory)
	}
	if i >= 0 {
		c.snapshot = e.snapshots[i]
		return nil
	}
	if len(e.snapshots) == maxSnapshots {
		e.dropSnapshots(1)
	}
	// Snapshots are listed in the order of their pins, of which the oldest is ended first.
	pin := e.store.Pin(func() {
		e.shed.snapshots = true
		e.dropSnapshots(1)
	})
	c.snapshot = &snapshot{at, e.store.Snapshot(), e.now, pin}
	e.snapshots = append(e.snapshots, c.snapshot)
	return nil
}

// dropSnapshots forgets the n oldest.
func (e *Engine) dropSnapshots(n int) {
	for _, s := range e.snapshots[:n] {
		s.pin.Release()
	}
	e.snapshots = slices.Delete(e.snapshots, 0, n)
}

func timestampOf(v bsonx.Value) store.Timestamp {
	return store.Timestamp(binary.LittleEndian.Uint64(v.Data))
}
