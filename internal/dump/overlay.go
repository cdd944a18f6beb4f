package dump

import (
	"cmp"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"path/filepath"
	"slices"
	"strings"

	"github.com/mongosleuth/mongosleuth/internal/bsonx"
	"github.com/mongosleuth/mongosleuth/internal/dump/journal"
	"github.com/mongosleuth/mongosleuth/internal/mongo"
)

// overlay is a save with its journal laid over it. Of a changed document it
// keeps only the place of the latest version.
type overlay struct {
	from        fs.FS
	collections map[mongo.Namespace]*journaled
	sessions    map[string]journal.Session
	at          mongo.OpTime
	// segments are the paths of the journal's files.
	segments []string
}

// journaled is a collection, with what the journal did to its documents.
type journaled struct {
	*Collection
	// saved delivers the documents of the save. It is nil for a collection that came later.
	saved stream
	fates map[identity]fate
}

// identity is a hash of what tells a document from others.
type identity [16]byte

// fate is what became of the documents of one identity. Only a time series can have several.
type fate struct {
	// removed counts those of the save that are gone, and copies those that the journal gives.
	removed, copies int32
	// inserted is where the document took its place in the order. It is zero for one that keeps its place in the save.
	inserted, latest location
}

type location struct {
	segment int
	journal.Place
}

// listSegments returns the numbers of the journal files in dir, in order.
func listSegments(from fs.FS, dir string) ([]int, error) {
	entries, err := fs.ReadDir(from, dir)
	var numbers []int
	for _, entry := range entries {
		if number, ok := journal.Number(entry.Name()); ok {
			numbers = append(numbers, number)
		}
	}
	slices.Sort(numbers)
	return numbers, inFile(dir, err)
}

// noteJournal says so if a folder that is read without its manifest, or one database's folder, has a journal.
func (d *Dump) noteJournal(from fs.FS, dir string) {
	for _, folder := range []string{dir, filepath.Join(dir, "..")} {
		// A folder that cannot be listed shows no journal.
		if numbers, _ := listSegments(from, folder); len(numbers) > 0 {
			d.note(fmt.Sprintf("The writes in %s are left out: a journal is read only with its whole directory and %s.",
				filepath.Join(folder, journal.FileName(numbers[0])), manifestName))
		}
	}
}

// applyJournal brings the save that m lists up to date. Each collection so far has its own stream.
func (d *Dump) applyJournal(from fs.FS, dir string, m *manifest) error {
	numbers, err := listSegments(from, dir)
	if err != nil {
		return err
	}
	o := &overlay{from: from, collections: map[mongo.Namespace]*journaled{}, sessions: map[string]journal.Session{}, at: m.At}
	for _, number := range slices.DeleteFunc(numbers, func(n int) bool { return n < m.Journal }) {
		path := filepath.Join(dir, journal.FileName(m.Journal+len(o.segments)))
		if number != m.Journal+len(o.segments) {
			return inFile(path, errors.New("this part of the journal is missing, and a later one is there"))
		}
		o.segments = append(o.segments, path)
	}
	for _, s := range m.Sessions {
		o.sessions[string(s.ID)] = s
	}
	for i, c := range d.Collections {
		o.collections[c.key()] = &journaled{Collection: c, saved: d.streams[i], fates: map[identity]fate{}}
	}
	for i, path := range o.segments {
		unfinished, err := o.read(i)
		if unfinished > 0 && i < len(o.segments)-1 {
			err = errors.New("the file is cut short, and a later part of the journal is there")
		}
		if err != nil {
			return inFile(path, err)
		}
		if unfinished > 0 {
			d.note(fmt.Sprintf("The last %d bytes of %s are a write that was not finished, which is left out.", unfinished, path))
		}
	}
	d.Sessions, d.At = slices.Collect(maps.Values(o.sessions)), o.at
	if len(o.segments) > 0 {
		d.Collections, d.streams = nil, nil
		for _, name := range slices.SortedFunc(maps.Keys(o.collections), mongo.Namespace.Compare) {
			c := o.collections[name]
			d.Collections = append(d.Collections, c.Collection)
			d.streams = append(d.streams, func(visit Visitor) error { return o.stream(c, visit) })
		}
	}
	return nil
}

// read applies a segment, and returns how many bytes follow its last whole commit.
func (o *overlay) read(segment int) (unfinished int64, err error) {
	handle, err := o.from.Open(o.segments[segment])
	if err != nil {
		return 0, err
	}
	defer handle.Close()
	info, err := handle.Stat()
	if err != nil {
		return 0, err
	}
	end, err := journal.Read(handle.(io.ReaderAt), info.Size(), func(r journal.Record, at journal.Place) error { return o.apply(r, location{segment, at}) })
	if err != nil {
		return 0, err
	}
	return info.Size() - end, nil
}

func (o *overlay) apply(r journal.Record, at location) error {
	name := mongo.Namespace{DB: r.DB, Collection: r.Name}
	c := o.collections[name]
	switch {
	case r.Kind == journal.Commit:
		end := r.Ending()
		if o.at = end.At; end.Anew {
			clear(o.sessions)
		}
		if end.Session != nil {
			o.sessions[string(end.Session.ID)] = *end.Session
		}
	case r.Kind == journal.Define:
		if c == nil {
			c = &journaled{Collection: new(Collection), fates: map[identity]fate{}}
			o.collections[name] = c
		}
		*c.Collection = Collection{DB: r.DB, Name: r.Name, Type: Ordinary, File: o.segments[at.segment]}
		_, err := c.describe([]byte(bsonx.Text(bsonx.Get(r.Doc, "metadata"))))
		return err
	case c == nil:
		return fmt.Errorf("it changes %s.%s, which does not exist", r.DB, r.Name)
	case r.Kind == journal.Drop:
		delete(o.collections, name)
	case r.Kind == journal.Rename:
		delete(o.collections, name)
		c.DB, c.Name = strings.Clone(bsonx.Text(bsonx.Get(r.Doc, "db"))), strings.Clone(bsonx.Text(bsonx.Get(r.Doc, "name")))
		o.collections[c.key()] = c
	default:
		c.write(r, at)
	}
	return nil
}

func (c *journaled) write(r journal.Record, at location) {
	id := c.identify(r.Doc)
	f := c.fates[id]
	switch {
	case r.Kind == journal.Insert:
		f.copies, f.inserted, f.latest = f.copies+1, at, at
	case r.Kind == journal.Replace && f.copies == 0:
		f = fate{removed: 1, copies: 1, latest: at}
	case r.Kind == journal.Replace:
		f.latest = at
	case f.copies == 0:
		f.removed++
	default:
		f.copies--
	}
	c.fates[id] = f
	if f.copies == 0 && f.removed == 0 {
		delete(c.fates, id)
	}
}

// identify goes by the _id, but in a time series, where that need not be unique.
func (c *journaled) identify(doc bsonx.Doc) identity {
	key := []byte(doc)
	if !bsonx.Has(c.Options, "timeseries") {
		key = bsonx.AppendKey(nil, bsonx.Get(doc, "_id"), nil)
	}
	sum := sha256.Sum256(key)
	return identity(sum[:len(identity{})])
}

// stream delivers a collection's documents: those of the save in their places, and then the inserted ones.
func (o *overlay) stream(c *journaled, visit Visitor) error {
	handles := make([]fs.File, len(o.segments))
	defer func() {
		for _, handle := range handles {
			if handle != nil {
				_ = handle.Close() // It was only read.
			}
		}
	}()
	deliver := func(f fate) (err error) {
		i := f.latest.segment
		if handles[i] == nil {
			if handles[i], err = o.from.Open(o.segments[i]); err != nil {
				return err
			}
		}
		r, err := journal.ReadAt(handles[i].(io.ReaderAt), f.latest.Place)
		if err != nil {
			return inFile(o.segments[i], err)
		}
		return visit(c.Collection, r.Doc)
	}
	left := maps.Clone(c.fates)
	if c.saved != nil {
		err := c.saved(func(_ *Collection, doc bsonx.Doc) error {
			if len(left) == 0 {
				return visit(c.Collection, doc)
			}
			id := c.identify(doc)
			switch f := left[id]; {
			case f.removed == 0:
				return visit(c.Collection, doc)
			case f.copies > 0 && f.inserted == location{}:
				delete(left, id)
				return deliver(f)
			default:
				f.removed--
				left[id] = f
				return nil
			}
		})
		if err != nil {
			return err
		}
	}
	byInsertion := func(a, b fate) int {
		return cmp.Or(cmp.Compare(a.inserted.segment, b.inserted.segment), cmp.Compare(a.inserted.Offset, b.inserted.Offset))
	}
	for _, f := range slices.SortedFunc(maps.Values(left), byInsertion) {
		for range f.copies {
			if err := deliver(f); err != nil {
				return err
			}
		}
	}
	return nil
}
