package dump

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"net/url"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/mongosleuth/mongosleuth/internal/dump/journal"
	"github.com/mongosleuth/mongosleuth/internal/packed"
)

const (
	dataSuffix     = ".bson"
	metadataSuffix = ".metadata.json"
	// hashMark comes before the hash that ends a name too long for a file.
	hashMark = "%24"
)

var unreadablePart = regexp.MustCompile(`\.(bson|metadata\.json)(\.gz)?\.(lz4|lzma|lz|br|7z|zip|gpg|age|enc)$`)

// listing holds the files of a dump directory by their slash-separated path in it.
type listing map[string]file

func (d *Dump) openDirectory(from fs.FS, dir string) error {
	d.Format = Directory
	files, saved, err := listSaved(from, dir)
	if err != nil {
		return err
	}
	if saved != nil {
		if err := d.addFiles(dir, files); err != nil {
			return err
		}
		return d.applyJournal(from, dir, saved)
	}
	if files, err = list(from, dir); err != nil {
		return err
	}
	d.noteJournal(from, dir)
	var poppy []file
	for _, name := range slices.Sorted(maps.Keys(files)) {
		if strings.HasSuffix(name, poppySuffix) {
			poppy = append(poppy, files[name])
		}
	}
	switch {
	case len(files) == 0 && exists(from, filepath.Join(dir, MemberFolder+"0", manifestName)):
		return inFile(dir, fmt.Errorf("this is the data directory of a replica set: name the folder of one member, such as %s0", MemberFolder))
	case len(files) == 0:
		return inFile(dir, ErrNoDump)
	case len(poppy) == 0:
		return d.addFiles(dir, files)
	case len(poppy) < len(files):
		return inFile(dir, errors.New("it holds both a mongodump and a PoppyDB dump"))
	default:
		return d.openPoppy(poppy)
	}
}

// list finds the dump files in dir and in the folders directly below it.
func list(from fs.FS, dir string) (listing, error) {
	files := listing{}
	return files, files.add(from, dir, "")
}

func (l listing) add(from fs.FS, root, folder string) error {
	entries, err := fs.ReadDir(from, filepath.Join(root, folder))
	if err != nil {
		return inFile(filepath.Join(root, folder), err)
	}
	for _, entry := range entries {
		if packed.Hidden(entry.Name()) {
			continue
		}
		name := path.Join(folder, entry.Name())
		f := file{from: from, path: filepath.Join(root, name), compressed: packed.TrimSuffix(name) != name}
		if _, suffix := splitName(name); suffix != "" || folder == "" && strings.HasSuffix(name, poppySuffix) {
			l[name] = f
		} else if unreadablePart.MatchString(name) {
			return inFile(f.path, errors.New("this part of the dump is packed or encrypted in a way that is not read: undo that first"))
		} else if info, err := fs.Stat(from, f.path); err == nil && info.IsDir() && folder == "" {
			if err := l.add(from, root, name); err != nil {
				return err
			}
		}
	}
	return nil
}

// splitName parts the name of a data or metadata file. For others the suffix is empty.
func splitName(name string) (stem, suffix string) {
	for _, suffix := range []string{dataSuffix, metadataSuffix} {
		if stem, ok := strings.CutSuffix(packed.TrimSuffix(name), suffix); ok {
			return stem, suffix
		}
	}
	return name, ""
}

// pair is the files of one collection. Either may be missing.
type pair struct{ data, metadata file }

func (d *Dump) addFiles(dir string, files listing) error {
	pairs := map[string]*pair{}
	for _, name := range slices.Sorted(maps.Keys(files)) {
		stem, suffix := splitName(name)
		stem = path.Join(path.Dir(stem), owner(path.Base(stem)))
		if pairs[stem] == nil {
			pairs[stem] = new(pair)
		}
		slot := &pairs[stem].data
		if suffix == metadataSuffix {
			slot = &pairs[stem].metadata
		}
		if slot.path != "" {
			return inFile(files[name].path, fmt.Errorf("%s is there too; remove the one that is out of date", slot.path))
		}
		*slot = files[name]
	}
	absolute, err := filepath.Abs(dir)
	if err != nil {
		return err
	}
	for _, stem := range slices.Sorted(maps.Keys(pairs)) {
		db, name := path.Dir(stem), path.Base(stem)
		if db == "." {
			db = ""
		}
		if pairs[stem].metadata.path == "" && isAside(db, name) {
			d.addAside(db, name, pairs[stem].data)
			continue
		}
		if db == "" {
			db = filepath.Base(absolute)
		}
		if err := d.addPair(db, name, pairs[stem]); err != nil {
			return err
		}
	}
	return nil
}

func (d *Dump) addAside(db, name string, f file) {
	c := &Collection{DB: db, Name: name, File: f.path}
	// Under --gzip, mongodump compresses the oplog without naming it so.
	f.compressed = true
	stream := func(visit Visitor) error {
		return f.read(func(r *bufio.Reader) error { return readDocuments(r, c, visit) })
	}
	if d.setAside(c); isOplog(db, name) {
		d.oplog = append(d.oplog, stream)
	} else {
		d.accounts = append(d.accounts, stream)
	}
}

func (d *Dump) addPair(db, escaped string, p *pair) error {
	c := &Collection{DB: db, Name: escaped, Type: Ordinary, File: p.data.path}
	// Tools before 4.2 did not escape names.
	if name, err := url.QueryUnescape(escaped); err == nil {
		c.Name = name
	}
	if p.metadata.path != "" {
		c.File = p.metadata.path
		err := p.metadata.read(func(r *bufio.Reader) error {
			name, err := c.readMetadata(r)
			// Otherwise the file's name counts, as users rename files to rename a collection.
			if name != "" && (strings.Contains(escaped, hashMark) || name == escaped) {
				c.Name = name
			}
			return err
		})
		if err != nil {
			return err
		}
	}
	d.Collections = append(d.Collections, c)
	d.streams = append(d.streams, func(visit Visitor) error {
		switch {
		case c.Type == View:
			return nil
		case p.data.path == "":
			stem, _ := splitName(c.File)
			return inFile(stem+dataSuffix, fmt.Errorf("the file is missing, and with it the documents of %s", c.Namespace()))
		}
		return p.data.read(func(r *bufio.Reader) error { return readDocuments(r, c, visit) })
	})
	return nil
}

func (c *Collection) readMetadata(r io.Reader) (name string, err error) {
	text, err := io.ReadAll(io.LimitReader(r, maxMetadata+1))
	if err != nil {
		return "", cutShort(err)
	}
	if len(text) > maxMetadata {
		return "", fmt.Errorf("the metadata is longer than %d MiB", maxMetadata>>20)
	}
	return c.describe(text)
}

// IsPart reports whether a file is named as those of a dump directory or a data directory are.
func IsPart(path string) bool {
	name := filepath.Base(path)
	_, suffix := splitName(name)
	_, segment := journal.Number(name)
	return suffix != "" || segment || strings.HasSuffix(name, poppySuffix) ||
		slices.Contains([]string{"prelude.json", "prelude.json.gz", manifestName, lockName}, name)
}
