package main

import (
	"errors"
	"fmt"
	"math"
	"os"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/mongosleuth/mongosleuth/cmd/mongosleuth/internal/guard"
	"github.com/mongosleuth/mongosleuth/decode/wire"
	"github.com/mongosleuth/mongosleuth/internal/deployment"
	"github.com/mongosleuth/mongosleuth/render"
	"github.com/mongosleuth/mongosleuth/replay"
)

type replayFlags struct {
	input   inputFlags
	output  outputFlags
	options replay.RemoteOptions

	target, order, write string
	repeat               int
	memory               memoryFlag
	force, failOnDiff    bool
}

func (f *replayFlags) register(cmd *cobra.Command) {
	f.input.register(cmd)
	f.output.register(cmd, render.Table, render.JSON, render.HTML, render.Markdown)
	flags, o := cmd.Flags(), &f.options
	o.Speed, o.Selection.Shard, o.Selection.Shards = 1, 1, 1

	flags.StringVar(&f.target, "target", "", "replay on the deployment at `URI`, or env:NAME for the URI in a variable")
	flags.StringVar(&o.Dump, "dump", "", "first load the mongodump directory or archive at `PATH`; the target must not have its collections")
	f.memory.register(cmd, serverMemory, "stop when the bundled server holds this much")

	flags.Func("speed", "`N` times the recorded pace, or max (default 1)", f.setSpeed)
	flags.IntVar(&f.repeat, "repeat", 1, "replay the capture `N` times")
	flags.StringVar(&f.order, "order", "recorded",
		"`ORDER` to keep: recorded (wait for all that had finished) or connection (only within connections and sessions)")
	flags.DurationVar(&o.Timeout, "timeout", replay.DefaultTimeout, "give up on a reply that takes this much longer than it did")
	flags.Func("shard", "replay part `I/N` of the clients, counting from 1", f.setShard)
	flags.Func("start-at", "send the first request at this `TIME`, such as 2026-08-14T09:00:00Z", f.setStartAt)

	flags.BoolVar(&o.AllowWrites, "allow-writes", false, "send writes, $merge and index builds")
	flags.BoolVar(&o.AllowDrop, "allow-drop", false, "with --allow-writes, also send drops, and what replaces a collection, such as $out")
	flags.BoolVar(&o.AllowRecordedTarget, "allow-recorded-target", false, "accept a target that is one of the capture's own servers")
	flags.BoolVar(&o.DryRun, "dry-run", false, "print the target and what would be sent, and connect to nothing")
	flags.StringToStringVar(&o.MapDB, "map-db", nil, "rename a database on the target: `from=to` (repeatable)")

	flags.StringSliceVar(&o.Ignore, "ignore", nil, "set aside the field at `PATH` in replies, such as items.price (repeatable)")
	flags.BoolVar(&f.failOnDiff, "fail-on-diff", false, "exit with status 1 if a reply differed")
	flags.StringVarP(&f.write, "write", "w", "", "save the replayed traffic as a capture in `FILE`")
	flags.BoolVar(&f.force, "force", false, "let -w overwrite a file")
	declare(cmd, reads, "target", "dump")
	declare(cmd, writesCapture, "write")
}

func (f *replayFlags) setSpeed(text string) error {
	if text == "max" {
		f.options.Speed = 0
		return nil
	}
	speed, err := strconv.ParseFloat(strings.TrimSuffix(text, "x"), 64)
	if err != nil || !(speed > 0) || math.IsInf(speed, 0) {
		return errors.New("use a number above 0, or max")
	}
	f.options.Speed = speed
	return nil
}

func (f *replayFlags) setShard(text string) error {
	first, second, _ := strings.Cut(text, "/")
	shard, errShard := strconv.Atoi(first)
	shards, errShards := strconv.Atoi(second)
	if errShard != nil || errShards != nil || shard < 1 || shard > shards {
		return errors.New("use I/N with I from 1 to N, such as 2/4")
	}
	f.options.Selection.Shard, f.options.Selection.Shards = shard, shards
	return nil
}

func (f *replayFlags) setStartAt(text string) (err error) {
	if f.options.StartAt, err = time.Parse(time.RFC3339, text); err != nil {
		return errors.New("use a time with its zone, such as 2026-08-14T09:00:00Z")
	}
	return nil
}

// check refuses flags that cannot work together, and completes the options.
func (f *replayFlags) check(files []string) error {
	switch {
	case slices.ContainsFunc(files, deployment.IsURI):
		return errors.New("a URI goes after --target; the arguments are captures")
	case f.order != "recorded" && f.order != "connection":
		return fmt.Errorf("unknown --order %q: use recorded or connection", f.order)
	case f.repeat < 1:
		return errors.New("--repeat must be at least 1")
	case f.repeat > 1 && !rereadable(files):
		return errors.New("--repeat needs files: a pipe can be read only once")
	case f.options.Timeout <= 0:
		return errors.New("--timeout must be above 0")
	case f.options.DryRun && (f.write != "" || f.failOnDiff):
		return errors.New("--dry-run sends nothing, so there is nothing for -w to save or --fail-on-diff to judge")
	case f.write == "-" && f.output.toStdout():
		return errors.New("-w - takes standard output: send the report elsewhere with -o")
	case f.repeat > 1 && f.write != "" && f.write != "-" && slices.ContainsFunc(files, func(file string) bool { return guard.Within(file, f.write) }):
		return fmt.Errorf("cannot write %s into an input directory: the next pass of --repeat would replay it too", f.write)
	}
	f.options.ConnectionOrder = f.order == "connection"
	if chosen := &f.input.selection; !chosen.All() {
		f.options.Selection.Wants = func(conn *wire.Conn, application string, r *wire.Request) bool {
			return chosen.Time(r.At.Time) && chosen.Conn(conn.Client, conn.Server, application) && chosen.Namespace(r.DB, r.Collection)
		}
	}
	return f.output.check()
}

// rereadable reports whether no input is a pipe or a device.
func rereadable(files []string) bool {
	return !slices.ContainsFunc(files, func(file string) bool {
		info, err := os.Stat(file)
		return file == "-" || err == nil && !info.IsDir() && !info.Mode().IsRegular()
	})
}
