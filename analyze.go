package mongosleuth

import (
	"context"

	"github.com/mongosleuth/mongosleuth/analyze"
	"github.com/mongosleuth/mongosleuth/decode"
	"github.com/mongosleuth/mongosleuth/decode/wire"
	"github.com/mongosleuth/mongosleuth/feed"
	"github.com/mongosleuth/mongosleuth/history"
)

// AnalysisOptions adjust an analysis. The zero value checks every rule with its defaults, and replays.
type AnalysisOptions = feed.AnalysisOptions

// Analyze finds the faults in captures and server logs. A file may be a
// directory, an archive, or "-". Several are merged by time.
func Analyze(ctx context.Context, files []string, options AnalysisOptions) (*analyze.Report, error) {
	report, err := analyzeFiles(ctx, files, options)
	if err != nil {
		return nil, withoutResult(ctx, err)
	}
	return report, interruption(ctx)
}

// analyzeFiles takes the end of ctx for the end of the input.
func analyzeFiles(ctx context.Context, files []string, options AnalysisOptions) (*analyze.Report, error) {
	in, release, err := feed.WithDump(ctx, forJob(options.Input), options.Dump, files...)
	if err != nil {
		return nil, err
	}
	defer release()
	options.Input = in
	mode := decode.Options{Logs: true}
	owners, err := feed.Owners(ctx, options.Input, files, mode)
	if err != nil {
		return nil, err
	}
	analysis, err := feed.NewAnalysis(files, options)
	if err != nil {
		return nil, err
	}
	analysis.Know(owners)
	mode.Prepare = history.Prepare
	read, err := feed.Read(ctx, options.Input, files, mode, func(events []wire.Event, _ func() decode.Summary) error {
		analysis.Feed(events)
		return nil
	})
	analysis.Close()
	if err != nil {
		return nil, err
	}
	report := analysis.Report(files, read)
	feed.Warn(options.Input, report.Warnings)
	return report, nil
}
