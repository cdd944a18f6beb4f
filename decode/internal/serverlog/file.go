package serverlog

import (
	"fmt"
	"io"
	"time"

	"github.com/mongosleuth/mongosleuth/decode/internal/logtext"
	"github.com/mongosleuth/mongosleuth/decode/wire"
)

var tooManyOwn = fmt.Sprintf("a file holds the lines of over %d processes, and the rest were skipped", maxMembers)

// File reads the entries of one log.
type File struct {
	logs    *Logs
	outline *Outline
	// lineage is what its path has in common with those of its server's other logs.
	lineage string
	next    func(*logtext.Entry) error
	// release, if set, ends what reads ahead for next.
	release func()
	// sorter is nil for a log that is read as it stands.
	sorter    *logtext.Sorter
	at        wire.Position
	entry     entry
	streams   map[streamKey]*stream
	processes map[*stream]*process
	// ahead is set while an entry has been read and waits for its turn.
	ahead bool
	grows bool
	// latest is the greatest time so far.
	latest time.Time
}

type streamKey struct {
	origin string
	part   int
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
		logs: l, grows: grows, outline: outline, lineage: lineage(family(name)), next: scanner.Next, at: wire.Position{File: name},
		streams: map[streamKey]*stream{}, processes: map[*stream]*process{},
	}
	switch {
	case grows:
	case outline == nil || outline.Unordered():
		f.sorter = logtext.NewSorter(scanner, outline != nil)
		f.next, f.release = f.sorter.Next, f.sorter.Close
	default:
		ahead := logtext.NewAhead(scanner)
		f.next, f.release = ahead.Next, ahead.Close
	}
	return f
}

// Close ends the reading. The server's connections stay open.
func (f *File) Close() {
	if f.logs.copies.files--; f.release != nil {
		f.release()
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
	key := streamKey{f.entry.Origin, f.entry.Part}
	s := f.streams[key]
	if s == nil && len(f.streams) == maxMembers {
		f.logs.sink.Tangled(f.at, tooManyOwn)
	} else if s == nil {
		s = &stream{file: f, streamKey: key, lineage: lineage(key.origin), fresh: true}
		f.streams[key] = s
		if known := f.outline.member(key.origin); known != nil {
			s.self = known.self
		}
	}
	return s
}

// ended reports whether the stream is known to have no entry after a time.
func (s *stream) ended(at time.Time) bool {
	var end time.Time
	if f := s.file; f.sorter != nil {
		end = f.sorter.End(s.origin, s.part)
	} else if f.outline != nil && f.outline.whole && !f.grows {
		end = f.outline.End(s.origin)
	}
	return !end.IsZero() && !end.After(at)
}

// maxLiveStep is how far a followed log may go back, as the clocks of its servers differ.
const maxLiveStep = 5 * time.Second

// checkOrder reports an entry that comes too late for its time, and where the file is made of several.
func (f *File) checkOrder(s *stream) {
	if s.fresh && s.part > 0 {
		f.logs.sink.Joined(f.at)
	}
	step := f.latest.Sub(f.at.Time)
	if step > logtext.MaxStep || f.grows && step > maxLiveStep {
		f.logs.sink.Tangled(f.at, "time runs backwards")
	} else if step > 0 {
		return
	}
	f.latest = f.at.Time
}
