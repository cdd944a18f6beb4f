package logtext

import (
	"slices"
	"strings"

	"github.com/tidwall/gjson"
)

// sources are the words with which the name of a field ends if its value tells servers apart.
var sources = []string{"host", "pod", "container", "instance", "stream", "file"}

// namesSource reports whether a field or a column is called like "pod_name", "host.id" or "logStreamName".
// The entry's own attributes, which some services copy into fields, do not count.
func namesSource(path string) bool {
	path = strings.ToLower(path)
	for _, suffix := range []string{"name", "id", "path"} {
		path = strings.TrimSuffix(path, suffix)
	}
	path = strings.TrimRight(path, "._- ")
	return slices.ContainsFunc(sources, func(word string) bool { return strings.HasSuffix(path, word) }) &&
		!strings.Contains(path, "attr.") && !strings.Contains(path, "attr_")
}

// labelsOf appends the values that name a source, of an object and of the objects in it.
func labelsOf(labels []string, object gjson.Result, path string, depth int) []string {
	for key, value := range object.ForEach {
		switch {
		case value.Type == gjson.String && len(value.Str) <= maxPrefix && len(labels) < maxDepth && namesSource(path+key.Str):
			labels = append(labels, value.Str)
		case value.IsObject() && key.Str != "attr" && depth < maxDepth:
			labels = labelsOf(labels, value, path+key.Str+".", depth+1)
		}
	}
	return labels
}

// changes reports whether a word of a prefix may differ between two lines of one process: a time, a number, a flag or an id.
func changes(word string) bool {
	word = strings.TrimLeft(word, `[(<"'`)
	if word == "" || word[0]|0x20-'a' >= 26 || len(word) == 1 && word[0] <= 'Z' {
		return true
	}
	const shortestID = 10
	return len(word) >= shortestID && strings.ContainsAny(word, "0123456789") &&
		(!strings.ContainsAny(word, "-_./[") || strings.Trim(word, "0123456789abcdef-]") == "")
}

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
	for word := range strings.FieldsFuncSeq(withoutColours(prefix), func(r rune) bool { return r <= ' ' || r == '|' || r == ',' || r == ';' }) {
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
