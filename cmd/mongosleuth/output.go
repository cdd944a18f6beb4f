package main

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/natefinch/atomic"
	"github.com/spf13/cobra"
	"golang.org/x/term"

	"github.com/mongosleuth/mongosleuth/analyze/captured"
	"github.com/mongosleuth/mongosleuth/cmd/mongosleuth/internal/guard"
	"github.com/mongosleuth/mongosleuth/internal/plain"
	"github.com/mongosleuth/mongosleuth/render"
)

// outputFlags say in which format a command's result is written, and where.
type outputFlags struct {
	formats            []render.Format
	format             render.Format
	path               string
	redact, showValues bool
	// redactor is nil when values are shown.
	redactor *captured.Redactor
}

// register adds the flags. The first format is the default.
func (o *outputFlags) register(cmd *cobra.Command, formats ...render.Format) {
	o.formats = formats
	flags := cmd.Flags()
	flags.StringVar((*string)(&o.format), "format", "",
		fmt.Sprintf("`FORMAT` of the result: %s (default: by the extension of -o, or %s)", strings.Join(o.names(), ", "), formats[0]))
	flags.StringVarP(&o.path, "output", "o", "", "write the result to `FILE`, whole or not at all")
	declare(cmd, writesReport, "output")
	flags.BoolVar(&o.redact, "redact", false, "show pseudonyms for document values, field names that are data, and server error texts")
	flags.BoolVar(&o.showValues, "show-values", false, "show real values in HTML and Markdown too")
	cmd.MarkFlagsMutuallyExclusive("redact", "show-values")
	_ = cmd.RegisterFlagCompletionFunc("format", cobra.FixedCompletions(o.names(), cobra.ShellCompDirectiveNoFileComp))
}

func (o *outputFlags) names() []string {
	names := make([]string, len(o.formats))
	for i, format := range o.formats {
		names[i] = string(format)
	}
	return names
}

// check settles the format and redaction, and refuses a destination that
// cannot be written, before any long work begins.
func (o *outputFlags) check() error {
	if o.format == "" {
		o.format = o.formats[0]
		if named := render.FormatOf(o.path); slices.Contains(o.formats, named) {
			o.format = named
		}
	}
	if !slices.Contains(o.formats, o.format) {
		return fmt.Errorf("unknown --format %q: use %s", o.format, strings.Join(o.names(), ", "))
	}
	if o.redact || o.format.PassedAround() && !o.showValues {
		o.redactor = captured.NewRedactor()
	}
	if o.toStdout() {
		return nil
	}
	if _, err := os.Stat(filepath.Dir(o.path)); err != nil {
		return fmt.Errorf("cannot write %s: %w", o.path, err)
	}
	if info, err := os.Stat(o.path); err == nil && info.IsDir() {
		return fmt.Errorf("cannot write %s: it is a directory", o.path)
	}
	return nil
}

func (o *outputFlags) toStdout() bool { return o.path == "" || o.path == "-" }

// style is how the result is to be rendered.
func (o *outputFlags) style(cmd *cobra.Command) render.Style {
	return render.Style{
		Format:   o.format,
		Color:    o.toStdout() && colorful(cmd.OutOrStdout()),
		Redacted: o.redactor != nil,
	}
}

// write sends what produce writes to standard output or the -o file. A reader that leaves early is no error.
func (o *outputFlags) write(cmd *cobra.Command, produce func(io.Writer) error) error {
	if o.toStdout() {
		return unlessClosedPipe(buffered(cmd.OutOrStdout(), produce))
	}
	// Renaming over /dev/null or a named pipe would replace it with a file.
	if info, err := os.Stat(o.path); err == nil && !info.Mode().IsRegular() {
		device, err := os.OpenFile(o.path, os.O_WRONLY, 0)
		if err != nil {
			return err
		}
		return errors.Join(unlessClosedPipe(buffered(device, produce)), device.Close())
	}
	// A watcher writes for days, in which the path may have come to hold something else.
	if err := guard.CheckContent(guard.Output{Path: o.path, Kind: guard.Report}); err != nil {
		return err
	}
	// Renaming over a symbolic link would replace the link.
	path, err := filepath.EvalSymlinks(o.path)
	if err != nil {
		path = o.path
	}
	r, w := io.Pipe()
	written := make(chan error)
	go func() {
		err := atomic.WriteFile(path, r)
		if err != nil {
			err = fmt.Errorf("%s was not written: %w", o.path, err)
		}
		r.CloseWithError(err)
		written <- err
	}()
	err = buffered(w, produce)
	w.CloseWithError(err)
	if writeErr := <-written; err == nil {
		err = writeErr
	}
	return err
}

// writeResult redacts a result if that was asked for, renders it and writes it.
func writeResult[T any](cmd *cobra.Command, o *outputFlags, result T, show func(io.Writer, T, render.Style) error) error {
	if o.redactor != nil {
		result = captured.Redact(o.redactor, result)
	}
	return o.write(cmd, func(w io.Writer) error { return show(w, result, o.style(cmd)) })
}

func buffered(w io.Writer, produce func(io.Writer) error) error {
	buffer := bufio.NewWriterSize(w, 64<<10)
	if err := produce(buffer); err != nil {
		return err
	}
	return buffer.Flush()
}

// warn prints one warning on standard error.
func warn(cmd *cobra.Command, message string) {
	fmt.Fprintln(cmd.ErrOrStderr(), "warning:", plain.Text(message))
}

// inform prints one line of progress on standard error.
func inform(cmd *cobra.Command, message string) {
	fmt.Fprintln(cmd.ErrOrStderr(), plain.Text(message))
}

func colorful(w io.Writer) bool { return isTerminal(w) && os.Getenv("NO_COLOR") == "" }

func isTerminal(w io.Writer) bool {
	file, ok := w.(*os.File)
	return ok && term.IsTerminal(int(file.Fd()))
}
