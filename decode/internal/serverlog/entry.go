package serverlog

import (
	"bytes"
	"io"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/tidwall/gjson"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// entry is one line of a log. Its strings share the line's memory.
type entry struct {
	// prefix is what a log collector has put before the server's own text.
	prefix, text string
	time         time.Time
	id           int64
	severity     string
	thread       string
	// attr begins with the object of attributes, and may go on after it.
	attr string
}

// entryStart is how the server begins each line.
const entryStart = `{"t":{"$date":`

// oldEntry matches the time, severity, component and thread with which a line began before MongoDB 4.4.
var oldEntry = regexp.MustCompile(`\d\d:\d\d:\d\d\.\d{3}(Z|[+-]\d{4})? [FEWID]\d? +[A-Z_-]+ +\[[^]]+] `)

// Recognize reports whether head holds a line of a server log, in JSON or in the older text format.
func Recognize(head []byte) bool {
	text, _ := io.ReadAll(asUTF8(bytes.NewReader(head)))
	for line := range strings.Lines(string(text)) {
		var e entry
		// A pipe may have given only the start of a binary format, whose payload holds anything.
		if strings.Contains(line, "\x00") {
			return false
		}
		if e.parse(line) || oldEntry.MatchString(line) {
			return true
		}
	}
	return false
}

// asUTF8 follows a byte-order mark, which PowerShell and Windows editors add.
func asUTF8(r io.Reader) io.Reader { return transform.NewReader(r, unicode.BOMOverride(transform.Nop)) }

// parse reads a line up to its attributes, and reports false if it is not a server's.
func (e *entry) parse(line string) bool {
	start := strings.Index(line, entryStart)
	if start < 0 {
		if start = strings.IndexByte(line, '{'); start < 0 {
			return false
		}
	}
	*e = entry{prefix: line[:start], text: strings.TrimSpace(line[start:])}
	if !e.parseAsWritten() {
		e.parseAnyLayout()
	}
	return e.id != 0 && !e.time.IsZero()
}

// parseAsWritten relies on the order and spacing that a server gives its fields,
// and so need not look at the attributes, which are most of a line.
func (e *entry) parseAsWritten() bool {
	rest, ok := e.text, true
	field := func(before string, end byte) string {
		start := strings.Index(rest, before) + len(before)
		if size := strings.IndexByte(rest[min(start, len(rest)):], end); start >= len(before) && size >= 0 {
			value := rest[start : start+size]
			rest = rest[start+size:]
			return value
		}
		ok = false
		return ""
	}
	date, severity, id, thread := field(entryStart+`"`, '"'), field(`s":"`, '"'), field(`id":`, ','), field(`ctx":"`, '"')
	e.time, e.severity, e.thread = parseTime(date), severity, thread
	e.id, _ = strconv.ParseInt(id, 10, 64)
	_, e.attr, _ = strings.Cut(rest, `,"attr":`)
	return ok && e.id != 0
}

// parseAnyLayout reads an entry that another program has rewritten, or wrapped in JSON of its own.
func (e *entry) parseAnyLayout() {
	fields := gjson.GetMany(e.text, "t.$date", "s", "id", "ctx", "attr")
	e.time, e.severity, e.id = parseTime(fields[0].Str), fields[1].Str, fields[2].Int()
	if e.thread, e.attr = fields[3].Str, fields[4].Raw; !e.time.IsZero() {
		return
	}
	// Docker, journald, log shippers and MongoDB's operator for Kubernetes.
	for _, wrapped := range gjson.GetMany(e.text, "log", "MESSAGE", "message", "contents") {
		if strings.HasPrefix(wrapped.Str, entryStart) {
			e.text = strings.TrimSpace(wrapped.Str)
			e.parseAsWritten()
			return
		}
	}
}

// whole reports whether the entry was written to its end. Counting braces settles that for nearly all.
func (e *entry) whole() bool {
	return strings.HasSuffix(e.text, "}") && (strings.Count(e.text, "{") == strings.Count(e.text, "}") || gjson.Valid(e.text))
}

// conn is the number of the connection whose thread wrote the entry, or 0.
func (e *entry) conn() int64 {
	digits, ok := strings.CutPrefix(e.thread, "conn")
	if !ok {
		return 0
	}
	number, _ := strconv.ParseInt(digits, 10, 64)
	return number
}

// parseTime is zero for what is no time at which a server could have run.
func parseTime(text string) time.Time {
	t, err := time.Parse(time.RFC3339, text)
	if err != nil || t.Unix() < 0 || t.Unix() >= 1<<32 {
		return time.Time{}
	}
	return t.UTC()
}

// origin is the part of the prefix that tells servers apart where one file holds several.
func (e *entry) origin() string {
	prefix := strings.TrimSpace(e.prefix)
	if container, _, ok := strings.Cut(prefix, "|"); ok { // docker compose logs
		return strings.TrimSpace(container)
	}
	if strings.HasSuffix(prefix, "]:") { // journald and syslog: "... host mongod[812]:"
		words := strings.Fields(prefix)
		return strings.Join(words[max(0, len(words)-2):], " ")
	}
	if pod, ok := strings.CutPrefix(prefix, "[pod/"); ok { // kubectl logs --prefix
		pod, _, _ = strings.Cut(pod, "]")
		return pod
	}
	return ""
}
