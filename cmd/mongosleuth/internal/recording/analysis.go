package recording

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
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

// liveTraffic is what a report calls an input that was not saved.
const liveTraffic = "live traffic"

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

// recordAndAnalyze records with a watch on the traffic, and writes the last report once the capture is closed.
func (j *Job) recordAndAnalyze(ctx context.Context) (err error) {
	options := *j.Watch
	options.Names, options.Drops = []string{cmp.Or(j.Capture.Path, liveTraffic)}, j.drops
	// Only in a single file are frames and connections numbered as in the analysis.
	if j.Capture.Path != "" && !j.Capture.Rotation.On() {
		options.Files = options.Names
	}
	var watcher *watch.Watcher
	var keeper *watch.Keeper
	if j.Keep.Severity != "" {
		keeper, err = watch.NewKeeper(j.Keep)
		if err != nil {
			return err
		}
		options.Analysis.OnChange = func(change analyze.Change) { keeper.Notice(change.Finding) }
		j.Capture.Rotation.Finished = func(file capture.WrittenFile) { keeper.Rotated(file, watcher) }
	}
	watcher, err = watch.Start(options)
	if err != nil {
		return err
	}
	defer watcher.Close()
	tap, drain, err := watcher.Tap(j.Ports)
	if err != nil {
		return err
	}
	w := capture.NewWriter(io.Discard)
	if j.Capture.Path == "" {
		j.outputError = watcher.PrintError
	} else {
		w, err = j.Capture.Create(j.Console)
	}
	if err != nil {
		return cmp.Or(err, drain())
	}
	w.Tee(tap)
	j.Inform(j.source.greeting())
	unrecorded := j.record(ctx, w)
	if err := drain(); err != nil {
		return cmp.Or(unrecorded, fmt.Errorf("the analysis stopped early: %w", err))
	}
	report, err := watcher.Finish()
	if keeper != nil {
		keeper.Review(report.Findings)
	}
	return cmp.Or(unrecorded, err, pipe.UnlessClosed(watcher.PrintError()))
}
