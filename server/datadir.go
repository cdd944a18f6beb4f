package server

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"

	"golang.org/x/sync/errgroup"

	"github.com/mongosleuth/mongosleuth/internal/dump"
	"github.com/mongosleuth/mongosleuth/server/internal/command"
)

// ErrForeignDirectory is the refusal to save into a directory that may be someone's backup.
var ErrForeignDirectory = dump.ErrForeign

// DataDir is a directory in which a [Server] keeps its data. Of several members, each has a folder of its own there.
type DataDir struct {
	// Notes say, in sentences, what a crash had left unfinished.
	Notes []string

	server *Server
	paths  []string

	mu sync.Mutex
	// members has nil for one that is down.
	members []*memberDir
}

// OpenDataDir takes charge of a directory, creating it if need be, and loads
// what it holds. It refuses a directory that holds anything else, one that another
// server has open, and a damaged one. From then on the fsync command saves too.
func (s *Server) OpenDataDir(ctx context.Context, dir string) (*DataDir, error) {
	members := s.set.Members()
	paths, err := memberPaths(dir, len(members))
	if err != nil {
		return nil, err
	}
	d := &DataDir{server: s, paths: paths, members: make([]*memberDir, len(members))}
	if len(members) == 1 {
		d.Notes, err = d.open(ctx, members[0], members[0].Commits() > 0)
	} else {
		err = d.openSet(ctx)
	}
	if err != nil {
		return nil, errors.Join(err, d.Close())
	}
	s.data.Store(d)
	return d, nil
}

// memberPaths returns the directory of each member. It refuses a directory that a set of another size has left.
func memberPaths(dir string, members int) ([]string, error) {
	entries, _ := os.ReadDir(dir) // If it cannot be read, keeping it fails.
	size, other := 0, ""
	for _, entry := range entries {
		number, isMember := strings.CutPrefix(entry.Name(), dump.MemberFolder)
		if n, err := strconv.Atoi(number); isMember && err == nil && entry.IsDir() {
			size = max(size, n+1)
		} else if entry.Name() != dump.LostAndFound {
			other = entry.Name()
		}
	}
	switch {
	case dump.IsKept(dir) && members > 1:
		return nil, fmt.Errorf("%s holds the data of a single member: for a set, move all of it into its folder %s0", dir, dump.MemberFolder)
	case !dump.IsKept(dir) && size > members:
		return nil, fmt.Errorf("%s holds the data of %d members: start as many, since any of them may have the latest writes", dir, size)
	case members == 1:
		return []string{dir}, nil
	case other != "":
		return nil, fmt.Errorf("%s: %w: it holds %s", dir, ErrForeignDirectory, other)
	}
	paths := make([]string, members)
	for i := range paths {
		paths[i] = filepath.Join(dir, dump.MemberFolder+strconv.Itoa(i))
	}
	return paths, nil
}

// open loads a member from its directory. unsaved says that it has other data too.
func (d *DataDir) open(ctx context.Context, member *command.Engine, unsaved bool) (notes []string, err error) {
	path := d.paths[member.Index()]
	keeper, err := dump.Keep(path)
	if err != nil {
		return nil, err
	}
	dir := &memberDir{engine: member, path: path, keeper: keeper, journal: keeper.Journal}
	if unsaved {
		dir.journal.Suspend(errUnsaved)
	}
	if notes, err = dir.load(ctx); err != nil {
		return nil, errors.Join(err, dir.Close())
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	d.members[member.Index()] = dir
	return notes, nil
}

// openSet starts each member from its own directory, and elects the one that had come furthest.
func (d *DataDir) openSet(ctx context.Context) error {
	set := d.server.set
	members := set.Members()
	if set.Leader().Commits() > 0 {
		return errors.New("a replica set must open its data directory before it is given data")
	}
	set.Kill(members...)
	var group errgroup.Group
	notes := make([][]string, len(members))
	for i, member := range members {
		member.Unload()
		group.Go(func() (err error) {
			notes[i], err = d.open(ctx, member, false)
			return err
		})
	}
	if err := group.Wait(); err != nil {
		return err
	}
	d.Notes = slices.Concat(notes...)
	first := slices.MaxFunc(members, func(a, b *command.Engine) int { return a.Recorded().Compare(b.Recorded()) })
	for _, member := range members {
		if member.Recorded().Term != 0 || !holdsData(member) {
			continue
		}
		if member != first && (first.Recorded().Term != 0 || holdsData(first)) {
			return fmt.Errorf("%s has been written to outside the set, which would undo that: remove it, or keep it and remove the other members' folders",
				d.paths[member.Index()])
		}
		first = member
	}
	set.Open(first)
	return nil
}

func holdsData(member *command.Engine) bool { return member.Snapshot().Bytes() > 0 }

// Path is the directory of the primary, which can be read as a dump.
func (d *DataDir) Path() string { return d.paths[d.server.engine().Index()] }

// each calls do for the members that are up, all at once.
func (d *DataDir) each(do func(*memberDir) error) error {
	d.mu.Lock()
	defer d.mu.Unlock()
	var group errgroup.Group
	for _, member := range d.members {
		if member != nil {
			group.Go(func() error { return do(member) })
		}
	}
	return group.Wait()
}

// Fill is [Server.LoadDump] and a save. Whatever goes wrong, the directory gets all
// of the dump or none. After an error it must be closed without a save.
func (d *DataDir) Fill(ctx context.Context, from *dump.Dump) (notes []string, err error) {
	_ = d.each(func(member *memberDir) error {
		member.journal.Suspend(errUnsaved)
		return nil
	})
	if notes, err = d.server.LoadDump(ctx, from); err != nil {
		return nil, err
	}
	return notes, d.Save()
}

// Save writes the collections that have changed, as they are at one moment, and removes the
// journal up to then. Clients go on meanwhile. After a failure or a crash, nothing is lost.
func (d *DataDir) Save() error { return d.each((*memberDir).Save) }

// Close gives the directory up, without saving. The journal stays.
func (d *DataDir) Close() error {
	d.server.data.CompareAndSwap(d, nil)
	return d.each((*memberDir).Close)
}

// abandon leaves the directory of a member that has been killed as it is.
func (d *DataDir) abandon(member *command.Engine) error {
	d.mu.Lock()
	defer d.mu.Unlock()
	dir := d.members[member.Index()]
	if d.members[member.Index()] = nil; dir == nil {
		return nil
	}
	return dir.Close()
}

// reload has a member that is down forget its data, and read them from its directory.
func (d *DataDir) reload(member *command.Engine) error {
	member.Unload()
	_, err := d.open(context.Background(), member, false)
	return err
}
