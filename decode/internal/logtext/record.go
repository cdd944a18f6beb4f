package logtext

import (
	"bufio"
	"encoding/csv"
	"slices"
	"strconv"
	"strings"

	"github.com/tidwall/gjson"
)

// walker looks for entries in one whole JSON object.
type walker struct {
	*Scanner
	text, prefix string
	// line is that of the offset counted. It moves on if counts is set, since a string's lines are not the file's.
	line    int64
	counted int
	counts  bool
}

// value looks into a value. A record stands alone or in an array, and its fields describe the entries in it.
func (w *walker) value(v gjson.Result, at place, record bool) {
	if w.counts && v.Index > w.counted {
		w.line += int64(strings.Count(w.text[w.counted:v.Index], "\n"))
		w.counted = v.Index
	}
	at.line = w.line
	switch {
	case v.Type == gjson.String:
		if mayHoldEntry(v.Str) || w.awaits(at) {
			at.labels = w.withPrefix(at.labels, w.prefix)
			entries := w.entries
			if w.nested(v.Str, at); w.entries > entries && len(w.holders) < maxOrigins {
				w.holders[w.holderAt(at)] = true
			}
		}
		return
	case v.Type == gjson.Null:
		if at.labels = w.withPrefix(at.labels, w.prefix); w.holders[w.holderAt(at)] {
			w.skip(at.line, nulled)
		}
		return
	case v.Type != gjson.JSON || at.depth >= maxDepth || !w.worthWalking(v.Raw):
		return
	}
	array := v.IsArray()
	if array && v.Get("0.value").Exists() {
		at.labels = labelsOf(slices.Clip(at.labels), v, "", at.depth)
	} else if record && !array {
		at.labels = labelsOf(slices.Clip(at.labels), v, "", at.depth)
		if at.record == 0 || at.depth == 0 {
			w.records++
			at.record = w.records
		}
	}
	if e := (Entry{}); !array && e.parse(v.Raw) {
		if e.compact(); len(e.Text) > MaxEntry {
			w.skip(at.line, cutShort)
		} else {
			w.emit(e, at, w.prefix)
		}
		return
	} else if !array && e.misshapen() {
		w.skip(at.line, cutShort)
		return
	}
	for key, member := range v.ForEach {
		if member.Type != gjson.JSON && member.Type != gjson.String && (member.Type != gjson.Null || len(w.holders) == 0) {
			continue
		}
		inner := at
		if inner.depth++; array {
			inner.record = 0
		} else {
			inner.path += "." + key.Str
		}
		w.value(member, inner, array)
	}
}

// worthWalking is the quick test of whether JSON may hold an entry, the rest of one, or the null that is left of one.
func (s *Scanner) worthWalking(text string) bool {
	return len(s.pieces) > 0 || mayHoldEntry(text) || len(s.holders) > 0 && strings.Contains(text, "null")
}

// holder is a field in the records of one origin.
type holder struct{ path, origin string }

func (s *Scanner) holderAt(at place) holder { return holder{at.path, s.origins.of("", at.labels)} }

// withPrefix adds to labels what a prefix says.
func (s *Scanner) withPrefix(labels []string, prefix string) []string {
	if origin := s.origins.of(prefix, nil); origin != "" {
		return append(slices.Clip(labels), origin)
	}
	return labels
}

// table is what is known of a file in CSV.
type table struct {
	// comma is 0 until a row has had an entry.
	comma rune
	// names are those of the header.
	names  []string
	buffer bufio.Reader
}

// row takes the row of CSV that begins with a line, if it has JSON in a cell or may go on with an entry.
func (s *Scanner) row(c *carrier, line string) bool {
	opens := strings.Contains(line, `{""`) || strings.HasSuffix(strings.TrimRight(line, "\r\n"), `"{`)
	if c.depth > 0 || !opens && (s.table.comma == 0 || len(s.pieces) == 0) {
		return false
	}
	size := len(line)
	for quotes := strings.Count(line, `"`); quotes%2 == 1 && c.has(size); {
		end := c.lineEnd(size)
		quotes, size = quotes+strings.Count(c.text[size:end], `"`), end
	}
	cells := s.table.split(c.text[:size], s.head)
	if cells == nil {
		return false
	}
	s.records++
	at := place{line: c.line, record: s.records}
	for i, name := range s.table.names[:min(len(cells), len(s.table.names))] {
		at.labels = appendLabels(at.labels, name, cells[i])
	}
	for i, cell := range cells {
		if at.path = strconv.Itoa(i); mayHoldEntry(cell) || s.awaits(at) || len(s.pieces) > 0 && strings.HasPrefix(cell, "{") {
			s.nested(cell, at)
		}
	}
	c.pass(size)
	return true
}

// split returns nil for what is no row. The first one shows the separator. head is the start of the file.
func (t *table) split(row, head string) []string {
	if t.comma != 0 {
		return t.cellsOf(row, t.comma)
	}
	for _, comma := range ",;\t" {
		cells := t.cellsOf(row, comma)
		if len(cells) > 1 || cells != nil && comma == '\t' {
			t.comma = comma
			for line := range strings.Lines(head) { // Spreadsheets and shells put remarks before the header.
				if names := t.cellsOf(line, comma); len(names) > 1 && !strings.HasPrefix(line, "sep=") && !strings.Contains(line, "{") {
					t.names = names
					break
				}
			}
			return cells
		}
	}
	return nil
}

func (t *table) cellsOf(row string, comma rune) []string {
	t.buffer.Reset(strings.NewReader(row))
	r := csv.NewReader(&t.buffer)
	r.Comma = comma
	cells, err := r.Read()
	if err != nil {
		return nil
	}
	return cells
}
