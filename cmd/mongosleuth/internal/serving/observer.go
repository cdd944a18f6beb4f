package serving

import (
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/mongosleuth/mongosleuth"
	"github.com/mongosleuth/mongosleuth/capture"
	"github.com/mongosleuth/mongosleuth/capture/record"
	"github.com/mongosleuth/mongosleuth/cmd/mongosleuth/internal/watch"
	"github.com/mongosleuth/mongosleuth/decode"
	"github.com/mongosleuth/mongosleuth/decode/wire"
	"github.com/mongosleuth/mongosleuth/internal/pipe"
	"github.com/mongosleuth/mongosleuth/render"
)

// observer gives the server's traffic to the rules and to the recording.
type observer struct {
	// live takes the URI and the findings as they arise. The server goes on if nobody reads them.
	live    io.Writer
	watcher *watch.Watcher
	seen    decode.Summary
	// writer and recording are nil if the traffic is not recorded.
	writer    *capture.Writer
	recording *record.Events
}

// observe starts the rules, which learn the first indexes from the dump if there is one.
func (j *Job) observe(dump string) (_ *observer, err error) {
	changes := watch.ChangesBeside(j.Report, render.Table, j.Capture.Path == "-")
	// An HTML report is redacted by default, but the terminal only on request.
	changes.Redact = j.Report.Redact
	o := &observer{live: changes.Stdout, seen: decode.Summary{Start: time.Now()}}
	o.watcher, err = watch.Start(watch.Options{Analysis: mongosleuth.AnalysisOptions{Config: j.Config, Dump: dump}, Changes: changes, Report: j.Report})
	if err != nil || j.Capture.Path == "" {
		return o, err
	}
	o.writer, err = j.Capture.Create(j.Report.Console)
	o.recording = record.NewEvents(o.writer)
	return o, err
}

func (o *observer) observe(events []wire.Event) {
	for _, event := range events {
		switch {
		case event.Kind == wire.Opened:
			o.seen.Connections++
		case event.Kind == wire.Requested, event.Kind == wire.Ended && event.Exchange.Ending == wire.Answered:
			o.seen.Messages++
		}
		if o.writer != nil {
			o.recording.Write(event)
		}
	}
	if o.writer != nil {
		o.writer.Flush()
	}
	o.watcher.Feed(events, o.seen)
}

func (o *observer) closeCapture() error {
	if o.writer == nil {
		return nil
	}
	if err := pipe.UnlessClosed(o.writer.Close()); err != nil {
		return fmt.Errorf("the recording is incomplete: %w", err)
	}
	return nil
}

// finish ends the recording and writes the report.
func (o *observer) finish() error {
	unrecorded := o.closeCapture()
	o.seen.End = time.Now()
	o.watcher.Feed(nil, o.seen)
	_, err := o.watcher.Finish()
	return errors.Join(unrecorded, err)
}
