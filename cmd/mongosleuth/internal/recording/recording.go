// Package recording serves the capture and run commands: it records an interface or a
// proxy, tells the user what is lost, and can analyze the traffic as it comes.
package recording

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/mongosleuth/mongosleuth/capture"
	"github.com/mongosleuth/mongosleuth/capture/proxy"
	"github.com/mongosleuth/mongosleuth/cmd/mongosleuth/internal/output"
	"github.com/mongosleuth/mongosleuth/cmd/mongosleuth/internal/watch"
	"github.com/mongosleuth/mongosleuth/internal/pipe"
)

// minRotateSize refuses a size that was meant as megabytes, as tcpdump's -C takes them.
const minRotateSize = 4000

// Job is one run of the capture command.
type Job struct {
	output.Console
	// Interface and Ports say what to capture. Without an Interface, Proxy does.
	Interface string
	Ports     []uint16
	Proxy     proxy.Options
	// Capture has no path if the traffic is only analyzed.
	Capture output.Capture
	// KeyLog opens the TLS of an interface whose capture is redacted.
	KeyLog string
	// Duration, if set, ends the recording.
	Duration time.Duration
	// Watch is nil unless the traffic is analyzed.
	Watch *watch.Options
	// Keep makes a flight recorder of the capture, if it has a severity. It needs Watch.
	Keep watch.KeeperOptions

	source source
	// writer is nil until the recording begins. Metrics may ask for drops before that.
	writer atomic.Pointer[capture.Writer]
	// outputError is the first failure of the main output: the capture, or without one the findings.
	outputError func() error
}

// Run records until ctx or the duration ends.
func (j *Job) Run(ctx context.Context) (err error) {
	if err := cmp.Or(j.sizeRing(), j.check()); err != nil {
		return err
	}
	j.source, err = j.open()
	if err != nil {
		return err
	}
	defer j.source.close()
	j.outputError = func() error { return j.writer.Load().Stats().Err }
	if j.Watch != nil {
		return j.recordAndAnalyze(ctx)
	}
	w, err := j.Capture.Create(j.Console)
	if err != nil {
		return err
	}
	j.Inform(j.source.greeting())
	return j.record(ctx, w)
}

func (j *Job) check() error {
	path, rotation := j.Capture.Path, j.Capture.Rotation
	switch {
	case path == "" && j.Watch == nil:
		return errors.New("name the file to write with -w FILE, or use -w - for standard output")
	case path == "-" && j.Watch != nil:
		return errors.New("-w - takes standard output, where findings go: pipe it into mongosleuth analyze --follow - instead")
	case j.Duration < 0 || rotation.Interval < 0 || rotation.Files < 0:
		return errors.New("--duration, --rotate-every and --max-files cannot be negative")
	case rotation.Size > 0 && rotation.Size < minRotateSize:
		return fmt.Errorf("--rotate-size is %d bytes, and the least is 4kB: give a unit, as in 100MB", rotation.Size)
	case rotation.On() && (path == "" || path == "-"):
		return errors.New("rotation needs -w FILE")
	}
	return nil
}

func (j *Job) drops() watch.Drops {
	drops := j.source.drops()
	if w := j.writer.Load(); w != nil && !j.abandoned() {
		drops.Output = w.Stats().Lost
	}
	return drops
}

// abandoned reports whether nobody reads the output any more. A proxy goes on even so, since traffic depends on it.
func (j *Job) abandoned() bool {
	return j.Interface != "" && pipe.IsClosed(j.outputError())
}

// record writes the source to w, and tells the user what was lost.
func (j *Job) record(ctx context.Context, w *capture.Writer) error {
	j.writer.Store(w)
	ctx, stop := context.WithCancel(ctx)
	if j.Duration > 0 {
		defer time.AfterFunc(j.Duration, stop).Stop()
	}
	var monitor sync.WaitGroup
	monitor.Go(func() { j.monitor(ctx, stop) })
	err := j.source.record(ctx, w)
	stop()
	monitor.Wait()

	written, drops := w.Stats(), j.drops()
	j.Inform(fmt.Sprintf("%s packets recorded (%s), %s dropped", humanize.Comma(written.Packets),
		humanize.Bytes(uint64(written.Bytes)), humanize.Comma(drops.Kernel+drops.Backlog+drops.Output)))
	j.warnOfDrops(drops)
	for _, remark := range j.source.remarks(written) {
		j.Warn(remark)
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
func (j *Job) monitor(ctx context.Context, stop func()) {
	var told watch.Drops
	var toldAt time.Time
	watch.Every(ctx, 250*time.Millisecond, func() {
		if j.abandoned() {
			stop()
		} else if drops := j.drops(); drops != told && time.Since(toldAt) >= time.Minute {
			j.warnOfDrops(drops)
			told, toldAt = drops, time.Now()
		}
	})
}

func (j *Job) warnOfDrops(drops watch.Drops) {
	if drops.Kernel > 0 {
		j.Warn(fmt.Sprintf("the kernel dropped %s packets that came faster than they were written: capture fewer ports, or write to a faster disk",
			humanize.Comma(drops.Kernel)))
	}
	if drops.Backlog > 0 {
		j.Warn(fmt.Sprintf("%s messages were passed on but dropped from the recording, because the output was too slow", humanize.Comma(drops.Backlog)))
	}
	if drops.Output > 0 {
		j.Warn(fmt.Sprintf("%s packets were dropped from the recording: %v", humanize.Comma(drops.Output), j.writer.Load().Stats().Err))
	}
}
