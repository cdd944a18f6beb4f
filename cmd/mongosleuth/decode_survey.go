package main

import (
	"context"
	"errors"
	"io"
	"os"
	"slices"

	"github.com/spf13/cobra"

	"github.com/mongosleuth/mongosleuth/decode"
	"github.com/mongosleuth/mongosleuth/decode/wire"
	"github.com/mongosleuth/mongosleuth/internal/spill"
)

// survey reads the input once before it is listed, since only the whole of it
// shows which field names are data. It returns the paths to list. What comes
// through a pipe is kept in a temporary file until done is called.
func (c *decodeCommand) survey(cmd *cobra.Command, paths []string) (listed []string, done func(), err error) {
	learn := func(events []wire.Event, _ func() decode.Summary) error {
		c.options.Survey(events)
		return nil
	}
	isPipe := func(path string) bool { return !rereadable([]string{path}) }
	pipe := slices.IndexFunc(paths, isPipe)
	if pipe < 0 {
		_, err := c.input.scan(cmd, paths, decode.Options{}, learn)
		return paths, func() {}, errors.Join(err, cmd.Context().Err())
	}
	if slices.ContainsFunc(paths[pipe+1:], isPipe) {
		return nil, nil, errors.New("--redact reads its input twice, and can keep only one pipe for that: save the others as files")
	}
	source := cmd.InOrStdin()
	if paths[pipe] != "-" {
		named, err := os.Open(paths[pipe])
		if err != nil {
			return nil, nil, err
		}
		defer named.Close()
		source, paths = named, slices.Replace(slices.Clone(paths), pipe, pipe+1, "-")
	}
	kept, done, err := spill.Create()
	if err != nil {
		return nil, nil, err
	}
	cmd.SetIn(io.TeeReader(source, kept))
	_, err = c.input.scan(cmd, paths, decode.Options{}, learn)
	size, seekErr := kept.Seek(0, io.SeekCurrent)
	if err = errors.Join(err, seekErr); err != nil {
		done()
		return nil, nil, err
	}
	cmd.SetIn(io.NewSectionReader(kept, 0, size))
	// Ctrl-C is how a live pipe ends, and what came until then is listed.
	cmd.SetContext(context.WithoutCancel(cmd.Context()))
	return paths, done, nil
}
