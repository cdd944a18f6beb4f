package serverlog

import (
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/mongosleuth/mongosleuth/decode/wire"
)

// ErrOldFormat is returned at the end of a log that has no JSON entry.
var ErrOldFormat = errors.New("a text log of MongoDB 4.2 or older, and only the JSON logs of 4.4 and later are read: " +
	"record that server's traffic with mongosleuth capture")

// The details of damage.
var (
	cutShort   = "an entry is cut short or garbled"
	tooLong    = fmt.Sprintf("a line is longer than %d bytes", MaxLine)
	oldFormat  = "text entries of MongoDB 4.2 or older are not read"
	tooManyOwn = fmt.Sprintf("a file holds the lines of over %d processes, and the rest were skipped", maxMembers)
)

// File reads the entries of one log.
type File struct {
	logs      *Logs
	lines     lineReader
	at        wire.Position
	entry     entry
	streams   map[string]*stream
	processes map[*stream]*process
	// ahead is set while an entry has been read and waits for its turn.
	ahead bool
	// old counts the text entries before the first in JSON.
	old int64
}

// Open starts to read a log, which may continue another or overlap it in time.
func (l *Logs) Open(in io.Reader, name string) *File {
	l.files++
	return &File{
		logs: l, lines: newLineReader(asUTF8(in)), at: wire.Position{File: name},
		streams: map[string]*stream{}, processes: map[*stream]*process{},
	}
}

// Next reads up to the next entry, passing over the lines of other programs.
// It returns [io.EOF] after the last.
func (f *File) Next() (wire.Position, error) {
	for f.ahead = false; ; {
		line, err := f.readLine()
		if errors.Is(err, io.EOF) && f.old > 0 {
			err = ErrOldFormat
		}
		if err != nil {
			return f.at, err
		}
		switch isEntry := f.entry.parse(line); {
		case isEntry && f.entry.whole():
			if f.old > 0 {
				f.logs.sink.Skipped(wire.Position{File: f.at.File, Frame: 1}, f.old, oldFormat)
			}
			f.at.Time, f.ahead, f.old = f.entry.time, true, 0
			return f.at, nil
		case isEntry || strings.Contains(line, entryStart):
			f.logs.sink.Skipped(f.at, 1, cutShort)
		case !oldEntry.MatchString(line):
		case f.at.Time.IsZero():
			f.old++
		default:
			f.logs.sink.Skipped(f.at, 1, oldFormat)
		}
	}
}

// readLine returns an empty line in place of one that is too long.
func (f *File) readLine() (string, error) {
	line, err := f.lines.next()
	if err != nil {
		return "", err
	}
	if f.at.Frame++; len(line) > MaxLine {
		f.logs.sink.Skipped(f.at, 1, tooLong)
		return "", nil
	}
	return string(line), nil
}

// stream returns the lines of this file that come from the same server as the entry in hand.
func (f *File) stream() *stream {
	origin := f.entry.origin()
	s := f.streams[origin]
	if s == nil && len(f.streams) == maxMembers {
		f.logs.sink.Overflowed(f.at, tooManyOwn)
	} else if s == nil {
		s = &stream{file: f, origin: strings.Clone(origin)}
		f.streams[s.origin] = s
		if known := f.logs.foreseen[place{f.at.File, origin}]; known != nil {
			s.self = known.self
		}
	}
	return s
}
