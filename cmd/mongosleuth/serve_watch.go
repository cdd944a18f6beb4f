package main

import (
	"errors"
	"fmt"
	"io"
	"os"
	"time"

	"github.com/spf13/cobra"

	"github.com/mongosleuth/mongosleuth/analyze"
	"github.com/mongosleuth/mongosleuth/analyze/captured"
	"github.com/mongosleuth/mongosleuth/capture"
	"github.com/mongosleuth/mongosleuth/capture/record"
	"github.com/mongosleuth/mongosleuth/decode/wire"
	"github.com/mongosleuth/mongosleuth/render"
)

// serveWatch is what serve does with its own traffic: rules, report and recording.
type serveWatch struct {
	rules       ruleFlags
	report      outputFlags
	capturePath string
	force       bool

	// live takes the URI and the findings as they arise.
	live     io.Writer
	analyzer *analyze.Analyzer
	seen     analyze.Capture
	// writer and recording are nil without -w.
	writer    *capture.Writer
	recording *record.Events
}

func (w *serveWatch) register(cmd *cobra.Command) {
	w.rules.register(cmd)
	w.report.register(cmd, render.Table, render.JSON, render.HTML, render.Markdown)
	flags := cmd.Flags()
	flags.StringVar(&w.report.path, "report", "", "write the report at exit to `FILE`, not to standard output")
	_ = flags.MarkHidden("output")
	flags.Lookup("format").Usage = "`FORMAT` of the report: table, json, html, markdown (default: by the extension of --report, or table)"
	flags.StringVarP(&w.capturePath, "write", "w", "", "record the traffic as pcapng in `FILE`, without TLS and with logins blanked")
	flags.BoolVar(&w.force, "force", false, "overwrite the file of -w")
	declare(cmd, writesReport, "report")
	declare(cmd, writesCapture, "write")
}

func (w *serveWatch) check() error {
	if w.capturePath == "-" && w.report.toStdout() {
		return errors.New("-w - takes standard output: name a file with --report")
	}
	return w.report.check()
}

// start readies the rules, which learn the first indexes from the dump if there is one.
func (w *serveWatch) start(cmd *cobra.Command, dump string) (err error) {
	w.live = cmd.OutOrStdout()
	if w.capturePath == "-" || w.report.toStdout() && w.report.format != render.Table {
		w.live = cmd.ErrOrStderr()
	}
	// The server goes on whether or not anyone still reads its findings.
	style := render.Style{Format: render.Table, Color: colorful(w.live)}
	options := analyze.Options{Dump: dump, OnChange: func(change analyze.Change) {
		if w.report.redact {
			change = captured.Redact(w.report.redactor, change)
		}
		_ = render.Change(w.live, change, style)
	}}
	if options.Config, err = w.rules.config(); err != nil {
		return err
	}
	if w.analyzer, err = analyze.New(options); err != nil {
		return err
	}
	w.seen = analyze.Capture{Files: []string{}, Start: time.Now().UTC()}
	if w.capturePath == "" {
		return nil
	}
	if w.writer, err = createCapture(cmd, w.capturePath, capture.WriterOptions{Force: w.force}); err != nil {
		return err
	}
	w.recording = record.NewEvents(w.writer)
	return nil
}

// abandon removes the empty recording of a server that could not listen.
func (w *serveWatch) abandon() {
	if w.writer == nil {
		return
	}
	_ = w.writer.Close()
	if info, err := os.Lstat(w.capturePath); err == nil && info.Mode().IsRegular() {
		_ = os.Remove(w.capturePath)
	}
}

func (w *serveWatch) observe(events []wire.Event) {
	for _, event := range events {
		switch {
		case event.Kind == wire.Opened:
			w.seen.Connections++
		case event.Kind == wire.Requested, event.Kind == wire.Ended && event.Exchange.Ending == wire.Answered:
			w.seen.Messages++
		}
		if w.recording != nil {
			w.recording.Write(event)
		}
	}
	if w.writer != nil {
		w.writer.Flush()
	}
	w.analyzer.Feed(events)
}

// finish ends the recording and writes the report.
func (w *serveWatch) finish(cmd *cobra.Command) error {
	var unrecorded error
	if w.writer != nil {
		if err := w.writer.Close(); err != nil && !isClosedPipe(err) {
			unrecorded = fmt.Errorf("the recording is incomplete: %w", err)
		}
	}
	w.seen.End = time.Now().UTC()
	err := writeResult(cmd, &w.report, w.analyzer.Report(w.seen, []wire.Warning{}), render.Report)
	return errors.Join(unrecorded, err)
}
