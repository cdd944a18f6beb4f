package main

import (
	"cmp"

	"github.com/spf13/cobra"

	"github.com/mongosleuth/mongosleuth"
	"github.com/mongosleuth/mongosleuth/analyze/compare"
	"github.com/mongosleuth/mongosleuth/cmd/mongosleuth/internal/gate"
	"github.com/mongosleuth/mongosleuth/cmd/mongosleuth/internal/output"
	"github.com/mongosleuth/mongosleuth/cmd/mongosleuth/internal/watch"
	"github.com/mongosleuth/mongosleuth/render"
)

type compareCommand struct {
	analysis analysisFlags
	output   outputFlags
	criteria compare.Options
}

func newCompareCommand() *cobra.Command {
	c := compareCommand{criteria: compare.Defaults()}
	cmd := &cobra.Command{
		Use:   "compare BEFORE AFTER",
		Short: "Show the regressions between two runs",
		Long: `Compare two runs. Each is a capture or a server log, a JSON report saved by
analyze or replay, an archive, or a directory: of captures and logs, or of the
reports of all shards of one replay.

The exit status is 1 on a regression: far more calls, documents or bytes, a scan,
a costly new query, a lost index, unique key, TTL or validator, another answer,
or findings and errors that are new or worse. Latency counts only with
--fail-on-latency. --config holds the thresholds and the accepted changes.`,
		Example: `  mongosleuth compare last-week.pcap today.pcap
  mongosleuth compare baseline.json ci.pcap --format markdown
  mongosleuth compare on-7.0.json on-8.0.json --fail-on-latency`,
		Args:        cobra.ExactArgs(2),
		Annotations: map[string]string{readsReports: ""},
		RunE:        c.run,
	}
	c.analysis.register(cmd)
	c.output.register(cmd, render.Table, render.JSON, render.Markdown, render.HTML)
	flags, o := cmd.Flags(), &c.criteria
	flags.StringVar((*string)(&o.FailOn), "fail-on", string(o.FailOn), "least `SEVERITY` at which a new or worse finding is a regression")
	flags.BoolVar(&c.output.Full, "full", false, "also print the tables of all findings, errors, indexes, shapes and clients, changed or not")
	flags.BoolVar(&o.FailOnLatency, "fail-on-latency", false, "count a query shape that became slower as a regression")
	flags.Float64Var(&o.LatencyRatio, "latency-ratio", o.LatencyRatio, "a shape is slower when its median grew this many times")
	flags.DurationVar(&o.LatencyFloor, "latency-floor", o.LatencyFloor, "and by at least this much")
	return cmd
}

func (c *compareCommand) run(cmd *cobra.Command, paths []string) error {
	analysis, err := c.analysis.options(cmd, true)
	if err := cmp.Or(c.output.prepare(cmd), err); err != nil {
		return err
	}
	result, err := mongosleuth.Compare(cmd.Context(), paths[0], paths[1], mongosleuth.CompareOptions{AnalysisOptions: analysis, Criteria: &c.criteria})
	if err != nil {
		return err
	}
	if len(result.Regressions) > 0 {
		return cmp.Or(watch.Show(&c.output.Result, result), gate.Comparison(result))
	}
	return cmp.Or(output.Render(&c.output.Result, result), gate.Comparison(result))
}
