// Package latency summarises response times in bounded memory, in a form that
// can be saved, merged and compared.
package latency

import (
	"bytes"
	"cmp"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/DataDog/sketches-go/ddsketch"
	"github.com/DataDog/sketches-go/ddsketch/mapping"
	"github.com/DataDog/sketches-go/ddsketch/store"
)

// scale puts each sample in a bin whose value is within 1% of it.
var scale, _ = mapping.NewCubicallyInterpolatedMapping(0.01)

// Recorder collects samples. Its zero value is empty.
type Recorder struct {
	sketch     *ddsketch.DDSketch
	total, max float64
}

// Add records one sample.
func (r *Recorder) Add(d time.Duration) {
	ms := float64(d) / float64(time.Millisecond)
	r.add(Bin{ms, 1})
	r.total, r.max = r.total+ms, max(r.max, ms)
}

// Merge adds the samples behind a summary.
func (r *Recorder) Merge(s Summary) {
	for _, bin := range s.Histogram {
		r.add(bin)
	}
	r.total, r.max = r.total+s.Total, max(r.max, s.Max)
}

// Join adds the samples of another recorder.
func (r *Recorder) Join(other *Recorder) {
	if other.sketch != nil {
		r.begin()
		_ = r.sketch.MergeWith(other.sketch) // It refuses only another scale.
	}
	r.total, r.max = r.total+other.total, max(r.max, other.max)
}

func (r *Recorder) begin() {
	if r.sketch == nil {
		r.sketch = ddsketch.NewDDSketchFromStoreProvider(scale, store.BufferedPaginatedStoreConstructor)
	}
}

func (r *Recorder) add(bin Bin) {
	r.begin()
	// The sketch refuses only what no clock measures: NaN, infinity, a negative count.
	_ = r.sketch.AddWithCount(bin.Millis, float64(bin.Count))
}

// Summary is a distribution of latencies, in milliseconds.
type Summary struct {
	Samples int64   `json:"samples"`
	P50     float64 `json:"p50_ms"`
	P95     float64 `json:"p95_ms"`
	P99     float64 `json:"p99_ms"`
	Max     float64 `json:"max_ms"`
	Total   float64 `json:"total_ms"`
	// Histogram lets saved summaries be merged and compared.
	Histogram Histogram `json:"histogram"`
}

// Summary describes the samples so far.
func (r *Recorder) Summary() Summary {
	s := Summary{Max: round(r.max), Total: round(r.total)}
	if r.sketch == nil {
		return s
	}
	r.sketch.ForEach(func(ms, count float64) bool {
		s.Histogram = append(s.Histogram, Bin{round(ms), int64(count)})
		s.Samples += int64(count)
		return false
	})
	slices.SortFunc(s.Histogram, func(a, b Bin) int {
		return cmp.Or(cmp.Compare(a.Millis, b.Millis), cmp.Compare(a.Count, b.Count))
	})
	s.P50, s.P95, s.P99 = s.Quantile(0.5), s.Quantile(0.95), s.Quantile(0.99)
	return s
}

// Quantile returns the latency that the share q of the samples do not exceed.
func (s Summary) Quantile(q float64) float64 {
	rank := int64(math.Ceil(q * float64(s.Samples)))
	for _, bin := range s.Histogram {
		rank -= bin.Count
		if rank <= 0 {
			return min(bin.Millis, s.Max)
		}
	}
	return s.Max
}

// Interval returns bounds that hold the true quantile q with 99.9% confidence,
// whatever the distribution: the number of samples below it is binomial. It
// reports false when there are too few samples to bound it on both sides.
func (s Summary) Interval(q float64) (low, high float64, ok bool) {
	const z = 3.29
	margin := z * math.Sqrt(q*(1-q)/float64(s.Samples))
	return s.Quantile(q - margin), s.Quantile(q + margin), q-margin > 0 && q+margin < 1
}

// Scaled returns the distribution with every sample so many times as long.
func (s Summary) Scaled(factor float64) Summary {
	s.P50, s.P95, s.P99, s.Max, s.Total = s.P50*factor, s.P95*factor, s.P99*factor, s.Max*factor, s.Total*factor
	s.Histogram = slices.Clone(s.Histogram)
	for i := range s.Histogram {
		s.Histogram[i].Millis *= factor
	}
	return s
}

// round keeps a tenth of a microsecond.
func round(ms float64) float64 { return math.Round(ms*1e4) / 1e4 }

// maxMillis is longer than any [time.Duration].
const maxMillis = 1e13

// Bin is a latency, and the number of samples within 1% of it.
type Bin struct {
	Millis float64
	Count  int64
}

// Histogram is bins in rising order. It is saved as one string of
// "milliseconds:count" pairs, which keeps an indented report readable.
type Histogram []Bin

// MarshalText writes the pairs, separated by spaces.
func (h Histogram) MarshalText() ([]byte, error) {
	var text []byte
	for _, bin := range h {
		text = fmt.Appendf(text, "%v:%d ", bin.Millis, bin.Count)
	}
	return bytes.TrimSpace(text), nil
}

// UnmarshalText reads what MarshalText wrote.
func (h *Histogram) UnmarshalText(text []byte) error {
	*h = nil
	for pair := range strings.FieldsSeq(string(text)) {
		left, right, _ := strings.Cut(pair, ":")
		millis, millisErr := strconv.ParseFloat(left, 64)
		count, countErr := strconv.ParseInt(right, 10, 48)
		if inRange := millis >= 0 && millis <= maxMillis && count > 0; millisErr != nil || countErr != nil || !inRange {
			return fmt.Errorf("histogram bin %q is not MILLISECONDS:COUNT", pair)
		}
		*h = append(*h, Bin{millis, count})
	}
	return nil
}
