package output

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"

	"github.com/natefinch/atomic"

	"github.com/mongosleuth/mongosleuth"
	"github.com/mongosleuth/mongosleuth/analyze/captured"
	"github.com/mongosleuth/mongosleuth/cmd/mongosleuth/internal/guard"
	"github.com/mongosleuth/mongosleuth/internal/pipe"
	"github.com/mongosleuth/mongosleuth/render"
)

// Result says in which format a command's result is written, and where.
type Result struct {
	Console
	// Path is empty or "-" for standard output.
	Path string
	mongosleuth.RenderOptions
}

// Prepare settles color and redaction, and refuses a destination that cannot be
// written, before any long work begins. Afterwards Redactor is nil only if values are shown.
func (r *Result) Prepare() error {
	if r.Redacts() {
		r.Redactor = captured.NewRedactor()
	}
	if r.ToStdout() {
		r.Color = Colorful(r.Stdout)
		return nil
	}
	if _, err := os.Stat(filepath.Dir(r.Path)); err != nil {
		return fmt.Errorf("cannot write %s: %w", r.Path, err)
	}
	if info, err := os.Stat(r.Path); err == nil && info.IsDir() {
		return fmt.Errorf("cannot write %s: it is a directory", r.Path)
	}
	return nil
}

// ToStdout reports whether the result goes to standard output.
func (r *Result) ToStdout() bool { return r.Path == "" || r.Path == "-" }

// ShowsWarnings reports whether a report puts its warnings on the screen, where standard error would only repeat them.
func (r *Result) ShowsWarnings() bool {
	return r.Format == render.Table && r.ToStdout() && IsTerminal(r.Stdout) && IsTerminal(r.Stderr)
}

// Render renders a job's result and writes it.
func Render[R mongosleuth.Result](to *Result, result R) error {
	return to.Write(func(w *bufio.Writer) error { return mongosleuth.Render(w, result, to.RenderOptions) })
}

// Write sends what produce writes to standard output or the file. A reader that leaves early is no error.
func (r *Result) Write(produce func(*bufio.Writer) error) error {
	if r.ToStdout() {
		return pipe.UnlessClosed(buffered(r.Stdout, produce))
	}
	// Renaming over /dev/null or a named pipe would replace it with a file.
	if info, err := os.Stat(r.Path); err == nil && !info.Mode().IsRegular() {
		device, err := os.OpenFile(r.Path, os.O_WRONLY, 0)
		if err != nil {
			return err
		}
		return errors.Join(pipe.UnlessClosed(buffered(device, produce)), device.Close())
	}
	// A watcher writes for days, in which the path may have come to hold something else.
	if err := guard.CheckContent(guard.Output{Path: r.Path, Kind: guard.Report}); err != nil {
		return err
	}
	// Renaming over a symbolic link would replace the link.
	path, err := filepath.EvalSymlinks(r.Path)
	if err != nil {
		path = r.Path
	}
	source, sink := io.Pipe()
	written := make(chan error)
	go func() {
		err := atomic.WriteFile(path, source)
		if err != nil {
			err = fmt.Errorf("%s was not written: %w", r.Path, err)
		}
		source.CloseWithError(err)
		written <- err
	}()
	err = buffered(sink, produce)
	sink.CloseWithError(err)
	if writeErr := <-written; err == nil {
		err = writeErr
	}
	return err
}

func buffered(w io.Writer, produce func(*bufio.Writer) error) error {
	buffer := bufio.NewWriterSize(w, 64<<10)
	if err := produce(buffer); err != nil {
		return err
	}
	return buffer.Flush()
}
