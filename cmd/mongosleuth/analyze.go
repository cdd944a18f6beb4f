package main

import (
	"cmp"

	"github.com/spf13/cobra"

	"github.com/mongosleuth/mongosleuth"
	"github.com/mongosleuth/mongosleuth/cmd/mongosleuth/internal/gate"
	"github.com/mongosleuth/mongosleuth/cmd/mongosleuth/internal/output"
	"github.com/mongosleuth/mongosleuth/cmd/mongosleuth/internal/watch"
)

type analyzeCommand struct {
	analysis analysisFlags
	output   outputFlags
	follow   bool
	watch    watchFlags
	gate     gate.Analysis
}

func newAnalyzeCommand() *cobra.Command {
	var c analyzeCommand
	cmd := &cobra.Command{
		Use:   "analyze FILE...",
		Short: "Say what is wrong in a capture or a server log, with evidence",
		Long: `Read captures, replay them on the bundled server, and report the faults found,
what happened in time order, the errors and the costliest queries. --full adds
the evidence, the clients and each collection's state.

FILE is a capture, the JSON log of mongod or mongos or an export of it, a
directory or an archive of such files, or - for standard input. Several are
merged by time.
--since, --until, --client, --port and --ns select what is reported; rules and
replay still see everything.

--follow never replays. It prints a finding again when it grows more severe, and
reads the file of --keylog as it grows. The findings go to standard error if
standard output is to hold a report other than a table.`,
		Example: `  mongosleuth analyze incident.pcap
  mongosleuth analyze incident.pcap --dump backup/ -o report.html
  mongosleuth analyze /var/log/mongodb/
  mongosleuth analyze tls.pcap --keylog keys.log --ns shop.orders --evidence all
  mongosleuth analyze ci.pcap --fail-on warning --require reconnect-churn
  mongosleuth analyze --follow ring/ -o report.html --metrics 9217`,
		Args: needsFiles,
		RunE: c.run,
	}
	c.analysis.register(cmd)
	cmd.Flags().BoolVarP(&c.follow, "follow", "f", false, "keep reading a pipe, a growing file or a directory, and print findings as they arise")
	c.watch.register(cmd)
	c.output.registerAnalysis(cmd)
	cmd.Flags().Lookup("evidence").Usage += ", which implies --full"
	cmd.Flags().StringVar((*string)(&c.gate.FailOn), "fail-on", "", "exit with status 1 on a finding of this `SEVERITY` or worse: info, warning, error")
	cmd.Flags().StringSliceVar(&c.gate.Require, "require", nil, "exit with status 2 if one of these `RULES` could not be checked")
	return cmd
}

func (c *analyzeCommand) run(cmd *cobra.Command, files []string) error {
	options, err := c.analysis.options(cmd, !c.follow)
	if err := cmp.Or(c.gate.Check(), c.output.prepare(cmd), needs(cmd, c.follow, "--follow", "metrics", "interval", "changes"), err); err != nil {
		return err
	}
	c.output.Full = c.output.Full || options.AllEvidence
	if c.follow {
		return c.runFollowing(cmd, files, options)
	}
	if c.output.ShowsWarnings() {
		options.Warn = nil
	}
	report, err := mongosleuth.Analyze(cmd.Context(), files, options)
	if report == nil {
		return err
	}
	return cmp.Or(output.Render(&c.output.Result, report), c.gate.Judge(report, err))
}

func (c *analyzeCommand) runFollowing(cmd *cobra.Command, files []string, analysis mongosleuth.AnalysisOptions) error {
	options, err := c.watch.options(analysis, &c.output.Result)
	if err != nil {
		return err
	}
	report, err := watch.Follow(cmd.Context(), files, options)
	if err != nil {
		return err
	}
	return c.gate.Judge(report, nil)
}
