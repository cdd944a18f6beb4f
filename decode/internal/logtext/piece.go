package logtext

import (
	"slices"
	"strings"
)

// Container runtimes and the journal cut a long line into pieces, and give each the same prefix or
// wrapper. Their marks for that are not needed: pieces belong together if they make a whole entry.

const (
	// maxPieces bounds the entries that wait at once, and maxJoins the pieces of one.
	maxPieces = 16
	maxJoins  = 512
)

// piece is the start of an entry that waits for its rest.
type piece struct {
	text, prefix string
	place
	joins int
}

// pieceOf cuts a line at the first character that a server never writes, where the fields after a message begin.
func pieceOf(line string) string {
	if end := strings.IndexAny(line, "\t\r\n"); end >= 0 {
		return line[:end]
	}
	return line
}

// hold keeps the entry with which a carrier begins, if only its line is too short for it. It returns the size that it took.
func (s *Scanner) hold(c *carrier) int {
	if c.garbled {
		return 0
	}
	text := pieceOf(c.text[:min(len(c.text), MaxEntry)])
	if _, v := judge(text); v != unfinished || len(text) == MaxEntry {
		c.garbled = true
		return 0
	}
	if len(s.pieces) == maxPieces {
		s.abandon(0)
	}
	s.pieces = append(s.pieces, piece{text: text, prefix: c.prefixHere(), place: c.place})
	return len(text)
}

func (p *piece) goesOnAt(at place) bool {
	return p.path == at.path && slices.Equal(p.labels, at.labels)
}

// awaits reports whether a string in this place may be the rest of an entry.
func (s *Scanner) awaits(at place) bool {
	return slices.ContainsFunc(s.pieces, func(p piece) bool { return strings.HasPrefix(p.path, at.path) })
}

// resume takes a line that goes on with an entry.
func (s *Scanner) resume(c *carrier, line string) bool {
	for i := range s.pieces {
		p := &s.pieces[i]
		rest, alike := cutPrefixLike(line, p.prefix)
		if !alike || !p.goesOnAt(c.place) {
			continue
		}
		text := p.text + pieceOf(rest)
		size, v := judge(text)
		var e Entry
		switch p.joins++; {
		case len(text) > MaxEntry || p.joins > maxJoins || strings.Contains(rest, entryStart+`"`) && strings.Contains(rest, `"ctx":`) && v != whole:
		case v == unfinished:
			p.text = text
			return true
		case v == whole && e.parse(text[:size]):
			s.emit(e, p.place, p.prefix)
			s.pieces = slices.Delete(s.pieces, i, i+1)
			return true
		}
		s.abandon(i)
		return false
	}
	return false
}

func (s *Scanner) abandon(i int) {
	s.skip(s.pieces[i].line, cutShort)
	s.pieces = slices.Delete(s.pieces, i, i+1)
}

// cutPrefixLike takes from a line the words of a prefix. Those that change from line to line, such as a time, may differ.
func cutPrefixLike(line, prefix string) (rest string, alike bool) {
	for {
		end := strings.IndexAny(prefix, " \t")
		if end < 0 {
			rest, _ = strings.CutPrefix(line, prefix)
			return rest, true
		}
		word, after, found := strings.Cut(line, prefix[end:end+1])
		if !found || word != prefix[:end] && (!changes(word) || !changes(prefix[:end])) {
			return "", false
		}
		line, prefix = after, prefix[end+1:]
	}
}
