package latency

import (
	"math"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
)

func ramp(from, to int) *Recorder {
	r := new(Recorder)
	for ms := from; ms <= to; ms++ {
		r.Add(time.Duration(ms) * time.Millisecond)
	}
	return r
}

func TestQuantilesAreWithinOnePercent(t *testing.T) {
	s := ramp(1, 1000).Summary()
	for want, got := range map[float64]float64{500: s.P50, 950: s.P95, 990: s.P99, 1000: s.Max, 500500: s.Total} {
		if math.Abs(got-want) > want/100 {
			t.Errorf("got %v, want %v", got, want)
		}
	}
}

func TestMergedSummariesEqualTheWhole(t *testing.T) {
	var merged Recorder
	merged.Merge(ramp(0, 300).Summary())
	merged.Merge(ramp(301, 1000).Summary())
	if diff := cmp.Diff(ramp(0, 1000).Summary(), merged.Summary()); diff != "" {
		t.Error(diff)
	}
}

func TestJoinedRecordersEqualTheWhole(t *testing.T) {
	var joined Recorder
	for _, part := range []*Recorder{ramp(0, 300), {}, ramp(301, 1000)} {
		joined.Join(part)
	}
	if diff := cmp.Diff(ramp(0, 1000).Summary(), joined.Summary()); diff != "" {
		t.Error(diff)
	}
}

func TestIntervalNeedsSamples(t *testing.T) {
	for _, few := range []Summary{{}, ramp(1, 8).Summary()} {
		if _, _, ok := few.Interval(0.5); ok {
			t.Errorf("%d samples bounded the median", few.Samples)
		}
	}
	if low, high, ok := ramp(1, 1000).Summary().Interval(0.5); !ok || low < 440 || low > 460 || high < 540 || high > 560 {
		t.Errorf("interval %v to %v, %v", low, high, ok)
	}
}

func FuzzHistogram(f *testing.F) {
	saved, _ := ramp(0, 20).Summary().Histogram.MarshalText()
	f.Add(saved)
	f.Add([]byte("NaN:1 1:-2"))
	f.Fuzz(func(t *testing.T, text []byte) {
		var first, second Histogram
		if first.UnmarshalText(text) != nil {
			return
		}
		again, _ := first.MarshalText()
		if err := second.UnmarshalText(again); err != nil || !cmp.Equal(first, second) {
			t.Errorf("%q was saved as %q: %v", text, again, err)
		}
	})
}
