package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/spf13/cobra"

	"github.com/mongosleuth/mongosleuth"
	"github.com/mongosleuth/mongosleuth/analyze"
	"github.com/mongosleuth/mongosleuth/analyze/captured"
	"github.com/mongosleuth/mongosleuth/cmd/mongosleuth/internal/watch"
	"github.com/mongosleuth/mongosleuth/render"
)

// watchFlags are shared by the commands that judge traffic while it comes.
type watchFlags struct {
	metrics  string
	interval time.Duration
	changes  string
}

var watchFlagNames = []string{"metrics", "interval", "changes"}

func (f *watchFlags) register(cmd *cobra.Command) {
	flags := cmd.Flags()
	flags.StringVar(&f.metrics, "metrics", "", "while watching, serve Prometheus metrics on `ADDR`: HOST:PORT, or a PORT on loopback")
	flags.DurationVar(&f.interval, "interval", 10*time.Second, "while watching, rewrite -o at this `INTERVAL`")
	flags.StringVar(&f.changes, "changes", "text", "while watching, print findings that arise and end in this `FORMAT`: text or json")
}

// watching is a watcher with the things that show its results as they come.
type watching struct {
	*watch.Watcher
	cmd    *cobra.Command
	output *outputFlags

	changes io.Writer
	style   render.Style
	// stop ends the background work, and work waits for it.
	stop context.CancelFunc
	work sync.WaitGroup

	// mu guards the redactor.
	mu sync.Mutex
	// failed is the first failure to print a change.
	failed atomic.Pointer[error]
}

// start begins a watch. drops is nil unless this process captures the traffic.
func (f *watchFlags) start(
	cmd *cobra.Command, files []string, options mongosleuth.AnalysisOptions, output *outputFlags, drops func() watch.Drops,
) (*watching, error) {
	if f.interval <= 0 {
		return nil, errors.New("--interval must be above zero")
	}
	w := &watching{cmd: cmd, output: output}
	if err := w.chooseChanges(f.changes); err != nil {
		return nil, err
	}
	also := options.OnChange
	options.OnChange = func(change analyze.Change) {
		if w.print(change); also != nil {
			also(change)
		}
	}
	var err error
	if w.Watcher, err = watch.New(files, options); err != nil {
		return nil, err
	}
	ctx, stop := context.WithCancel(context.WithoutCancel(cmd.Context()))
	w.stop = stop
	if f.metrics != "" {
		if err := w.serveMetrics(ctx, f.metrics, drops); err != nil {
			return nil, fmt.Errorf("--metrics: %w", err)
		}
	}
	if !output.toStdout() {
		w.work.Go(func() { w.rewriteEvery(ctx, f.interval) })
	}
	return w, nil
}

// chooseChanges sends changes to standard output, unless that holds something they would spoil.
func (w *watching) chooseChanges(format string) error {
	w.changes = w.cmd.OutOrStdout()
	if w.output.toStdout() && w.output.format != render.Table {
		w.changes = w.cmd.ErrOrStderr()
	}
	w.style.Color = colorful(w.changes)
	switch format {
	case "text":
	case "json":
		w.style.Format = render.JSONLines
	default:
		return fmt.Errorf("unknown --changes %q: use text or json", format)
	}
	return nil
}

func (w *watching) print(change analyze.Change) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.output.redactor != nil {
		change = captured.Redact(w.output.redactor, change)
	}
	if err := render.Change(w.changes, change, w.style); err != nil {
		w.failed.CompareAndSwap(nil, &err)
	}
}

// printError is the first failure to print a change.
func (w *watching) printError() error {
	if err := w.failed.Load(); err != nil {
		return *err
	}
	return nil
}

func (w *watching) serveMetrics(ctx context.Context, address string, drops func() watch.Drops) error {
	if port := strings.TrimPrefix(address, ":"); !strings.Contains(port, ":") {
		address = "127.0.0.1:" + port
	}
	listener, err := net.Listen("tcp", address)
	if err != nil {
		return err
	}
	routes := http.NewServeMux()
	routes.Handle("GET /metrics", w.Metrics(drops))
	server := &http.Server{Handler: routes, ReadTimeout: 10 * time.Second, WriteTimeout: time.Minute, IdleTimeout: 5 * time.Minute}
	context.AfterFunc(ctx, func() { _ = server.Close() })
	w.work.Go(func() { _ = server.Serve(listener) })
	inform(w.cmd, fmt.Sprintf("metrics at http://%s/metrics", listener.Addr()))
	return nil
}

// rewriteEvery keeps the -o file current. A full disk leaves the last report in place and does not end the watch.
func (w *watching) rewriteEvery(ctx context.Context, interval time.Duration) {
	for failing := false; ; {
		select {
		case <-ctx.Done():
			return
		case <-time.After(interval):
		}
		err := w.write(w.Report())
		if err != nil && !failing {
			warn(w.cmd, fmt.Sprintf("cannot rewrite %s, and will keep trying: %v", w.output.path, err))
		}
		failing = err != nil
	}
}

func (w *watching) write(report *analyze.Report) error {
	w.mu.Lock()
	defer w.mu.Unlock()
	return writeResult(w.cmd, w.output, report, render.Report)
}

// close ends the background work. It may be called again.
func (w *watching) close() {
	w.stop()
	w.work.Wait()
}

// finish ends the watch, and writes the last report unless it would land among lines of JSON.
func (w *watching) finish() (*analyze.Report, error) {
	w.close()
	report, unprinted := w.Report(), unlessClosedPipe(w.printError())
	if w.style.Format == render.JSONLines && w.output.toStdout() && w.output.format == render.Table {
		return report, unprinted
	}
	return report, cmp.Or(w.write(report), unprinted)
}
