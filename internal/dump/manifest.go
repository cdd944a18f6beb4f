package dump

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"path/filepath"
	"slices"
	"sync"

	"github.com/mongosleuth/mongosleuth/internal/dump/journal"
	"github.com/mongosleuth/mongosleuth/internal/mongo"
)

const (
	manifestName    = "mongosleuth.json"
	manifestVersion = 1
	lockName        = "mongosleuth.lock"
	// MemberFolder begins the name of a member's directory within that of a replica set. Its number ends it.
	MemberFolder = "member-"
	// LostAndFound is the folder that an empty file system has.
	LostAndFound = "lost+found"
	// scratchName is the folder of unfinished work. mongorestore takes every
	// folder for a database, so it has the name of the one that is never
	// dumped, and its files lie a level deeper than mongorestore looks.
	scratchName = "local"
	stagingName = scratchName + "/next"
)

// Mark is the moment of a save.
type Mark struct {
	// Journal is the number of the first segment that is later than the save.
	Journal  int               `json:"journal,omitempty"`
	Sessions []journal.Session `json:"sessions,omitempty"`
	// At is [Dump.At].
	At mongo.OpTime `json:"at,omitzero"`
}

// manifest lists the files of a save. A .bson file has no count or checksum of
// its own, so without this one cut between two documents would pass for whole.
type manifest struct {
	Version int               `json:"version"`
	Files   map[string]digest `json:"files"`
	Mark
	// mu guards Files while a save is written.
	mu sync.Mutex
}

func (m *manifest) list(name string, sum digest) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.Files[name] = sum
}

// readManifest returns the manifest in dir, or nil if there is none.
func readManifest(from fs.FS, dir string) (*manifest, error) {
	path := filepath.Join(dir, manifestName)
	text, err := fs.ReadFile(from, path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	m := new(manifest)
	if err == nil {
		err = m.parse(text)
	}
	return m, inFile(path, err)
}

func (m *manifest) parse(text []byte) error {
	if err := json.Unmarshal(text, m); err != nil {
		return fmt.Errorf("the list of saved files is damaged: %w", err)
	}
	if m.Version != manifestVersion {
		return fmt.Errorf("it is of version %d, and this release reads version %d", m.Version, manifestVersion)
	}
	for name := range m.Files {
		if _, suffix := splitName(name); suffix == "" || !filepath.IsLocal(name) {
			return fmt.Errorf("%q is not a file of the dump", name)
		}
	}
	return nil
}

// listSaved lists a directory that a [Keeper] saved, and returns no manifest for any
// other. It sees a committed save even if that was not yet moved into place.
func listSaved(from fs.FS, dir string) (listing, *manifest, error) {
	placed, err := readManifest(from, dir)
	if placed == nil || err != nil {
		return nil, nil, err
	}
	staging := filepath.Join(dir, stagingName)
	staged, err := readManifest(from, staging)
	if err != nil {
		return nil, nil, err
	}
	latest := cmp.Or(staged, placed)
	files := listing{}
	for name, want := range latest.Files {
		f := file{from: from, path: filepath.Join(dir, name), want: &want}
		if path := filepath.Join(staging, name); staged != nil && exists(from, path) {
			f.path = path
		}
		files[name] = f
	}
	present, err := list(from, dir)
	if err != nil {
		return nil, nil, err
	}
	for _, name := range slices.Sorted(maps.Keys(present)) {
		if _, old := placed.Files[name]; !old && files[name].path == "" {
			return nil, nil, inFile(present[name].path, fmt.Errorf("the file is not part of the save that %s lists", manifestName))
		}
	}
	return files, latest, nil
}

func exists(from fs.FS, path string) bool {
	_, err := fs.Stat(from, path)
	return err == nil
}
