package guard

import (
	"bytes"
	"fmt"
	"io"
	"os"

	"github.com/mongosleuth/mongosleuth/decode"
	"github.com/mongosleuth/mongosleuth/internal/dump"
)

// headSize is how much of a file is read to tell what it is.
const headSize = 128 << 10

// CheckContent returns an error if an output would replace a dump, or if a
// report would replace a capture or a server log, whether or not the run reads it.
func CheckContent(out Output) error {
	if out.Kind == Directory || !isRegular(stat(out.Path)) {
		return nil
	}
	held, err := protected(out)
	if err != nil {
		return fmt.Errorf("cannot write %s, since what it holds cannot be checked: %w", out.Path, err)
	}
	if held != "" {
		return fmt.Errorf("cannot write %s: it is %s, so choose another name or remove it first", out.Path, held)
	}
	return nil
}

// protected says in words what the file of an output is, or returns "" if it may be replaced.
func protected(out Output) (string, error) {
	if dump.IsPart(resolve(out.Path)) {
		return "part of a dump", nil
	}
	if _, err := dump.Open(out.Path); err == nil {
		return "a dump", nil
	}
	if out.Kind != Report {
		return "", nil
	}
	file, err := os.Open(out.Path)
	if err != nil {
		return "", err
	}
	defer file.Close()
	head, err := io.ReadAll(io.LimitReader(file, headSize))
	switch {
	case err != nil:
		return "", err
	case decode.Recognize(head):
		return "a capture or a server log", nil
	case bytes.IndexByte(head, 0) >= 0:
		// Every report is text, and no compressed, packed or damaged capture or dump is.
		return "a binary file, such as a capture or a dump, and not a report", nil
	}
	return "", nil
}
