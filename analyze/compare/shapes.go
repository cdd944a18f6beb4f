package compare

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/mongosleuth/mongosleuth/analyze"
	"github.com/mongosleuth/mongosleuth/analyze/captured"
	"github.com/mongosleuth/mongosleuth/analyze/latency"
	"github.com/mongosleuth/mongosleuth/internal/fieldname"
	"github.com/mongosleuth/mongosleuth/internal/mongo"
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
	return fmt.Sprintf("%s: %s is slower, with a median of %s, up from %s, and a 95th percentile of %s, up from %s.",
		s.Namespace, quoted(s.Shape), millis(s.After.P50), millis(s.Before.P50), millis(s.After.P95), millis(s.Before.P95))
}

func (s Shape) topic() topic { return topic{analyze.Slower, s.Namespace, s.Shape, quoted(s.Shape)} }

type shapeGroup struct {
	command                      mongo.Command
	count, documents, replyBytes int64
	work                         analyze.Work
	latency                      latency.Recorder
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
		g.command = mongo.Lookup(s.Command)
		if strings.HasSuffix(s.Shape, shape.CutShort) && g.command.Has(mongo.Queries|mongo.HasStatements) {
			d.cutShort[s.Command] = true
		}
		g.count += s.Count
		g.documents += s.Documents
		g.replyBytes += s.ReplyBytes
		g.work.Add(&s.Work)
		d.operations[d.names.common(s.Namespace)] += s.Count
		if !replayed {
			g.latency.Merge(s.Latency)
		} else if s.Replayed != nil {
			g.latency.Merge(*s.Replayed)
		}
	}
}

// slowMillis is well below the time from which a server logs an operation by default.
const slowMillis = 10

// sampled reports whether the run is a server log that holds only slow operations.
func (d *digest) sampled() bool {
	var fast, all int64
	for _, g := range d.shapes {
		if !d.logged || !g.command.Has(mongo.Queries|mongo.HasStatements) {
			continue
		}
		s := g.latency.Summary()
		all += s.Samples
		if s.P50 < slowMillis {
			fast += s.Samples
		}
	}
	return d.logged && 2*fast <= all
}

func (r *Result) compareShapes(before, after *digest, options Options) {
	r.Shapes = []Shape{}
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
		}
		r.Shapes = append(r.Shapes, row)
	}
	r.judgeLatency(before, after, options)
	slices.SortStableFunc(r.Shapes, func(a, b Shape) int { return cmp.Compare(b.Before.Count+b.After.Count, a.Before.Count+a.After.Count) })
	worstFirst(r.Shapes)
}
