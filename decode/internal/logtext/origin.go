package logtext

import (
	"cmp"
	"net/netip"
	"regexp"
	"slices"
	"strings"

	"github.com/tidwall/gjson"
)

// sources are the words with which the name of a field ends if its value tells servers apart.
var sources = []string{"host", "pod", "container", "instance", "stream", "file", "computer", "unit", ".server", ".node"}

// foreign are parts of a name that show it to be of another machine, or of the entry's own attributes, which some services copy into fields.
var foreign = []string{"attr.", "attr_", "remote", "client", "peer", "inode"}

// namesSource reports whether a field or a column is called like "pod_name", "host.id" or "logStreamName".
func namesSource(path string) bool {
	path = "." + strings.ToLower(path)
	for _, suffix := range []string{"name", "id", "path"} {
		path = strings.TrimSuffix(path, suffix)
	}
	path = strings.TrimRight(path, "._- ")
	return slices.ContainsFunc(sources, func(word string) bool { return strings.HasSuffix(path, word) }) &&
		!slices.ContainsFunc(foreign, func(part string) bool { return strings.Contains(path, part) })
}

// pair matches a name and its value in text, as in pod="db-0" or pod_name:db-0.
var pair = regexp.MustCompile(`([\w.@-]+)"?[=:] ?"?([^\s",;}]+)`)

// appendLabels appends the value of a field that names a source, or else those of such pairs in it.
func appendLabels(labels []string, name, value string) []string {
	switch {
	case len(value) > maxPrefix || len(labels) >= maxDepth:
	case namesSource(name):
		labels = append(labels, value)
	case strings.Contains(strings.ToLower(name), "label") || strings.Contains(strings.ToLower(name), "tag"):
		for _, found := range pair.FindAllStringSubmatch(value, maxDepth) {
			if namesSource(found[1]) {
				labels = append(labels, found[2])
			}
		}
	}
	return labels
}

// labelsOf appends the values that name a source, of an object and of what is in it but holds no entry.
func labelsOf(labels []string, v gjson.Result, path string, depth int) []string {
	if depth > maxDepth {
		return labels
	}
	for key, value := range v.ForEach {
		name := path
		if key.Type == gjson.String {
			name = path + "." + key.Str
		} else if fields := gjson.GetMany(value.Raw, "value", "key", "field", "name"); value.IsObject() && fields[0].Exists() {
			// A list of {"key": …, "value": …} stands for an object.
			if name, value = cmp.Or(fields[1].Str, fields[2].Str, fields[3].Str), fields[0]; value.IsObject() {
				value = value.Get("*")
			}
		}
		switch {
		case value.Type == gjson.String:
			labels = appendLabels(labels, name, value.Str)
		case value.IsObject() && key.Str != "attr", value.IsArray() && !mayHoldEntry(value.Raw):
			labels = labelsOf(labels, value, name, depth+1)
		}
	}
	return labels
}

// changes reports whether a word of a prefix may differ between two lines of one process: a time, a number, a flag or an id.
func changes(word string) bool {
	word = strings.Trim(word, `[(<"'>)]:`)
	if word == "" || len(word) == 1 && word[0] <= 'Z' {
		return true
	}
	if !isLetter(word[0]) {
		_, err := netip.ParseAddr(word)
		return err != nil && !strings.Contains(word, ".log")
	}
	// A name has a number or two. In an id, digits and both cases take turns throughout.
	turns := 0
	for i := 1; i < len(word); i++ {
		if a, b := word[i-1], word[i]; isLetter(b) && (a-'0' < 10 || a >= 'a' && b <= 'Z') {
			turns++
		}
	}
	// Pods and instances are named with a word, a hyphen and an id.
	named := strings.ContainsAny(word, "./[") || strings.ContainsAny(word, "-_") && word == strings.ToLower(word) && !isHex(word)
	return turns >= 3 && !named
}

func isLetter(c byte) bool { return c|0x20-'a' < 26 }

func isAlphanumeric(c byte) bool { return c-'0' < 10 || isLetter(c) }

func isHex(word string) bool { return strings.Trim(word, "0123456789abcdef-") == "" }

// lineNumber matches the end of what grep -n puts before a line.
var lineNumber = regexp.MustCompile(`:\d+:$`)

// common has the words of prefixes and labels that say nothing of a server.
var common = func() map[string]bool {
	words := map[string]bool{}
	for word := range strings.FieldsSeq(`jan feb mar apr may jun jul aug sep oct nov dec mon tue wed thu fri sat sun am pm utc gmt
		stdout stderr trace debug default unknown info notice warn warning err error critical fatal`) {
		words[word], words[strings.ToUpper(word)], words[strings.ToUpper(word[:1])+word[1:]] = true, true, true
	}
	return words
}()

// origins saves the work of making an origin that is that of the entry before.
type origins struct {
	words  []string
	buffer []byte
	last   string
	// prefix is the one that last was made from alone, and clock the length of its start that went into no word of it.
	prefix string
	clock  int
}

// of returns the words of a prefix that stay the same for a process, and then the labels.
func (o *origins) of(prefix string, labels []string) string {
	if prefix == "" && len(labels) == 0 {
		return ""
	}
	if len(labels) == 0 && o.onlyLater(prefix) {
		return o.last
	}
	o.words, o.prefix = o.words[:0], ""
	plain := withoutColours(prefix)
	if strings.HasSuffix(plain, ":") {
		plain = lineNumber.ReplaceAllString(plain, "")
	}
	for word := range strings.FieldsFuncSeq(plain, func(r rune) bool { return r <= ' ' || r == '|' || r == ',' || r == ';' || r == '{' || r == '}' }) {
		key, value, paired := strings.Cut(word, "=")
		switch word = strings.Trim(word, `"'`); {
		case paired && namesSource(key):
			o.words = append(o.words, strings.Trim(value, `"`))
		case paired || changes(word):
		case word[0] == '[':
			o.words = append(o.words, strings.Trim(word, "[]:"))
		default:
			o.words = append(o.words, strings.TrimSuffix(word, ":"))
		}
	}
	o.words = append(o.words, labels...)
	slices.Sort(o.words[len(o.words)-len(labels):])
	o.buffer = o.buffer[:0]
	for _, word := range slices.Compact(o.words) {
		if word != "" && !common[word] {
			o.buffer = append(append(o.buffer, ' '), word...)
		}
	}
	if origin := o.buffer[min(1, len(o.buffer)):]; string(origin) != o.last {
		o.last = string(origin)
	}
	if first, _, _ := strings.Cut(o.last, " "); len(labels) == 0 {
		if o.prefix, o.clock = strings.Clone(prefix), strings.Index(prefix, first); first == "" {
			o.clock = len(prefix)
		}
	}
	return o.last
}

// onlyLater reports whether a prefix differs from the last one only in the digits of the time that it begins with.
func (o *origins) onlyLater(prefix string) bool {
	if len(prefix) != len(o.prefix) || o.clock < 0 || prefix[o.clock:] != o.prefix[o.clock:] {
		return false
	}
	for i := range o.clock {
		if a, b := prefix[i], o.prefix[i]; a != b && (a-'0' > 9 || b-'0' > 9) {
			return false
		}
	}
	return true
}

// withoutColours drops the escape sequences with which a terminal's text is coloured.
func withoutColours(text string) string {
	for {
		before, after, found := strings.Cut(text, "\x1b[")
		if !found {
			return text
		}
		_, after, _ = strings.Cut(after, "m")
		text = before + after
	}
}
