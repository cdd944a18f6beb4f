package rules

import (
	"fmt"
	"math"
	"strconv"
	"strings"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/dustin/go-humanize/english"
)

// counted is "1 document" or "1,200 documents".
func counted(n int64, noun string) string {
	return humanize.Comma(n) + " " + english.PluralWord(int(min(n, 2)), noun, when(strings.HasSuffix(noun, "index"), "%ses", noun))
}

// verb picks the form that agrees with n.
func verb(n int64, singular, plural string) string {
	if n == 1 {
		return singular
	}
	return plural
}

// listed is "a, b and c", cut short if it is long.
func listed(names []string) string {
	const most = 6
	if len(names) > most {
		names = append(names[:most-1:most-1], fmt.Sprintf("%d more", len(names)-most+1))
	}
	return english.WordSeries(names, "and")
}

// rate is a number a second, with at least two figures.
func rate(perSecond float64) string {
	if perSecond > 0 && perSecond < 0.1 {
		return strconv.FormatFloat(perSecond, 'f', 1-int(math.Floor(math.Log10(perSecond))), 64)
	}
	return fmt.Sprintf("%.2f", perSecond)
}

func whole(x float64) string { return humanize.Comma(int64(math.Round(x))) }

func percent(share float64) string { return fmt.Sprintf("%.0f%%", share*100) }

func clock(t time.Time) string { return t.UTC().Format(time.TimeOnly) }

// sentences joins those that are not empty.
func sentences(parts ...string) string { return joinFilled(" ", parts...) }

// when is text if the condition holds, and otherwise empty.
func when(condition bool, format string, args ...any) string {
	if !condition {
		return ""
	}
	return fmt.Sprintf(format, args...)
}

// errorName is "286 ChangeStreamHistoryLost".
func errorName(code int32, name string) string { return strings.TrimSpace(fmt.Sprint(code, " ", name)) }

// round keeps six figures of a metric, which is more than was measured.
func round(x float64) float64 {
	if math.IsNaN(x) || math.IsInf(x, 0) {
		return 0
	}
	rounded, _ := strconv.ParseFloat(strconv.FormatFloat(x, 'g', 6, 64), 64)
	if x == math.Trunc(x) {
		return x
	}
	return rounded
}

func fromSeconds(seconds float64) time.Duration { return time.Duration(seconds * float64(time.Second)) }
