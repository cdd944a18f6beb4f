package logtext

import (
	"errors"
	"fmt"
	"io"
	"regexp"
	"strconv"
	"strings"

	"github.com/dustin/go-humanize"
)

// These take the place of [io.EOF] for a text without an entry.
var (
	ErrNoEntries = errors.New("text without a server's log entries")
	ErrOldFormat = errors.New("a text log of MongoDB 4.2 or older, and only the JSON logs of 4.4 and later are read: " +
		"record that server's traffic with mongosleuth capture")
	ErrRewritten = errors.New("it seems to be a server log, but no entry is whole JSON: give the server's own file, or export the raw messages")
)

// The reasons for which lines are skipped.
var (
	cutShort  = fmt.Sprintf("an entry is cut short, garbled or over %s", humanize.IBytes(MaxEntry))
	elided    = "a shell has left out the end of its list: print it with JSON.stringify"
	nulled    = "the export has null in place of an entry, as journalctl writes a long one without --all"
	oldFormat = "text entries of MongoDB 4.2 or older are not read"
)

var (
	// oldEntry matches the time, severity, component and thread with which a line began before MongoDB 4.4.
	oldEntry = regexp.MustCompile(`\d\d:\d\d:\d\d\.\d{3}(Z|[+-]\d{4})? [FEWID]\d? +[A-Z_-]+ +\[[^]]+] `)
	// component matches the value of the field c as a value of its own, and thread what goes with it.
	component = regexp.MustCompile(`["',;=>\t] ?(CONTROL|NETWORK|COMMAND|STORAGE|REPL|ACCESS|WRITE|SHARDING)\b`)
	thread    = regexp.MustCompile(`\b(conn\d+|initandlisten|listener|ctx|context)\b`)
	// elision matches the end of a list that Node.js has shortened.
	elision = regexp.MustCompile(`^\s*\.\.\. (\d{1,9}) more items?\s*$`)
	// fragment matches a key of an entry, quoted any number of times.
	fragment = regexp.MustCompile(`^"(t[\\"]+\s*:\s*\{\s*[\\"]+\$date|ctx[\\"]+\s*:\s*[\\"]|attr[\\"]+\s*:\s*\{)`)
)

type extent struct{ first, lines int64 }

// end returns why there is no further entry.
func (s *Scanner) end() error {
	if !errors.Is(s.file.err, io.EOF) {
		return s.file.err
	}
	for len(s.pieces) > 0 {
		s.abandon(0)
	}
	switch head := s.head; {
	case s.entries > 0:
		return io.EOF
	case s.early[oldFormat].lines > 0 || oldEntry.MatchString(head):
		return ErrOldFormat
	case strings.Contains(head, entryStart) && s.early[cutShort].lines > 0, len(component.FindAllString(head, 3)) == 3 && thread.MatchString(head):
		return ErrRewritten
	}
	return ErrNoEntries
}

// unreadable skips a line in the format before MongoDB 4.4, or one that stands for entries which were left out.
func (s *Scanner) unreadable(c *carrier, line string) bool {
	line = line[:min(len(line), maxPrefix)]
	line, _, _ = strings.Cut(line, "{")
	if s.entries > 0 && s.Skipped != nil && strings.Contains(line, " more item") && elision.MatchString(line) {
		count, _ := strconv.ParseInt(elision.FindStringSubmatch(line)[1], 10, 64)
		s.Skipped(c.line, count, elided)
		return true
	}
	if !strings.Contains(line, "] ") || !strings.Contains(line, " [") || !oldEntry.MatchString(line) {
		return false
	}
	s.skip(c.line, oldFormat)
	return true
}

// noteFragment reports a key of an entry that is in no whole object.
func (s *Scanner) noteFragment(c *carrier) {
	const longest = 64
	if text := c.text[:min(len(c.text), longest)]; len(text) > 1 && strings.IndexByte("tca", text[1]) >= 0 && fragment.MatchString(text) {
		s.skip(c.line, cutShort)
	}
}

func (s *Scanner) skip(line int64, why string) {
	// Where reading broke off, that is the damage, and not the half line that it left.
	if err := s.file.err; line == s.lastSkipped || err != nil && !errors.Is(err, io.EOF) && !strings.Contains(s.file.text, "\n") {
		return
	}
	s.lastSkipped = line
	switch early := s.early[why]; {
	case s.entries == 0 && early.lines == 0:
		s.early[why] = extent{line, 1}
	case s.entries == 0:
		s.early[why] = extent{early.first, early.lines + 1}
	case s.Skipped != nil:
		s.Skipped(line, 1, why)
	}
}
