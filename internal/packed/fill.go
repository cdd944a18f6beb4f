package packed

import (
	"cmp"
	"context"
	"io"
	"os"

	"github.com/mongosleuth/mongosleuth/internal/spill"
)

// filler writes the temporary file of an [Archive].
type filler struct {
	*Archive
	ctx  context.Context
	file *os.File
	// room returns how many bytes may have been unpacked by now.
	room           func() int64
	written, spent int64
	buffer         []byte
	// failure is what ends the whole job, as damage does not.
	failure error
}

func newFiller(ctx context.Context, room func() int64) (*filler, error) {
	file, remove, err := spill.Create()
	return &filler{Archive: &Archive{remove: remove}, ctx: ctx, file: file, room: room, buffer: make([]byte, bufferSize)}, err
}

func (f *filler) fail(err error) { f.failure = cmp.Or(f.failure, err) }

func (f *filler) spend(bytes int) {
	if f.spent += int64(bytes); f.spent > f.room() {
		f.fail(errTooLarge)
	}
	f.fail(f.ctx.Err())
}

// Write appends to the temporary file.
func (f *filler) Write(p []byte) (int, error) {
	if f.spend(len(p)); f.failure != nil {
		return 0, f.failure
	}
	n, err := f.file.Write(p)
	f.written += int64(n)
	f.fail(spill.Explain(err))
	return n, f.failure
}

// store copies content, and returns as much as it got, also with an error.
func (f *filler) store(content io.Reader) (*io.SectionReader, error) {
	start := f.written
	_, err := io.CopyBuffer(f, content, f.buffer)
	return io.NewSectionReader(f.file, start, f.written-start), err
}

func (f *filler) finish() (*Archive, error) {
	if f.fail(f.ctx.Err()); f.failure != nil {
		f.Close()
		return nil, f.failure
	}
	f.index()
	return f.Archive, nil
}
