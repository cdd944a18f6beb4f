// Package packed reads compressed files, and tar and zip archives. All are known by their content.
//
// The files of an archive go into one private temporary file, so no name in it ever reaches the disk.
package packed

import (
	"bufio"
	"compress/bzip2"
	"errors"
	"fmt"
	"io"
	"regexp"
	"slices"
	"sync/atomic"

	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/zstd"
	"github.com/mikelolasagasti/xz"
)

const (
	// HeadSize is how much of its content shows what a file is, at the most.
	HeadSize = 512
	// maxLayers bounds the compressions and archives around a file.
	maxLayers = 8
	// maxWindow is the memory that a zstd or xz file may ask for, as in the zstd program.
	maxWindow  = 128 << 20
	bufferSize = 128 << 10
)

// errLimit is in the error for a file that is packed past a limit.
var errLimit = errors.New("unpack it yourself if it is genuine")

var errTooDeep = fmt.Errorf("it is packed in over %d layers: %w", maxLayers, errLimit)

// Reader is the content of a file, with every compression undone.
type Reader struct {
	*bufio.Reader
	stored  counter
	layers  int
	release []func()
}

type counter struct {
	io.Reader
	bytes atomic.Int64
}

func (c *counter) Read(p []byte) (int, error) {
	n, err := c.Reader.Read(p)
	c.bytes.Add(int64(n))
	return n, err
}

// NewReader reads stored on the caller's goroutine alone, and no further than it has to.
func NewReader(stored io.Reader) (*Reader, error) { return newReader(stored, 0, 1) }

// NewReaderAhead is [NewReader] for a source that another goroutine may read ahead in, until Close.
func NewReaderAhead(stored io.Reader) (*Reader, error) { return newReader(stored, 0, 2) }

func newReader(stored io.Reader, layers, workers int) (*Reader, error) {
	r := &Reader{stored: counter{Reader: stored}, layers: layers}
	r.Reader = bufio.NewReaderSize(&r.stored, bufferSize)
	for {
		plain, err := r.decompress(workers)
		if r.layers > maxLayers {
			err = errTooDeep
		}
		if err != nil {
			r.Close()
			return nil, err
		}
		if plain == nil {
			return r, nil
		}
		r.Reader, workers = bufio.NewReaderSize(plain, bufferSize), 1
		r.layers++
	}
}

// decompress returns nil for content that is not compressed.
func (r *Reader) decompress(workers int) (io.Reader, error) {
	head, err := r.Peek(4)
	if len(head) < 3 && !errors.Is(err, io.EOF) {
		return nil, err
	}
	switch magic := string(head); {
	case len(magic) < 3:
	case magic[:3] == "\x1f\x8b\x08":
		return gzip.NewReader(r.Reader)
	case magic == "\xfd7zX":
		return xz.NewReader(r.Reader, maxWindow)
	case magic >= "BZh1" && magic <= "BZh9":
		return bzip2.NewReader(r.Reader), nil
	case magic == "\x28\xb5\x2f\xfd", magic[0]>>4 == 5 && magic[1:] == "\x2a\x4d\x18": // pzstd begins with a skippable frame
		plain, err := zstd.NewReader(r.Reader, zstd.WithDecoderConcurrency(workers), zstd.WithDecoderMaxWindow(maxWindow))
		if err == nil {
			r.release = append(r.release, plain.Close)
		}
		return plain, err
	}
	return nil, nil
}

// Close ends the reading ahead. It does not close the source.
func (r *Reader) Close() {
	for _, release := range slices.Backward(r.release) {
		release()
	}
}

var suffix = regexp.MustCompile(`\.(gz|zst|xz|bz2)$`)

// TrimSuffix returns a file's name without what a compressor has added to it.
func TrimSuffix(name string) string { return suffix.ReplaceAllString(name, "") }
