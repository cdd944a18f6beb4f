package dump

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"runtime"
	"slices"

	"github.com/gofrs/flock"

	"github.com/mongosleuth/mongosleuth/internal/dump/journal"
)

// Keeper keeps a directory holding the latest of a series of mongodumps.
//
// A save is written to a staging folder and committed by renaming its manifest
// there. Its files are then renamed into place. Whatever the moment of a crash,
// [Open] finds the earlier save or the later one, and [Keep] finishes the move.
type Keeper struct {
	// Journal takes the changes between saves. If the directory already had a journal,
	// whose end may be torn, it starts suspended until that is saved.
	Journal *journal.Writer

	dir  string
	lock *flock.Flock
	// rename is os.Rename. Each call is a step after which a test may stop.
	rename func(from, to string) error
}

// Keep takes charge of dir, creating it if need be. It refuses one that holds
// anything but a Keeper's saves, and one that another Keeper has.
func Keep(dir string) (*Keeper, error) {
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return nil, inFile(dir, err)
	}
	if err := checkOurs(dir); err != nil {
		return nil, inFile(dir, err)
	}
	k := &Keeper{dir: dir, lock: flock.New(filepath.Join(dir, lockName)), rename: os.Rename}
	locked, err := k.lock.TryLock()
	if err != nil {
		return nil, inFile(dir, err)
	}
	if !locked {
		return nil, inFile(dir, errors.New("another server is using this directory"))
	}
	if err = k.finish(); err == nil && !IsKept(dir) {
		err = k.Save(nil, Mark{})
	}
	if err == nil {
		err = k.openJournal()
	}
	if err != nil {
		return nil, errors.Join(err, k.Close())
	}
	return k, nil
}

func (k *Keeper) openJournal() error {
	m, err := readManifest(disk, k.dir)
	if err != nil {
		return err
	}
	numbers, err := listSegments(disk, k.dir)
	if len(numbers) == 0 {
		k.Journal = journal.NewWriter(m.Journal, k.createSegment)
	} else {
		k.Journal = journal.NewWriter(max(m.Journal, slices.Max(numbers)+1), k.createSegment)
		k.Journal.Suspend(errors.New("the journal of the last run is not yet saved"))
	}
	return err
}

func (k *Keeper) createSegment(number int) (journal.File, error) {
	handle, err := os.OpenFile(filepath.Join(k.dir, journal.FileName(number)), os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return nil, err
	}
	if err := syncFolders(k.dir); err != nil {
		return nil, errors.Join(err, handle.Close(), os.Remove(handle.Name()))
	}
	return handle, nil
}

// IsKept reports whether a Keeper has saved to dir.
func IsKept(dir string) bool { return exists(disk, filepath.Join(dir, manifestName)) }

// checkOurs accepts a directory with a manifest, an empty one, and what a
// crash during the first save leaves.
func checkOurs(dir string) error {
	if IsKept(dir) {
		return nil
	}
	entries, err := os.ReadDir(dir)
	if err != nil {
		return err
	}
	begun := exists(disk, filepath.Join(dir, lockName))
	for _, entry := range entries {
		if name := entry.Name(); name != lockName && name != LostAndFound && (name != scratchName || !begun) {
			return fmt.Errorf("%w: it holds %s and has no %s", ErrForeign, name, manifestName)
		}
	}
	return nil
}

// ErrForeign is the refusal to write in a directory that may be someone's backup.
var ErrForeign = errors.New("the directory is not empty and was not made by this server")

// Close gives the directory up.
func (k *Keeper) Close() error {
	if k.Journal != nil {
		k.Journal.Cut()
		k.Journal.Suspend(os.ErrClosed)
	}
	return k.lock.Close()
}

// Save replaces the directory's dump, and removes the journal up to the mark. If it fails, both stay.
func (k *Keeper) Save(collections []Source, mark Mark) error {
	if err := k.finish(); err != nil {
		return err
	}
	staging := filepath.Join(k.dir, stagingName)
	draft, err := stage(k.dir, collections, mark)
	if err != nil {
		// On a full disk, the space is wanted back.
		return errors.Join(err, os.RemoveAll(filepath.Join(k.dir, scratchName)))
	}
	if err := k.rename(draft, filepath.Join(staging, manifestName)); err != nil {
		return err
	}
	if err := syncFolders(staging, filepath.Dir(staging), k.dir); err != nil {
		return err
	}
	return k.finish()
}

// finish moves a committed save into place and discards an uncommitted one.
// It can be stopped anywhere and run again.
func (k *Keeper) finish() error {
	next, err := readManifest(disk, filepath.Join(k.dir, stagingName))
	if err == nil && next != nil {
		err = k.place(next)
	}
	if err != nil {
		return err
	}
	return os.RemoveAll(filepath.Join(k.dir, scratchName))
}

func (k *Keeper) place(next *manifest) error {
	if err := k.removeDropped(next); err != nil {
		return err
	}
	staging := filepath.Join(k.dir, stagingName)
	for name := range next.Files {
		from, to := filepath.Join(staging, name), filepath.Join(k.dir, name)
		if !exists(disk, from) {
			continue
		}
		if err := os.MkdirAll(filepath.Dir(to), 0o700); err != nil {
			return err
		}
		if err := k.rename(from, to); err != nil {
			return err
		}
	}
	if err := syncFolders(next.folders(k.dir)...); err != nil {
		return err
	}
	if err := k.removeJournal(next.Journal); err != nil {
		return err
	}
	if err := k.rename(filepath.Join(staging, manifestName), filepath.Join(k.dir, manifestName)); err != nil {
		return err
	}
	return syncFolders(k.dir)
}

// removeDropped deletes the files of the earlier save that next does not replace.
func (k *Keeper) removeDropped(next *manifest) error {
	earlier, err := readManifest(disk, k.dir)
	if earlier == nil || err != nil {
		return err
	}
	for name := range earlier.Files {
		if _, kept := next.Files[name]; kept {
			continue
		}
		if err := os.Remove(filepath.Join(k.dir, name)); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
		// This succeeds with the database's last file.
		_ = os.Remove(filepath.Join(k.dir, path.Dir(name)))
	}
	return nil
}

// removeJournal deletes the segments before first.
func (k *Keeper) removeJournal(first int) error {
	numbers, err := listSegments(disk, k.dir)
	for _, number := range numbers {
		if number < first {
			err = errors.Join(err, os.Remove(filepath.Join(k.dir, journal.FileName(number))))
		}
	}
	return err
}

// folders returns root and the folders below it that hold m's files.
func (m *manifest) folders(root string) []string {
	folders, seen := []string{root}, map[string]bool{}
	for name := range m.Files {
		if folder := path.Dir(name); !seen[folder] {
			seen[folder] = true
			folders = append(folders, filepath.Join(root, folder))
		}
	}
	return folders
}

// syncFolders makes the names in the folders outlast a power cut. Windows has no such call.
func syncFolders(folders ...string) error {
	if runtime.GOOS == "windows" {
		return nil
	}
	for _, folder := range folders {
		handle, err := os.Open(folder)
		if err != nil {
			return err
		}
		if err := errors.Join(handle.Sync(), handle.Close()); err != nil {
			return err
		}
	}
	return nil
}
