// Package guard refuses a run whose output would destroy a file of value.
//
// These are refused, also through a link and also with --force:
//
//   - any output over something that the run reads: an argument, a dump, a key log, a configuration, a certificate,
//     redirected input.
//   - any output over a file in an input directory, other than an earlier report with a format's extension that the run
//     does not read.
//   - any output over a dump that --dump can open or a part of one, or another output of the same run.
//   - a report or a listing over a capture, a server log or any other binary file, such as a packed or damaged dump.
package guard

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/mongosleuth/mongosleuth/decode"
	"github.com/mongosleuth/mongosleuth/internal/dump"
	"github.com/mongosleuth/mongosleuth/internal/packed"
	"github.com/mongosleuth/mongosleuth/render"
)

// Kind is what an output is.
type Kind uint8

// The kinds of output.
const (
	Report Kind = iota
	Capture
	// Directory is one that the run fills and prunes.
	Directory
)

// Output is a path that a run writes.
type Output struct {
	// Flag is the flag that named it, such as "-o".
	Flag string
	Path string
	Kind Kind
}

// Run lists the files of one command line.
type Run struct {
	// Inputs are the files and directories that are read. Those that do not exist are ignored.
	Inputs []string
	// ReadsReports is set if the JSON reports in an input directory are read too.
	ReadsReports bool
	// Stdin and Stdout describe the standard streams, or are nil.
	Stdin, Stdout fs.FileInfo
	Outputs       []Output
}

var errInput = errors.New("it is one of the inputs")

// Check returns an error for the first output that would replace an input,
// another output, or a file that [CheckContent] protects. Links are followed.
func (r *Run) Check() error {
	if input := r.inputThatIs(r.Stdout); input != "" {
		return fmt.Errorf("cannot write to standard output: it goes to %s, which is one of the inputs", input)
	}
	for i, out := range r.Outputs {
		for _, other := range r.Outputs[:i] {
			if err := checkApart(other, out); err != nil {
				return err
			}
		}
		if err := r.checkInputs(out); err != nil {
			return fmt.Errorf("cannot write %s: %w", out.Path, err)
		}
		if err := CheckContent(out); err != nil {
			return err
		}
	}
	return nil
}

func checkApart(a, b Output) error {
	if b.Kind == Directory {
		a, b = b, a
	}
	switch {
	case isStream(a.Path):
	case Within(a.Path, b.Path) && Within(b.Path, a.Path):
		return fmt.Errorf("%s and %s name the same file", a.Flag, b.Flag)
	case a.Kind == Directory && dump.IsPart(resolve(b.Path)) && Within(a.Path, b.Path):
		return fmt.Errorf("cannot write %s: that name is taken in the directory of %s", b.Path, a.Flag)
	}
	return nil
}

func (r *Run) checkInputs(out Output) error {
	existing := stat(out.Path)
	if r.inputThatIs(existing) != "" {
		return errInput
	}
	for _, dir := range r.Inputs {
		if info := stat(dir); info == nil || !info.IsDir() {
			continue
		}
		switch {
		case out.Kind == Directory && (Within(dir, out.Path) || Within(out.Path, dir)):
			return fmt.Errorf("it overlaps %s, which is one of the inputs", dir)
		case dump.IsPart(resolve(out.Path)) && Within(dir, out.Path),
			isRegular(existing) && slices.ContainsFunc(namesIn(dir, existing), func(name string) bool {
				return out.Kind != Report || !r.isUnreadReport(name)
			}):
			return fmt.Errorf("it is part of %s, which is one of the inputs", dir)
		}
	}
	return nil
}

// inputThatIs returns the name under which a regular file is read, or "".
func (r *Run) inputThatIs(file fs.FileInfo) string {
	if !isRegular(file) {
		return ""
	}
	if os.SameFile(file, r.Stdin) {
		return "standard input"
	}
	if i := slices.IndexFunc(r.Inputs, func(input string) bool { return os.SameFile(file, stat(input)) }); i >= 0 {
		return r.Inputs[i]
	}
	return ""
}

// isUnreadReport reports whether a file in an input directory is named as
// reports are, so that it may be an earlier one, which the run passes over.
func (r *Run) isUnreadReport(name string) bool {
	format := render.FormatOf(name)
	if dump.IsPart(name) || r.ReadsReports && format == render.JSON {
		return false
	}
	return slices.Contains([]render.Format{render.JSON, render.JSONLines, render.CSV, render.HTML, render.Markdown}, format)
}

// namesIn returns the names that a file, or a link to it, has below a directory.
func namesIn(dir string, file fs.FileInfo) (names []string) {
	seen := 0
	_ = filepath.WalkDir(dir+string(filepath.Separator), func(path string, entry fs.DirEntry, err error) error {
		if seen++; seen > 2*packed.MaxFiles { // Such a directory is refused as an input.
			return fs.SkipAll
		}
		if info := stat(path); err == nil && os.SameFile(info, file) {
			names = append(names, entry.Name())
		} else if err == nil && entry.Type()&fs.ModeSymlink != 0 && info != nil && info.IsDir() && filepath.Dir(path) == filepath.Clean(dir) {
			names = append(names, namesInFolder(path, file)...) // A dump may link to a database's folder.
		}
		return nil
	})
	return names
}

func namesInFolder(dir string, file fs.FileInfo) (names []string) {
	entries, _ := os.ReadDir(dir)
	for _, entry := range entries {
		if os.SameFile(stat(filepath.Join(dir, entry.Name())), file) {
			names = append(names, entry.Name())
		}
	}
	return names
}

// Within reports whether path is dir or lies below it. Neither needs to exist.
func Within(dir, path string) bool {
	dir, path = resolve(dir), resolve(path)
	for info := stat(dir); path != dir && !os.SameFile(info, stat(path)); path = filepath.Dir(path) {
		if path == filepath.Dir(path) {
			return false
		}
	}
	return true
}

// resolve makes a path absolute, and follows its links as far as it exists.
func resolve(path string) string {
	resolved, err := filepath.EvalSymlinks(path)
	// Split does not clean the path, which would drop a link before "..".
	parent, name := filepath.Split(strings.TrimRight(path, string(filepath.Separator)))
	if err != nil && name != "" && path != "." {
		return filepath.Join(resolve(cmp.Or(parent, ".")), name)
	}
	absolute, _ := filepath.Abs(resolved)
	return absolute
}

// stat returns nil for a path that leads nowhere.
func stat(path string) fs.FileInfo {
	info, _ := os.Stat(path)
	return info
}

func isRegular(info fs.FileInfo) bool { return info != nil && info.Mode().IsRegular() }

// isStream reports whether path is a device or a pipe, in which nothing can be replaced.
func isStream(path string) bool {
	info := stat(path)
	return info != nil && !info.IsDir() && !isRegular(info)
}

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
	if d, err := dump.Open(context.Background(), out.Path, nil); err == nil {
		d.Close()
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
	case decode.IsEvidence(io.MultiReader(bytes.NewReader(head), file)):
		return "a capture or a server log", nil
	case bytes.IndexByte(head, 0) >= 0:
		// Every report is text, and no compressed, packed or damaged capture or dump is.
		return "a binary file, such as a capture or a dump, and not a report", nil
	}
	return "", nil
}
