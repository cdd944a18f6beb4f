package serving

import (
	"errors"
	"fmt"
	"io"
	"sync/atomic"
	"time"

	"github.com/mongosleuth/mongosleuth/capture"
	"github.com/mongosleuth/mongosleuth/capture/record"
	"github.com/mongosleuth/mongosleuth/cmd/mongosleuth/internal/watch"
	"github.com/mongosleuth/mongosleuth/decode"
	"github.com/mongosleuth/mongosleuth/decode/wire"
	"github.com/mongosleuth/mongosleuth/feed"
	"github.com/mongosleuth/mongosleuth/history"
	"github.com/mongosleuth/mongosleuth/internal/pipe"
	"github.com/mongosleuth/mongosleuth/render"
	"github.com/mongosleuth/mongosleuth/server"
)

// observer gives the server's traffic to the rules and to the recording.
type observer struct {
	// live takes the URI and the findings as they arise. The server goes on if nobody reads them.
	live    io.Writer
	watcher *watch.Watcher
	seen    decode.Summary
	framer  framer
	// clients counts the connections that neither side has begun to close.
	clients atomic.Int64
	// frames counts the packets of the recording, or without one the events.
	frames int64
	// writer and recording are nil if the traffic is not recorded.
	writer    *capture.Writer
	recording *record.Events
}

// observe starts the rules, which learn the indexes from the server, and the dates in its documents from the dump if there is one.
func (j *Job) observe(srv *server.Server, loaded feed.AnalysisOptions) (_ *observer, err error) {
	changes := watch.ChangesBeside(j.Report, render.Table, j.Capture.Path == "-")
	// An HTML report is redacted by default, but the terminal only on request.
	changes.Redact = j.Report.Redact
	if j.quiet {
		changes.Stdout = nil
	}
	o := &observer{live: changes.Stdout, seen: decode.Summary{Start: time.Now()}, framer: framer{conns: map[*wire.Conn]*framedConn{}}}
	loaded.Config = j.Config
	o.watcher, err = watch.Start(watch.Options{Analysis: loaded, Served: srv, Changes: changes, Report: j.Report})
	if err != nil || j.Capture.Path == "" {
		return o, err
	}
	o.writer, err = j.Capture.Create(j.Report.Console)
	o.framer.file = j.Capture.Path
	o.recording = record.NewEvents(o.writer)
	return o, err
}

func (o *observer) observe(events []wire.Event) {
	numbered := make([]wire.Event, len(events))
	for i, event := range events {
		switch {
		case event.Kind == wire.Opened:
			o.seen.Connections++
			o.clients.Add(1)
		case event.Kind == wire.Closing:
			o.clients.Add(-1)
		case event.Kind == wire.Requested, event.Kind == wire.Ended && event.Exchange.Ending == wire.Answered:
			o.seen.Messages++
		}
		first := o.frames + 1
		o.frames = first
		if o.writer != nil {
			o.recording.Write(event)
			o.frames = o.writer.Frames()
		}
		numbered[i] = o.framer.number(event, first, o.frames)
	}
	if o.writer != nil {
		o.writer.Flush()
	}
	history.Prepare(numbered)
	o.watcher.Feed(numbered, o.seen)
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

// end ends the traffic and its recording.
func (o *observer) end() error {
	o.seen.End = time.Now()
	o.watcher.Feed(nil, o.seen)
	return o.closeCapture()
}

// finish ends the recording and writes the report.
func (o *observer) finish() error {
	unrecorded := o.end()
	_, err := o.watcher.Finish()
	return errors.Join(unrecorded, err)
}
