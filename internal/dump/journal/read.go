package journal

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"slices"
)

// Place is where a record stands in its segment.
type Place struct {
	Offset int64
	Size   int
}

// Read visits the records of a segment's whole commits, and returns the offset
// at which those end. What follows is what a crash left unfinished. A bad record
// that has a good one after it is damage, and an error. A record's document is
// valid until visit returns.
func Read(segment io.ReaderAt, size int64, visit func(Record, Place) error) (end int64, err error) {
	// A commit can be as large as the data, so its end is found first and it is read again.
	var stop int64
	err = scan(segment, size, func(r Record, at Place) error {
		if stop = at.Offset + int64(at.Size); r.Kind == Commit {
			end = stop
		}
		return nil
	})
	if errors.Is(err, errChecksum) {
		err = checkTorn(segment, stop, size, end)
	}
	if err != nil {
		return 0, err
	}
	return end, scan(segment, end, visit)
}

// scan visits the records that lie whole within size.
func scan(segment io.ReaderAt, size int64, visit func(Record, Place) error) error {
	in := bufio.NewReaderSize(io.NewSectionReader(segment, 0, size), 64<<10)
	var frame []byte
	for offset := int64(0); size-offset >= headerSize; offset += int64(len(frame)) {
		header, err := in.Peek(headerSize)
		if err != nil {
			return err
		}
		payload, ok := payloadSize(header, offset)
		if !ok {
			return errChecksum
		}
		if int64(headerSize+payload) > size-offset {
			return nil
		}
		frame = slices.Grow(frame[:0], headerSize+payload)[:headerSize+payload]
		if _, err := io.ReadFull(in, frame); err != nil {
			return err
		}
		r, err := parse(frame)
		if err == nil {
			err = visit(r, Place{offset, len(frame)})
		}
		if err != nil {
			return fmt.Errorf("the record at byte %d: %w", offset, err)
		}
	}
	return nil
}

// checkTorn returns an error if any record begins after the bad one.
func checkTorn(segment io.ReaderAt, bad, size, sound int64) error {
	in := bufio.NewReader(io.NewSectionReader(segment, bad+1, size-bad-1))
	for offset := bad + 1; size-offset >= headerSize; offset++ {
		header, err := in.Peek(headerSize)
		if err != nil {
			return err
		}
		if _, ok := payloadSize(header, offset); ok {
			return fmt.Errorf("the record at byte %d is damaged, and later ones follow; to go on without them, cut the file to %d bytes and remove any later journal file", bad, sound)
		}
		_, _ = in.Discard(1) // It has been peeked.
	}
	return nil
}

// ReadAt reads again a record that [Read] has visited, into new memory.
func ReadAt(segment io.ReaderAt, at Place) (Record, error) {
	frame := make([]byte, at.Size)
	if _, err := segment.ReadAt(frame, at.Offset); err != nil {
		return Record{}, err
	}
	return parse(frame)
}
