package dump

import (
	"bufio"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"io/fs"
	"sync"

	"github.com/mongosleuth/mongosleuth/internal/bsonx"
	"github.com/mongosleuth/mongosleuth/internal/packed"
)

const (
	// maxDocument is MongoDB's limit, with the allowance it makes for its own documents.
	maxDocument = 16<<20 + 16<<10
	bufferSize  = 64 << 10
)

var errCutShort = errors.New("the file is cut short")

var readBuffers = sync.Pool{New: func() any { return bufio.NewReaderSize(nil, bufferSize) }}

// file is one file of a dump.
type file struct {
	from fs.FS
	path string
	// compressed is set where it may be. The size with which a plain .bson file begins can look like gzip.
	compressed bool
	// want is set where a manifest says what the file must hold.
	want *digest
}

// read hands the file's content to use, which must read to the end for the
// checksums to be checked.
func (f file) read(use func(*bufio.Reader) error) error {
	if f.compressed {
		return f.unpack(func(r *packed.Reader) error { return use(r.Reader) })
	}
	return f.stored(func(content io.Reader) error {
		r := readBuffers.Get().(*bufio.Reader)
		defer readBuffers.Put(r)
		r.Reset(content)
		return use(r)
	})
}

func (f file) unpack(use func(*packed.Reader) error) error {
	return f.stored(func(content io.Reader) error {
		r, err := packed.NewReader(content)
		if err != nil {
			return cutShort(err)
		}
		defer r.Close()
		return use(r)
	})
}

func (f file) stored(use func(io.Reader) error) error {
	handle, err := f.from.Open(f.path)
	if err != nil {
		return inFile(f.path, err)
	}
	defer handle.Close()
	if f.want == nil {
		return inFile(f.path, use(handle))
	}
	var got digest
	if err = use(io.TeeReader(handle, &got)); err == nil && got != *f.want {
		err = fmt.Errorf("the file has changed since it was saved: it had %v and has %v", *f.want, got)
	}
	return inFile(f.path, err)
}

// digest is the size and checksum of what was written to it.
type digest struct {
	Size int64  `json:"size"`
	CRC  uint32 `json:"crc32"`
}

func (d *digest) Write(p []byte) (int, error) {
	d.Size += int64(len(p))
	d.CRC = crc32.Update(d.CRC, crc32.IEEETable, p)
	return len(p), nil
}

func (d digest) String() string { return fmt.Sprintf("%d bytes with CRC-32 %08x", d.Size, d.CRC) }

// readDocument reads one document into new memory. It returns io.EOF where
// the input ends before it.
func readDocument(r *bufio.Reader) (bsonx.Doc, error) {
	head, err := r.Peek(4)
	if len(head) == 0 && errors.Is(err, io.EOF) {
		return nil, io.EOF
	}
	if err != nil {
		return nil, cutShort(err)
	}
	size := binary.LittleEndian.Uint32(head)
	if size < 5 || size > maxDocument {
		return nil, fmt.Errorf("a document claims to be %d bytes long; the limit is 16 MiB", size)
	}
	doc := make(bsonx.Doc, size)
	if _, err := io.ReadFull(r, doc); err != nil {
		return nil, cutShort(err)
	}
	return doc, bsonx.Validate(doc)
}

// readDocuments streams a .bson file.
func readDocuments(r *bufio.Reader, c *Collection, visit Visitor) error {
	for n := 1; ; n++ {
		doc, err := readDocument(r)
		if errors.Is(err, io.EOF) {
			return nil
		}
		if err == nil {
			err = visit(c, doc)
		}
		if err != nil {
			return fmt.Errorf("document %d: %w", n, err)
		}
	}
}

// cutShort words an end of input where more was due.
func cutShort(err error) error {
	if errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
		return errCutShort
	}
	return err
}
