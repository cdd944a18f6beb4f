// Package recording runs the capture command: it records an interface or a
// proxy, tells the user what is lost, and can analyze the traffic as it comes.
package recording

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/mongosleuth/mongosleuth/capture"
	"github.com/mongosleuth/mongosleuth/capture/proxy"
	"github.com/mongosleuth/mongosleuth/cmd/mongosleuth/internal/output"
	"github.com/mongosleuth/mongosleuth/cmd/mongosleuth/internal/watch"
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
	// Duration, if set, ends the recording.
	Duration time.Duration
	// Watch is nil unless the traffic is analyzed.
	Watch *watch.Options
	// Keep makes a flight recorder of the capture, if it has a severity. It needs Watch.
	Keep watch.KeeperOptions
}

// Run records until ctx or the duration ends.
func (j *Job) Run(ctx context.Context) error {
	if err := cmp.Or(j.sizeRing(), j.check()); err != nil {
		return err
	}
	source, err := j.open()
	if err != nil {
		return err
	}
	defer source.close()
	r := &run{Console: j.Console, source: source}
	var live *liveAnalysis
	if j.Watch != nil {
		live, err = j.analyze(r.drops)
		if err != nil {
			return err
		}
		defer live.close()
	}
	w := capture.NewWriter(io.Discard)
	if j.Capture.Path != "" {
		w, err = j.Capture.Create(j.Console)
		if err != nil {
			return err
		}
	}
	r.outputError = func() error { return w.Stats().Err }
	if j.Duration > 0 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, j.Duration)
		defer cancel()
	}
	if live == nil {
		return r.record(ctx, w)
	}
	if j.Capture.Path == "" {
		r.outputError = live.watcher.PrintError
	}
	w.Tee(live.tap)
	return cmp.Or(r.record(ctx, w), live.finish())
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
