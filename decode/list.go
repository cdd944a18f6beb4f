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
		case leftOut(entry.Name(), entry.IsDir()) && entry.IsDir():
			return fs.SkipDir
		case leftOut(entry.Name(), false):
			return nil
		}
		info, statErr := os.Stat(file)
		if errors.Is(statErr, fs.ErrNotExist) {
			statErr = errGone
		}
		if err = cmp.Or(err, statErr); err != nil || info.Mode().IsRegular() && !os.SameFile(info, keys) {
			found = append(found, &source{path: file, from: packed.Disk{}, info: info, listed: true, failure: err})
		}
		return nil
	})
	return found, err
}

const errGone unrelated = "the file is gone, or is a link to none"

// leftOut reports whether a name in a directory or an archive is passed over without a word. Beside the hidden ones,
// those are the folder in which capture --keep-on puts earlier files of a ring, and what a server adds to its recording.
func leftOut(name string, folder bool) bool {
	return packed.Hidden(name) || folder && strings.HasSuffix(name, "-kept") || name == "checksum.txt"
}

// listArchive returns the inputs in the archive at a path.
func listArchive(archive *packed.Archive, path string) (found []*source) {
	for _, f := range archive.Files {
		inside, _ := filepath.Rel(path, f.Path)
		names := strings.Split(inside, string(filepath.Separator))
		if !f.Damage && (f.Link && f.Err == nil || slices.ContainsFunc(names, func(name string) bool { return leftOut(name, false) })) {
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
