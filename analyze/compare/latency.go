package compare

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/mongosleuth/mongosleuth/analyze/latency"
	"github.com/mongosleuth/mongosleuth/internal/mongo"
)

// busyMachine is how many times slower than before all shapes of a capture may be, for a busy machine to be the likely cause.
const busyMachine = 5

// timed is a shape's latency in both runs, with its row.
type timed struct {
	row           *Shape
	writes        bool
	before, after latency.Summary
}

func (t *timed) slowdown() float64 { return t.after.P50 / max(t.before.P50, 1e-4) }

// judgeLatency gives each shape that both runs have its change. A shape is slower only if it also fell behind the others.
func (r *Result) judgeLatency(before, after *digest, options Options) {
	var judged []timed
	// slowdowns are those of the reads, and of the writes, which also wait for the disk.
	slowdowns := map[bool][]float64{}
	for i := range r.Shapes {
		row := &r.Shapes[i]
		if row.Change != "" {
			continue
		}
		key := subject{namespace: row.Namespace, name: row.Shape}
		was, is := before.shapes[key], after.shapes[key]
		t := timed{row, !is.command.Has(mongo.Queries) && is.command.Class != mongo.ClassCursor, was.latency.Summary(), is.latency.Summary()}
		row.Change = latencyTrend(t.before, t.after, options)
		if enough(t.before) && enough(t.after) {
			judged, slowdowns[t.writes] = append(judged, t), append(slowdowns[t.writes], t.slowdown())
		}
	}
	for _, all := range slowdowns {
		slices.Sort(all)
	}
	busier := map[topic]bool{}
	for _, w := range r.Work {
		if w.Regression {
			busier[topic{namespace: w.Namespace, name: w.Shape}] = true
		}
	}
	var general float64
	for _, t := range judged {
		others := medianWithout(slowdowns[t.writes], t.slowdown())
		switch {
		case t.row.Change != Worse, busier[topic{namespace: t.row.Namespace, name: t.row.Shape}]:
		case len(busier) > 0:
			t.row.Change = Inconclusive // It may only have waited for those that do more work.
		case others > 1 && latencyTrend(t.before.Scaled(others), t.after, options) != Worse:
			t.row.Change = Inconclusive
			general = max(general, others)
		}
		t.row.Regression = t.row.Change == Worse && options.FailOnLatency
	}
	if options.FailOnLatency {
		r.noteLimitsOfLatency(len(judged), general, before.replayed && after.replayed, options)
	}
}

func (r *Result) noteLimitsOfLatency(judged int, general float64, replays bool, options Options) {
	slower := fmt.Sprintf("shapes are slower together, about %.1f times, which a busy machine would also cause", general)
	switch {
	case judged == 0:
		r.Unjudged = cmp.Or(r.Unjudged, "no query shape has enough latency samples in both runs")
	case general >= busyMachine, replays && general >= options.LatencyRatio:
		r.Unjudged = cmp.Or(r.Unjudged, "the "+slower)
	case general >= options.LatencyRatio:
		r.Unchecked = append(r.Unchecked, "The "+slower+".")
	}
}

func enough(s latency.Summary) bool {
	_, _, ok := s.Interval(0.5)
	return ok
}

// medianWithout returns the median of sorted values less one of them, or 0 if there are no others.
func medianWithout(sorted []float64, own float64) float64 {
	if len(sorted) < 2 {
		return 0
	}
	middle := (len(sorted) - 2) / 2
	if own <= sorted[middle] {
		middle++
	}
	return sorted[middle]
}

// A pause of the machine delays many requests together, which no test of
// independent samples can see through. So the tail must move much further than
// the median to count.
const (
	tailRatio = 5
	tailFloor = 100
)

func latencyTrend(before, after latency.Summary, options Options) Change {
	ratio, floor := options.LatencyRatio, float64(options.LatencyFloor)/float64(time.Millisecond)
	median := quantileTrend(before, after, 0.5, ratio, floor)
	if median == Worse && !beyondLoad(before, after, ratio) || median == Better && !beyondLoad(after, before, ratio) {
		median = Inconclusive
	}
	if median != Better && quantileTrend(before, after, 0.95, ratio*tailRatio, floor*tailFloor) == Worse {
		return Worse
	}
	return median
}

// beyondLoad tells a slower shape from a busier machine. Load delays some
// requests and lets others through, so it moves the median within the range that
// the run had anyway. More work slows even the fastest, or leaves that range.
func beyondLoad(fast, slow latency.Summary, ratio float64) bool {
	median, _, _ := slow.Interval(0.5)
	return slow.Quantile(0.1) >= ratio*fast.Quantile(0.1) || median >= ratio*fast.Quantile(0.95)
}

// quantileTrend needs a change to be large, and the two confidence intervals to be apart.
func quantileTrend(before, after latency.Summary, q, ratio, floor float64) Change {
	wasLow, wasHigh, enoughBefore := before.Interval(q)
	isLow, isHigh, enoughAfter := after.Interval(q)
	was, is := before.Quantile(q), after.Quantile(q)
	large := max(was, is) >= ratio*min(was, is) && max(was, is)-min(was, is) >= floor
	switch {
	case !enoughBefore || !enoughAfter:
		return Inconclusive
	case !large:
		return Same
	case isLow > wasHigh:
		return Worse
	case isHigh < wasLow:
		return Better
	default:
		return Inconclusive
	}
}
