package serverlog

import (
	"fmt"
	"io"
	"strings"

	"github.com/mongosleuth/mongosleuth/decode/internal/logtext"
	"github.com/mongosleuth/mongosleuth/decode/wire"
)

var tooManyOwn = fmt.Sprintf("a file holds the lines of over %d processes, and the rest were skipped", maxMembers)

// File reads the entries of one log.
type File struct {
	logs    *Logs
	outline *Outline
	next    func(*logtext.Entry) error
	// sorter is nil for a log that is read as it stands.
	sorter    *logtext.Sorter
	at        wire.Position
	entry     entry
	streams   map[string]*stream
	processes map[*stream]*process
	// ahead is set while an entry has been read and waits for its turn.
	ahead bool
}

// Open starts to read a log, which may continue another or overlap it in time. A pipe has no outline.
// A log that grows cannot be sorted.
func (l *Logs) Open(in io.Reader, name string, outline *Outline, grows bool) *File {
	l.copies.files++
	scanner := logtext.NewScanner(in)
	scanner.Skipped = func(first, lines int64, why string) {
		l.sink.Skipped(wire.Position{File: name, Frame: first}, lines, why)
	}
	f := &File{
		logs: l, outline: outline, next: scanner.Next, at: wire.Position{File: name},
		streams: map[string]*stream{}, processes: map[*stream]*process{},
	}
	if !grows && (outline == nil || outline.Unordered()) {
		f.sorter = logtext.NewSorter(scanner)
		f.next = f.sorter.Next
	}
	return f
}

// Close ends the reading. The server's connections stay open.
func (f *File) Close() {
	if f.logs.copies.files--; f.sorter != nil {
		f.sorter.Close()
	}
}

// Next reads the next entry. It ends as [logtext.Scanner.Next] does.
func (f *File) Next() (wire.Position, error) {
	err := f.next(&f.entry.Entry)
	if held := f.logs.held; len(held) > 0 && (err != nil || !f.entry.Time.Equal(held[0].Reply.At.Time)) {
		f.logs.release()
	}
	if f.ahead = err == nil; f.ahead {
		f.at.Time, f.at.Frame = f.entry.Time, f.entry.Line
	}
	return f.at, err
}

// stream returns the lines of this file that come from the same server as the entry in hand.
func (f *File) stream() *stream {
	origin := f.entry.Origin
	s := f.streams[origin]
	if s == nil && len(f.streams) == maxMembers {
		f.logs.sink.Overflowed(f.at, tooManyOwn)
	} else if s == nil {
		s = &stream{file: f, origin: strings.Clone(origin)}
		f.streams[s.origin] = s
		if known := f.outline.member(origin); known != nil {
			s.self = known.self
		}
	}
	return s
}
