package serverlog

import (
	"bufio"
	"errors"
	"io"
)

// MaxLine is the length past which a line is skipped. A server cuts its entries at about 10 KiB unless told otherwise.
const MaxLine = 1 << 20

// lineReader splits a log into lines. Unlike a [bufio.Scanner] it goes on after one that is too long.
type lineReader struct {
	in   *bufio.Reader
	long []byte
}

func newLineReader(in io.Reader) lineReader {
	return lineReader{in: bufio.NewReaderSize(in, 64<<10)}
}

// next returns a line that is valid until the following call. Of one that is too long it returns a part, still over MaxLine.
func (r *lineReader) next() ([]byte, error) {
	line, err := r.in.ReadSlice('\n')
	if errors.Is(err, bufio.ErrBufferFull) {
		r.long = append(r.long[:0], line...)
		for errors.Is(err, bufio.ErrBufferFull) {
			if line, err = r.in.ReadSlice('\n'); len(r.long) <= MaxLine {
				r.long = append(r.long, line...)
			}
		}
		line = r.long
	}
	if err != nil && (len(line) == 0 || !errors.Is(err, io.EOF)) {
		return nil, err
	}
	return line, nil
}
