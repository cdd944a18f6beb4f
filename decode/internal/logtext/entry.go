package logtext

import (
	"hash/maphash"
	"strconv"
	"strings"
	"time"

	"github.com/tidwall/gjson"
)

// Entry is one entry of a server's log.
type Entry struct {
	// Text is its JSON, on one line. It and the other strings but Origin share the memory of much more text: see [Entry.Detach].
	Text     string
	Time     time.Time
	ID       int64
	Severity string
	Thread   string
	// Attr begins with the object of attributes, and may go on after it.
	Attr string
	// Verbatim is set if the text is as the server wrote it. Otherwise its keys may be in any order.
	Verbatim bool
	// Origin is what the text around it says of its server, where one file may hold several.
	Origin string
	// Part numbers the files that were joined into the text, from 0. Only a [Sorter] tells them apart.
	Part int
	// Line is where it begins in the file, counting from 1.
	Line int64
	// hash is 0 until [Entry.Hash] is called.
	hash uint64
}

var seed = maphash.MakeSeed()

// Hash is the same for entries of the same Text.
func (e *Entry) Hash() uint64 {
	if e.hash == 0 {
		e.hash = maphash.String(seed, e.Text)
	}
	return e.hash
}

// entryStart is how the server begins each entry.
const entryStart = `{"t":{"$date":`

// maxID is above the ids of servers. mongosh and Compass write logs of the same layout with higher ones.
const maxID = 1_000_000_000

// parse reads a JSON object, and reports whether it is an entry.
func (e *Entry) parse(text string) bool { return e.parseAsWritten(text) || e.parseAnyLayout(text) }

// Detach gives an entry that is to be kept memory of its own.
func (e *Entry) Detach() {
	origin, part, line := e.Origin, e.Part, e.Line
	e.parse(strings.Clone(e.Text))
	e.Origin, e.Part, e.Line = origin, part, line
}

func (e *Entry) valid() bool { return e.ID > 0 && e.ID < maxID && !e.Time.IsZero() }

// misshapen reports whether what failed to parse has enough of an entry to have been a server's.
func (e *Entry) misshapen() bool {
	return e.Thread != "" && e.Severity != "" && e.ID < maxID && (e.ID > 0 || !e.Time.IsZero())
}

// parseAsWritten relies on the order that a server gives its fields,
// and so need not look at the attributes, which are most of an entry.
func (e *Entry) parseAsWritten(text string) bool {
	head, ok := strings.CutPrefix(text, entryStart)
	if !ok {
		return false
	}
	*e = Entry{Text: text}
	if end := strings.IndexByte(head, '{'); end >= 0 {
		head, e.Attr = head[:end], head[end:]
		ok = strings.HasSuffix(head, `,"attr":`)
	}
	field := func(before string, end byte) string {
		start := strings.Index(head, before) + len(before)
		if size := strings.IndexByte(head[min(start, len(head)):], end); start >= len(before) && size >= 0 {
			value := head[start : start+size]
			head = head[start+size:]
			return value
		}
		ok = false
		return ""
	}
	e.Time, e.Severity = ParseTime(field(`"`, '"')), field(`"s":"`, '"')
	e.Verbatim = strings.HasPrefix(head, `", `) // the server pads its first fields into columns
	e.ID, _ = strconv.ParseInt(field(`id":`, ','), 10, 64)
	e.Thread = field(`ctx":"`, '"')
	return ok && e.valid()
}

// parseAnyLayout reads an entry that another program has written anew.
func (e *Entry) parseAnyLayout(text string) bool {
	*e = Entry{}
	for key, value := range gjson.Parse(text).ForEach {
		switch key.Str {
		case "t":
			e.Time = timeOf(value)
		case "id":
			e.ID = value.Int()
		case "s":
			e.Severity = value.Str
		case "ctx":
			e.Thread = value.Str
		case "attr":
			e.Attr = value.Raw
		}
	}
	if !e.valid() || e.Severity == "" {
		return false
	}
	e.Text = text
	return true
}

// compact takes the spaces out from between the tokens of an entry that was indented.
func (e *Entry) compact() {
	if !e.Verbatim && (strings.Contains(e.Text, `": `) || strings.Contains(e.Text, `" :`) || strings.Contains(e.Text, "\n")) {
		e.parseAnyLayout(gjson.Get(e.Text, "@ugly").Raw)
	}
}

// timeOf reads a date in any form of Extended JSON, or as a plain string.
func timeOf(value gjson.Result) time.Time {
	if value.IsObject() {
		if value = value.Get("$date"); value.IsObject() {
			return plausible(time.UnixMilli(value.Get("$numberLong").Int()))
		} else if value.Type == gjson.Number {
			return plausible(time.UnixMilli(value.Int()))
		}
	}
	return ParseTime(value.Str)
}

// ParseTime reads a time as a server writes it. It is zero for anything else.
func ParseTime(text string) time.Time {
	t, err := time.ParseInLocation(time.RFC3339, text, time.UTC) // which spares a look at the local zone
	if err != nil {
		t, _ = time.Parse("2006-01-02T15:04:05Z0700", text)
	}
	return plausible(t)
}

// plausible is zero for what is no time at which a server could have run.
func plausible(t time.Time) time.Time {
	if t.Unix() <= 0 || t.Unix() >= 1<<32 {
		return time.Time{}
	}
	return t.UTC()
}

// Fingerprint is the same for every form of an entry, whatever its key order, spacing and escapes.
// It sums the hashes of the words and numbers in the attributes.
func (e *Entry) Fingerprint() uint64 {
	const prime, golden = 0x100000001b3, 0x9e3779b97f4a7c15
	sum, word, depth := uint64(e.Time.UnixMilli())*golden+uint64(e.ID)*prime, uint64(0), 0
	for _, c := range []byte(e.Thread) {
		sum = (sum ^ uint64(c)) * prime
	}
	for i, attr := 0, e.Attr; i < len(attr); i++ {
		c := attr[i]
		if isAlphanumeric(c) {
			word = (word ^ uint64(c)) * prime
			continue
		}
		sum, word = sum+(word^word>>29)*golden, 0
		switch c {
		case '\\':
			if i++; i < len(attr) && attr[i] == 'u' {
				i += 4
			}
		case '{':
			depth++
		case '}':
			if depth--; depth == 0 {
				return sum
			}
		}
	}
	return sum
}
