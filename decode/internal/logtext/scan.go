package logtext

import (
	"bufio"
	"io"
	"strings"

	"github.com/tidwall/gjson"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

const (
	// maxPrefix is how much may stand before an entry and still describe it.
	maxPrefix = 512
	// headSize is how much of a text is kept, for its header and to say what it is.
	headSize = 8 << 10
	// maxDepth bounds the objects, arrays and quoted strings around an entry.
	maxDepth = 16
)

// Scanner yields the entries of a text in the order in which they stand.
type Scanner struct {
	// Skipped, if set, is told of lines that hold an entry which cannot be read. It is not called before the first entry.
	Skipped func(first, lines int64, why string)

	skimmer skimmer
	file    carrier
	head    string
	found   []found
	next    int
	// entries counts those that were found.
	entries int64
	pieces  []piece
	// records numbers the objects and rows around entries.
	records int
	// holders are the fields whose strings have held entries.
	holders map[holder]bool
	origins origins
	table   table
	// early has the lines that were skipped before the first entry, and lastSkipped is the latest line of all.
	early       map[string]extent
	lastSkipped int64
}

type found struct {
	Entry
	place
}

// carrier is a text that may hold entries: the file, or a string in it.
type carrier struct {
	window
	place
	// midLine is set once the start of a line has been dealt with. start is then its first bytes, from the offset startAt.
	midLine bool
	start   string
	startAt int64
	// prefix is its text before the first object or string that was looked into, and prefixed is set once that is known.
	prefix   string
	prefixed bool
	// garbled is set once an entry on this line has proved to be no piece, so that the line is searched only once.
	garbled bool
	// enclosing has the labels of an object too large to be a record, for the strings in it.
	enclosing []string
}

// place is where a carrier or an entry stands.
type place struct {
	line int64
	// labels are the values around it that name a server, and path the keys or the column that lead to it.
	labels []string
	path   string
	record int
	depth  int
}

// NewScanner reads text in UTF-8, or as its byte-order mark says.
func NewScanner(in io.Reader) *Scanner {
	s := &Scanner{early: map[string]extent{}, holders: map[holder]bool{}}
	s.skimmer.in = bufio.NewReaderSize(transform.NewReader(in, unicode.BOMOverride(transform.Nop)), chunkSize)
	s.file.source, s.file.line = &s.skimmer, 1
	return s
}

// Offset is how many bytes of text have been passed.
func (s *Scanner) Offset() int64 { return s.file.dropped + s.skimmer.skipped }

// Skim lets it pass over a server's own lines that lack a text and have the second of the line before.
// The numbers of lines then mean nothing. With an empty text it reads every line again.
func (s *Scanner) Skim(text string) { s.skimmer.wanted = append(s.skimmer.wanted[:0], text...) }

// Next reads the next entry into e. It returns [io.EOF] after the last.
func (s *Scanner) Next(e *Entry) error {
	for s.next == len(s.found) {
		clear(s.found)
		if s.found, s.next = s.found[:0], 0; !s.step(&s.file) {
			return s.end()
		}
	}
	*e = s.found[s.next].Entry
	s.next++
	return nil
}

// step deals with the next line of a carrier or, within a line, the next object or quote. It reports false at the end.
func (s *Scanner) step(c *carrier) bool {
	if !c.has(0) {
		return false
	}
	if !c.midLine {
		s.beginLine(c)
		return true
	}
	at := strings.IndexAny(c.text, "\n{\"'`\\")
	if at < 0 {
		c.drop(len(c.text))
		return true
	}
	switch c.drop(at); c.text[0] {
	case '\n':
		c.pass(1)
		c.midLine, c.garbled = false, false
	case '{':
		s.object(c)
	case '"':
		s.quoted(c)
	case '\\':
		if c.drop(1); c.has(0) && strings.IndexByte("\"'`\\", c.text[0]) >= 0 {
			s.noteFragment(c)
			c.drop(1)
		}
	default:
		s.singleQuoted(c)
	}
	return true
}

// prefixHere returns the prefix of the line, which ends here unless it has already.
func (c *carrier) prefixHere() string {
	if size := c.dropped - c.startAt; !c.prefixed {
		if c.prefix, c.prefixed = "", true; size <= int64(len(c.start)) {
			c.prefix = c.start[:size]
		}
	}
	return c.prefix
}

// pass drops text that may hold line ends.
func (c *carrier) pass(n int) {
	if c.depth == 0 {
		c.line += int64(strings.Count(c.text[:n], "\n"))
	}
	c.drop(n)
}

func (s *Scanner) beginLine(c *carrier) {
	size := c.lineEnd(0)
	line := c.text[:size]
	if c.depth == 0 && len(s.head) < headSize {
		s.head += line[:min(len(line), headSize-len(s.head))]
	}
	start := strings.IndexByte(line, '{')
	c.start, c.startAt, c.prefixed = line[:min(len(line), maxPrefix)], c.dropped, false
	switch {
	case len(line) == maxRecord:
	case len(s.pieces) > 0 && s.resume(c, line), start >= 0 && s.plain(c, line, start), s.unreadable(c, line),
		start < 0 && !strings.Contains(line, `"`) && len(s.pieces) == 0:
		if c.drop(len(line)); c.depth == 0 {
			c.line++
		}
		return
	case s.row(c, line):
		return
	}
	c.midLine = true
}

// plain takes the rest of a line if it is one entry and nothing else, as nearly all of a server's own file is.
func (s *Scanner) plain(c *carrier, line string, start int) bool {
	var e Entry
	text := strings.TrimRight(strings.TrimSuffix(line[start:], "\n"), "\r")
	if start > maxPrefix || !strings.HasPrefix(text, entryStart) || len(text) > MaxEntry || text[len(text)-1] != '}' {
		return false
	}
	// The search for a second entry begins with one for a rare character, which is much quicker.
	several := strings.Contains(text[len(entryStart):], "$date") && strings.Contains(text[1:], entryStart)
	if several || strings.Count(text, "{") != strings.Count(text, "}") || !e.parseAsWritten(text) {
		return false
	}
	if !e.Verbatim { // A shipper may have added fields of its own.
		if size, _ := judge(e.Attr); size+1 != len(e.Attr) {
			return false
		}
	}
	s.emit(e, c.place, line[:start])
	return true
}

func (s *Scanner) object(c *carrier) {
	size, v := c.objectEnd()
	switch {
	case v == whole:
		if text := c.text[:size]; s.worthWalking(text) {
			walk := walker{Scanner: s, text: text, prefix: c.prefixHere(), line: c.line, counts: c.depth == 0}
			walk.value(gjson.Parse(text), c.place, true)
		}
		c.pass(size)
		return
	case v == oversized:
		if labels := labelsOf(nil, gjson.Parse(c.text[:min(len(c.text), headSize)]), "", 0); len(labels) > 0 {
			c.enclosing = labels
		}
	case strings.HasPrefix(c.text, entryStart):
		if size := s.hold(c); size > 0 {
			c.drop(size)
			return
		}
	}
	c.drop(1)
}

// mayHoldEntry is the quick test of an object or a string, however often it is quoted.
func mayHoldEntry(text string) bool {
	return strings.Contains(text, "$date") || strings.Contains(text, "ctx")
}

func (s *Scanner) emit(e Entry, at place, prefix string) {
	if s.entries++; s.entries == 1 && s.Skipped != nil {
		for _, why := range []string{oldFormat, cutShort} {
			if early := s.early[why]; early.lines > 0 {
				s.Skipped(early.first, early.lines, why)
			}
		}
	}
	e.Line, e.Origin = at.line, s.origins.of(prefix, at.labels)
	// A shipper may give an entry both as it was and parsed.
	if n := len(s.found); n > 0 && at.record != 0 {
		if last := &s.found[n-1]; last.record == at.record && last.path != at.path && last.Fingerprint() == e.Fingerprint() {
			if e.Verbatim {
				last.Entry = e
			}
			return
		}
	}
	s.found = append(s.found, found{e, at})
}
