// Package output writes what a command makes: messages to the user, its result and its capture.
package output

import (
	"cmp"
	"fmt"
	"io"
	"os"
	"time"

	"github.com/schollz/progressbar/v3"
	"golang.org/x/term"

	"github.com/mongosleuth/mongosleuth/internal/plain"
)

// Console is standard output and standard error.
type Console struct{ Stdout, Stderr io.Writer }

// Warn prints one warning on standard error.
func (c Console) Warn(message string) { c.Inform("warning: " + message) }

// Inform prints one line of progress on standard error.
func (c Console) Inform(message string) { fmt.Fprintln(c.Stderr, plain.Text(message)) }

// LongInput is the size from which a progress bar is worth drawing.
const LongInput = 8 << 20

// Progress returns a function that draws a bar for a long input, or nil if standard error is no terminal.
func (c Console) Progress() func(done, total int64) {
	if !IsTerminal(c.Stderr) {
		return nil
	}
	var bar *progressbar.ProgressBar
	return func(done, total int64) {
		if bar == nil && max(done, total) >= LongInput {
			bar = progressbar.NewOptions64(cmp.Or(total, -1), progressbar.OptionSetWriter(c.Stderr), progressbar.OptionShowBytes(true),
				progressbar.OptionThrottle(100*time.Millisecond), progressbar.OptionClearOnFinish())
		}
		switch {
		case bar == nil:
		case done == 0 && total == 0:
			_ = bar.Finish()
			bar = nil
		default:
			_ = bar.Set64(done)
		}
	}
}

// Colorful reports whether text for w may have colors.
func Colorful(w io.Writer) bool { return IsTerminal(w) && os.Getenv("NO_COLOR") == "" }

// IsTerminal reports whether w is a terminal.
func IsTerminal(w io.Writer) bool {
	file, ok := w.(*os.File)
	return ok && term.IsTerminal(int(file.Fd()))
}
