package packed

import (
	"archive/tar"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"path/filepath"
	"slices"
)

// File is one file of an archive, or a part that cannot be read.
type File struct {
	// Path is that of the archive, followed by the name in it. Of files that share a name,
	// the last keeps it, as when they are extracted, and the others are numbered.
	Path string
	// Err is why there is no content.
	Err error
	// Damage is set if Err is about the archive at Path, or about a file that is listed too, and may have cost any content.
	Damage bool
	// Target is the path of the file that this is a link to, if any.
	Target string

	content *io.SectionReader
}

// Archive is an unpacked archive. As a file system it takes the paths of its files, in the
// machine's own notation. It is safe for concurrent use.
type Archive struct {
	// Files are in the archive's order.
	Files []*File

	remove  func()
	files   map[string]*File
	folders map[string]map[string]bool
}

func (a *Archive) index() {
	a.files, a.folders = map[string]*File{}, map[string]map[string]bool{}
	for i, f := range slices.Backward(a.Files) {
		if f.Damage {
			continue
		}
		if a.files[filepath.Clean(f.Path)] != nil {
			f.Path += fmt.Sprintf(".~%d~", i+1)
		}
		a.files[filepath.Clean(f.Path)] = f
		for path, known := filepath.Clean(f.Path), false; !known && path != filepath.Dir(path); path = filepath.Dir(path) {
			folder := filepath.Dir(path)
			if _, known = a.folders[folder]; !known {
				a.folders[folder] = map[string]bool{}
			}
			a.folders[folder][filepath.Base(path)] = true
		}
	}
}

// Close removes the temporary file.
func (a *Archive) Close() { a.remove() }

// Stat describes a file or a folder.
func (a *Archive) Stat(path string) (fs.FileInfo, error) {
	header := tar.Header{Name: filepath.Base(path)}
	if f := a.files[filepath.Clean(path)]; f != nil && f.Err == nil {
		header.Size = f.content.Size()
	} else if f == nil && a.folders[filepath.Clean(path)] != nil {
		header.Typeflag = tar.TypeDir
	} else if f == nil {
		return nil, &fs.PathError{Op: "stat", Path: path, Err: fs.ErrNotExist}
	}
	return header.FileInfo(), nil
}

// ReadDir lists a folder in order of name.
func (a *Archive) ReadDir(path string) (entries []fs.DirEntry, err error) {
	for _, name := range slices.Sorted(maps.Keys(a.folders[filepath.Clean(path)])) {
		info, _ := a.Stat(filepath.Join(path, name))
		entries = append(entries, fs.FileInfoToDirEntry(info))
	}
	return entries, nil
}

// Open opens a file, which is also an [io.ReaderAt].
func (a *Archive) Open(path string) (fs.File, error) {
	f := a.files[filepath.Clean(path)]
	if f == nil {
		f = &File{Err: fs.ErrNotExist}
	}
	if f.Err != nil {
		return nil, &fs.PathError{Op: "open", Path: path, Err: f.Err}
	}
	info, err := a.Stat(path)
	return handle{io.NewSectionReader(f.content, 0, f.content.Size()), info}, err
}

type handle struct {
	*io.SectionReader
	info fs.FileInfo
}

func (h handle) Stat() (fs.FileInfo, error) { return h.info, nil }

func (handle) Close() error { return nil }

// Hidden reports whether a name is one that file systems and archivers leave about.
func Hidden(name string) bool {
	return len(name) > 0 && name[0] == '.' || name == "__MACOSX" || name == "lost+found"
}
