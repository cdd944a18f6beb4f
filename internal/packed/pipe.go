package packed

import (
	"bytes"
	"context"
	"errors"
	"io"
	"io/fs"
	"math"
	"os"
)

// IsPipe reports whether a path can be read only once: it is "-", a pipe or a device.
func IsPipe(path string) bool {
	info, err := os.Stat(path)
	return path == "-" || err == nil && !info.IsDir() && !info.Mode().IsRegular()
}

// OpenPipe opens a named pipe or a device, or gives stdin for "-". It may wait for a writer.
func OpenPipe(path string, stdin io.Reader) (io.ReadCloser, error) {
	switch {
	case path != "-":
		return os.Open(path)
	case stdin == nil:
		return nil, errors.New("standard input is not available")
	}
	return io.NopCloser(stdin), nil
}

// Keep returns where a path can be read any number of times, and what releases that.
// A pipe, or stdin for "-", is read to its end into a temporary file.
func Keep(ctx context.Context, path string, stdin io.Reader) (_ fs.FS, release func(), err error) {
	if !IsPipe(path) {
		return Disk{}, func() {}, nil
	}
	f, err := newFiller(ctx, func() int64 { return math.MaxInt64 })
	if err != nil {
		return nil, nil, err
	}
	if err := await(ctx, func() error { return f.keep(path, stdin) }); err != nil {
		f.Close()
		return nil, nil, err
	}
	a, err := f.finish()
	return a, f.Close, err
}

func (f *filler) keep(path string, stdin io.Reader) error {
	from, err := OpenPipe(path, stdin)
	if err != nil {
		return err
	}
	defer from.Close()
	content, err := f.store(from)
	f.Files = []*File{{Path: path, content: content}}
	return err
}

// await is for a read from a pipe, which cannot be interrupted and is left to return in its own time.
func await(ctx context.Context, read func() error) error {
	done := make(chan error, 1)
	go func() { done <- read() }()
	select {
	case err := <-done:
		return err
	case <-ctx.Done():
		return ctx.Err()
	}
}

// Peek returns the start of a pipe's content, and a reader of all that the pipe held. The start is empty if it cannot be read.
func Peek(ctx context.Context, pipe io.Reader) (head []byte, whole io.Reader, err error) {
	var seen, start bytes.Buffer
	err = await(ctx, func() error {
		if r, err := NewReader(io.TeeReader(pipe, &seen)); err == nil {
			defer r.Close()
			_, _ = io.CopyN(&start, r, HeadSize) // Whoever reads the whole meets the damage again.
		}
		return nil
	})
	if err != nil {
		return nil, nil, err
	}
	return start.Bytes(), io.MultiReader(&seen, pipe), nil
}
