package seed

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"slices"
	"strings"
	"sync"

	"github.com/mongosleuth/mongosleuth/history"
	"github.com/mongosleuth/mongosleuth/internal/bsonx"
	"github.com/mongosleuth/mongosleuth/internal/dump"
	"github.com/mongosleuth/mongosleuth/internal/mongo"
	"github.com/mongosleuth/mongosleuth/internal/spill"
	"github.com/mongosleuth/mongosleuth/server"
)

// Start gathers the data of the first deployment as it was when the capture began. Documents wait in a temporary file.
type Start struct {
	dir  string
	file spill.File
	err  error
	// reading guards file and err while the dump is written.
	reading sync.Mutex
	// all lists the collections by their first names, and byName finds them by their present ones.
	all    []*saved
	byName map[mongo.Namespace]*saved
	// others is set if another deployment had data too.
	others bool

	// uncommitted gives the transaction of each such update by its offset, or nil once that has aborted. open lists them by transaction.
	uncommitted map[int64]*history.Transaction
	open        map[*history.Transaction][]int64
	// reader is the transaction of the current step, or nil.
	reader *history.Transaction
}

// certainty is how much is known of a document's starting version.
type certainty uint8

const (
	// absent means that the capture made it.
	absent certainty = iota
	// sketch has only what a filter or a key shows.
	sketch
	// raced may come from a write that ran beside the read.
	raced
	whole
)

// saved is a collection of the starting state. A nil one keeps nothing.
type saved struct {
	start   *Start
	name    mongo.Namespace
	exists  bool
	options bsonx.Doc
	indexes map[string]bsonx.Doc
	// documents are in the order in which they were first seen. positions finds them by the hash of their _id.
	documents []version
	positions map[uint64]int
	updates   updates
}

type version struct {
	offset int64
	certainty
}

// NewStart refuses a directory that has anything in it. Close the result.
func NewStart(dir string) (*Start, error) {
	entries, err := os.ReadDir(dir)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, fmt.Errorf("cannot save the starting state: %w", err)
	}
	if len(entries) > 0 {
		return nil, fmt.Errorf("cannot save the starting state in %s, which is not empty", dir)
	}
	return &Start{dir: dir, byName: map[mongo.Namespace]*saved{}, uncommitted: map[int64]*history.Transaction{}, open: map[*history.Transaction][]int64{}}, nil
}

// Close removes the temporary file.
func (s *Start) Close() { s.file.Close() }

func (s *Start) collection(deployment int, name mongo.Namespace) *saved {
	if deployment != 0 {
		s.others = true
		return nil
	}
	c := s.byName[name]
	if c == nil {
		c = &saved{start: s, name: name, indexes: map[string]bsonx.Doc{}, positions: map[uint64]int{}}
		s.all, s.byName[name] = append(s.all, c), c
	}
	return c
}

func (s *Start) rename(deployment int, from, to mongo.Namespace) {
	if s != nil && deployment == 0 {
		s.byName[to] = s.collection(0, from)
	}
}

func (s *Start) write(record []byte) int64 {
	offset, err := s.file.Add(record)
	s.err = cmp.Or(s.err, err)
	return offset
}

func (s *Start) read(offset int64) bsonx.Doc {
	record, err := s.file.Read(offset)
	s.err = cmp.Or(s.err, err)
	return record
}

func (c *saved) define(options bsonx.Doc) {
	if c != nil {
		c.exists, c.options = true, slices.Clone(options)
	}
}

// index notes an index, or with nil that there is none of that name.
func (c *saved) index(name string, spec bsonx.Doc) {
	if c == nil {
		return
	}
	if delete(c.indexes, name); spec != nil {
		c.exists, c.indexes[strings.Clone(name)] = true, slices.Clone(spec)
	}
}

// version returns that of a document, or nil if nothing is known of it.
func (c *saved) version(id bsonx.Value) *version {
	if c != nil {
		if position, seen := c.positions[bsonx.Hash(id)]; seen {
			return &c.documents[position]
		}
	}
	return nil
}

func (c *saved) put(id bsonx.Value, v version) {
	c.positions[bsonx.Hash(id)] = len(c.documents)
	c.documents = append(c.documents, v)
}

// add takes a document as it is now, and keeps it as it was before the updates so far. The first whole version stays, and a sketch grows.
func (c *saved) add(doc bsonx.Doc, known certainty) {
	earlier := c.version(idOf(doc))
	if c == nil || earlier != nil && earlier.certainty != sketch {
		return
	}
	if doc = c.undoUpdates(doc, known); earlier != nil && known == sketch {
		doc = overlay(doc, c.start.read(earlier.offset))
	}
	c.exists = true
	if first := (version{c.start.write(doc), known}); earlier != nil {
		*earlier = first
	} else {
		c.put(idOf(doc), first)
	}
}

// made notes that the capture has inserted a document. A read that ran beside the insert may have shown it already.
func (c *saved) made(id bsonx.Value) {
	if earlier := c.version(id); earlier == nil && c != nil {
		c.put(id, version{certainty: absent})
	} else if earlier != nil && earlier.certainty == raced {
		earlier.certainty = absent
	}
}

// dropSketch leaves out a sketch that has come up where the real document did not.
func (c *saved) dropSketch(id bsonx.Value) {
	if earlier := c.version(id); earlier != nil && earlier.certainty == sketch {
		earlier.certainty = absent
		delete(c.positions, bsonx.Hash(id))
	}
}

// Save writes the starting state as a mongodump directory. It returns a note on what was left out, or "".
func (s *Start) Save() (note string, err error) {
	var sources []dump.Source
	for _, c := range s.all {
		if !c.exists {
			continue
		}
		source := dump.Source{Collection: dump.Collection{DB: c.name.DB, Name: c.name.Collection, Type: dump.Ordinary, Options: c.options, Partial: true}}
		if bsonx.Has(c.options, "viewOn") {
			source.Type = dump.View
		}
		for _, name := range slices.Sorted(maps.Keys(c.indexes)) {
			source.Indexes = append(source.Indexes, c.indexes[name])
		}
		c.dropDuplicates(source.Indexes)
		source.Documents = c.all
		sources = append(sources, source)
	}
	if len(sources) == 0 {
		return "nothing was saved in " + s.dir + ", because no reply shows data that is older than the capture", s.err
	}
	if s.others {
		note = "the starting state in " + s.dir + " is that of the first deployment alone; select another with --port"
	}
	keeper, err := dump.Keep(s.dir)
	if err == nil {
		err = errors.Join(keeper.Save(sources, dump.Mark{}), keeper.Close())
	}
	if err = cmp.Or(err, s.err); err != nil {
		return "", fmt.Errorf("cannot save the starting state: %w", err)
	}
	return note, nil
}

// all iterates over the documents. A dump's collections are written at the same time, so they take turns at the file.
func (c *saved) all(yield func(bsonx.Doc) bool) {
	for _, v := range c.documents {
		if v.certainty == absent {
			continue
		}
		c.start.reading.Lock()
		doc := c.start.read(v.offset)
		c.start.reading.Unlock()
		if !yield(doc) {
			return
		}
	}
}

// dropDuplicates leaves out the documents that would keep an index from being built. The surest and earliest holder of a key stays.
func (c *saved) dropDuplicates(indexes []bsonx.Doc) {
	for _, index := range indexes {
		keysOf, err := server.CompileIndex(index)
		if err != nil || !mongo.ReadIndexSpec(index).Unique {
			continue
		}
		taken := map[uint64]bool{}
		for _, known := range [...]certainty{whole, raced, sketch} {
			for i := range c.documents {
				v := &c.documents[i]
				if v.certainty != known {
					continue
				}
				keys, err := keysOf(c.start.read(v.offset))
				if err != nil || slices.ContainsFunc(keys, func(key []byte) bool { return taken[bsonx.HashText(string(key))] }) {
					v.certainty = absent
					continue
				}
				for _, key := range keys {
					taken[bsonx.HashText(string(key))] = true
				}
			}
		}
	}
}
