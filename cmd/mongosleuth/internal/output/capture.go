package output

import (
	"errors"
	"fmt"
	"io/fs"
	"os"

	"github.com/mongosleuth/mongosleuth/capture"
)

// Capture is where the -w flag sends a capture: a file, or standard output for "-".
type Capture struct {
	Path string
	capture.WriterOptions

	// created is nil until Create has made a file.
	created *capture.Writer
}

// Create opens the capture.
func (c *Capture) Create(console Console) (*capture.Writer, error) {
	if c.Path == "-" {
		if IsTerminal(console.Stdout) {
			return nil, errors.New("-w - writes binary data: pipe it into a program, or name a file")
		}
		return capture.NewRedactingWriter(console.Stdout, c.Redact), nil
	}
	w, err := capture.Create(c.Path, c.WriterOptions)
	if existing, ok := errors.AsType[*fs.PathError](err); ok && errors.Is(err, fs.ErrExist) {
		return nil, fmt.Errorf("%s already exists: choose another name, or overwrite it with --force", existing.Path)
	}
	if err != nil {
		return nil, fmt.Errorf("cannot write the capture: %w", err)
	}
	c.created = w
	return w, nil
}

// Discard removes the file that Create made, which after a failure would only be in the way of the next try.
func (c *Capture) Discard() {
	if info, err := os.Lstat(c.Path); c.created != nil && err == nil && info.Mode().IsRegular() {
		_ = os.Remove(c.Path)
	}
}

// DiscardIfEmpty is Discard for a file that holds no packet.
func (c *Capture) DiscardIfEmpty() {
	if c.created != nil && c.created.Stats().Packets == 0 {
		c.Discard()
	}
}
