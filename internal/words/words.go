// Package words puts counts, times, lists and names into the phrases of reports and messages.
package words

import (
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/dustin/go-humanize/english"
)

// Counted is "1 document" or "1,200 documents".
func Counted[N int | int64](n N, noun string) string {
	return humanize.Comma(int64(n)) + " " + english.PluralWord(int(min(n, 2)), noun, When(strings.HasSuffix(noun, "index"), "%ses", noun))
}

// Verb picks the form that agrees with n.
func Verb(n int64, singular, plural string) string {
	if n == 1 {
		return singular
	}
	return plural
}

// Listed is "a, b and c", cut short if it is long.
func Listed(names []string) string {
	const most = 6
	if len(names) > most {
		names = append(names[:most-1:most-1], fmt.Sprintf("%d more", len(names)-most+1))
	}
	return english.WordSeries(names, "and")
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

// Rate is a number a second, with at least two figures.
func Rate(perSecond float64) string {
	if perSecond > 0 && perSecond < 0.1 {
		return strconv.FormatFloat(perSecond, 'f', 1-int(math.Floor(math.Log10(perSecond))), 64)
	}
	return fmt.Sprintf("%.2f", perSecond)
}

// Whole rounds to a whole number, as in "1,200".
func Whole(x float64) string { return humanize.Comma(int64(math.Round(x))) }

// Percent words a share between 0 and 1.
func Percent(share float64) string { return fmt.Sprintf("%.0f%%", share*100) }

// Clock is the time of day in UTC.
func Clock(t time.Time) string { return t.UTC().Format(time.TimeOnly) }

// Sentences joins those that are not empty.
func Sentences(parts ...string) string { return Join(" ", parts...) }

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

// Round keeps six figures of a metric, which is more than was measured, and all those of a whole number.
func Round(x float64) float64 {
	if math.IsNaN(x) || math.IsInf(x, 0) {
		return 0
	}
	if x != math.Trunc(x) {
		x, _ = strconv.ParseFloat(strconv.FormatFloat(x, 'g', 6, 64), 64)
	}
	return x
}
