package main

import (
	"cmp"
	"errors"
	"fmt"
	"net/netip"
	"os"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"github.com/mongosleuth/mongosleuth"
	"github.com/mongosleuth/mongosleuth/analyze"
	"github.com/mongosleuth/mongosleuth/capture"
	"github.com/mongosleuth/mongosleuth/capture/record"
	"github.com/mongosleuth/mongosleuth/decode"
	"github.com/mongosleuth/mongosleuth/decode/wire"
	"github.com/mongosleuth/mongosleuth/internal/deployment"
	"github.com/mongosleuth/mongosleuth/render"
	"github.com/mongosleuth/mongosleuth/replay"
)

type replayCommand struct {
	replayFlags
	reporter analyze.ReplayReporter
	// read describes the input, as the first pass saw it.
	read     decode.Summary
	warnings []wire.Warning
	// passes counts those that have begun.
	passes int
}

func newReplayCommand() *cobra.Command {
	var c replayCommand
	cmd := &cobra.Command{
		Use:   "replay FILE...",
		Short: "Send a capture's requests again, and compare the replies",
		Long: `Replay captures on the bundled server, or with --target on a standalone server, a
replica set or mongos (4.4 or later), and compare each reply with the recorded one.

A target is sent only reads unless you allow more. Its credentials can come from
$` + deployment.UserVariable + ` and $` + deployment.PasswordVariable + `. The bundled server runs on the
capture's clock and holds nothing of value, so the flags for pace and safety do
not apply to it.`,
		Example: `  mongosleuth replay shop.pcap --dump backup/
  mongosleuth replay shop.pcap --target mongodb://staging --dry-run
  mongosleuth replay shop.pcap --target env:STAGING_URI --dump backup/ --map-db shop=trial \
      --allow-writes --speed max --ignore updatedAt --fail-on-diff -o after.json
  mongosleuth replay shop.pcap --target mongodb://staging --speed 10 --order connection \
      --shard 2/4 --start-at 2026-08-14T09:00:00Z`,
		Args: needsFiles,
		RunE: c.run,
	}
	c.register(cmd)
	return cmd
}

func (c *replayCommand) run(cmd *cobra.Command, files []string) error {
	if cmd.Flags().Changed("target") && c.target == "" {
		// An unset shell variable must not pass a gate on the bundled server.
		return errors.New("--target is empty: give a URI, or leave the flag out to use the bundled server")
	}
	if err := c.check(files); err != nil {
		return err
	}
	run := analyze.ReplayRun{
		Target: "bundled server", DryRun: c.options.DryRun, Shard: c.options.Selection.Shard, Shards: c.options.Selection.Shards,
	}
	var err error
	if c.target == "" {
		err = c.onBundled(cmd, files)
	} else {
		err = c.onDeployment(cmd, files, &run)
	}
	// A replay that broke off still has outcomes to show.
	if err != nil && c.reporter.Empty() {
		return err
	}
	run.Passes, run.Unfinished = c.passes, err != nil || cmd.Context().Err() != nil
	report := c.report(cmd, files, run)
	if err := cmp.Or(writeResult(cmd, &c.output, report, render.Replay), err); err != nil {
		return err
	}
	return cmp.Or(c.gate(cmd, &report.Replay), report.Replay.Stopped())
}

func (c *replayCommand) onBundled(cmd *cobra.Command, files []string) error {
	var err error
	if c.options.Selection.Shards > 1 {
		if c.options.Selection.Survey, err = c.survey(cmd, files, nil); err != nil {
			return err
		}
	}
	return c.taped(cmd, func() error {
		for c.passes < c.repeat && cmd.Context().Err() == nil {
			bundled, err := replay.NewBundled(replay.BundledOptions{Options: c.options.Options, MaxMemory: c.memory.apply(cmd)})
			if err != nil {
				return err
			}
			err = c.pass(cmd, files, func(events []wire.Event) ([]replay.Outcome, error) { return bundled.Feed(events), nil })
			c.reporter.Feed(bundled.Flush())
			if err != nil {
				return err
			}
			if c.passes == 1 {
				c.warnings = bundled.Warnings()
			}
		}
		return nil
	})
}

func (c *replayCommand) onDeployment(cmd *cobra.Command, files []string, run *analyze.ReplayRun) error {
	return c.taped(cmd, func() error {
		remote, err := replay.NewRemote(c.target, c.options)
		if err != nil {
			return err
		}
		defer remote.Close()
		survey, err := c.survey(cmd, files, remote)
		if err != nil {
			return err
		}
		if err := remote.Start(cmd.Context(), survey); err != nil {
			return err
		}
		began := time.Now()
		for err == nil && c.passes < c.repeat && cmd.Context().Err() == nil {
			err = c.pass(cmd, files, func(events []wire.Event) ([]replay.Outcome, error) { return remote.Feed(cmd.Context(), events) })
			last, flushErr := remote.Flush()
			c.reporter.Feed(last)
			err = cmp.Or(err, flushErr)
		}
		target := remote.Target()
		run.Target, run.Version, run.Topology = target.URI, target.Version, target.Topology
		run.Speed, run.Order, run.MapDB = c.options.Speed, c.order, c.options.MapDB
		if !run.DryRun {
			run.Seconds = time.Since(began).Seconds()
		}
		c.warnings = remote.Warnings()
		return err
	})
}

// earlyEvents is how far a survey reads before the target is tried.
const earlyEvents = 100_000

// survey reads the files once before anything is sent, and on the way connects
// to remote, if that is set. It returns nil for an input that cannot be read twice.
func (c *replayCommand) survey(cmd *cobra.Command, files []string, remote *replay.Remote) (*replay.Survey, error) {
	needed := c.options.Selection.Shards > 1 || !c.options.AllowRecordedTarget || c.options.Dump != "" || len(c.options.MapDB) > 0
	if !needed || !rereadable(files) {
		return nil, nil
	}
	var survey replay.Survey
	seen := 0
	_, err := c.input.scan(cmd, files, decode.Options{}, func(events []wire.Event, _ func() decode.Summary) error {
		survey.Feed(events)
		if seen += len(events); remote != nil && seen >= earlyEvents && !c.options.DryRun {
			return remote.Connect(cmd.Context(), &survey)
		}
		return nil
	})
	return &survey, cmp.Or(err, cmd.Context().Err())
}

// pass feeds the input to a replayer once.
func (c *replayCommand) pass(cmd *cobra.Command, files []string, feed func([]wire.Event) ([]replay.Outcome, error)) error {
	c.passes++
	read, err := c.input.scan(cmd, files, decode.Options{}, func(events []wire.Event, _ func() decode.Summary) error {
		outcomes, err := feed(events)
		c.reporter.Feed(outcomes)
		return err
	})
	if c.passes == 1 {
		c.read = read
	}
	return err
}

// taped runs a replay, and saves its traffic if -w asks for that.
func (c *replayCommand) taped(cmd *cobra.Command, run func() error) error {
	if c.write == "" {
		return run()
	}
	w, err := createCapture(cmd, c.write, capture.WriterOptions{Force: c.force})
	if err != nil {
		return err
	}
	recorder := record.Start(w)
	c.options.Tap = func(client, server netip.AddrPort) replay.Tape { return recorder.Open(client, server) }
	err = run()
	stats, closeErr := recorder.Close()
	if info, statErr := os.Stat(c.write); err != nil && stats.Messages == 0 && statErr == nil && info.Mode().IsRegular() && c.write != "-" {
		// An empty file would only be in the way of the next try.
		_ = os.Remove(c.write)
	}
	if stats.Dropped > 0 {
		c.warnings = append(c.warnings, wire.Warning{Code: "replay-capture-incomplete", Message: fmt.Sprintf(
			"%d messages are missing from %s, which could not be written fast enough", stats.Dropped, c.write)})
	}
	if closeErr = unlessClosedPipe(closeErr); closeErr != nil {
		closeErr = fmt.Errorf("cannot write the capture: %w", closeErr)
	}
	return cmp.Or(err, closeErr)
}

func (c *replayCommand) report(cmd *cobra.Command, files []string, run analyze.ReplayRun) *analyze.Report {
	warnings := slices.Concat(c.read.Warnings, c.warnings)
	if cmd.Context().Err() != nil && !slices.ContainsFunc(warnings, func(w wire.Warning) bool { return w.Code == "interrupted" }) {
		warnings = append(warnings, wire.Warning{Code: "interrupted", Message: "the replay was interrupted, so this is a part of it"})
	}
	for _, w := range warnings {
		warn(cmd, w.Message)
	}
	return c.reporter.Report(mongosleuth.CaptureOf(files, c.read), warnings, run)
}

func (c *replayCommand) gate(cmd *cobra.Command, result *analyze.Replay) error {
	switch {
	case !c.failOnDiff:
		return nil
	case result.Differed > 0:
		return tripped(fmt.Sprintf("--fail-on-diff: %d of %d replies differed", result.Differed, result.Differed+result.Matched))
	case cmd.Context().Err() != nil:
		return errors.New("--fail-on-diff: the replay was interrupted")
	}
	return result.Judged()
}
