package analyze

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/mongosleuth/mongosleuth/analyze/captured"
	"github.com/mongosleuth/mongosleuth/analyze/latency"
	"github.com/mongosleuth/mongosleuth/decode/wire"
	"github.com/mongosleuth/mongosleuth/history"
	"github.com/mongosleuth/mongosleuth/internal/bsonx"
	"github.com/mongosleuth/mongosleuth/internal/fieldname"
	"github.com/mongosleuth/mongosleuth/internal/mongo"
	"github.com/mongosleuth/mongosleuth/internal/shape"
	"github.com/mongosleuth/mongosleuth/replay/outcome"
)

const (
	maxShapes = 10_000
	// otherShapes is the shape under which those past maxShapes are counted.
	otherShapes = "(other shapes)"
	// The documents of a shape's first operations are searched for maps, and then those of one in sampleEvery.
	sampleFirst = 32
	sampleEvery = 512
)

// Shape is all operations on one namespace that differ only in their literals.
type Shape struct {
	Namespace string `json:"namespace"`
	Command   string `json:"command"`
	Shape     string `json:"shape"`
	Count     int64  `json:"count"`
	Errors    int64  `json:"errors"`
	// Latency is as recorded. Time spent awaiting data is left out.
	Latency latency.Summary `json:"latency"`
	// Replayed is the latency on a deployment that the input was replayed against.
	Replayed     *latency.Summary `json:"replayed_latency,omitempty"`
	RequestBytes int64            `json:"request_bytes"`
	ReplyBytes   int64            `json:"reply_bytes"`
	Documents    int64            `json:"documents"`
	// Plan is the bundled server's latest plan, so it is simulated. It is empty
	// where the collection's indexes are not known.
	Plan string `json:"plan" captured:"index"`
	// Work is zero for a command that neither reads nor writes documents.
	Work Work `json:"work,omitzero"`
}

// workload groups operations, and the outcomes of replaying them, by shape.
type workload struct {
	rows map[shapeKey]*shapeRow
	// byForm finds a row by [history.Call.Form].
	byForm map[uint64]*shapeRow
	// maps knows the field names that are data. It learns as shapes are counted, so two rows can turn out to be one shape.
	maps  fieldname.Maps
	meter workMeter
	// verdicts and reasons count all outcomes, also those of requests that have no row.
	verdicts Verdicts
	reasons  map[outcome.Verdict]map[string]int64
}

type shapeKey struct{ namespace, shape string }

type shapeRow struct {
	Shape
	recorded, replayed latency.Recorder
	operations         int64
	outcomes           replayTally
	pace               pace
}

// row returns the row of a request, and nil for one that is no part of the workload.
func (w *workload) row(call *history.Call) *shapeRow {
	r := call.Request()
	if r.Command == "" || call.Command().Has(mongo.Greets|mongo.BeginsLogin) || r.Command == "saslContinue" {
		return nil
	}
	if row := w.byForm[call.Form()]; row != nil {
		return row
	}
	namespace := strings.Clone(r.Namespace())
	w.maps.Sample(fieldname.Message(namespace), r.Body)
	row := w.rowFor(shapeKey{namespace, w.generalize(string(call.AppendShape(nil)), namespace)}, r.Command)
	if len(w.byForm) == 2*maxShapes {
		clear(w.byForm)
	}
	w.byForm[call.Form()] = row
	return row
}

// generalize hides the field names of a shape that are so far known to be data.
func (w *workload) generalize(spelled, namespace string) string {
	return shape.Generalize(spelled, namespace, &w.maps)
}

func (w *workload) rowFor(key shapeKey, command string) *shapeRow {
	if w.rows == nil {
		w.rows, w.byForm = map[shapeKey]*shapeRow{}, map[uint64]*shapeRow{}
	}
	if w.rows[key] == nil && len(w.rows) >= maxShapes {
		key, command = shapeKey{shape: otherShapes}, ""
	}
	if w.rows[key] == nil {
		w.rows[key] = &shapeRow{Shape: Shape{Namespace: key.namespace, Command: strings.Clone(command), Shape: key.shape}}
	}
	return w.rows[key]
}

// groups returns the rows by the shape that they have, given all the maps that are known by now.
func (w *workload) groups() map[shapeKey][]*shapeRow {
	groups := make(map[shapeKey][]*shapeRow, len(w.rows))
	for key, row := range w.rows {
		key.shape = w.generalize(key.shape, key.namespace)
		groups[key] = append(groups[key], row)
	}
	for _, rows := range groups {
		slices.SortFunc(rows, func(a, b *shapeRow) int { return cmp.Compare(a.Shape.Shape, b.Shape.Shape) })
	}
	return groups
}

// count adds an operation to its row, which may be nil.
func (w *workload) count(row *shapeRow, op *history.Op) {
	if row == nil {
		return
	}
	row.operations++
	if row.operations <= sampleFirst || row.operations%sampleEvery == 0 {
		message := fieldname.Message(op.Namespace().String())
		w.maps.Sample(message, op.Request().Body)
		w.maps.Sample(message, op.Reply().Body)
	}
	if !op.Continuation() {
		row.Count++
		row.RequestBytes += int64(op.Request().Size)
	}
	if op.Ending() != wire.Answered {
		w.meter.measure(row, op, 0)
		return
	}
	returned := documentsReturned(op)
	w.meter.measure(row, op, returned)
	row.ReplyBytes += int64(op.Reply().Size)
	row.Documents += returned
	if op.Reply().Failed() {
		row.Errors++
	}
	if took, ok := op.Latency(); ok {
		row.recorded.Add(took)
	}
}

func documentsReturned(op *history.Op) int64 {
	switch op.Command().Name {
	case "find", "aggregate", "getMore":
		if op.Batch().Documents == nil { // The history reads no batch from a log, or from a reply that was cut short.
			return int64(bsonx.Len(mongo.BatchOf(op.Reply().Body).Documents))
		}
		return int64(op.Returned())
	case "findAndModify":
		if bsonx.Nested(bsonx.Get(op.Reply().Body, "value")) != nil {
			return 1
		}
	}
	return 0
}

// sum describes rows as one shape.
func sum(key shapeKey, rows []*shapeRow) (Shape, ReplayShape) {
	total := rows[0]
	if len(rows) > 1 {
		total = &shapeRow{Shape: Shape{Command: rows[0].Command}}
		for _, row := range rows {
			total.add(row)
		}
	}
	s := total.Shape
	s.Namespace, s.Shape, s.Latency = key.namespace, key.shape, total.recorded.Summary()
	if replayed := total.replayed.Summary(); replayed.Samples > 0 {
		s.Replayed = &replayed
	}
	return s, total.outcomes.describe(&s)
}

func (row *shapeRow) add(other *shapeRow) {
	row.Count += other.Count
	row.Errors += other.Errors
	row.RequestBytes += other.RequestBytes
	row.ReplyBytes += other.ReplyBytes
	row.Documents += other.Documents
	row.Work.Add(&other.Work)
	row.Plan = cmp.Or(row.Plan, other.Plan)
	row.recorded.Merge(other.recorded.Summary())
	row.replayed.Merge(other.replayed.Summary())
	row.outcomes.add(&other.outcomes)
}

// fill adds the shapes to a report, the costliest first, and the outcomes of replay.
func (w *workload) fill(report *Report) {
	report.Shapes, report.Maps = []Shape{}, captured.MapsOf(&w.maps)
	replayed := []ReplayShape{}
	for key, rows := range w.groups() {
		s, outcomes := sum(key, rows)
		report.Shapes = append(report.Shapes, s)
		if outcomes.Verdicts != (Verdicts{Skipped: outcomes.Skipped}) {
			replayed = append(replayed, outcomes)
		}
	}
	report.Replay = w.describeReplay(replayed)
	slices.SortFunc(report.Shapes, func(a, b Shape) int {
		return cmp.Or(cmp.Compare(b.Latency.Total, a.Latency.Total), cmp.Compare(b.Count, a.Count),
			cmp.Compare(a.Namespace, b.Namespace), cmp.Compare(a.Shape, b.Shape))
	})
	if other := w.rows[shapeKey{shape: otherShapes}]; other != nil {
		report.Warnings = append(report.Warnings, wire.Warning{Code: "too-many-shapes", Message: fmt.Sprintf(
			"There are more than %d query shapes; %d operations are counted under %q. Select fewer with --ns or --client.",
			maxShapes, other.Count, otherShapes)})
	}
}
