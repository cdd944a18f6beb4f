package main

import (
	"cmp"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/mongosleuth/mongosleuth/cmd/mongosleuth/internal/listing"
	"github.com/mongosleuth/mongosleuth/cmd/mongosleuth/internal/memory"
	"github.com/mongosleuth/mongosleuth/cmd/mongosleuth/internal/output"
	"github.com/mongosleuth/mongosleuth/render"
	"github.com/mongosleuth/mongosleuth/replay/settings"
)

type decodeCommand struct {
	input    inputFlags
	output   outputFlags
	filter   listing.Filter
	options  listing.Options
	capture  output.Capture
	dump     string
	noReplay bool
	memory   memoryFlag
}

func newDecodeCommand() *cobra.Command {
	c := &decodeCommand{}
	c.filter.Selection = &c.input.selection
	cmd := &cobra.Command{
		Use:   "decode FILE...",
		Short: "List the operations in a capture",
		Long: `List the operations in a capture, one row for each request and its reply.

An operation must meet every filter, and any one value of a filter that is given
several. Login payloads and passwords are always masked.

--id looks at any depth for everything that its text could mean: the string, and
a number of any type, an ObjectId, a UUID, an RFC 3339 date or Extended JSON. It
also replays the capture, and lists the writes by filter that changed or deleted
the document with that _id.

Rows come in the order of the requests. One that stays unanswered for long is
listed where it ends. Of a stream of replies, the row shows the first.

jsonl and json have every field and both bodies. In csv, text that a spreadsheet
would run as a formula starts with an apostrophe.`,
		Example: `  mongosleuth decode incident.pcap --errors
  mongosleuth decode incident.pcap --command find,aggregate --slow 100ms
  mongosleuth decode incident.pcap --id 66bc7a1e9d3f4b0012ab34cd --bodies
  mongosleuth decode incident.pcap --ns shop.orders --format jsonl | jq .request.filter
  mongosleuth decode incident.pcap --client billing --since 30s -w billing.pcapng
  mongosleuth decode incident.pcap --redact -w shared.pcapng`,
		Args: needsFiles,
		RunE: c.run,
	}
	c.input.register(cmd)
	c.output.register(cmd, render.Table, render.JSONLines, render.JSON, render.CSV)
	flags := cmd.Flags()
	flags.StringSliceVar(&c.filter.Commands, "command", nil, "only commands with this `NAME`")
	flags.Var(&c.filter.Connections, "connection", "only these connections: 7, 7,9 or 7-12")
	flags.Var(&c.filter.Frames, "frame", "only operations whose request or reply ends in these frames: 812, 812,815 or 800-900")
	flags.Func("id", "only operations that hold this `VALUE`: text, number, ObjectId, UUID or Extended JSON (repeatable)", c.filter.IDs.Add)
	flags.StringVar(&c.dump, "dump", "", "let --id follow documents from the mongodump at `PATH`, with the state before the capture")
	declare(cmd, reads, "dump")
	flags.BoolVar(&c.noReplay, "no-replay", false, "let --id go by the messages alone, without the bundled server")
	cmd.MarkFlagsMutuallyExclusive("dump", "no-replay")
	c.memory.register(cmd, memory.ForAnalysis, "with --id, "+replayMemoryUsage)
	flags.DurationVar(&c.filter.Slow, "slow", 0, "only operations that took at least this `DURATION`, such as 100ms")
	flags.BoolVar(&c.filter.Errors, "errors", false, "only operations that failed in any part, or whose reply was lost")
	flags.BoolVar(&c.options.Messages, "messages", false, "list wire messages instead of operations")
	flags.BoolVar(&c.options.Bodies, "bodies", false, "show requests and replies in a table or CSV too")
	flags.BoolVar(&c.options.Canonical, "canonical", false, "write canonical Extended JSON, which keeps the type of every number")
	c.output.registerCapture(cmd, &c.capture, "write the selected traffic to `FILE` as pcapng, instead of listing it")
	_ = flags.MarkHidden("show-values") // no format here is redacted by default
	return cmd
}

func (c *decodeCommand) run(cmd *cobra.Command, files []string) error {
	if err := cmp.Or(needs(cmd, len(c.filter.IDs) > 0, "--id", "dump", "no-replay", "max-memory"), c.output.prepare(cmd)); err != nil {
		return err
	}
	job := listing.Job{Input: c.input.options(cmd), Files: files, Filter: c.filter}
	if len(c.filter.IDs) > 0 && !c.noReplay {
		job.Replay = &settings.Settings{Dump: c.dump, MaxMemory: c.memory.apply(cmd)}
	}
	if c.capture.Path == "" {
		return job.List(cmd.Context(), &c.output.Result, c.options)
	}
	for _, name := range []string{"format", "output", "messages", "bodies", "canonical"} {
		if cmd.Flags().Changed(name) {
			return fmt.Errorf("-w writes a capture instead of a listing, so it does not go with --%s", name)
		}
	}
	return job.Extract(cmd.Context(), &c.capture, console(cmd))
}
