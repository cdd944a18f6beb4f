package recording

import (
	"context"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/mongosleuth/mongosleuth/capture"
	"github.com/mongosleuth/mongosleuth/cmd/mongosleuth/internal/output"
	"github.com/mongosleuth/mongosleuth/cmd/mongosleuth/internal/watch"
	"github.com/mongosleuth/mongosleuth/internal/pipe"
)

// run records a source, and tells the user what is lost.
type run struct {
	output.Console
	source source
	// writer is nil until record. Metrics may ask for drops before that.
	writer atomic.Pointer[capture.Writer]
	// outputError is the first failure of the main output: the capture, or without one the findings.
	outputError func() error
}

func (r *run) drops() watch.Drops {
	drops := r.source.drops()
	if w := r.writer.Load(); w != nil && !r.abandoned() {
		drops.Output = w.Stats().Lost
	}
	return drops
}

// abandoned reports whether nobody reads the output any more. A proxy goes on even so, since traffic depends on it.
func (r *run) abandoned() bool {
	_, passive := r.source.(*interfaceSource)
	return passive && pipe.IsClosed(r.outputError())
}

func (r *run) record(ctx context.Context, w *capture.Writer) error {
	r.writer.Store(w)
	ctx, stop := context.WithCancel(ctx)
	var monitor sync.WaitGroup
	monitor.Go(func() { r.monitor(ctx, stop) })
	err := r.source.record(ctx, w)
	stop()
	monitor.Wait()

	written, drops := w.Stats(), r.drops()
	r.Inform(fmt.Sprintf("%s packets recorded (%s), %s dropped", humanize.Comma(written.Packets),
		humanize.Bytes(uint64(written.Bytes)), humanize.Comma(drops.Kernel+drops.Backlog+drops.Output)))
	r.warnOfDrops(drops)
	for _, remark := range r.source.remarks(written) {
		r.Warn(remark)
	}
	switch {
	case err != nil || written.Err == nil || pipe.IsClosed(written.Err):
		return err
	case written.Packets == 0:
		return fmt.Errorf("nothing was recorded: %w", written.Err)
	}
	return fmt.Errorf("the recording is incomplete: %w", written.Err)
}

// monitor warns of drops as they happen, at most once a minute. It stops an abandoned capture.
func (r *run) monitor(ctx context.Context, stop func()) {
	var told watch.Drops
	var toldAt time.Time
	for {
		select {
		case <-ctx.Done():
			return
		case <-time.After(250 * time.Millisecond):
		}
		if r.abandoned() {
			stop()
		} else if drops := r.drops(); drops != told && time.Since(toldAt) >= time.Minute {
			r.warnOfDrops(drops)
			told, toldAt = drops, time.Now()
		}
	}
}

func (r *run) warnOfDrops(drops watch.Drops) {
	if drops.Kernel > 0 {
		r.Warn(fmt.Sprintf("the kernel dropped %s packets that came faster than they were written: capture fewer ports, or write to a faster disk",
			humanize.Comma(drops.Kernel)))
	}
	if drops.Backlog > 0 {
		r.Warn(fmt.Sprintf("%s messages were passed on but dropped from the recording, because the output was too slow", humanize.Comma(drops.Backlog)))
	}
	if drops.Output > 0 {
		r.Warn(fmt.Sprintf("%s packets were dropped from the recording: %v", humanize.Comma(drops.Output), r.writer.Load().Stats().Err))
	}
}
