package render

import (
	"math"
	"strconv"
	"time"

	"github.com/dustin/go-humanize"
)

// unknown stands in a cell for a figure that the input does not give.
var unknown = cell{Text: "-", Order: -1}

func text(s string) cell { return cell{Text: s} }

func count[N int | int64](n N) cell { return cell{Text: number(n), Order: float64(n)} }

func number[N int | int64](n N) string { return humanize.Comma(int64(n)) }

func size(bytes int64) cell { return cell{Text: humanize.Bytes(uint64(bytes)), Order: float64(bytes)} }

func millis(ms float64) cell {
	if ms < 1000 {
		return cell{Text: rounded(ms) + "ms", Order: ms}
	}
	return cell{Text: rounded(ms/1000) + "s", Order: ms}
}

// sampled is a latency, if there were samples to give one.
func sampled(ms float64, samples int64) cell {
	if samples == 0 {
		return unknown
	}
	return millis(ms)
}

// rate shows a rate per second, or per hour where that would round to nothing.
func rate(perSecond float64) cell {
	if perSecond > 0 && perSecond < 0.01 {
		return cell{Text: rounded(perSecond*3600) + "/h", Order: perSecond}
	}
	return cell{Text: rounded(perSecond) + "/s", Order: perSecond}
}

// rounded keeps about three digits.
func rounded(x float64) string {
	switch size := math.Abs(x); {
	case size >= 100 || size == 0:
		return number(int64(math.Round(x)))
	case size >= 10:
		return strconv.FormatFloat(x, 'f', 1, 64)
	default:
		return strconv.FormatFloat(x, 'f', 2, 64)
	}
}

func dateTime(t time.Time) string { return t.UTC().Format(time.DateTime) + " UTC" }
