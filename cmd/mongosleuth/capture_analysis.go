package main

import (
	"cmp"
	"errors"
	"fmt"
	"path/filepath"
	"strings"

	"github.com/spf13/cobra"

	"github.com/mongosleuth/mongosleuth"
	"github.com/mongosleuth/mongosleuth/analyze"
	"github.com/mongosleuth/mongosleuth/analyze/finding"
	"github.com/mongosleuth/mongosleuth/capture"
	"github.com/mongosleuth/mongosleuth/cmd/mongosleuth/internal/watch"
	"github.com/mongosleuth/mongosleuth/decode"
	"github.com/mongosleuth/mongosleuth/render"
)

// The flight recorder's bounds, unless flags give others.
const (
	defaultRingFileSize = 100_000_000
	defaultRingFiles    = 10
	defaultKeepSize     = 5_000_000_000
)

// liveAnalysisFlags make capture judge its own traffic.
type liveAnalysisFlags struct {
	on bool
	watchFlags
	rules  ruleFlags
	output outputFlags
	keyLog string
	keep   watch.KeeperOptions
}

func (f *liveAnalysisFlags) register(cmd *cobra.Command) {
	flags := cmd.Flags()
	flags.BoolVar(&f.on, "analyze", false, "print findings as they arise, and a report at the end")
	flags.StringVar((*string)(&f.keep.Severity), "keep-on", "", "write a ring of files, and keep those around a finding of this `SEVERITY` or worse")
	flags.StringVar(&f.keep.Dir, "keep-dir", "", "`DIRECTORY` for kept files (default: NAME-kept beside -w NAME.pcapng)")
	f.keep.MaxBytes = defaultKeepSize
	flags.Var((*byteSize)(&f.keep.MaxBytes), "keep-size", "delete the oldest kept files past this total")
	f.watchFlags.register(cmd)
	f.rules.register(cmd)
	flags.StringVar(&f.keyLog, "keylog", "", "let the analysis decrypt TLS with the secrets in `FILE`")
	declare(cmd, reads, "keylog")
	declare(cmd, keepsDirectory, "keep-dir")
	f.output.register(cmd, render.Table, render.JSON, render.HTML, render.Markdown)
}

// check settles whether to analyze, and completes the rotation that a flight recorder needs.
func (f *liveAnalysisFlags) check(cmd *cobra.Command, path string, rotation *capture.Rotation) error {
	keeps := f.keep.Severity != ""
	f.on = f.on || keeps || f.metrics != ""
	err := cmp.Or(
		needs(cmd, f.on, "--analyze", "interval", "changes", "keylog", "format", "output", "redact", "show-values"),
		needs(cmd, f.on, "--analyze", "config", "rules", "disable", "threshold"),
		needs(cmd, keeps, "--keep-on", "keep-dir", "keep-size"),
		needs(cmd, path != "" && path != "-", "-w FILE", "keep-on"),
	)
	if err != nil && path == "" && cmd.Flags().Changed("output") && !f.on {
		return errors.New("-o names the report of --analyze: name the capture with -w")
	}
	if err != nil || !f.on {
		return err
	}
	if path == "-" {
		return errors.New("-w - takes standard output, where findings go: pipe it into mongosleuth analyze --follow - instead")
	}
	if keeps {
		err = f.checkRing(path, rotation)
	}
	return cmp.Or(err, f.output.check())
}

func (f *liveAnalysisFlags) checkRing(path string, rotation *capture.Rotation) error {
	if _, err := finding.ParseSeverity(string(f.keep.Severity)); err != nil {
		return fmt.Errorf("--keep-on: %w", err)
	}
	rotation.Size = cmp.Or(rotation.Size, min(defaultRingFileSize, f.keep.MaxBytes/(2*defaultRingFiles)))
	rotation.Files = cmp.Or(rotation.Files, defaultRingFiles)
	if rotation.Files < 2 {
		return errors.New("--keep-on needs a ring of at least two files")
	}
	if ring := byteSize(rotation.Size * int64(rotation.Files+1)); ring <= 0 || f.keep.MaxBytes < int64(ring) {
		return fmt.Errorf("--keep-size must hold the ring and one more file, %s: raise it, or lower --rotate-size or --max-files", &ring)
	}
	f.keep.Ring, f.keep.RingFiles = path, rotation.Files
	f.keep.Dir = cmp.Or(f.keep.Dir, strings.TrimSuffix(path, filepath.Ext(path))+"-kept")
	return nil
}

// liveAnalysis is the analysis of a capture in progress.
type liveAnalysis struct {
	*watching
	// tap takes the packets, and drain waits until they have been analyzed.
	tap   *capture.Writer
	drain func() error
	// keeper is nil without --keep-on.
	keeper *watch.Keeper
}

// begin starts the watch, and hooks the flight recorder into rotation.
func (f *liveAnalysisFlags) begin(
	cmd *cobra.Command, path string, ports []uint16, rotation *capture.Rotation, drops func() watch.Drops,
) (*liveAnalysis, error) {
	live := &liveAnalysis{}
	config, err := f.rules.config()
	if err != nil {
		return nil, err
	}
	options := mongosleuth.AnalysisOptions{Config: config}
	// Only in a single file are frames and connections numbered as in the analysis.
	if path != "" && rotation.Size == 0 && rotation.Interval == 0 {
		options.DecodeArgs = decodeArgs([]string{path}, f.keyLog)
	}
	if f.keep.Severity != "" {
		f.keep.Log = func(message string) { inform(cmd, message) }
		if live.keeper, err = watch.NewKeeper(f.keep); err != nil {
			return nil, err
		}
		options.OnChange = func(change analyze.Change) { live.keeper.Notice(change.Finding) }
		rotation.Finished = func(file capture.WrittenFile) { live.keeper.Rotated(file, live.Watcher) }
	}
	if live.watching, err = f.start(cmd, []string{cmp.Or(path, "live traffic")}, options, &f.output, drops); err != nil {
		return nil, err
	}
	if live.tap, live.drain, err = live.Tap(decode.Options{KeyLog: f.keyLog, Ports: ports}); err != nil {
		live.watching.close()
		return nil, err
	}
	return live, nil
}

// close ends the background work. It may follow finish.
func (a *liveAnalysis) close() {
	_ = a.drain()
	a.watching.close()
}

// finish writes the last report, once the capture is closed.
func (a *liveAnalysis) finish() error {
	if err := a.drain(); err != nil {
		return fmt.Errorf("the analysis stopped early: %w", err)
	}
	if a.keeper != nil {
		a.keeper.Review(a.Report().Findings)
	}
	_, err := a.watching.finish()
	return err
}
