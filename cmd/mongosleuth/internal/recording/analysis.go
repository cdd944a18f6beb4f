package recording

import (
	"cmp"
	"errors"
	"fmt"
	"path/filepath"
	"strings"

	"github.com/dustin/go-humanize"

	"github.com/mongosleuth/mongosleuth/analyze"
	"github.com/mongosleuth/mongosleuth/analyze/finding"
	"github.com/mongosleuth/mongosleuth/capture"
	"github.com/mongosleuth/mongosleuth/cmd/mongosleuth/internal/watch"
	"github.com/mongosleuth/mongosleuth/internal/pipe"
)

// The flight recorder's ring, unless the user gives other bounds.
const (
	defaultRingFileSize = 100_000_000
	defaultRingFiles    = 10
)

// sizeRing completes the rotation that a flight recorder needs.
func (j *Job) sizeRing() error {
	keep, path, rotation := &j.Keep, j.Capture.Path, &j.Capture.Rotation
	if keep.Severity == "" {
		return nil
	}
	if _, err := finding.ParseSeverity(string(keep.Severity)); err != nil {
		return fmt.Errorf("--keep-on: %w", err)
	}
	rotation.Size = cmp.Or(rotation.Size, min(defaultRingFileSize, keep.MaxBytes/(2*defaultRingFiles)))
	rotation.Files = cmp.Or(rotation.Files, defaultRingFiles)
	if rotation.Files < 2 {
		return errors.New("--keep-on needs a ring of at least two files")
	}
	if ring := rotation.Size * int64(rotation.Files+1); ring <= 0 || keep.MaxBytes < ring {
		return fmt.Errorf("--keep-size must hold the ring and one more file, %s: raise it, or lower --rotate-size or --max-files", humanize.Bytes(uint64(ring)))
	}
	keep.Ring, keep.RingFiles, keep.Log = path, rotation.Files, j.Inform
	keep.Dir = cmp.Or(keep.Dir, strings.TrimSuffix(path, filepath.Ext(path))+"-kept")
	return nil
}

// liveAnalysis is the analysis of a capture in progress.
type liveAnalysis struct {
	watcher *watch.Watcher
	// tap takes the packets, and drain waits until they have been analyzed.
	tap   capture.Tap
	drain func() error
	// keeper is nil without a flight recorder.
	keeper *watch.Keeper
}

// analyze starts the watch, and hooks the flight recorder into the rotation.
func (j *Job) analyze() (_ *liveAnalysis, err error) {
	live, options := &liveAnalysis{}, *j.Watch
	options.Names, options.Drops = []string{cmp.Or(j.Capture.Path, "live traffic")}, j.drops
	// Only in a single file are frames and connections numbered as in the analysis.
	if j.Capture.Path != "" && !j.Capture.Rotation.On() {
		options.Files = options.Names
	}
	if j.Keep.Severity != "" {
		live.keeper, err = watch.NewKeeper(j.Keep)
		if err != nil {
			return nil, err
		}
		options.Analysis.OnChange = func(change analyze.Change) { live.keeper.Notice(change.Finding) }
		j.Capture.Rotation.Finished = func(file capture.WrittenFile) { live.keeper.Rotated(file, live.watcher) }
	}
	live.watcher, err = watch.Start(options)
	if err != nil {
		return nil, err
	}
	live.tap, live.drain, err = live.watcher.Tap(j.Ports)
	if err != nil {
		live.watcher.Close()
		return nil, err
	}
	return live, nil
}

// close ends the background work. It may follow finish.
func (a *liveAnalysis) close() {
	_ = a.drain()
	a.watcher.Close()
}

// finish writes the last report, once the capture is closed.
func (a *liveAnalysis) finish() error {
	if err := a.drain(); err != nil {
		return fmt.Errorf("the analysis stopped early: %w", err)
	}
	report, err := a.watcher.Finish()
	if a.keeper != nil {
		a.keeper.Review(report.Findings)
	}
	return cmp.Or(err, pipe.UnlessClosed(a.watcher.PrintError()))
}
