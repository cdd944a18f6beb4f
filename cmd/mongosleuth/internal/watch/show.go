package watch

import (
	"context"
	"fmt"
	"time"

	"github.com/mongosleuth/mongosleuth"
	"github.com/mongosleuth/mongosleuth/analyze"
	"github.com/mongosleuth/mongosleuth/cmd/mongosleuth/internal/output"
	"github.com/mongosleuth/mongosleuth/render"
)

// ChangesBeside returns where to print changes in format: on standard output,
// unless a report there would be spoilt by them. They are redacted as the report is.
func ChangesBeside(report *output.Result, format render.Format, stdoutTaken bool) output.Result {
	changes := output.Result{Console: report.Console}
	if stdoutTaken || report.ToStdout() && report.Format != render.Table {
		changes.Stdout = report.Stderr
	}
	changes.RenderOptions = mongosleuth.RenderOptions{
		Format: format, Color: output.Colorful(changes.Stdout), Redact: report.Redacts(), Redactor: report.Redactor,
	}
	return changes
}

func (w *Watcher) changed(change analyze.Change) {
	w.rendering.Lock()
	err := mongosleuth.Render(w.options.Changes.Stdout, change, w.options.Changes.RenderOptions)
	w.rendering.Unlock()
	if err != nil {
		w.unprinted.CompareAndSwap(nil, &err)
	}
	if also := w.options.Analysis.OnChange; also != nil {
		also(change)
	}
}

// PrintError is the first failure to print a change.
func (w *Watcher) PrintError() error {
	if err := w.unprinted.Load(); err != nil {
		return *err
	}
	return nil
}

// rewrite keeps the report's file current. A full disk leaves the last report in place and does not end the watch.
func (w *Watcher) rewrite(ctx context.Context) {
	for failing := false; ; {
		select {
		case <-ctx.Done():
			return
		case <-time.After(w.options.Interval):
		}
		err := w.write(w.report())
		if to := w.options.Report; err != nil && !failing {
			to.Warn(fmt.Sprintf("cannot rewrite %s, and will keep trying: %v", to.Path, err))
		}
		failing = err != nil
	}
}

func (w *Watcher) write(report *analyze.Report) error {
	w.rendering.Lock()
	defer w.rendering.Unlock()
	return output.Render(w.options.Report, report)
}
