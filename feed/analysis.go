package feed

import (
	"context"
	"slices"

	"github.com/mongosleuth/mongosleuth/analyze"
	"github.com/mongosleuth/mongosleuth/decode"
	"github.com/mongosleuth/mongosleuth/decode/wire"
	"github.com/mongosleuth/mongosleuth/history"
	"github.com/mongosleuth/mongosleuth/replay"
	"github.com/mongosleuth/mongosleuth/replay/settings"
	"github.com/mongosleuth/mongosleuth/server"
)

// AnalysisOptions adjust an analysis. The zero value checks every rule with its defaults, and replays.
type AnalysisOptions struct {
	// The selection of Input limits what is reported. The rules still see everything.
	Input
	// Config chooses and adjusts the rules.
	Config analyze.Config
	// Dump is the path of a dump that holds the state before the input.
	Dump string
	// AllEvidence lists every case of a finding, not just the first few.
	AllEvidence bool
	// NoReplay judges from the wire alone, without the bundled server.
	NoReplay bool
	// MaxMemory is the number of bytes that the bundled server may hold before replay forgets documents. 0 is no limit.
	MaxMemory int64
	// OnChange, if set, is called as findings arise and end.
	OnChange func(analyze.Change)
}

// Analysis gives events to the rules. Replay on the bundled server runs
// beside them, on another core. It is not safe for concurrent use.
type Analysis struct {
	analyzer *analyze.Analyzer
	// replayer is nil when only the wire is judged.
	replayer *replay.Bundled
	history  *history.History
}

// NewAnalysis begins an analysis. Close it when the input has ended. If files
// hold the same traffic, findings suggest a decode command that reads them.
func NewAnalysis(files []string, o AnalysisOptions) (*Analysis, error) {
	return NewServedAnalysis(nil, files, o)
}

// NewServedAnalysis is [NewAnalysis] for all the traffic of a bundled server from now on, if served is not nil.
func NewServedAnalysis(served *server.Server, files []string, o AnalysisOptions) (_ *Analysis, err error) {
	var release func()
	if o.Input, release, err = WithDump(context.Background(), o.Input, o.Dump, files...); err != nil {
		return nil, err
	}
	defer release() // The rules and replay read it as they start.
	a := new(Analysis)
	options := analyze.Options{
		Config: o.Config, Selection: o.Selection, Dump: DumpOf(o.Input), AllEvidence: o.AllEvidence, OnChange: o.OnChange, Served: served,
	}
	if len(files) > 0 && !slices.Contains(files, "-") {
		options.DecodeArgs = files
		if o.KeyLog != "" {
			options.DecodeArgs = slices.Concat(files, []string{"--keylog", o.KeyLog})
		}
	}
	if !o.NoReplay {
		a.replayer, err = replay.NewBundled(replay.Options{Settings: settings.Settings{Dump: o.Dump, MaxMemory: o.MaxMemory}, Start: options.Dump})
		if err != nil {
			return nil, err
		}
		options.Replayed = a.replayer.Server
	}
	a.analyzer, err = analyze.New(options)
	if err != nil {
		if a.replayer != nil {
			a.replayer.Flush()
		}
		return nil, err
	}
	observers := []func(history.Event){a.analyzer.Observe}
	if a.replayer != nil {
		observers = append(observers, a.replayer.Observe)
	}
	a.history = history.New(observers...)
	return a, nil
}

// Feed takes the next batch of events.
func (a *Analysis) Feed(events []wire.Event) {
	a.history.Feed(events)
	if a.replayer != nil {
		a.analyzer.FeedOutcomes(a.replayer.Outcomes())
	}
}

// Close replays what was still held back. Only Report may be called after it.
func (a *Analysis) Close() {
	if a.replayer != nil {
		a.analyzer.FeedOutcomes(a.replayer.Flush())
	}
}

// Report describes everything fed so far. files are the inputs as the user named them.
func (a *Analysis) Report(files []string, read decode.Summary) *analyze.Report {
	warnings := read.Warnings
	if a.replayer != nil {
		a.analyzer.FeedOutcomes(a.replayer.Wait())
		warnings = slices.Concat(warnings, a.replayer.Warnings())
	}
	return a.analyzer.Report(CaptureOf(files, read), warnings)
}
