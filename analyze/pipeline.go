package analyze

import (
	"github.com/mongosleuth/mongosleuth/decode"
	"github.com/mongosleuth/mongosleuth/decode/wire"
	"github.com/mongosleuth/mongosleuth/replay"
)

// Pipeline is the main job: an [Analyzer], with replay on the bundled server
// running beside it on another core. It is not safe for concurrent use.
type Pipeline struct {
	analyzer *Analyzer
	// replayer is nil when only the wire is judged.
	replayer *replay.Bundled
}

// NewPipeline returns a pipeline that replays on replayer, which may be nil.
// Close it when the input has ended.
func NewPipeline(options Options, replayer *replay.Bundled) (*Pipeline, error) {
	options.replayer = replayer
	analyzer, err := New(options)
	if err != nil {
		if replayer != nil {
			replayer.Flush()
		}
		return nil, err
	}
	return &Pipeline{analyzer: analyzer, replayer: replayer}, nil
}

// Feed takes the next batch of events.
func (p *Pipeline) Feed(events []wire.Event) {
	p.analyzer.Feed(events)
	if p.replayer != nil {
		p.analyzer.FeedOutcomes(p.replayer.Feed(events))
	}
}

// Close replays what was still held back. Only Report may be called after it.
func (p *Pipeline) Close() {
	if p.replayer != nil {
		p.analyzer.FeedOutcomes(p.replayer.Flush())
	}
}

// Report describes everything fed so far. files are the inputs as the user named them.
func (p *Pipeline) Report(files []string, read decode.Summary) *Report {
	warnings := []Warning{}
	for _, w := range read.Warnings {
		warnings = append(warnings, Warning(w))
	}
	if p.replayer != nil {
		p.analyzer.FeedOutcomes(p.replayer.Wait())
		for _, w := range p.replayer.Warnings() {
			warnings = append(warnings, Warning(w))
		}
	}
	return p.analyzer.Report(CaptureOf(files, read), warnings)
}

// CaptureOf describes the inputs that a reader has summed up.
func CaptureOf(files []string, read decode.Summary) Capture {
	return Capture{
		Files: files, Start: read.Start.UTC(), End: read.End.UTC(),
		Packets: read.Packets, Messages: read.Messages, LogEntries: read.LogEntries, Connections: read.Connections,
	}
}
