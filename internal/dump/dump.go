// Package dump reads database dumps and keeps a directory of them.
//
// It reads mongodump directories and archives, and PoppyDB dumps, plain or
// packed. [Open] reads only what describes the collections; documents are
// streamed, so memory does not grow with the dump. Every error names its file.
// [Dump.Restore] adds what the dump holds beside its collections.
package dump

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"strings"

	"github.com/mongosleuth/mongosleuth/internal/bsonx"
	"github.com/mongosleuth/mongosleuth/internal/dump/journal"
	"github.com/mongosleuth/mongosleuth/internal/mongo"
	"github.com/mongosleuth/mongosleuth/internal/plain"
)

// Format is the way a dump is laid out.
type Format string

// The formats.
const (
	Directory Format = "mongodump directory"
	Archive   Format = "mongodump archive"
	PoppyDB   Format = "PoppyDB dump"
)

// Type is a kind of collection, as listCollections spells it.
type Type string

// The types.
const (
	Ordinary Type = "collection"
	View     Type = "view"
	// TimeSeries is dumped as MongoDB stores it: its documents are buckets, not measurements.
	TimeSeries Type = "timeseries"
)

// Collection describes one collection or view.
type Collection struct {
	DB, Name string
	Type     Type
	// Options are those of the create command, or nil.
	Options bsonx.Doc
	// Indexes are the index definitions, with the BSON types that the dump gives.
	Indexes []bsonx.Doc
	// Described is false where the dump holds the documents alone, so that
	// the lack of options and indexes says nothing about the original.
	Described bool
	// Relaxed is set where the description is in a form of Extended JSON that mongorestore refuses.
	Relaxed bool
	// Partial is set where replay has put it together from a capture, so that it lacks whatever the capture did not show.
	Partial bool
	// UUID is 16 bytes long, or nil.
	UUID []byte
	// File is where the description came from, or else the documents.
	File string
}

// Namespace is "db.collection".
func (c *Collection) Namespace() string { return c.DB + "." + c.Name }

func (c *Collection) key() mongo.Namespace { return mongo.Namespace{DB: c.DB, Collection: c.Name} }

// Visitor receives a document of a collection. The document is valid BSON and
// is the visitor's to keep.
type Visitor func(*Collection, bsonx.Doc) error

// stream delivers the documents of one file.
type stream func(Visitor) error

// Dump is an opened dump. It is safe for concurrent use.
type Dump struct {
	Format Format
	// Collections are in order of database and name.
	Collections []*Collection
	// Notes say, in sentences, what the dump lacks or holds that is not read.
	Notes []string
	// Sessions are those that have written to a data directory.
	Sessions []journal.Session
	// At is how far the data directory of a member has followed its replica set. It is zero for any other dump.
	At mongo.OpTime

	streams []stream
	// aside are the oplog, and the users and roles of --dumpDbUsersAndRoles. In
	// an archive their documents come among all others.
	aside           []*Collection
	oplog, accounts []stream
	release         []func()
}

// Learned reports whether replay has put the dump together from a capture.
func (d *Dump) Learned() bool {
	return slices.ContainsFunc(d.Collections, func(c *Collection) bool { return c.Partial })
}

// Documents streams every document to visit. Those of one collection come in
// their order, but an archive interleaves collections. Damage may show only at
// the end of a file, so what was visited is sound only if the result is nil.
func (d *Dump) Documents(ctx context.Context, visit Visitor) error {
	return readAll(ctx, d.streams, func(c *Collection, doc bsonx.Doc) error {
		if isAside(c.DB, c.Name) {
			return nil
		}
		return visit(c, doc)
	})
}

func readAll(ctx context.Context, streams []stream, visit Visitor) error {
	for _, stream := range streams {
		err := stream(func(c *Collection, doc bsonx.Doc) error {
			if err := ctx.Err(); err != nil {
				return err
			}
			return visit(c, doc)
		})
		if err != nil {
			return err
		}
	}
	return nil
}

// sort orders the collections and refuses one that is there twice.
func (d *Dump) sort() error {
	order := func(a, b *Collection) int { return a.key().Compare(b.key()) }
	slices.SortStableFunc(d.Collections, order)
	for i := 1; i < len(d.Collections); i++ {
		if a, b := d.Collections[i-1], d.Collections[i]; order(a, b) == 0 {
			return inFile(b.File, fmt.Errorf("%s is also in %s", b.Namespace(), a.File))
		}
	}
	return nil
}

func (d *Dump) note(sentence string) {
	if !slices.Contains(d.Notes, sentence) {
		d.Notes = append(d.Notes, sentence)
	}
}

// accountsPrefix starts the names under which --dumpDbUsersAndRoles saves collections of admin.
const accountsPrefix = "$admin."

func isOplog(db, name string) bool { return db == "" && name == "oplog" }

// isAside reports whether mongodump's entry of this name is something other than a collection.
func isAside(db, name string) bool {
	return isOplog(db, name) || strings.HasPrefix(name, accountsPrefix)
}

// setAside keeps an entry for [Dump.Restore].
func (d *Dump) setAside(c *Collection) {
	if d.aside = append(d.aside, c); !isOplog(c.DB, c.Name) {
		d.note(accountsNote)
	}
}

const accountsNote = "The users and roles that --dumpDbUsersAndRoles saved are not read."

// inFile names the file that err is about.
func inFile(path string, err error) error {
	if err == nil {
		return nil
	}
	if pathErr, ok := errors.AsType[*fs.PathError](err); ok && pathErr.Path == path {
		err = pathErr.Err
	}
	if path == "-" {
		path = "standard input"
	}
	return fmt.Errorf("%s: %w", plain.Text(path), err)
}
