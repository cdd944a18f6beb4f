package main

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"github.com/mongosleuth/mongosleuth"
	"github.com/mongosleuth/mongosleuth/analyze"
	"github.com/mongosleuth/mongosleuth/cmd/mongosleuth/internal/memory"
	"github.com/mongosleuth/mongosleuth/cmd/mongosleuth/internal/output"
	"github.com/mongosleuth/mongosleuth/cmd/mongosleuth/internal/watch"
	"github.com/mongosleuth/mongosleuth/render"
)

// analysisFlags are shared by the commands that turn captures into a report.
type analysisFlags struct {
	input    inputFlags
	rules    ruleFlags
	dump     string
	noReplay bool
	evidence string
	memory   memoryFlag
}

func (a *analysisFlags) register(cmd *cobra.Command) {
	a.input.register(cmd)
	a.rules.register(cmd)
	flags := cmd.Flags()
	flags.StringVar(&a.dump, "dump", "", "mongodump directory or archive at `PATH` with the state before the capture")
	declare(cmd, reads, "dump")
	flags.BoolVar(&a.noReplay, "no-replay", false, "judge from the wire alone, without the bundled server")
	a.memory.register(cmd, memory.ForAnalysis, replayMemoryUsage)
	flags.StringVar(&a.evidence, "evidence", "few", "`AMOUNT` of evidence per finding: few or all")
}

// options are those of an analysis, which has the bundled server beside it only if mayReplay.
func (a *analysisFlags) options(cmd *cobra.Command, mayReplay bool) (options mongosleuth.AnalysisOptions, err error) {
	if a.evidence != "few" && a.evidence != "all" {
		return options, fmt.Errorf("unknown --evidence %q: use few or all", a.evidence)
	}
	options = mongosleuth.AnalysisOptions{Input: a.input.options(cmd), Dump: a.dump, AllEvidence: a.evidence == "all", NoReplay: a.noReplay || !mayReplay}
	if !options.NoReplay {
		options.MaxMemory = a.memory.apply(cmd)
	}
	options.Config, err = a.rules.config()
	return options, err
}

// ruleFlags choose and adjust the rules, for every command that runs them.
type ruleFlags struct {
	path                      string
	only, disable, thresholds []string
}

func (r *ruleFlags) register(cmd *cobra.Command) {
	flags := cmd.Flags()
	flags.StringVar(&r.path, "config", "", "TOML `FILE` of thresholds, rule selection, message-bus fields and accepted findings")
	declare(cmd, reads, "config")
	flags.StringSliceVar(&r.only, "rules", nil, "check only these `RULES`")
	flags.StringSliceVar(&r.disable, "disable", nil, "do not check these `RULES`")
	flags.StringSliceVar(&r.thresholds, "threshold", nil, "set a threshold, as `RULE.NAME=NUMBER`")
	for _, name := range []string{"rules", "disable"} {
		_ = cmd.RegisterFlagCompletionFunc(name, cobra.FixedCompletions(ruleNames(), cobra.ShellCompDirectiveNoFileComp))
	}
}

// config is the file's configuration, overridden by the flags.
func (r *ruleFlags) config() (config analyze.Config, err error) {
	if r.path != "" {
		config, err = analyze.LoadConfig(r.path)
		if err != nil {
			return config, err
		}
	}
	if len(r.only) > 0 {
		config.Rules, config.Disable = r.only, nil
	}
	config.Disable = append(config.Disable, r.disable...)
	for _, assignment := range r.thresholds {
		if err := config.SetThreshold(assignment); err != nil {
			return config, fmt.Errorf("--threshold: %w", err)
		}
	}
	return config, analyze.CheckRuleNames(slices.Concat(r.only, r.disable))
}

// watchFlags are shared by the commands that judge traffic while it comes.
type watchFlags struct {
	watch.Options
	changes string
}

func (f *watchFlags) register(cmd *cobra.Command) {
	flags := cmd.Flags()
	flags.StringVar(&f.Metrics, "metrics", "", "while watching, serve Prometheus metrics on `ADDR`: HOST:PORT, or a PORT on loopback")
	flags.DurationVar(&f.Interval, "interval", 10*time.Second, "while watching, rewrite -o at this `INTERVAL`")
	flags.StringVar(&f.changes, "changes", "text", "while watching, print findings that arise and end in this `FORMAT`: text or json")
}

func (f *watchFlags) options(analysis mongosleuth.AnalysisOptions, report *output.Result) (watch.Options, error) {
	format, known := map[string]render.Format{"text": render.Table, "json": render.JSONLines}[f.changes]
	switch {
	case f.Interval <= 0:
		return watch.Options{}, errors.New("--interval must be above zero")
	case !known:
		return watch.Options{}, fmt.Errorf("unknown --changes %q: use text or json", f.changes)
	}
	f.Analysis, f.Changes, f.Report = analysis, watch.ChangesBeside(report, format, false), report
	return f.Options, nil
}
