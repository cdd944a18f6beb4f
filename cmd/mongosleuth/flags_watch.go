package main

import (
	"errors"
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"github.com/mongosleuth/mongosleuth"
	"github.com/mongosleuth/mongosleuth/cmd/mongosleuth/internal/output"
	"github.com/mongosleuth/mongosleuth/cmd/mongosleuth/internal/watch"
	"github.com/mongosleuth/mongosleuth/render"
)

// watchFlags are shared by the commands that judge traffic while it comes.
type watchFlags struct {
	metrics  string
	interval time.Duration
	changes  string
}

func (f *watchFlags) register(cmd *cobra.Command) {
	flags := cmd.Flags()
	flags.StringVar(&f.metrics, "metrics", "", "while watching, serve Prometheus metrics on `ADDR`: HOST:PORT, or a PORT on loopback")
	flags.DurationVar(&f.interval, "interval", 10*time.Second, "while watching, rewrite -o at this `INTERVAL`")
	flags.StringVar(&f.changes, "changes", "text", "while watching, print findings that arise and end in this `FORMAT`: text or json")
}

func (f *watchFlags) options(analysis mongosleuth.AnalysisOptions, report *output.Result) (watch.Options, error) {
	format, known := map[string]render.Format{"text": render.Table, "json": render.JSONLines}[f.changes]
	switch {
	case f.interval <= 0:
		return watch.Options{}, errors.New("--interval must be above zero")
	case !known:
		return watch.Options{}, fmt.Errorf("unknown --changes %q: use text or json", f.changes)
	}
	return watch.Options{
		Analysis: analysis, Changes: watch.ChangesBeside(report, format, false), Report: report, Interval: f.interval, Metrics: f.metrics,
	}, nil
}
