package dump

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/mongosleuth/mongosleuth/internal/packed"
)

// ErrNoDump is the error for a path that holds something else, as opposed to a damaged dump.
var ErrNoDump = errors.New("this is not a dump: expected a mongodump directory or archive, or a PoppyDB dump")

var disk packed.Disk

// Open reads the description of the dump at path: a mongodump directory, one database's folder in it,
// an archive, or a PoppyDB directory or file. Any of them may be packed, and a file may be a pipe, or "-" for stdin.
func Open(ctx context.Context, path string, stdin io.Reader) (*Dump, error) {
	from, release, err := packed.Keep(ctx, path, stdin)
	if err != nil {
		return nil, inFile(path, err)
	}
	d, err := OpenIn(ctx, from, path)
	if err != nil {
		release()
		return nil, err
	}
	d.release = append(d.release, release)
	return d, nil
}

// OpenIn is [Open] for a path in what [packed.Keep] has returned.
func OpenIn(ctx context.Context, from fs.FS, path string) (*Dump, error) {
	d := new(Dump)
	err := d.open(ctx, from, path)
	if err == nil {
		err = d.sort()
	}
	if err != nil {
		d.Close()
		return nil, err
	}
	return d, nil
}

// Close removes the temporary files of a dump that was packed or came through a pipe. A nil Dump has none.
func (d *Dump) Close() {
	if d != nil {
		for _, release := range d.release {
			release()
		}
	}
}

func (d *Dump) open(ctx context.Context, from fs.FS, path string) error {
	if info, err := fs.Stat(from, path); err != nil {
		return inFile(path, err)
	} else if info.IsDir() {
		return d.openDirectory(from, path)
	}
	source := file{from: from, path: path, compressed: true}
	var archive *packed.Archive
	poppy := strings.HasSuffix(path, poppySuffix)
	err := source.unpack(func(r *packed.Reader) (err error) {
		head, _ := r.Peek(packed.HeadSize)
		if poppy = poppy || poppyStart.Match(head); packed.IsArchive(head) {
			archive, err = r.Unpack(ctx, path)
		}
		return err
	})
	switch {
	case err != nil:
		return err
	case archive != nil:
		d.release = append(d.release, archive.Close)
		if path, err = locate(archive, path); err != nil {
			return err
		}
		return d.open(ctx, archive, path)
	case poppy:
		return d.openPoppy([]file{source})
	}
	return d.openArchive(source)
}

// MayBegin reports whether head, the start of a file's content, is that of a dump or of an archive.
func MayBegin(head []byte) bool {
	return bytes.HasPrefix(head, archiveMagic) || poppyStart.Match(head) || packed.IsArchive(head)
}

// poppyStart is how PoppyDB begins a file: with its collections, each a list.
var poppyStart = regexp.MustCompile(`^\{ "data" : \{ +("[^"]*" : +\[|\} , "_id")`)

// locate returns the path of the one dump among the files of an archive.
func locate(archive *packed.Archive, path string) (string, error) {
	// A .bson file alone, such as one that a rollback has saved, is a dump only where there is no better.
	sure, possible := map[string]bool{}, map[string]bool{}
	for _, f := range archive.Files {
		folder, name := filepath.Dir(f.Path), filepath.Base(f.Path)
		inside, _ := filepath.Rel(path, f.Path)
		switch stem, suffix := splitName(name); {
		case f.Damage:
			return "", inFile(f.Path, f.Err)
		case slices.ContainsFunc(strings.Split(inside, string(filepath.Separator)), packed.Hidden), strings.Contains(filepath.ToSlash(inside), stagingName+"/"):
		case name == manifestName || strings.HasSuffix(name, poppySuffix):
			sure[folder] = true
		case suffix == metadataSuffix:
			sure[filepath.Dir(folder)] = true
		case suffix == dataSuffix && stem == "oplog":
			possible[folder] = true
		case suffix == dataSuffix:
			possible[filepath.Dir(folder)] = true
		case f.Target == "" && (file{from: archive, path: f.Path, compressed: true}).beginsArchive():
			sure[f.Path] = true
		}
	}
	if len(sure) == 0 {
		sure = possible
	}
	switch found := slices.Sorted(maps.Keys(sure)); {
	case len(found) == 0:
		return "", inFile(path, ErrNoDump)
	case len(found) > 1:
		return "", inFile(path, fmt.Errorf("it holds %d dumps, such as %s and %s: unpack it, and name one", len(found), found[0], found[1]))
	case !namesDatabases(archive, path, found[0]):
		return "", inFile(path, errors.New("it holds the files of a database without their folder, which alone has its name: pack that folder, not what is in it"))
	default:
		return found[0], nil
	}
}

// namesDatabases reports false if a folder with collections under root is an archive, whose name is not a database's.
func namesDatabases(archive *packed.Archive, path, root string) bool {
	return !slices.ContainsFunc(archive.Files, func(f *packed.File) bool {
		folder := filepath.Dir(f.Path)
		_, suffix := splitName(f.Path)
		return suffix != "" && filepath.Dir(folder) == root && (folder == filepath.Clean(path) || strings.Contains(filepath.Base(folder), "."))
	})
}

func (f file) beginsArchive() (begins bool) {
	_ = f.read(func(r *bufio.Reader) error { // What cannot be read is no dump.
		head, _ := r.Peek(len(archiveMagic))
		begins = bytes.Equal(head, archiveMagic)
		return nil
	})
	return begins
}
