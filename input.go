package mongosleuth

import (
	"cmp"
	"context"
	"errors"
	"io"
	"time"

	"github.com/mongosleuth/mongosleuth/analyze"
	"github.com/mongosleuth/mongosleuth/decode"
	"github.com/mongosleuth/mongosleuth/decode/wire"
	"github.com/mongosleuth/mongosleuth/selection"
)

// ErrInterrupted is the error of a job whose context ended while it ran.
var ErrInterrupted = errors.New("interrupted")

func interruption(ctx context.Context) error {
	if ctx.Err() != nil {
		return ErrInterrupted
	}
	return nil
}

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
}

// Read hands each batch of events to consume, until the files or ctx end, and
// anchors the selection at the first record. mode sets the options of decoding
// that Input lacks. consume can call read for the figures so far.
func (in Input) Read(
	ctx context.Context, files []string, mode decode.Options, consume func(events []wire.Event, read func() decode.Summary) error,
) (decode.Summary, error) {
	chosen := cmp.Or(in.Selection, new(selection.Selection))
	mode.Stdin, mode.KeyLog, mode.Ports, mode.Progress = in.Stdin, in.KeyLog, chosen.Ports, in.Progress
	reader, err := decode.Open(files, mode)
	if err != nil {
		return decode.Summary{}, err
	}
	defer reader.Close()
	if in.Progress != nil {
		defer in.Progress(0, 0)
	}
	var start time.Time
	err = reader.Each(ctx, func(events []wire.Event) error {
		if start.IsZero() {
			start = reader.Summary().Start
			chosen.Anchor(start)
		}
		return consume(events, reader.Summary)
	})
	return reader.Summary(), err
}

// forJob copies the selection, because reading anchors a time such as "90s" in one capture.
func (in Input) forJob() Input {
	in.Selection = new(*cmp.Or(in.Selection, new(selection.Selection)))
	return in
}

func (in Input) warn(warnings []wire.Warning) {
	for _, warning := range warnings {
		if in.Warn != nil {
			in.Warn(warning.Message)
		}
	}
}

// captureOf describes the files that a reader has summed up.
func captureOf(files []string, read decode.Summary) analyze.Capture {
	return analyze.Capture{
		Files: files, Start: read.Start.UTC(), End: read.End.UTC(),
		Packets: read.Packets, Messages: read.Messages, LogEntries: read.LogEntries, Connections: read.Connections,
	}
}
