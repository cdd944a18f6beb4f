package decode

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/mongosleuth/mongosleuth/capture"
	"github.com/mongosleuth/mongosleuth/internal/packed"
)

// minHeader is the size below which a growing file may not show yet what it is.
const minHeader = 128

// Rereadable reports whether the paths can be read twice: none is a pipe or a device.
func Rereadable(paths ...string) bool { return !slices.ContainsFunc(paths, packed.IsPipe) }

// list expands directories, and lists each path once.
func list(paths []string, keyLog string) ([]*source, error) {
	var found []*source
	for _, path := range paths {
		files, err := expand(path, keyLog)
		if err != nil {
			return nil, (&source{path: path}).describe(err)
		}
		found = append(found, files...)
	}
	slices.SortStableFunc(found, func(a, b *source) int { return compareNames(a.path, b.path) })
	return slices.CompactFunc(found, func(a, b *source) bool { return a.path == b.path }), nil
}

// expand returns the inputs at a path. Of a directory it leaves out the key log. What cannot be read has its failure.
func expand(path, keyLog string) ([]*source, error) {
	if path == "-" {
		return []*source{{path: path, pipe: true}}, nil
	}
	info, err := os.Stat(path)
	if err != nil {
		return nil, err
	}
	if !info.IsDir() {
		return []*source{{path: path, from: packed.Disk{}, info: info, pipe: !info.Mode().IsRegular()}}, nil
	}
	keys, _ := os.Stat(keyLog)
	var found []*source
	root := path + string(filepath.Separator) // which follows a link
	err = filepath.WalkDir(root, func(file string, entry fs.DirEntry, err error) error {
		switch {
		case file == root:
			return err
		case len(found) == packed.MaxFiles:
			return fmt.Errorf("the directory holds over %s: name the folders or files to read", count(packed.MaxFiles, "file"))
		case entry.IsDir() && (leftOut(entry.Name()) || keepsRing(file)):
			return fs.SkipDir
		case leftOut(entry.Name()):
			return nil
		}
		info, statErr := os.Stat(file)
		if errors.Is(statErr, fs.ErrNotExist) {
			statErr = errGone
		} else if statErr == nil && info.IsDir() && !entry.IsDir() {
			statErr = errLinkedFolder
		}
		if err = cmp.Or(err, statErr); err != nil || info.Mode().IsRegular() && !os.SameFile(info, keys) {
			found = append(found, &source{path: file, from: packed.Disk{}, info: info, listed: true, failure: err})
		}
		return nil
	})
	return found, err
}

const (
	errGone         unrelated = "the file is gone, or is a link to none"
	errLinkedFolder unrelated = "a link to a folder, which is read only if it is named"
)

// leftOut reports whether a name in a directory or an archive is passed over without a word. A server adds a checksum to its recording.
func leftOut(name string) bool { return packed.Hidden(name) || name == "checksum.txt" }

// keepsRing reports whether a folder is where capture --keep-on has put earlier files of the ring beside it.
func keepsRing(folder string) bool {
	stem, kept := strings.CutSuffix(folder, "-kept")
	return kept && capture.IsRing(stem)
}

// listArchive returns the inputs in the archive at a path.
func listArchive(archive *packed.Archive, path string) (found []*source) {
	hidden := func(file string) bool {
		inside, _ := filepath.Rel(path, file)
		return slices.ContainsFunc(strings.Split(inside, string(filepath.Separator)), leftOut)
	}
	for _, f := range archive.Files {
		if !f.Damage && (hidden(f.Path) || f.Target != "" && !hidden(f.Target)) {
			continue
		}
		s := &source{path: f.Path, from: archive, listed: true, failure: f.Err}
		s.info, _ = archive.Stat(f.Path)
		found = append(found, s)
	}
	slices.SortStableFunc(found, func(a, b *source) int { return compareNames(a.path, b.path) })
	return found
}

// compareNames puts mongo.pcap9 before mongo.pcap10.
func compareNames(a, b string) int { return cmp.Or(len(a)-len(b), strings.Compare(a, b)) }
