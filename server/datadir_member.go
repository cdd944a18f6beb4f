package server

import (
	"context"
	"errors"
	"sync"
	"weak"

	"github.com/mongosleuth/mongosleuth/internal/bsonx"
	"github.com/mongosleuth/mongosleuth/internal/dump"
	"github.com/mongosleuth/mongosleuth/internal/dump/journal"
	"github.com/mongosleuth/mongosleuth/internal/mongo"
	"github.com/mongosleuth/mongosleuth/internal/packed"
	"github.com/mongosleuth/mongosleuth/server/internal/command"
	"github.com/mongosleuth/mongosleuth/server/internal/store"
)

// memberDir is the directory of one member: a save in mongodump's format, and a
// journal that has each later commit before its client hears of it.
type memberDir struct {
	engine  *command.Engine
	path    string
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

// load puts what the directory holds into the member. The notes say what a crash had left unfinished.
func (d *memberDir) load(ctx context.Context) ([]string, error) {
	kept, err := dump.OpenIn(ctx, packed.Disk{}, d.path)
	if err != nil {
		return nil, err
	}
	engine := d.engine
	// This lasts until the journal is attached, which would otherwise lack the documents that expire.
	engine.SetRestoring(true)
	defer engine.SetRestoring(false)
	notes, err := load(ctx, &loader{engine: engine, skips: func(*dump.Collection) bool { return false }, own: true}, kept)
	if err != nil {
		return nil, err
	}
	if len(notes) > 0 {
		// The next save would make the loss permanent.
		return nil, errors.New(d.path + ": " + notes[0])
	}
	engine.Resume(kept.Sessions, kept.At)
	if d.journal.Err() == nil {
		d.saved, d.versions = engine.Commits(), versionsIn(engine.Snapshot())
	}
	engine.SetDisk(disk{d})
	return kept.Notes, d.Save()
}

// Save is [DataDir.Save] for one member.
func (d *memberDir) Save() error {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.keeper == nil {
		return errors.New("the data directory is closed")
	}
	engine := d.engine
	// Synced now, the journal leaves little to wait for while commands are held up.
	if d.journal.Sync() == nil && engine.Commits() == d.saved {
		return nil
	}
	var save func() error
	release := engine.Checkpoint(func(snapshot *store.Catalog, sessions []journal.Session, at mongo.OpTime) {
		commits, mark := engine.Commits(), dump.Mark{Journal: d.journal.Cut(), Sessions: sessions, At: at}
		save = sync.OnceValue(func() error { return d.write(snapshot, commits, mark) })
		// A journal that lacks a commit can only go on from a save, so clients wait for this one.
		if d.journal.Err() != nil && save() == nil {
			d.journal.Resume()
		}
	})
	defer release()
	return save()
}

func (d *memberDir) write(snapshot *store.Catalog, commits uint64, mark dump.Mark) error {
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
func (d *memberDir) Close() error {
	d.engine.SetDisk(nil)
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
