package plain

import (
	"fmt"
	"slices"
	"strings"

	"github.com/dustin/go-humanize"
	"github.com/dustin/go-humanize/english"
)

// Counted is "1 document" or "1,200 documents".
func Counted[N int | int64](n N, noun string) string {
	return humanize.Comma(int64(n)) + " " + english.PluralWord(int(min(n, 2)), noun, When(strings.HasSuffix(noun, "index"), "%ses", noun))
}

// Join joins the parts that are not empty.
func Join(separator string, parts ...string) string {
	return strings.Join(slices.DeleteFunc(parts, func(part string) bool { return part == "" }), separator)
}

// When is text if the condition holds, and otherwise empty.
func When(condition bool, format string, args ...any) string {
	if !condition {
		return ""
	}
	return fmt.Sprintf(format, args...)
}

// FirstFew is "a, b and 3 more", or all the names if there are at most few.
func FirstFew(names []string, few int) string {
	return strings.Join(names[:min(len(names), few)], ", ") + When(len(names) > few, " and %d more", len(names)-few)
}

// Cut ends a text of more than longest bytes with an ellipsis, between two characters.
func Cut(text string, longest int) string {
	if len(text) <= longest {
		return text
	}
	return strings.ToValidUTF8(text[:longest], "") + "…"
}
