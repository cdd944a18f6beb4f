package main

import (
	"cmp"
	"fmt"
	"io"
	"os"
	"slices"

	"github.com/spf13/cobra"

	"github.com/mongosleuth/mongosleuth/capture"
	"github.com/mongosleuth/mongosleuth/capture/record"
	"github.com/mongosleuth/mongosleuth/cmd/mongosleuth/internal/listing"
	"github.com/mongosleuth/mongosleuth/decode"
	"github.com/mongosleuth/mongosleuth/decode/wire"
	"github.com/mongosleuth/mongosleuth/render"
)

type decodeCommand struct {
	input   inputFlags
	output  outputFlags
	filter  listing.Filter
	options listing.Options
	// capturePath is the file of -w.
	capturePath string
	force       bool
}

func newDecodeCommand() *cobra.Command {
	c := &decodeCommand{}
	c.filter.Selection = &c.input.selection
	cmd := &cobra.Command{
		Use:   "decode FILE...",
		Short: "List the operations in a capture",
		Long: `List the operations in a capture, one row for each request and its reply.

An operation must meet every filter, and any one value of a filter that is given
several. Login payloads and passwords are always masked.`,
		Example: `  mongosleuth decode incident.pcap --errors
  mongosleuth decode incident.pcap --command find,aggregate --slow 100ms
  mongosleuth decode incident.pcap --id 66bc7a1e9d3f4b0012ab34cd --bodies
  mongosleuth decode incident.pcap --ns shop.orders --format jsonl | jq .request.filter
  mongosleuth decode incident.pcap --client billing --since 30s -w billing.pcapng`,
		Args: needsFiles,
		RunE: c.run,
	}
	c.input.register(cmd)
	c.output.register(cmd, render.Table, render.JSONLines, render.JSON, render.CSV)
	flags := cmd.Flags()
	flags.StringSliceVar(&c.filter.Commands, "command", nil, "only commands with this `NAME`")
	flags.Var(&c.filter.Connections, "connection", "only these connections: 7, 7,9 or 7-12")
	flags.Var(&c.filter.Frames, "frame", "only operations whose request or reply ends in these frames: 812, 812,815 or 800-900")
	flags.Func("id", "only operations that hold this `VALUE`: text, number, ObjectId, UUID or Extended JSON (repeatable)", func(text string) error {
		id, err := listing.ParseID(text)
		c.filter.IDs = append(c.filter.IDs, id)
		return err
	})
	flags.DurationVar(&c.filter.Slow, "slow", 0, "only operations that took at least this `DURATION`, such as 100ms")
	flags.BoolVar(&c.filter.Errors, "errors", false, "only operations that failed in any part, or whose reply was lost")
	flags.BoolVar(&c.options.Messages, "messages", false, "list wire messages instead of operations")
	flags.BoolVar(&c.options.Bodies, "bodies", false, "show requests and replies in a table or CSV too")
	flags.BoolVar(&c.options.Canonical, "canonical", false, "write canonical Extended JSON, which keeps the type of every number")
	flags.StringVarP(&c.capturePath, "write", "w", "", "write the selected traffic to `FILE` as pcapng, instead of listing it")
	declare(cmd, writesCapture, "write")
	flags.BoolVar(&c.force, "force", false, "let -w overwrite a file")
	_ = flags.MarkHidden("show-values") // no format here is redacted by default
	return cmd
}

func (c *decodeCommand) run(cmd *cobra.Command, paths []string) error {
	if err := c.output.check(); err != nil {
		return err
	}
	if c.capturePath != "" {
		return unlessClosedPipe(c.writeCapture(cmd, paths))
	}
	return c.output.write(cmd, func(out io.Writer) error { return c.list(cmd, paths, out) })
}

func (c *decodeCommand) list(cmd *cobra.Command, paths []string, out io.Writer) error {
	// A progress bar would be drawn between the rows.
	c.input.quiet = c.output.toStdout() && isTerminal(cmd.OutOrStdout())
	c.options.Format, c.options.Redactor, c.options.Live = c.output.format, c.output.redactor, slices.Contains(paths, "-")
	if c.options.RedactsBodies() {
		var done func()
		var err error
		if paths, done, err = c.survey(cmd, paths); err != nil {
			return err
		}
		defer done()
	}
	rows := listing.NewWriter(out, &c.filter, c.options)
	picker := listing.NewPicker(&c.filter, rows.Write)
	summary, err := c.input.read(cmd, paths, decode.Options{}, func(events []wire.Event, _ func() decode.Summary) error {
		picker.Feed(events)
		err := rows.Flush()
		if buffer, ok := out.(interface{ Flush() error }); ok && err == nil {
			err = buffer.Flush()
		}
		return err
	})
	if err != nil {
		return err
	}
	c.noteIfEmpty(cmd, rows.Rows(), summary)
	return rows.Close()
}

func (c *decodeCommand) noteIfEmpty(cmd *cobra.Command, picked int64, summary decode.Summary) {
	if picked == 0 && summary.Messages > 0 && !c.filter.All() {
		warn(cmd, "no operation meets the filters")
	}
}

func checkCaptureFlags(cmd *cobra.Command) error {
	for _, name := range []string{"format", "output", "messages", "bodies", "canonical"} {
		if cmd.Flags().Changed(name) {
			return fmt.Errorf("-w writes a capture instead of a listing, so it does not go with --%s", name)
		}
	}
	return nil
}

func (c *decodeCommand) writeCapture(cmd *cobra.Command, paths []string) error {
	if err := checkCaptureFlags(cmd); err != nil {
		return err
	}
	// Nothing is created, or replaced, until the input has proved readable.
	var w *capture.Writer
	var events *record.Events
	create := func() (err error) {
		if w == nil {
			w, err = createCapture(cmd, c.capturePath, capture.WriterOptions{Force: c.force})
			events = record.NewEvents(w)
		}
		return err
	}
	picker := listing.NewPicker(&c.filter, func(picked listing.Picked) { events.Write(picked.Event) })
	summary, err := c.input.read(cmd, paths, decode.Options{KeepRaw: true}, func(batch []wire.Event, _ func() decode.Summary) error {
		if err := create(); err != nil {
			return err
		}
		picker.Feed(batch)
		w.Flush()
		return w.Stats().Err
	})
	if err == nil {
		err = create()
	}
	if w == nil {
		return err
	}
	if err := cmp.Or(err, w.Close()); err != nil {
		if info, statErr := os.Lstat(c.capturePath); c.capturePath != "-" && statErr == nil && info.Mode().IsRegular() {
			_ = os.Remove(c.capturePath)
		}
		return err
	}
	c.noteIfEmpty(cmd, w.Stats().Packets, summary)
	if n := events.Omitted(); n > 0 {
		warn(cmd, fmt.Sprintf("%d messages were not captured whole, and are gaps in %s", n, c.capturePath))
	}
	return nil
}
