package main

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/mongosleuth/mongosleuth/analyze"
	"github.com/mongosleuth/mongosleuth/analyze/compare"
	"github.com/mongosleuth/mongosleuth/analyze/finding"
	"github.com/mongosleuth/mongosleuth/internal/deployment"
	"github.com/mongosleuth/mongosleuth/render"
)

type compareCommand struct {
	analysis analysisFlags
	output   outputFlags
	options  compare.Options
}

func newCompareCommand() *cobra.Command {
	c := compareCommand{options: compare.Defaults()}
	cmd := &cobra.Command{
		Use:   "compare BEFORE AFTER",
		Short: "Show the regressions between two runs",
		Long: `Compare two runs. Each is a capture or a server log, a JSON report saved by
analyze or replay, or a directory: of rotated captures, or of the reports of all
shards of one replay.

The exit status is 1 on findings or errors that are new or worse, and on replies
that now differ. Latency counts only with --fail-on-latency.`,
		Example: `  mongosleuth compare last-week.pcap today.pcap
  mongosleuth compare baseline.json ci.pcap --format markdown
  mongosleuth compare on-7.0.json on-8.0.json --fail-on-latency`,
		Args:        cobra.ExactArgs(2),
		Annotations: map[string]string{readsReports: ""},
		RunE:        c.run,
	}
	c.analysis.register(cmd)
	c.output.register(cmd, render.Table, render.JSON, render.Markdown, render.HTML)
	flags, o := cmd.Flags(), &c.options
	flags.StringVar((*string)(&o.FailOn), "fail-on", string(o.FailOn), "least `SEVERITY` at which a new or worse finding is a regression")
	flags.BoolVar(&o.FailOnLatency, "fail-on-latency", false, "count a query shape that became slower as a regression")
	flags.Float64Var(&o.LatencyRatio, "latency-ratio", o.LatencyRatio, "a shape is slower when its median grew this many times")
	flags.DurationVar(&o.LatencyFloor, "latency-floor", o.LatencyFloor, "and by at least this much")
	return cmd
}

func (c *compareCommand) run(cmd *cobra.Command, paths []string) error {
	if _, err := finding.ParseSeverity(string(c.options.FailOn)); err != nil {
		return fmt.Errorf("--fail-on: %w", err)
	}
	if slices.ContainsFunc(paths, deployment.IsURI) {
		return errors.New("a URI cannot be compared: save a report with replay --target, and give that")
	}
	if err := c.output.check(); err != nil {
		return err
	}
	var sides [2]compare.Side
	for i, path := range paths {
		reports, err := c.load(cmd, path)
		if err != nil {
			return err
		}
		sides[i] = compare.Side{Name: path, Reports: reports}
	}
	if cmd.Context().Err() != nil {
		return errors.New("interrupted: part of a run cannot be compared with a whole one")
	}
	result, err := compare.Runs(sides[0], sides[1], c.options)
	if err != nil {
		return err
	}
	if err := writeResult(cmd, &c.output, result, render.Comparison); err != nil {
		return err
	}
	if n := len(result.Regressions); n > 0 {
		const named = 5
		return tripped(fmt.Sprintf("regressions (%d):\n  %s", n, strings.Join(result.Regressions[:min(n, named)], "\n  ")))
	}
	if result.Unjudged != "" {
		return errors.New("nothing to judge: " + result.Unjudged)
	}
	return nil
}

// load reads the saved reports at path, or else analyzes it.
func (c *compareCommand) load(cmd *cobra.Command, path string) ([]*analyze.Report, error) {
	reports, err := savedReports(cmd, path)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	if len(reports) == 0 {
		// Each side gets its own copy, since --since 10s is anchored in its own capture.
		analysis := c.analysis
		report, err := analysis.analyze(cmd, []string{path})
		return []*analyze.Report{report}, err
	}
	if !c.analysis.input.selection.All() {
		return nil, fmt.Errorf("%s is a saved report, which --since, --until, --client, --port and --ns cannot narrow: give them to the command that saves it", path)
	}
	return reports, nil
}

// savedReports returns nothing for a path that holds some other input.
func savedReports(cmd *cobra.Command, path string) ([]*analyze.Report, error) {
	if path == "-" {
		stdin := bufio.NewReader(cmd.InOrStdin())
		cmd.SetIn(stdin)
		return savedReport(stdin)
	}
	info, err := os.Stat(path)
	if err != nil {
		return nil, errors.Unwrap(err)
	}
	if info.IsDir() {
		return reportsIn(cmd, path)
	}
	file, err := os.Open(path)
	if err != nil {
		return nil, errors.Unwrap(err)
	}
	defer file.Close()
	reports, err := savedReport(bufio.NewReader(file))
	if err == nil && len(reports) == 0 && !info.Mode().IsRegular() {
		return nil, errors.New("a capture that comes through a pipe must be given as - (standard input)")
	}
	return reports, err
}

func reportsIn(cmd *cobra.Command, dir string) ([]*analyze.Report, error) {
	entries, err := os.ReadDir(dir)
	if err != nil {
		return nil, err
	}
	var all []*analyze.Report
	for _, entry := range slices.DeleteFunc(entries, func(e os.DirEntry) bool { return filepath.Ext(e.Name()) != ".json" }) {
		reports, err := savedReports(cmd, filepath.Join(dir, entry.Name()))
		if err != nil {
			return nil, fmt.Errorf("%s: %w", entry.Name(), err)
		}
		all = append(all, reports...)
	}
	return all, nil
}

func savedReport(r *bufio.Reader) ([]*analyze.Report, error) {
	head, err := r.Peek(r.Size())
	if err != nil && !errors.Is(err, io.EOF) {
		return nil, err
	}
	if !analyze.IsReport(head) {
		return nil, nil
	}
	report, err := analyze.ReadReport(r)
	return []*analyze.Report{report}, err
}
