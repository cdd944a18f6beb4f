package watch

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/mongosleuth/mongosleuth/analyze/finding"
	"github.com/mongosleuth/mongosleuth/capture"
)

// A fault that goes on for days must not push rare ones out of the kept files.
// So only the start of each episode is kept, and a new one needs a pause before it.
const (
	episodeKept  = time.Minute
	episodePause = 10 * time.Minute
)

// catchUpTimeout is how long a rotation waits for the rules to see the files that it is about to lose.
const catchUpTimeout = 2 * time.Second

// keptTimeLayout starts the name of a kept file, so that names sort by age and never repeat.
const keptTimeLayout = "20060102T150405Z"

// KeeperOptions say what a [Keeper] keeps, and where.
type KeeperOptions struct {
	// Severity is the least that is worth keeping.
	Severity finding.Severity
	// Ring is the path from which the ring's files are named, and RingFiles how many there are.
	Ring      string
	RingFiles int
	// Dir must be on the ring's file system: files are kept as hard links, which cost no copying.
	Dir string
	// MaxBytes bounds the kept files, those of earlier runs included. The oldest go first.
	MaxBytes int64
	// Log is told of what is kept, deleted or could not be kept.
	Log func(message string)
}

// Keeper makes a flight recorder of a ring of capture files. On a finding it
// keeps the whole ring and the file after. It is safe for concurrent use.
type Keeper struct {
	options KeeperOptions

	mu sync.Mutex
	// unkept are the ring's complete files that have not been kept, oldest first.
	unkept []capture.WrittenFile
	// owed counts the files to keep as they are completed.
	owed int
	// episodes has the findings that were worth keeping in the latest report, by ID.
	episodes map[string]*episode
	kept     []keptFile
	size     int64
}

type episode struct {
	start, last time.Time
	count       int64
}

type keptFile struct {
	path string
	size int64
}

// NewKeeper creates the directories, and makes sure now that it will be able to keep files.
func NewKeeper(options KeeperOptions) (*Keeper, error) {
	k := &Keeper{options: options, episodes: map[string]*episode{}}
	if err := errors.Join(os.MkdirAll(filepath.Dir(options.Ring), 0o700), os.MkdirAll(options.Dir, 0o700)); err != nil {
		return nil, err
	}
	if err := k.tryLink(); err != nil {
		return nil, fmt.Errorf("cannot keep files in %s, which must be on the file system of the capture: %w", options.Dir, err)
	}
	entries, err := os.ReadDir(options.Dir)
	if err != nil {
		return nil, err
	}
	stem := strings.TrimSuffix(filepath.Base(options.Ring), filepath.Ext(options.Ring))
	for _, entry := range entries {
		stamp, name, _ := strings.Cut(entry.Name(), "-")
		_, timeErr := time.Parse(keptTimeLayout, stamp)
		if info, err := entry.Info(); err == nil && timeErr == nil && strings.HasPrefix(name, stem+"-") {
			k.kept, k.size = append(k.kept, keptFile{filepath.Join(options.Dir, entry.Name()), info.Size()}), k.size+info.Size()
		}
	}
	return k, nil
}

func (k *Keeper) tryLink() error {
	probe, err := os.CreateTemp(filepath.Dir(k.options.Ring), ".mongosleuth-*")
	if err != nil {
		return err
	}
	defer os.Remove(probe.Name())
	link := filepath.Join(k.options.Dir, filepath.Base(probe.Name())+".link")
	defer os.Remove(link)
	return errors.Join(probe.Close(), os.Link(probe.Name(), link))
}

// Notice takes a finding as it arises.
func (k *Keeper) Notice(f finding.Finding) {
	k.mu.Lock()
	defer k.mu.Unlock()
	k.notice(f)
}

// Rotated takes a file of the ring that is complete. The oldest is deleted next,
// so it first lets w catch up and looks at the findings, announced or not.
func (k *Keeper) Rotated(file capture.WrittenFile, w *Watcher) {
	w.await(file.First, catchUpTimeout)
	k.add(file)
	k.Review(w.report().Findings)
}

func (k *Keeper) add(file capture.WrittenFile) {
	k.mu.Lock()
	defer k.mu.Unlock()
	if k.owed > 0 {
		k.owed--
		k.keep(file)
		return
	}
	k.unkept = append(k.unkept, file)
	k.unkept = k.unkept[max(0, len(k.unkept)-k.options.RingFiles):]
}

// Review takes all the findings so far.
func (k *Keeper) Review(findings []finding.Finding) {
	k.mu.Lock()
	defer k.mu.Unlock()
	current := map[string]*episode{}
	for _, f := range findings {
		k.notice(f)
		if k.episodes[f.ID] != nil {
			current[f.ID] = k.episodes[f.ID]
		}
	}
	k.episodes = current
}

func (k *Keeper) notice(f finding.Finding) {
	if f.Accepted || f.Severity.Rank() < k.options.Severity.Rank() {
		return
	}
	e := k.episodes[f.ID]
	switch {
	case e != nil && f.Count <= e.count:
		return
	case e == nil || f.Last.Sub(e.last) >= episodePause:
		e = &episode{start: f.Last}
		k.episodes[f.ID] = e
		k.options.Log(fmt.Sprintf("keeping the files around %s (%s) in %s", f.Rule, f.Subject, k.options.Dir))
	}
	e.count, e.last = f.Count, f.Last
	if f.Last.Sub(e.start) > episodeKept {
		return
	}
	for _, file := range k.unkept {
		k.keep(file)
	}
	// The file being written, and the one after it.
	k.unkept, k.owed = nil, 2
}

func (k *Keeper) keep(file capture.WrittenFile) {
	path := filepath.Join(k.options.Dir, file.First.UTC().Format(keptTimeLayout)+"-"+filepath.Base(file.Path))
	switch err := os.Link(file.Path, path); {
	case errors.Is(err, fs.ErrNotExist) && !exists(file.Path):
		return // the ring has moved past it
	case err != nil:
		k.options.Log("cannot keep a file: " + err.Error())
		return
	}
	k.kept, k.size = append(k.kept, keptFile{path, file.Size}), k.size+file.Size
	for k.size > k.options.MaxBytes && len(k.kept) > 1 {
		oldest := k.kept[0]
		k.kept, k.size = slices.Delete(k.kept, 0, 1), k.size-oldest.size
		if err := os.Remove(oldest.path); err == nil {
			k.options.Log("the kept files are at their limit: deleted " + oldest.path)
		} else if !errors.Is(err, fs.ErrNotExist) {
			k.options.Log("the kept files are over their limit: " + err.Error())
		}
	}
}

func exists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}
