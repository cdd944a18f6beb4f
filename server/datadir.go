package server

import (
	"context"
	"errors"
	"sync"
	"weak"

	"github.com/mongosleuth/mongosleuth/internal/bsonx"
	"github.com/mongosleuth/mongosleuth/internal/dump"
	"github.com/mongosleuth/mongosleuth/server/internal/command"
	"github.com/mongosleuth/mongosleuth/server/internal/store"
)

// ErrForeignDirectory is the refusal to save into a directory that may be someone's backup.
var ErrForeignDirectory = dump.ErrForeign

// DataDir is a directory in which a [Server] keeps its data, in mongodump's format.
type DataDir struct {
	engine *command.Engine

	mu     sync.Mutex
	keeper *dump.Keeper
	// saved is the engine's count of commits at the last save.
	saved uint64
	// versions are the collections as the directory has them. A write after a
	// snapshot makes a new version, so one that is still current is unchanged.
	versions map[weak.Pointer[store.Collection]]bool
}

// OpenDataDir takes charge of a directory, creating it if need be, and loads
// what was last saved there. It refuses a directory that holds anything else,
// one that another server has open, and a damaged one. From then on the fsync
// command saves too.
func (s *Server) OpenDataDir(ctx context.Context, dir string) (*DataDir, error) {
	keeper, err := dump.Keep(dir)
	if err != nil {
		return nil, err
	}
	fresh := s.engine.Commits() == 0
	notes, err := s.Load(ctx, dir)
	if err == nil && len(notes) > 0 {
		// The next save would make the loss permanent.
		err = errors.New(dir + ": " + notes[0])
	}
	if err != nil {
		return nil, errors.Join(err, keeper.Close())
	}
	d := &DataDir{engine: s.engine, keeper: keeper}
	if fresh {
		d.saved, d.versions = s.engine.Commits(), versionsIn(s.engine.Snapshot())
	}
	s.engine.OnFsync(d.Save)
	return d, nil
}

// Save writes the collections that have changed, as they are at one moment.
// Clients go on meanwhile. A failure or a crash leaves the last save whole.
func (d *DataDir) Save() error {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.keeper == nil {
		return errors.New("the data directory is closed")
	}
	commits := d.engine.Commits()
	if commits == d.saved {
		return nil
	}
	var sources []dump.Source
	snapshot, release := d.engine.Pin()
	defer release()
	for coll := range snapshot.All() {
		// A view is saved as itself, and lists itself again when it is loaded.
		if coll.NS.Coll != "system.views" {
			sources = append(sources, source(coll, d.versions[weak.Make(coll)]))
		}
	}
	if err := d.keeper.Save(sources, dump.Mark{}); err != nil {
		d.versions = nil // It may have failed before or after its commit.
		return err
	}
	d.saved, d.versions = commits, versionsIn(snapshot)
	return nil
}

func versionsIn(snapshot *store.Catalog) map[weak.Pointer[store.Collection]]bool {
	versions := map[weak.Pointer[store.Collection]]bool{}
	for coll := range snapshot.All() {
		versions[weak.Make(coll)] = true
	}
	return versions
}

// Close gives the directory up, without saving.
func (d *DataDir) Close() error {
	d.engine.OnFsync(nil)
	d.mu.Lock()
	defer d.mu.Unlock()
	keeper := d.keeper
	if d.keeper = nil; keeper == nil {
		return nil
	}
	return keeper.Close()
}

func source(coll *store.Collection, unchanged bool) dump.Source {
	c := dump.Collection{DB: coll.NS.DB, Name: coll.NS.Coll, Type: dump.View, Options: coll.Options}
	if !coll.IsView() {
		c.Type, c.UUID = dump.Ordinary, coll.UUID[:]
	}
	for _, index := range coll.Indexes() {
		c.Indexes = append(c.Indexes, index.Spec)
	}
	return dump.Source{Collection: c, Unchanged: unchanged, Documents: func(yield func(bsonx.Doc) bool) {
		for _, doc := range coll.Documents() {
			if !yield(doc) {
				return
			}
		}
	}}
}
