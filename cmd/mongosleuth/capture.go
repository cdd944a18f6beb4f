package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/spf13/cobra"

	"github.com/mongosleuth/mongosleuth/capture"
)

// minRotateSize refuses a size that was meant as megabytes, as tcpdump's -C takes them.
const minRotateSize = 4000

type captureCommand struct {
	source   sourceFlags
	analysis liveAnalysisFlags
	path     string
	file     capture.WriterOptions
	duration time.Duration
}

func newCaptureCommand() *cobra.Command {
	c := &captureCommand{}
	cmd := &cobra.Command{
		Use:   "capture (-i INTERFACE | --listen ADDR --upstream URI) -w FILE",
		Short: "Record MongoDB traffic from an interface, or as a proxy",
		Long: `Record MongoDB traffic as pcapng, until Ctrl-C or --duration.

-i captures packets as they are. It needs Linux and the capability CAP_NET_RAW.

--listen runs a proxy, on any system and without privileges. It speaks TLS to
either side, keeps drivers on it across a replica set, and writes plain text
with login payloads and passwords blanked.

A capture holds your data. Files are readable by their owner only.`,
		Example: `  sudo mongosleuth capture -i any -w incident.pcapng --duration 10m
  sudo mongosleuth capture -i eth0 --port 27017 -w - | mongosleuth analyze -
  mongosleuth capture --listen 27100 --upstream mongodb+srv://cluster0.example.net -w app.pcapng
  sudo mongosleuth capture -i any -w ring/mongo.pcapng --rotate-size 100MB --max-files 10
  sudo mongosleuth capture -i any -w ring/mongo.pcapng --keep-on warning --metrics 9217`,
		Args: cobra.NoArgs,
		RunE: c.run,
	}
	flags := cmd.Flags()
	flags.SortFlags = false
	c.source.register(cmd)
	flags.StringVarP(&c.path, "write", "w", "", "write the capture to `FILE`, or to standard output for -")
	declare(cmd, writesCapture, "write")
	flags.BoolVar(&c.file.Force, "force", false, "overwrite the file, or take over an earlier run's rotated files")
	flags.DurationVar(&c.duration, "duration", 0, "stop after this `DURATION`, such as 10m")
	flags.Var((*byteSize)(&c.file.Rotation.Size), "rotate-size", "begin a new numbered file at this size, such as 100MB")
	flags.DurationVar(&c.file.Rotation.Interval, "rotate-every", 0, "begin a new numbered file after this `DURATION`")
	flags.IntVar(&c.file.Rotation.Files, "max-files", 0, "keep only the newest `N` rotated files")
	c.analysis.register(cmd)
	return cmd
}

func (c *captureCommand) check(cmd *cobra.Command) error {
	if err := c.source.check(cmd); err != nil {
		return err
	}
	if err := c.analysis.check(cmd, c.path, &c.file.Rotation); err != nil {
		return err
	}
	rotation := c.file.Rotation
	rotates := rotation.Size > 0 || rotation.Interval > 0
	switch {
	case c.path == "" && !c.analysis.on:
		return errors.New("name the file to write with -w FILE, or use -w - for standard output")
	case c.duration < 0 || rotation.Interval < 0 || rotation.Files < 0:
		return errors.New("--duration, --rotate-every and --max-files cannot be negative")
	case rotation.Size > 0 && rotation.Size < minRotateSize:
		return fmt.Errorf("--rotate-size is %d bytes, and the least is 4kB: give a unit, as in 100MB", rotation.Size)
	case rotates && (c.path == "" || c.path == "-"):
		return errors.New("rotation needs -w FILE")
	}
	return needs(cmd, rotates, "--rotate-size or --rotate-every", "max-files")
}

func (c *captureCommand) run(cmd *cobra.Command, _ []string) error {
	if err := c.check(cmd); err != nil {
		return err
	}
	source, err := c.source.open(cmd)
	if err != nil {
		return err
	}
	defer source.close()
	r := &recording{cmd: cmd, source: source}
	var live *liveAnalysis
	if c.analysis.on {
		if live, err = c.analysis.begin(cmd, c.path, c.source.ports, &c.file.Rotation, r.drops); err != nil {
			return err
		}
		defer live.close()
	}
	w := capture.NewWriter(io.Discard)
	if c.path != "" {
		if w, err = createCapture(cmd, c.path, c.file); err != nil {
			return err
		}
	}
	r.outputError = func() error { return w.Stats().Err }
	ctx := cmd.Context()
	if c.duration > 0 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, c.duration)
		defer cancel()
	}
	if live == nil {
		return r.run(ctx, w)
	}
	if c.path == "" {
		r.outputError = live.printError
	}
	w.Tee(live.tap)
	return cmp.Or(r.run(ctx, w), live.finish())
}
