// Package watch runs the rules over traffic that does not end. It prints findings
// as they arise, serves reports and metrics while events keep coming, and keeps
// the capture files around a finding.
//
// A finding ends when what was missing is back, or after five minutes without a case, or two periods if it is periodic
// and that is longer. No label of a metric takes its value from the traffic, so the number of series is fixed.
//
// Kept files are hard links, named for the time of their first packet, and a file is kept once it is complete. A fault
// that goes on is kept again after a pause of ten minutes, so that a week of churn does not push out one lost write.
// Frames and connections count from the watcher's start, so they differ from those of the kept files.
package watch

import (
	"context"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/mongosleuth/mongosleuth"
	"github.com/mongosleuth/mongosleuth/analyze"
	"github.com/mongosleuth/mongosleuth/cmd/mongosleuth/internal/output"
	"github.com/mongosleuth/mongosleuth/decode"
	"github.com/mongosleuth/mongosleuth/decode/wire"
	"github.com/mongosleuth/mongosleuth/feed"
	"github.com/mongosleuth/mongosleuth/render"
	"github.com/mongosleuth/mongosleuth/server"
)

// Options say what a [Watcher] checks and where it shows the results.
type Options struct {
	Analysis feed.AnalysisOptions
	// Served is set if the traffic is that of a bundled server.
	Served *server.Server
	// Names are the inputs as the report lists them. Files, if set, hold the same traffic for the decode command.
	Names, Files []string
	// Changes is where findings are printed as they arise and end, if it has a Stdout.
	Changes output.Result
	// Report is where the last report goes. With an Interval, its file is rewritten that often.
	Report   *output.Result
	Interval time.Duration
	// Metrics, if set, is the address at which to serve them: HOST:PORT, or a PORT on loopback.
	Metrics string
	// Drops is nil unless this process captures the traffic.
	Drops func() Drops
}

// Watcher is an analysis that is safe for concurrent use. It does not replay:
// the bundled server would grow with the data, and a watcher must not.
type Watcher struct {
	options Options
	// stop ends the background work, and work waits for it.
	stop context.CancelFunc
	work sync.WaitGroup

	mu       sync.Mutex
	analysis *feed.Analysis
	read     decode.Summary
	// advanced is closed, and replaced, whenever read changes.
	advanced chan struct{}

	// rendering guards the redactor, which changes and reports share.
	rendering sync.Mutex
	// unprinted is the first failure to print a change.
	unprinted atomic.Pointer[error]
}

// Start begins a watch. The OnChange of the options must not call the Watcher.
func Start(options Options) (_ *Watcher, err error) {
	w := &Watcher{options: options, advanced: make(chan struct{})}
	options.Analysis.NoReplay = true
	if options.Changes.Stdout != nil {
		options.Analysis.OnChange = w.changed
	}
	w.analysis, err = feed.NewServedAnalysis(options.Served, options.Files, options.Analysis)
	if err != nil {
		return nil, err
	}
	ctx, stop := context.WithCancel(context.Background())
	w.stop = stop
	if options.Metrics != "" {
		if err := w.serveMetrics(ctx); err != nil {
			return nil, fmt.Errorf("--metrics: %w", err)
		}
	}
	if options.Interval > 0 && !options.Report.ToStdout() {
		w.work.Go(func() { w.rewrite(ctx) })
	}
	return w, nil
}

// Feed takes the next batch of events, which may be empty, and the summary of the input up to it.
func (w *Watcher) Feed(events []wire.Event, read decode.Summary) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.analysis.Feed(events)
	w.read = read
	close(w.advanced)
	w.advanced = make(chan struct{})
}

func (w *Watcher) report() *analyze.Report {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.analysis.Report(w.options.Names, w.read)
}

// await returns once the traffic up to at has been fed, or after timeout.
func (w *Watcher) await(at time.Time, timeout time.Duration) {
	expired := time.After(timeout)
	for {
		w.mu.Lock()
		reached, advanced := !w.read.End.Before(at), w.advanced
		w.mu.Unlock()
		if reached {
			return
		}
		select {
		case <-advanced:
		case <-expired:
			return
		}
	}
}

// Close ends the background work. It may be called again.
func (w *Watcher) Close() {
	w.stop()
	w.work.Wait()
}

// End closes the watch, and returns the last report.
func (w *Watcher) End() *analyze.Report {
	w.Close()
	return w.report()
}

// Finish closes the watch, and writes the last report unless it would land among lines of JSON.
func (w *Watcher) Finish() (*analyze.Report, error) {
	report, to := w.End(), w.options.Report
	if w.options.Changes.Format == render.JSONLines && to.ToStdout() && to.Format == render.Table {
		return report, nil
	}
	return report, w.write(report)
}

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

// Show writes a result. Unless that is a table on standard output, the log gets a short one too.
func Show[R mongosleuth.Result](to *output.Result, result R) error {
	if err := output.Render(to, result); err != nil || to.ToStdout() && to.Format == render.Table {
		return err
	}
	log := ChangesBeside(to, render.Table, true)
	return output.Render(&log, result)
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
	failing := false
	Every(ctx, w.options.Interval, func() {
		err := w.write(w.report())
		if to := w.options.Report; err != nil && !failing {
			to.Warn(fmt.Sprintf("cannot rewrite %s, and will keep trying: %v", to.Path, err))
		}
		failing = err != nil
	})
}

// Every calls do after each pause of an interval, and returns when ctx ends.
func Every(ctx context.Context, interval time.Duration, do func()) {
	for {
		select {
		case <-ctx.Done():
			return
		case <-time.After(interval):
			do()
		}
	}
}

func (w *Watcher) write(report *analyze.Report) error {
	w.rendering.Lock()
	defer w.rendering.Unlock()
	return output.Render(w.options.Report, report)
}
