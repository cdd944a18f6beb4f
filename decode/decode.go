package decode

import (
	"cmp"
	"context"
	"errors"
	"io"
	"runtime"
	"time"

	"github.com/mongosleuth/mongosleuth/capture"
	"github.com/mongosleuth/mongosleuth/decode/wire"
)

// Options adjust how inputs are read. The zero value suits a file.
type Options struct {
	// Stdin is read for the path "-".
	Stdin io.Reader
	// KeyLog is the path of a TLS key log.
	KeyLog string
	// Ports are ports on which MongoDB listens, beside the usual ones. They are
	// hints: plain MongoDB traffic is recognised on any port.
	Ports []uint16
	// KeepRaw fills in [wire.Message.Raw].
	KeepRaw bool
	// Logs accepts server logs. Without it they are refused, or skipped if there are other inputs.
	Logs bool
	// NoWindow reads a cut like any other capture, without the window that it declares.
	NoWindow bool
	// Follow waits for more at the end of a file or directory, and sends
	// [wire.Tick] events while nothing happens.
	Follow bool
	// Prepare, if set, is given all events before [Reader.Next] returns them. It runs
	// on other goroutines, for several runs of events at once, and may set [wire.Event.Prepared].
	Prepare func([]wire.Event)
	// Progress is called from Next with the bytes of input read so far and their
	// total, which is 0 if unknown. Files that are read twice count twice.
	Progress func(done, total int64)
}

// Summary describes what has been read.
type Summary struct {
	// Start and End are the times of the first and the last packet, record or log entry.
	Start, End time.Time
	// Window is the one that the input declares, if that is a single cut. Start and End lie within it.
	Window            capture.Window
	Packets, Messages int64
	LogEntries        int64
	// Connections counts those that carried MongoDB messages, and Encrypted
	// those that were TLS and could not be opened.
	Connections, Encrypted int64
	Warnings               []wire.Warning
}

// batchesAhead is how far decoding may run ahead of the caller.
const batchesAhead = 3

// batch is what the decoding goroutine hands over.
type batch struct {
	events []wire.Event
	tally  tally
	// prepared, if set, is closed when [Options.Prepare] is done with the events.
	prepared chan struct{}
}

// Reader yields the events of some inputs, merged by time. It decodes ahead on
// a goroutine of its own. Its methods are for one goroutine at a time.
type Reader struct {
	merger   *merger
	progress func(done, total int64)
	batches  chan batch
	// spare takes batches back to be filled again.
	spare chan []wire.Event
	tally tally
	// err is why decoding ended early. It is set before batches is closed.
	err error
}

// Open prepares to read files, directories, archives or "-". It fails, naming the
// file, if one is missing or of no known kind. For a pipe that can only be learnt
// later, from [Reader.Next]. If ctx ends while files are unpacked or first looked at,
// the reader is one that was interrupted before its first event.
func Open(ctx context.Context, paths []string, options Options) (*Reader, error) {
	return start(options, paths, func(m *merger) error { return m.enlist(ctx, paths) })
}

// start lets enlist queue the sources, and begins to decode them.
func start(options Options, paths []string, enlist func(*merger) error) (*Reader, error) {
	r := &Reader{progress: options.Progress, batches: make(chan batch, batchesAhead), spare: make(chan []wire.Event, batchesAhead+2)}
	d := newDecoder(options, r.send)
	d.spare = r.spare
	// The decoder and the caller keep two cores busy. Only further ones are free to prepare batches.
	if runtime.GOMAXPROCS(0) <= 2 {
		d.prepare = options.Prepare
	}
	if err := d.loadKeyLog(); err != nil {
		return nil, err
	}
	r.merger = newMerger(d, paths)
	if err := enlist(r.merger); err != nil {
		r.merger.close()
		return nil, err
	}
	go func() {
		defer close(r.batches)
		r.err = r.merger.run()
		d.finish()
	}()
	return r, nil
}

// send queues a batch, and has it prepared meanwhile unless the decoder has done that.
func (r *Reader) send(b batch) {
	if d := r.merger.d; d.options.Prepare != nil && d.prepare == nil {
		events, done := b.events, make(chan struct{})
		b.prepared = done
		go func() {
			defer close(done)
			d.options.Prepare(events)
		}()
	}
	r.batches <- b
}

// Next returns the next batch of events, and [io.EOF] after the last. Once ctx
// is done it reads no further: it hands out what was read, ends every exchange
// and connection, and returns io.EOF.
func (r *Reader) Next(ctx context.Context) ([]wire.Event, error) {
	if ctx.Err() != nil {
		r.merger.inputs.Stop()
	}
	defer context.AfterFunc(ctx, r.merger.inputs.Stop)()
	for b := range r.batches {
		r.tally = b.tally
		if r.progress != nil {
			r.progress(r.merger.inputs.BytesRead(), r.merger.size)
		}
		if b.prepared != nil {
			<-b.prepared
		}
		if len(b.events) > 0 {
			return b.events, nil
		}
	}
	return nil, cmp.Or(r.err, io.EOF)
}

// Each calls [Reader.Next] to the end, and lends consume each batch, whose events it may copy. It stops at the first error of either.
func (r *Reader) Each(ctx context.Context, consume func([]wire.Event) error) error {
	for {
		events, err := r.Next(ctx)
		if errors.Is(err, io.EOF) {
			return nil
		}
		if err == nil {
			err = consume(events)
		}
		if err != nil {
			return err
		}
		clear(events)
		select {
		case r.spare <- events[:0]:
		default:
		}
	}
}

// Summary describes the input up to the last batch that Next returned.
func (r *Reader) Summary() Summary {
	summary := r.tally.Summary
	summary.Warnings = r.tally.warnings()
	if w := summary.Window; !w.Until.IsZero() && summary.End.After(w.Until) {
		summary.End = w.Until
	}
	if summary.Start = cmp.Or(summary.Window.Since, summary.Start); summary.End.Before(summary.Start) {
		summary.End = summary.Start
	}
	return summary
}

// Window is that of [Reader.Summary].
func (r *Reader) Window() capture.Window { return r.tally.Window }

// Close stops reading and releases the inputs. A read from a pipe that is
// under way cannot be interrupted, and is left to return in its own time.
func (r *Reader) Close() error {
	r.merger.inputs.Stop()
	for open := true; open; {
		_, open = <-r.batches
	}
	return nil
}
