// Package input opens the bytes of a file, a growing file or a pipe, unpacked,
// in a way that lets one goroutine serve several without blocking on any.
package input

import (
	"errors"
	"io"
	"io/fs"
	"os"
	"sync/atomic"

	"github.com/mongosleuth/mongosleuth/internal/packed"
)

// ErrStopped ends a read after [Group.Stop].
var ErrStopped = errors.New("reading was stopped")

// Group is what the inputs of one run share.
type Group struct {
	// Stdin is read for the path "-".
	Stdin io.Reader
	// Wake is signalled when a pipe has more, and by Stop. It must have a buffer.
	Wake chan struct{}

	stopped atomic.Bool
	read    atomic.Int64
}

// Stop makes every input end with [ErrStopped], after what it has buffered.
// It may be called from any goroutine.
func (g *Group) Stop() {
	g.stopped.Store(true)
	g.Signal()
}

// Stopped reports whether Stop was called.
func (g *Group) Stopped() bool { return g.stopped.Load() }

// BytesRead counts the bytes read from all inputs, before unpacking.
func (g *Group) BytesRead() int64 { return g.read.Load() }

// Signal wakes whoever waits on Wake.
func (g *Group) Signal() {
	select {
	case g.Wake <- struct{}{}:
	default:
	}
}

// Input is one open input.
type Input struct {
	// Wait is called when there are no bytes yet, and returns false to give up.
	// A pipe needs it. With it, the end of a file is a place to wait for more.
	Wait func() bool

	group   *Group
	path    string
	file    fs.File
	pipe    *pipe
	offset  int64
	content *packed.Reader
}

// Open opens a file that can be read without waiting for a writer.
func (g *Group) Open(from fs.FS, path string) (*Input, error) {
	file, err := from.Open(path)
	if err != nil {
		return nil, err
	}
	return &Input{group: g, path: path, file: file}, nil
}

// OpenPipe starts to read standard input or a named pipe. Errors come from reading.
func (g *Group) OpenPipe(path string) *Input {
	return &Input{group: g, path: path, pipe: startPipe(g, path)}
}

// Unpack returns the content, with every compression undone.
func (in *Input) Unpack() (_ *packed.Reader, err error) {
	open := packed.NewReaderAhead
	if in.Wait != nil {
		open = packed.NewReader // Wait must be called on the reader's own goroutine
	}
	in.content, err = open(in)
	return in.content, err
}

// Read returns the bytes as stored.
func (in *Input) Read(p []byte) (int, error) {
	for {
		n, err := in.poll(p)
		if n > 0 || err != nil {
			in.offset += int64(n)
			in.group.read.Add(int64(n))
			return n, err
		}
		if !in.Wait() {
			return 0, ErrStopped
		}
	}
}

// poll returns neither bytes nor an error if there are none yet.
func (in *Input) poll(p []byte) (int, error) {
	stopped := in.group.Stopped()
	if in.pipe != nil {
		n, err := in.pipe.poll(p)
		if n == 0 && err == nil && stopped {
			return 0, ErrStopped
		}
		return n, err
	}
	if stopped && in.Wait == nil {
		return 0, ErrStopped
	}
	n, err := in.file.Read(p)
	switch {
	case in.Wait == nil:
	case stopped && (n == 0 || n == len(p)): // a short read is the last that was written, and is kept
		return 0, ErrStopped
	case errors.Is(err, io.EOF) && !in.abandoned():
		return 0, nil
	case errors.Is(err, io.EOF):
		return in.file.Read(p) // the writer may have added its last since the read above
	}
	return n, err
}

// abandoned reports whether the file was deleted, replaced or started afresh.
func (in *Input) abandoned() bool {
	open, err := in.file.Stat()
	if err != nil {
		return true
	}
	named, err := os.Stat(in.path)
	return err != nil || !os.SameFile(open, named) || open.Size() < in.offset
}

// Close releases the input.
func (in *Input) Close() {
	if in.content != nil {
		in.content.Close()
	}
	if in.pipe != nil {
		close(in.pipe.closed)
		return
	}
	in.file.Close()
}
