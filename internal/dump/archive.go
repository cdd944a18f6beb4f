package dump

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"hash/crc64"
	"io"
	"slices"
	"strings"

	"github.com/mongosleuth/mongosleuth/internal/bsonx"
	"github.com/mongosleuth/mongosleuth/internal/mongo"
)

// An archive is a magic number and then blocks, each a run of documents and a
// terminator. The first block is a header and each collection's metadata. Every
// other starts with a header that names a collection, and holds either some of
// its documents or, last of all, their checksum.
var (
	archiveMagic = []byte{0x6d, 0xe2, 0x99, 0x81}
	terminator   = []byte{0xff, 0xff, 0xff, 0xff}
)

func (d *Dump) openArchive(source file) error {
	d.Format = Archive
	d.streams = append(d.streams, func(visit Visitor) error {
		return source.read(func(r *bufio.Reader) error { return d.readArchive(r, visit) })
	})
	err := source.read(func(r *bufio.Reader) error {
		return readPrelude(r, func(entry bsonx.Doc) error { return d.addEntry(source.path, entry) })
	})
	if slices.ContainsFunc(d.aside, func(c *Collection) bool { return isOplog(c.DB, c.Name) }) {
		d.oplog = d.streams
	}
	return err
}

// addEntry adds the collection that an entry of the prelude describes.
func (d *Dump) addEntry(path string, entry bsonx.Doc) error {
	c := &Collection{Type: Ordinary, File: path}
	if c.DB, c.Name = entryName(entry); isAside(c.DB, c.Name) {
		d.setAside(c)
		return nil
	}
	if c.DB == "" || c.Name == "" {
		return errors.New("a collection has no name")
	}
	if text := bsonx.Text(bsonx.Get(entry, "metadata")); text != "" {
		if _, err := c.describe([]byte(text)); err != nil {
			return fmt.Errorf("%s: %w", c.Namespace(), err)
		}
	}
	d.Collections = append(d.Collections, c)
	return nil
}

func entryName(entry bsonx.Doc) (db, name string) {
	return bsonx.Text(bsonx.Get(entry, "db")), owner(bsonx.Text(bsonx.Get(entry, "collection")))
}

func readPrelude(r *bufio.Reader, each func(entry bsonx.Doc) error) error {
	if !skip(r, archiveMagic) {
		return ErrNoDump
	}
	if _, err := readDocument(r); err != nil {
		return cutShort(err)
	}
	return readBlock(r, each)
}

// readBlock reads the documents after a block's header, and its terminator.
func readBlock(r *bufio.Reader, each func(bsonx.Doc) error) error {
	for !skip(r, terminator) {
		doc, err := readDocument(r)
		if err != nil {
			return cutShort(err)
		}
		if err := each(doc); err != nil {
			return err
		}
	}
	return nil
}

// progress is how far one collection of an archive has been read.
type progress struct {
	collection *Collection
	crc        uint64
	ended      bool
}

func (d *Dump) readArchive(r *bufio.Reader, visit Visitor) error {
	if err := readPrelude(r, func(bsonx.Doc) error { return nil }); err != nil {
		return err
	}
	read := map[mongo.Namespace]*progress{}
	listed := slices.Concat(d.Collections, d.aside)
	for _, c := range listed {
		read[c.key()] = &progress{collection: c}
	}
	for {
		header, err := readDocument(r)
		if errors.Is(err, io.EOF) {
			break
		}
		if err != nil {
			return err
		}
		db, name := entryName(header)
		if p := read[mongo.Namespace{DB: db, Collection: name}]; p != nil {
			err = p.readBlock(r, header, visit)
		} else {
			err = errors.New("the archive has documents for it, but does not list it")
		}
		if err != nil {
			return fmt.Errorf("%s: %w", strings.TrimPrefix(db+"."+name, "."), err)
		}
	}
	for _, c := range listed {
		if c.Type != View && !read[c.key()].ended {
			return fmt.Errorf("%s: %w", strings.TrimPrefix(c.Namespace(), "."), errCutShort)
		}
	}
	return nil
}

func (p *progress) readBlock(r *bufio.Reader, header bsonx.Doc, visit Visitor) error {
	if last, _ := bsonx.Get(header, "EOF").BooleanOK(); last {
		if want, _ := bsonx.Int(bsonx.Get(header, "CRC")); uint64(want) != p.crc {
			return errors.New("the documents do not match their checksum")
		}
		p.ended = true
	}
	table := crc64.MakeTable(crc64.ECMA)
	return readBlock(r, func(doc bsonx.Doc) error {
		if p.ended {
			return errors.New("documents follow the end of the collection")
		}
		p.crc = crc64.Update(p.crc, table, doc)
		return visit(p.collection, doc)
	})
}

// skip consumes prefix if the input starts with it.
func skip(r *bufio.Reader, prefix []byte) bool {
	// An input too short or broken to peek at fails at the next read.
	if head, _ := r.Peek(len(prefix)); !bytes.Equal(head, prefix) {
		return false
	}
	_, _ = r.Discard(len(prefix))
	return true
}
