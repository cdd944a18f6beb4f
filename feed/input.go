// Package feed reads the inputs of a job, and gives their events to the rules and the bundled server.
package feed

import (
	"cmp"
	"context"
	"io"
	"time"

	"github.com/mongosleuth/mongosleuth/analyze"
	"github.com/mongosleuth/mongosleuth/decode"
	"github.com/mongosleuth/mongosleuth/decode/wire"
	"github.com/mongosleuth/mongosleuth/selection"
)

// Input says how a job reads captures and server logs.
type Input struct {
	// Stdin is read for the file name "-".
	Stdin io.Reader
	// KeyLog is the path of a TLS key log.
	KeyLog string
	// Selection limits what is reported. Nil selects everything.
	Selection *selection.Selection
	// Progress, if set, is told how many bytes have been read, and their total
	// or 0 if that is unknown. It is given two zeros at the end of each pass.
	Progress func(done, total int64)
	// Warn, if set, is given the message of each warning.
	Warn func(message string)

	start start
}

// Warn hands warnings to the Warn of an input, if it has one.
func Warn(in Input, warnings []wire.Warning) {
	for _, warning := range warnings {
		if in.Warn != nil {
			in.Warn(warning.Message)
		}
	}
}

// Read lends each batch of events to consume, until the files or ctx end, and
// anchors the selection at the first record. The window of a cut is its default.
// mode sets the options of decoding that Input lacks. consume can call read for the figures so far.
func Read(
	ctx context.Context, in Input, files []string, mode decode.Options, consume func(events []wire.Event, read func() decode.Summary) error,
) (decode.Summary, error) {
	chosen := cmp.Or(in.Selection, new(selection.Selection))
	mode.Stdin, mode.KeyLog, mode.Ports, mode.Progress = in.Stdin, in.KeyLog, chosen.Ports, in.Progress
	reader, err := decode.Open(ctx, files, mode)
	if err != nil {
		return decode.Summary{}, err
	}
	defer reader.Close()
	if in.Progress != nil {
		defer in.Progress(0, 0)
	}
	var start time.Time
	err = reader.Each(ctx, func(events []wire.Event) error {
		if err := in.start.check(events); err != nil {
			return err
		}
		if start.IsZero() {
			start = reader.Summary().Start
			chosen.Anchor(start)
		}
		chosen.Default(reader.Window().Since, reader.Window().Until)
		return consume(events, reader.Summary)
	})
	return reader.Summary(), err
}

// CaptureOf describes the files that a reader has summed up.
func CaptureOf(files []string, read decode.Summary) analyze.Capture {
	return analyze.Capture{
		Files: files, Start: read.Start.UTC(), End: read.End.UTC(),
		Packets: read.Packets, Messages: read.Messages, LogEntries: read.LogEntries, Connections: read.Connections,
	}
}
