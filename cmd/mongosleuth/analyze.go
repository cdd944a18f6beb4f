package main

import (
	"cmp"
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/mongosleuth/mongosleuth/analyze"
	"github.com/mongosleuth/mongosleuth/analyze/finding"
	"github.com/mongosleuth/mongosleuth/render"
)

type analyzeCommand struct {
	analysisFlags
	output  outputFlags
	follow  followFlags
	failOn  string
	require []string
}

func newAnalyzeCommand() *cobra.Command {
	var c analyzeCommand
	cmd := &cobra.Command{
		Use:   "analyze FILE...",
		Short: "Say what is wrong in a capture or a server log, with evidence",
		Long: `Read captures, replay them on the bundled server, and report the faults found,
the clients, the costliest queries and each collection's state.

FILE is a capture, the JSON log of mongod or mongos, a directory of rotated
files, or - for standard input. Several are merged by time.
--since, --until, --client, --port and --ns select what is reported; rules and
replay still see everything.`,
		Example: `  mongosleuth analyze incident.pcap
  mongosleuth analyze incident.pcap --dump backup/ -o report.html
  mongosleuth analyze /var/log/mongodb/
  mongosleuth analyze tls.pcap --keylog keys.log --ns shop.orders --evidence all
  mongosleuth analyze ci.pcap --fail-on warning --require reconnect-churn
  mongosleuth analyze --follow ring/ -o report.html --metrics 9217`,
		Args: needsFiles,
		RunE: c.run,
	}
	c.register(cmd)
	c.follow.register(cmd)
	c.output.register(cmd, render.Table, render.JSON, render.HTML, render.Markdown)
	cmd.Flags().StringVar(&c.failOn, "fail-on", "", "exit with status 1 on a finding of this `SEVERITY` or worse: info, warning, error")
	cmd.Flags().StringSliceVar(&c.require, "require", nil, "exit with status 2 if one of these `RULES` could not be checked")
	return cmd
}

func (c *analyzeCommand) run(cmd *cobra.Command, files []string) error {
	if err := cmp.Or(c.check(), c.follow.check(cmd)); err != nil {
		return err
	}
	if c.follow.on {
		report, err := c.follow.run(cmd, files, &c.analysisFlags, &c.output)
		if err != nil {
			return err
		}
		return c.gate(report)
	}
	report, err := c.analyze(cmd, files)
	if err != nil {
		return err
	}
	if err := writeResult(cmd, &c.output, report, render.Report); err != nil {
		return err
	}
	if err := c.gate(report); err != nil || !c.gated() || cmd.Context().Err() == nil {
		return err
	}
	return errors.New("interrupted: part of the input cannot pass --fail-on or --require")
}

func (c *analyzeCommand) gated() bool { return c.failOn != "" || len(c.require) > 0 }

func (c *analyzeCommand) check() error {
	if c.failOn != "" {
		if _, err := finding.ParseSeverity(c.failOn); err != nil {
			return fmt.Errorf("--fail-on: %w", err)
		}
	}
	if err := analyze.CheckRuleNames(c.require); err != nil {
		return fmt.Errorf("--require: %w", err)
	}
	return c.output.check()
}

func (c *analyzeCommand) gate(report *analyze.Report) error {
	if !c.gated() {
		return nil
	}
	if err := report.Judged(); err != nil {
		return err
	}
	if err := report.Require(c.require); err != nil {
		return err
	}
	if failing := report.AtLeast(finding.Severity(c.failOn)); c.failOn != "" && len(failing) > 0 {
		return tripped(fmt.Sprintf("--fail-on %s: %d found, the worst being %s (%s)", c.failOn, len(failing), failing[0].Rule, failing[0].Subject))
	}
	return nil
}
