// Package spill keeps what would not fit in memory in a private temporary file.
package spill

import (
	"encoding/binary"
	"errors"
	"fmt"
	"os"
)

const (
	bufferSize = 1 << 20
	headSize   = 4
)

// Create returns an empty file that only this user can read, and what closes and removes it.
func Create() (file *os.File, remove func(), err error) {
	if file, err = os.CreateTemp("", "mongosleuth-"); err != nil {
		return nil, nil, Explain(err)
	}
	// Where an open file can lose its name, not even a kill leaves it behind.
	_ = os.Remove(file.Name())
	return file, func() {
		_ = file.Close()
		_ = os.Remove(file.Name())
	}, nil
}

// File is a row of records. Its zero value is ready for use, and touches the
// disk only once it holds a megabyte.
type File struct {
	file    *os.File
	remove  func()
	written int64
	buffer  []byte
}

// Add copies a record, and returns the offset by which to read it.
func (f *File) Add(record []byte) (int64, error) {
	offset := f.written + int64(len(f.buffer))
	f.buffer = append(binary.LittleEndian.AppendUint32(f.buffer, uint32(len(record))), record...)
	if len(f.buffer) < bufferSize {
		return offset, nil
	}
	return offset, f.flush()
}

func (f *File) flush() (err error) {
	if f.file == nil {
		if f.file, f.remove, err = Create(); err != nil {
			return err
		}
	}
	n, err := f.file.Write(f.buffer)
	f.written, f.buffer = f.written+int64(n), f.buffer[:0]
	return Explain(err)
}

// Read returns a record in new memory.
func (f *File) Read(offset int64) ([]byte, error) {
	var head [headSize]byte
	if err := f.readAt(head[:], offset); err != nil {
		return nil, err
	}
	record := make([]byte, binary.LittleEndian.Uint32(head[:]))
	return record, f.readAt(record, offset+headSize)
}

func (f *File) readAt(into []byte, offset int64) error {
	if offset >= f.written {
		copy(into, f.buffer[offset-f.written:])
		return nil
	}
	_, err := f.file.ReadAt(into, offset)
	return Explain(err)
}

// Close removes the file.
func (f *File) Close() {
	if f.file != nil {
		f.remove()
	}
}

// ErrSpace is in every error from a temporary file.
var ErrSpace = errors.New("using temporary space (TMPDIR says where)")

// Explain words an error from a temporary file, or returns nil for none.
func Explain(err error) error {
	if err != nil {
		return fmt.Errorf("%w: %w", ErrSpace, err)
	}
	return nil
}
