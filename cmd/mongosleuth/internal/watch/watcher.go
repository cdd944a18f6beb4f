// Package watch runs the rules over traffic that does not end. It serves
// reports and metrics while events keep coming, and keeps the capture files
// around a finding.
package watch

import (
	"context"
	"errors"
	"io"
	"sync"
	"time"

	"github.com/mongosleuth/mongosleuth"
	"github.com/mongosleuth/mongosleuth/analyze"
	"github.com/mongosleuth/mongosleuth/capture"
	"github.com/mongosleuth/mongosleuth/decode"
	"github.com/mongosleuth/mongosleuth/decode/wire"
)

// Watcher is an analysis that is safe for concurrent use. It does not replay:
// the bundled server would grow with the data, and a watcher must not.
type Watcher struct {
	files []string

	mu       sync.Mutex
	pipeline *mongosleuth.Analysis
	read     decode.Summary
	// advanced is closed, and replaced, whenever read changes.
	advanced chan struct{}
}

// New returns a Watcher of the named inputs. options.OnChange must not call it.
func New(files []string, options mongosleuth.AnalysisOptions) (*Watcher, error) {
	options.NoReplay = true
	pipeline, err := mongosleuth.NewAnalysis(options)
	if err != nil {
		return nil, err
	}
	return &Watcher{files: files, pipeline: pipeline, advanced: make(chan struct{})}, nil
}

// Feed takes the next batch of events, which may be empty, and the summary of the input up to it.
func (w *Watcher) Feed(events []wire.Event, read decode.Summary) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.pipeline.Feed(events)
	w.read = read
	close(w.advanced)
	w.advanced = make(chan struct{})
}

// Report describes everything fed so far.
func (w *Watcher) Report() *analyze.Report {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.pipeline.Report(w.files, w.read)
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

// Tap returns a Writer whose packets are fed to the Watcher. finish returns
// once all that was flushed has been fed. It may be called again.
func (w *Watcher) Tap(options decode.Options) (tap *capture.Writer, finish func() error, err error) {
	source, sink := io.Pipe()
	options.Stdin, options.Follow = source, true
	reader, err := decode.Open([]string{"-"}, options)
	if err != nil {
		return nil, nil, err
	}
	done := make(chan error)
	go func() {
		err := w.feedAll(reader)
		// Should reading fail, writes to the tap fail too rather than wait.
		_ = source.Close()
		done <- err
	}()
	return capture.NewWriter(sink), sync.OnceValue(func() error {
		_ = sink.Close()
		return <-done
	}), nil
}

func (w *Watcher) feedAll(reader *decode.Reader) error {
	defer reader.Close()
	for {
		events, err := reader.Next(context.Background())
		w.Feed(events, reader.Summary())
		if errors.Is(err, io.EOF) {
			return nil
		}
		if err != nil {
			return err
		}
	}
}
