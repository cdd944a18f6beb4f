// Package mongosleuth offers the jobs of the mongosleuth command to Go programs.
package mongosleuth

import (
	"slices"

	"github.com/mongosleuth/mongosleuth/analyze"
	"github.com/mongosleuth/mongosleuth/decode"
	"github.com/mongosleuth/mongosleuth/decode/wire"
	"github.com/mongosleuth/mongosleuth/replay"
	"github.com/mongosleuth/mongosleuth/selection"
)

// AnalysisOptions adjust an analysis. The zero value checks every rule with its defaults, and replays.
type AnalysisOptions struct {
	Config analyze.Config
	// Selection limits what is reported; the rules still see everything.
	Selection *selection.Selection
	// Dump is the path of a dump that holds the state before the input.
	Dump string
	// AllEvidence lists every case of a finding, not just the first few.
	AllEvidence bool
	// NoReplay judges from the wire alone, without the bundled server.
	NoReplay bool
	// MaxMemory is the number of bytes that the bundled server may hold before replay stops. 0 is no limit.
	MaxMemory int64
	// DecodeArgs are the files and flags that the decode command needs to read
	// the same input. Without them findings suggest no command.
	DecodeArgs []string
	// OnChange, if set, is called as findings arise and end.
	OnChange func(analyze.Change)
}

// Analysis runs the rules over a stream of events, with replay on the bundled
// server beside them on another core. It is not safe for concurrent use.
type Analysis struct {
	analyzer *analyze.Analyzer
	// replayer is nil when only the wire is judged.
	replayer *replay.Bundled
}

// NewAnalysis begins an analysis. Close it when the input has ended.
func NewAnalysis(o AnalysisOptions) (_ *Analysis, err error) {
	a := new(Analysis)
	options := analyze.Options{
		Config: o.Config, Selection: o.Selection, Dump: o.Dump, AllEvidence: o.AllEvidence, DecodeArgs: o.DecodeArgs, OnChange: o.OnChange,
	}
	if !o.NoReplay {
		a.replayer, err = replay.NewBundled(replay.BundledOptions{Options: replay.Options{Dump: o.Dump}, MaxMemory: o.MaxMemory})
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
	return a, nil
}

// Feed takes the next batch of events.
func (a *Analysis) Feed(events []wire.Event) {
	a.analyzer.Feed(events)
	if a.replayer != nil {
		a.analyzer.FeedOutcomes(a.replayer.Feed(events))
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

// CaptureOf describes the inputs that a reader has summed up.
func CaptureOf(files []string, read decode.Summary) analyze.Capture {
	return analyze.Capture{
		Files: files, Start: read.Start.UTC(), End: read.End.UTC(),
		Packets: read.Packets, Messages: read.Messages, LogEntries: read.LogEntries, Connections: read.Connections,
	}
}
