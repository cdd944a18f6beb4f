package main

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/mongosleuth/mongosleuth"
	"github.com/mongosleuth/mongosleuth/analyze/compare"
	"github.com/mongosleuth/mongosleuth/capture"
	"github.com/mongosleuth/mongosleuth/cmd/mongosleuth/internal/gate"
	"github.com/mongosleuth/mongosleuth/cmd/mongosleuth/internal/guard"
	"github.com/mongosleuth/mongosleuth/cmd/mongosleuth/internal/memory"
	"github.com/mongosleuth/mongosleuth/cmd/mongosleuth/internal/output"
	"github.com/mongosleuth/mongosleuth/internal/deployment"
	"github.com/mongosleuth/mongosleuth/render"
	"github.com/mongosleuth/mongosleuth/replay/settings"
)

type replayCommand struct {
	input      inputFlags
	output     outputFlags
	capture    output.Capture
	memory     memoryFlag
	options    mongosleuth.ReplayOptions
	order      string
	failOnDiff bool
	// criteria say when a shape is slower on the second of two servers.
	criteria compare.Options
}

func newReplayCommand() *cobra.Command {
	c := replayCommand{criteria: compare.Defaults()}
	cmd := &cobra.Command{
		Use:   "replay FILE...",
		Short: "Send a capture's requests again, and compare the replies",
		Long: `Replay captures on the bundled server, or with --target on a standalone server, a
replica set or mongos (4.4 or later), and compare each reply with the recorded one.

Without --dump, the bundled server learns its data from the recorded replies.

With --against, each request goes to both servers and their replies are compared
with each other. The exit status is then 1 on a difference, and 2 for no verdict.

A target is sent only reads unless you allow more. Its credentials can come from
$` + deployment.UserVariable + ` and $` + deployment.PasswordVariable + `. The bundled server runs on the
capture's clock and holds nothing of value, so the flags for pace and safety do
not apply to it.

The flags that select traffic limit what a target is sent. The bundled server
runs everything, and reports on the selection. A path of --ignore has no array
positions. --against with --allow-writes takes no --shard or --order connection.`,
		Example: `  mongosleuth replay shop.pcap --dump backup/
  mongosleuth replay shop.pcap --save-start start/
  mongosleuth replay shop.pcap --target mongodb://staging --dry-run
  mongosleuth replay shop.pcap --target env:STAGING_URI --dump backup/ --map-db shop=trial \
      --allow-writes --speed max --ignore updatedAt --fail-on-diff -o after.json
  mongosleuth replay shop.pcap --target env:OLD_URI --against env:NEW_URI --dump backup/ \
      --allow-writes --speed max
  mongosleuth replay shop.pcap --target mongodb://staging --speed 10 --order connection \
      --shard 2/4 --start-at 2026-08-14T09:00:00Z`,
		Args: needsFiles,
		RunE: c.run,
	}
	c.input.register(cmd)
	c.output.register(cmd, reportFormats...)
	flags, o := cmd.Flags(), &c.options
	o.Speed = 1

	flags.StringVar(&o.Target, "target", "", "replay on the deployment at `URI`, or env:NAME for the URI in a variable")
	flags.StringVar(&o.Against, "against", "", "send each request to the deployment at `URI` too, and compare its replies with the target's")
	flags.StringVar(&o.Dump, "dump", "", "first load the mongodump directory or archive at `PATH`; the target must not have its collections")
	flags.StringVar(&o.SaveStart, "save-start", "", "write the starting data that the replies reveal to `DIR`, as a mongodump for --dump")
	c.memory.register(cmd, memory.ForServer, replayMemoryUsage)

	flags.Func("speed", "`N` times the recorded pace, or max (default 1)", c.setSpeed)
	flags.IntVar(&o.Repeat, "repeat", 1, "replay the capture `N` times")
	flags.StringVar(&c.order, "order", "recorded",
		"`ORDER` to keep: recorded (wait for all that had finished) or connection (only within connections and sessions)")
	flags.DurationVar(&o.Timeout, "timeout", settings.DefaultTimeout, "give up on a reply that takes this much longer than it did")
	flags.Func("shard", "replay part `I/N` of the clients, counting from 1", c.setShard)
	flags.Func("start-at", "send the first request at this `TIME`, such as 2026-08-14T09:00:00Z", c.setStartAt)

	flags.BoolVar(&o.AllowWrites, "allow-writes", false, "send writes, $merge and index builds")
	flags.BoolVar(&o.AllowDrop, "allow-drop", false, "with --allow-writes, also send drops, and what replaces a collection, such as $out")
	flags.BoolVar(&o.AllowRecordedTarget, "allow-recorded-target", false, "accept a target that is one of the capture's own servers")
	flags.BoolVar(&o.DryRun, "dry-run", false, "print the target and what would be sent, and connect to nothing")
	flags.StringToStringVar(&o.MapDB, "map-db", nil, "rename a database on the target: `from=to` (repeatable)")

	flags.StringSliceVar(&o.Ignore, "ignore", nil, "set aside the field at `PATH` in replies, such as items.price (repeatable)")
	flags.BoolVar(&c.failOnDiff, "fail-on-diff", false, "exit with status 1 if a reply differed")
	flags.BoolVar(&c.criteria.FailOnLatency, "fail-on-latency", false, "with --against, exit with status 1 if a query shape is slower there")
	flags.Float64Var(&c.criteria.LatencyRatio, "latency-ratio", c.criteria.LatencyRatio, "a shape is slower when its median is this many times the target's")
	flags.DurationVar(&c.criteria.LatencyFloor, "latency-floor", c.criteria.LatencyFloor, "and at least this much more")
	c.output.registerCapture(cmd, &c.capture, "save the replayed traffic as a capture in `FILE`")
	declare(cmd, reads, "target", "against", "dump")
	declare(cmd, keepsDirectory, "save-start")
	return cmd
}

func (c *replayCommand) setSpeed(text string) error {
	if text == "max" {
		c.options.Speed = 0
		return nil
	}
	speed, err := strconv.ParseFloat(strings.TrimSuffix(text, "x"), 64)
	if err != nil || !(speed > 0) || math.IsInf(speed, 0) {
		return errors.New("use a number above 0, or max")
	}
	c.options.Speed = speed
	return nil
}

func (c *replayCommand) setShard(text string) error {
	first, second, _ := strings.Cut(text, "/")
	shard, errShard := strconv.Atoi(first)
	shards, errShards := strconv.Atoi(second)
	if errShard != nil || errShards != nil || shard < 1 || shard > shards {
		return errors.New("use I/N with I from 1 to N, such as 2/4")
	}
	c.options.Shard, c.options.Shards = shard, shards
	return nil
}

func (c *replayCommand) setStartAt(text string) (err error) {
	c.options.StartAt, err = time.Parse(time.RFC3339, text)
	if err != nil {
		return errors.New("use a time with its zone, such as 2026-08-14T09:00:00Z")
	}
	return nil
}

// check refuses flags that cannot work together.
func (c *replayCommand) check(cmd *cobra.Command, files []string) error {
	switch o, saved := &c.options, c.capture.Path; {
	case cmd.Flags().Changed("target") && o.Target == "":
		// An unset shell variable must not pass a gate on the bundled server.
		return errors.New("--target is empty: give a URI, or leave the flag out to use the bundled server")
	case cmd.Flags().Changed("against") && o.Against == "":
		return errors.New("--against is empty: give a URI, or leave the flag out to compare with the recording")
	case c.criteria.FailOnLatency && o.Against == "":
		return errors.New("--fail-on-latency compares two servers: add --against, or give two saved reports to compare")
	case !c.criteria.FailOnLatency && slices.ContainsFunc([]string{"latency-ratio", "latency-floor"}, cmd.Flags().Changed):
		return errors.New("--latency-ratio and --latency-floor need --fail-on-latency")
	case !(c.criteria.LatencyRatio > 1) || c.criteria.LatencyFloor < 0:
		return errors.New("--latency-ratio must be more than 1, and --latency-floor not negative")
	case c.order != "recorded" && c.order != "connection":
		return fmt.Errorf("unknown --order %q: use recorded or connection", c.order)
	case o.Repeat < 1:
		return errors.New("--repeat must be at least 1")
	case o.Timeout <= 0:
		return errors.New("--timeout must be above 0")
	case o.DryRun && (saved != "" || c.failOnDiff):
		return errors.New("--dry-run sends nothing, so there is nothing for -w to save or --fail-on-diff to judge")
	case saved == "-" && c.output.ToStdout():
		return errors.New("-w - takes standard output: send the report elsewhere with -o")
	case o.Repeat > 1 && saved != "" && saved != "-" && slices.ContainsFunc(files, func(file string) bool { return guard.Within(file, saved) }):
		return fmt.Errorf("cannot write %s into an input directory: the next pass of --repeat would replay it too", saved)
	}
	return c.output.prepare(cmd)
}

func (c *replayCommand) run(cmd *cobra.Command, files []string) error {
	if err := c.check(cmd, files); err != nil {
		return err
	}
	c.options.Input, c.options.ConnectionOrder = c.input.options(cmd), c.order == "connection"
	if c.output.ShowsWarnings() {
		c.options.Warn = nil
	}
	if !c.options.Remote() {
		c.options.MaxMemory = c.memory.apply(cmd)
		// A deployment is sent the same whatever the format, and takes far longer than its digests.
		c.options.NoAnswers = c.output.Format != render.JSON
	}
	if c.capture.Path != "" {
		c.options.Record = func() (*capture.Writer, error) { return c.capture.Create(console(cmd)) }
	}
	report, err := mongosleuth.Replay(cmd.Context(), files, c.options)
	if report == nil {
		c.capture.DiscardIfEmpty()
		return err
	}
	return cmp.Or(output.Render(&c.output.Result, report), gate.Replay(report, err, c.failOnDiff, c.criteria))
}
