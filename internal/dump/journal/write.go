package journal

import (
	"bufio"
	"errors"
	"io"
	"sync"
)

// File is a segment that is being written.
type File interface {
	io.WriteCloser
	Sync() error
}

// Writer appends to a journal. Once it has failed it writes nothing, since a
// later commit makes no sense without an earlier one, until [Writer.Resume].
type Writer struct {
	create func(number int) (File, error)

	// syncing is held while the disk is waited for. It is taken before mu.
	syncing sync.Mutex
	mu      sync.Mutex
	number  int
	// file is nil until the segment has a record.
	file   File
	out    *bufio.Writer
	offset int64
	// commits counts those that the system has been given, and synced those that the disk has.
	commits, synced uint64
	err             error
}

// NewWriter returns a writer whose first segment will have that number.
func NewWriter(number int, create func(number int) (File, error)) *Writer {
	return &Writer{create: create, number: number, out: bufio.NewWriterSize(nil, 256<<10)}
}

// Append adds a record. After a [Commit], the records outlast the process, or [Writer.Err] says why not.
func (w *Writer) Append(r Record) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.err == nil {
		w.err = w.append(r)
	}
}

func (w *Writer) append(r Record) error {
	if w.file == nil {
		file, err := w.create(w.number)
		if err != nil {
			return err
		}
		w.file, w.offset = file, 0
		w.out.Reset(file)
	}
	head := r.appendHead(w.out.AvailableBuffer(), w.offset)
	if len(head)+len(r.Doc)-headerSize > maxPayload {
		return errors.New("a change is too large for the journal")
	}
	w.offset += int64(len(head) + len(r.Doc))
	_, _ = w.out.Write(head) // The next call repeats the error.
	if _, err := w.out.Write(r.Doc); err != nil || r.Kind != Commit {
		return err
	}
	w.commits++
	return w.out.Flush()
}

// Err is why the journal lacks a commit, or nil if it has them all.
func (w *Writer) Err() error {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.err
}

// Sync returns when the commits so far outlast a power cut. Callers who wait together share one flush.
func (w *Writer) Sync() error {
	w.mu.Lock()
	wanted := w.commits
	w.mu.Unlock()
	w.syncing.Lock()
	defer w.syncing.Unlock()
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.err != nil || w.synced >= wanted {
		return w.err
	}
	file, reached := w.file, w.commits
	w.mu.Unlock()
	err := file.Sync()
	w.mu.Lock()
	if w.synced = reached; w.err == nil {
		w.err = err
	}
	return w.err
}

// Cut syncs and closes the segment, between two commits, and returns the number
// of the next. So only the last segment of a journal can be torn.
func (w *Writer) Cut() (next int) {
	w.syncing.Lock()
	defer w.syncing.Unlock()
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.file != nil {
		if err := errors.Join(w.file.Sync(), w.file.Close()); w.err == nil {
			w.err = err
		}
		w.file, w.synced = nil, w.commits
		w.number++
	}
	return w.number
}

// Suspend has the writer behave as if it had failed for that reason.
func (w *Writer) Suspend(reason error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.err = reason
}

// Resume ends a failure. All commits so far must have been saved, after a [Writer.Cut].
func (w *Writer) Resume() { w.Suspend(nil) }
