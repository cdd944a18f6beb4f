package listing

import (
	"cmp"
	"context"
	"fmt"

	"github.com/mongosleuth/mongosleuth/capture"
	"github.com/mongosleuth/mongosleuth/capture/record"
	"github.com/mongosleuth/mongosleuth/cmd/mongosleuth/internal/output"
	"github.com/mongosleuth/mongosleuth/decode/wire"
	"github.com/mongosleuth/mongosleuth/internal/pipe"
)

// Extract writes the traffic that the filter picks as a capture, with what a reader needs to understand it.
func (j Job) Extract(ctx context.Context, to *output.Capture, console output.Console) error {
	if err := j.trace(ctx); err != nil {
		return err
	}
	var known *capture.Survey
	if to.Redact != wire.NotRedacted {
		var err error
		if known, err = j.surveyToRedact(ctx); err != nil {
			return err
		}
	}
	var w *capture.Writer
	var events *record.Events
	var picks int64
	carried := &carry{filter: &j.Filter, outlines: to.Redact != wire.NotRedacted}
	// No file is created, or replaced, until the input has proved readable.
	write := func(batch []Picked) (err error) {
		if w == nil {
			w, err = to.Create(console)
			if err != nil {
				return err
			}
			if carried.window != (capture.Window{}) {
				w.Declare(carried.window)
			}
			events = record.NewEvents(w)
			if known != nil {
				w.Know(known)
			}
		}
		for _, picked := range batch {
			if picked.Op != nil && !picked.Carried {
				picks++
			}
			events.Write(picked.Event)
		}
		w.Flush()
		return w.Stats().Err
	}
	read, err := j.pick(ctx, carried, write)
	if err == nil {
		err = write(nil)
	}
	if w == nil {
		return err
	}
	if err := cmp.Or(err, w.Close()); err != nil {
		to.Discard()
		return pipe.UnlessClosed(err)
	}
	j.noteIfEmpty(picks, read)
	if n := events.Omitted(); n > 0 {
		j.Warn(fmt.Sprintf("%d messages were not captured whole, and are gaps in %s", n, to.Path))
	}
	return nil
}
