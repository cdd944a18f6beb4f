package compare

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/mongosleuth/mongosleuth/analyze"
	"github.com/mongosleuth/mongosleuth/analyze/captured"
	"github.com/mongosleuth/mongosleuth/analyze/latency"
	"github.com/mongosleuth/mongosleuth/internal/fieldname"
	"github.com/mongosleuth/mongosleuth/internal/shape"
)

// Shape is one query shape in both runs. Its change is that of its latency,
// unless it appeared or vanished.
type Shape struct {
	Verdict
	Namespace string `json:"namespace"`
	Shape     string `json:"shape"`
	Before    Timing `json:"before"`
	After     Timing `json:"after"`
}

// Timing is a shape's latency in one run: as replayed on a deployment if it
// was, and otherwise as recorded.
type Timing struct {
	Count   int64   `json:"count"`
	Samples int64   `json:"samples"`
	P50     float64 `json:"p50_ms"`
	P95     float64 `json:"p95_ms"`
}

func (s Shape) String() string {
	return fmt.Sprintf("slower %s %s (p50 %.2f → %.2f ms, p95 %.2f → %.2f ms)",
		s.Namespace, s.Shape, s.Before.P50, s.After.P50, s.Before.P95, s.After.P95)
}

// judged reports whether the shape had the samples for a verdict on its latency.
func (s Shape) judged() bool { return s.Change == Same || s.Change == Worse || s.Change == Better }

type shapeGroup struct {
	count   int64
	latency latency.Recorder
}

// mapsOf pools what reports know of maps. One run may have seen too few keys to tell, and
// both must have the same wildcards for their shapes to match.
func mapsOf(reports []*analyze.Report) *fieldname.Maps {
	maps := new(fieldname.Maps)
	for _, r := range reports {
		captured.AddMaps(maps, r.Maps)
		for _, s := range r.Shapes {
			shape.Learn(s.Shape, s.Namespace, maps)
		}
	}
	return maps
}

func (d *digest) shapeSubject(namespace, text string) subject {
	return subject{namespace: d.names.common(namespace), name: d.names.inShape(namespace, shape.Generalize(text, namespace, d.maps))}
}

// addShapes takes from a replay only the latencies that it measured itself.
func (d *digest) addShapes(shapes []analyze.Shape, replayed bool) {
	for _, s := range shapes {
		g := entry(d.shapes, d.shapeSubject(s.Namespace, s.Shape))
		g.count += s.Count
		d.operations[d.names.common(s.Namespace)] += s.Count
		if !replayed {
			g.latency.Merge(s.Latency)
		} else if s.Replayed != nil {
			g.latency.Merge(*s.Replayed)
		}
	}
}

func compareShapes(before, after *digest, options Options) []Shape {
	rows := []Shape{}
	for _, key := range subjects(before.shapes, after.shapes) {
		was, is := entry(before.shapes, key), entry(after.shapes, key)
		a, b := was.latency.Summary(), is.latency.Summary()
		row := Shape{
			Namespace: key.namespace, Shape: key.name,
			Before: Timing{was.count, a.Samples, a.P50, a.P95}, After: Timing{is.count, b.Samples, b.P50, b.P95},
		}
		switch {
		case was.count == 0 && before.replayed && !after.replayed, is.count == 0 && after.replayed && !before.replayed:
			// A replay skips some commands by design.
			continue
		case was.count == 0:
			row.Change = Appeared
		case is.count == 0:
			row.Change = Vanished
		default:
			row.Change = latencyTrend(a, b, options)
		}
		row.Regression = row.Change == Worse && options.FailOnLatency
		rows = append(rows, row)
	}
	slices.SortStableFunc(rows, func(a, b Shape) int { return cmp.Compare(b.Before.Count+b.After.Count, a.Before.Count+a.After.Count) })
	return worstFirst(rows)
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
