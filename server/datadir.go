package server

import (
	"context"
	"errors"
	"sync"
	"weak"

	"github.com/mongosleuth/mongosleuth/internal/bsonx"
	"github.com/mongosleuth/mongosleuth/internal/dump"
	"github.com/mongosleuth/mongosleuth/internal/dump/journal"
	"github.com/mongosleuth/mongosleuth/internal/packed"
	"github.com/mongosleuth/mongosleuth/server/internal/store"
)

// ErrForeignDirectory is the refusal to save into a directory that may be someone's backup.
var ErrForeignDirectory = dump.ErrForeign

// DataDir is a directory in which a [Server] keeps its data: a save in mongodump's
// format, and a journal that has each later commit before its client hears of it.
type DataDir struct {
	// Notes say, in sentences, what a crash had left unfinished.
	Notes []string

	server  *Server
	journal *journal.Writer

	mu     sync.Mutex
	keeper *dump.Keeper
	// saved is the engine's count of commits at the last save.
	saved uint64
	// versions are the collections as the directory has them. A write after a
	// snapshot makes a new version, so one that is still current is unchanged.
	versions map[weak.Pointer[store.Collection]]bool
}

// errUnsaved suspends a journal that lacks some of the server's data.
var errUnsaved = errors.New("the data directory is being filled")

// OpenDataDir takes charge of a directory, creating it if need be, and loads
// what it holds. It refuses a directory that holds anything else, one that another
// server has open, and a damaged one. From then on the fsync command saves too.
func (s *Server) OpenDataDir(ctx context.Context, dir string) (*DataDir, error) {
	keeper, err := dump.Keep(dir)
	if err != nil {
		return nil, err
	}
	d := &DataDir{server: s, keeper: keeper, journal: keeper.Journal}
	if err := d.open(ctx, dir); err != nil {
		return nil, errors.Join(err, d.Close())
	}
	return d, nil
}

func (d *DataDir) open(ctx context.Context, dir string) error {
	kept, err := dump.OpenIn(ctx, packed.Disk{}, dir)
	if err != nil {
		return err
	}
	engine := d.server.engine
	if engine.Commits() > 0 {
		d.journal.Suspend(errUnsaved)
	}
	// This lasts until the journal is attached, which would otherwise lack the documents that expire.
	engine.SetRestoring(true)
	defer engine.SetRestoring(false)
	notes, err := d.server.load(ctx, kept, func(*dump.Collection) bool { return false })
	if err != nil {
		return err
	}
	if len(notes) > 0 {
		// The next save would make the loss permanent.
		return errors.New(dir + ": " + notes[0])
	}
	d.Notes = kept.Notes
	engine.Resume(kept.Sessions)
	if d.journal.Err() == nil {
		d.saved, d.versions = engine.Commits(), versionsIn(engine.Snapshot())
	}
	engine.SetDisk(disk{d})
	return d.Save()
}

// Fill is [Server.LoadDump] and a save. Whatever goes wrong, the directory gets all
// of the dump or none. After an error it must be closed without a save.
func (d *DataDir) Fill(ctx context.Context, from *dump.Dump) (notes []string, err error) {
	d.journal.Suspend(errUnsaved)
	if notes, err = d.server.LoadDump(ctx, from); err != nil {
		return nil, err
	}
	return notes, d.Save()
}

// Save writes the collections that have changed, as they are at one moment, and removes the
// journal up to then. Clients go on meanwhile. After a failure or a crash, nothing is lost.
func (d *DataDir) Save() error {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.keeper == nil {
		return errors.New("the data directory is closed")
	}
	engine := d.server.engine
	// Synced now, the journal leaves little to wait for while commands are held up.
	if d.journal.Sync() == nil && engine.Commits() == d.saved {
		return nil
	}
	var save func() error
	release := engine.Checkpoint(func(snapshot *store.Catalog, sessions []journal.Session) {
		commits, mark := engine.Commits(), dump.Mark{Journal: d.journal.Cut(), Sessions: sessions}
		save = sync.OnceValue(func() error { return d.write(snapshot, commits, mark) })
		// A journal that lacks a commit can only go on from a save, so clients wait for this one.
		if d.journal.Err() != nil && save() == nil {
			d.journal.Resume()
		}
	})
	defer release()
	return save()
}

func (d *DataDir) write(snapshot *store.Catalog, commits uint64, mark dump.Mark) error {
	var sources []dump.Source
	for coll := range snapshot.All() {
		sources = append(sources, source(coll, d.versions[weak.Make(coll)]))
	}
	if err := d.keeper.Save(sources, mark); err != nil {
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

// Close gives the directory up, without saving. The journal stays.
func (d *DataDir) Close() error {
	d.server.engine.SetDisk(nil)
	d.mu.Lock()
	defer d.mu.Unlock()
	keeper := d.keeper
	if d.keeper = nil; keeper == nil {
		return nil
	}
	return keeper.Close()
}

func source(coll *store.Collection, unchanged bool) dump.Source {
	c := dump.Collection{DB: coll.NS.DB, Name: coll.NS.Collection, Type: dump.View, Options: coll.Options}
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
