package capture

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/mongosleuth/mongosleuth/decode/wire"
)

// packetOverhead is the most that pcapng adds to a packet.
const packetOverhead = 35

// WriterOptions says how [Create] treats files.
type WriterOptions struct {
	// Force replaces an existing file. With rotation, it takes over the files
	// of an earlier run: numbering goes on, and they count towards the limit.
	Force bool
	// Rotation, if it has a Size or an Interval, splits the capture into
	// numbered files: mongo.pcapng becomes mongo-000001.pcapng and so on.
	// Their directory is created if need be.
	Rotation Rotation
	// Redact makes a capture that can be shared, under a key of its own. Package record then
	// writes redacted messages to it, and it takes no packets as they are.
	Redact wire.Redaction
}

// Rotation says when a new file is begun and how many are kept.
type Rotation struct {
	// Size is the most bytes in a file, unless one packet is larger.
	Size int64
	// Interval is the longest time from a file's first packet to its last.
	Interval time.Duration
	// Files is how many files exist at most. The oldest is deleted to make room. Zero keeps all.
	Files int
	// Finished, if set, is called with each file once it is complete.
	Finished func(WrittenFile)
}

// On reports whether the capture is split into files.
func (r Rotation) On() bool { return r.Size > 0 || r.Interval > 0 }

// WrittenFile describes a complete file of a rotation.
type WrittenFile struct {
	Path string
	Size int64
	// First and Last are the times of its packets.
	First, Last time.Time
}

// Create returns a Writer to a new file that only its owner can read. If the
// file exists, the error wraps [fs.ErrExist]. A pipe or a character device is
// opened as it is, since nothing in it can be overwritten.
func Create(path string, options WriterOptions) (*Writer, error) {
	w := NewRedactingWriter(nil, options.Redact)
	if !options.Rotation.On() {
		file, err := createPrivate(path, options.Force)
		if err != nil {
			return nil, err
		}
		w.out, w.file = file, file
		return w, nil
	}
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return nil, err
	}
	r, err := findRing(path, options.Rotation)
	if err != nil {
		return nil, err
	}
	if len(r.numbers) > 0 && !options.Force {
		return nil, &fs.PathError{Op: "open", Path: r.path(r.numbers[0]), Err: fs.ErrExist}
	}
	w.ring = r
	if err := w.openNext(); err != nil {
		return nil, err
	}
	return w, nil
}

func createPrivate(path string, force bool) (*os.File, error) {
	info, err := os.Stat(path)
	switch {
	case err != nil:
	case info.Mode()&(fs.ModeNamedPipe|fs.ModeCharDevice) != 0:
		return os.OpenFile(path, os.O_WRONLY, 0)
	case info.IsDir():
		return nil, fmt.Errorf("%s is a directory: name a file in it", path)
	case force:
		// Truncating would keep the old file's permissions and its open readers. A link to it is to stay.
		path, err = filepath.EvalSymlinks(path)
		if err != nil {
			return nil, err
		}
		if err := os.Remove(path); err != nil {
			return nil, err
		}
	}
	return os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
}

func (w *Writer) rotate() {
	w.Flush()
	w.closeFile()
	w.ring.current = WrittenFile{}
	// If this fails, every flush tries again.
	w.count(WriterStats{Err: w.openNext()})
}

// openNext makes room for the next file of the rotation and opens it.
func (w *Writer) openNext() error {
	r := w.ring
	if r == nil {
		return fs.ErrClosed
	}
	for r.Files > 0 && len(r.numbers) >= r.Files {
		if err := os.Remove(r.path(r.numbers[0])); err != nil && !errors.Is(err, fs.ErrNotExist) {
			w.count(WriterStats{Err: err})
		}
		r.numbers = r.numbers[1:]
	}
	r.latest++
	file, err := createPrivate(r.path(r.latest), false)
	if err != nil {
		return err
	}
	if r.Files > 0 {
		r.numbers = append(r.numbers, r.latest)
	}
	w.out, w.file = file, file
	return nil
}

// ring is the state of a rotation.
type ring struct {
	Rotation
	stem, extension string
	// numbers are the files that count towards the limit, oldest first.
	numbers []int
	latest  int
	// current is the file that is being written. Its Path and Size are set when it is complete.
	current WrittenFile
}

// RotatedFiles lists the existing files that a rotation of path would take over, and in time delete.
func RotatedFiles(path string) (files []string) {
	// A directory that cannot be listed fails in Create too.
	r, _ := findRing(path, Rotation{})
	for _, number := range r.numbers {
		files = append(files, r.path(number))
	}
	return files
}

// IsRing reports whether a rotation has left files for a path, which is given without its extension.
func IsRing(stem string) bool {
	entries, _ := os.ReadDir(filepath.Dir(stem))
	return slices.ContainsFunc(entries, func(entry os.DirEntry) bool {
		_, numbered := ringOf(stem + filepath.Ext(entry.Name())).number(entry.Name())
		return numbered
	})
}

// ringOf returns the names of a rotation of path.
func ringOf(path string) *ring {
	extension := filepath.Ext(path)
	return &ring{stem: strings.TrimSuffix(path, extension) + "-", extension: extension}
}

// number returns the place in the ring of the file with a name.
func (r *ring) number(name string) (int, bool) {
	number, err := strconv.Atoi(strings.TrimSuffix(strings.TrimPrefix(name, filepath.Base(r.stem)), r.extension))
	return number, err == nil && name == filepath.Base(r.path(number))
}

func (r *ring) path(number int) string { return fmt.Sprintf("%s%06d%s", r.stem, number, r.extension) }

// findRing returns the rotation of path, with the files that earlier runs have left.
func findRing(path string, rotation Rotation) (*ring, error) {
	r := ringOf(path)
	r.Rotation = rotation
	entries, err := os.ReadDir(filepath.Dir(r.stem))
	for _, entry := range entries {
		if number, ok := r.number(entry.Name()); ok {
			r.numbers = append(r.numbers, number)
			r.latest = max(r.latest, number)
		}
	}
	slices.Sort(r.numbers)
	return r, err
}

// due reports whether a packet that would bring the file to size belongs in a new one.
func (r *ring) due(at time.Time, size int64) bool {
	first := r.current.First
	return !first.IsZero() && (r.Size > 0 && size > r.Size || r.Interval > 0 && at.Sub(first) >= r.Interval)
}
