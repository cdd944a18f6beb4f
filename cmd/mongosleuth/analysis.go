package main

import (
	"fmt"
	"slices"

	"github.com/spf13/cobra"

	"github.com/mongosleuth/mongosleuth"
	"github.com/mongosleuth/mongosleuth/analyze"
	"github.com/mongosleuth/mongosleuth/decode"
	"github.com/mongosleuth/mongosleuth/decode/wire"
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
	a.memory.register(cmd, analysisMemory, "stop replaying when the bundled server holds this much")
	flags.StringVar(&a.evidence, "evidence", "few", "`AMOUNT` of evidence per finding: few or all")
}

// options are the analyzer's options for reading files.
func (a *analysisFlags) options(files []string) (mongosleuth.AnalysisOptions, error) {
	if a.evidence != "few" && a.evidence != "all" {
		return mongosleuth.AnalysisOptions{}, fmt.Errorf("unknown --evidence %q: use few or all", a.evidence)
	}
	config, err := a.rules.config()
	if err != nil {
		return mongosleuth.AnalysisOptions{}, err
	}
	options := mongosleuth.AnalysisOptions{Config: config, Selection: &a.input.selection, NoReplay: a.noReplay, Dump: a.dump, AllEvidence: a.evidence == "all"}
	if !slices.Contains(files, "-") {
		options.DecodeArgs = decodeArgs(files, a.input.keyLog)
	}
	return options, nil
}

// decodeArgs are what the decode command needs to read the same input.
func decodeArgs(files []string, keyLog string) []string {
	if keyLog == "" {
		return files
	}
	return append(slices.Clone(files), "--keylog", keyLog)
}

// analyze reads files to their end, or until the user interrupts.
func (a *analysisFlags) analyze(cmd *cobra.Command, files []string) (*analyze.Report, error) {
	options, err := a.options(files)
	if err != nil {
		return nil, err
	}
	if !a.noReplay {
		options.MaxMemory = a.memory.apply(cmd)
	}
	pipeline, err := mongosleuth.NewAnalysis(options)
	if err != nil {
		return nil, err
	}
	read, err := a.input.read(cmd, files, decode.Options{Logs: true}, func(events []wire.Event, _ func() decode.Summary) error {
		pipeline.Feed(events)
		return nil
	})
	pipeline.Close()
	if err != nil {
		return nil, err
	}
	report := pipeline.Report(files, read)
	for _, warning := range report.Warnings {
		if !slices.Contains(read.Warnings, warning) {
			warn(cmd, warning.Message)
		}
	}
	return report, nil
}
