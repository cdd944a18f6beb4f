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
	"github.com/mongosleuth/mongosleuth/internal/bounded"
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

// Latency is a distribution of response times, in milliseconds.
type Latency = latency.Summary

// Shape is all operations on one namespace that differ only in their literals.
type Shape struct {
	Namespace string `json:"namespace"`
	Command   string `json:"command"`
	Shape     string `json:"shape"`
	Count     int64  `json:"count"`
	Errors    int64  `json:"errors"`
	// Latency is as recorded. Time spent awaiting data is left out.
	Latency Latency `json:"latency"`
	// Replayed is the latency on a deployment that the input was replayed against.
	Replayed     *Latency `json:"replayed_latency,omitempty"`
	RequestBytes int64    `json:"request_bytes"`
	ReplyBytes   int64    `json:"reply_bytes"`
	Documents    int64    `json:"documents"`
	// Plan is the bundled server's latest plan, so it is simulated. It is empty
	// where the collection's indexes are not known.
	Plan string `json:"plan" captured:"index"`
}

// shapeTally groups operations by shape.
type shapeTally struct {
	rows map[shapeKey]*shapeRow
	// byRequest finds a row by the namespace and the shape as the request spells it. key is a buffer for those keys.
	byRequest map[string]*shapeRow
	key       []byte
	// maps knows the field names that are data. It learns as shapes are counted, so two rows can turn out to be one shape.
	maps fieldname.Maps
	// recent holds the rows of the latest requests, so that their outcomes need not compute the shape again.
	recent *bounded.Recent[requestKey, *shapeRow]
}

type shapeKey struct{ namespace, shape string }

type requestKey struct {
	conn      uint64
	frame, id int64
}

func keyOf(call *history.Call) requestKey {
	return requestKey{call.Conn().ID(), call.Request().At.Frame, int64(call.Request().ID)}
}

func (t *shapeTally) expectOutcomes() {
	const lag = 4096
	t.recent = bounded.NewRecent[requestKey, *shapeRow](lag)
}

// rowAgain is row, for a request that may have been counted lately.
func (t *shapeTally) rowAgain(call *history.Call) *shapeRow {
	if t.recent != nil {
		if row, ok := t.recent.Get(keyOf(call)); ok {
			return row
		}
	}
	return t.row(call)
}

type shapeRow struct {
	Shape
	recorded, replayed latency.Recorder
	operations         int64
}

// row returns the row of a request, and nil for one that is no part of the workload.
func (t *shapeTally) row(call *history.Call) *shapeRow {
	r := call.Request()
	if r.Command == "" || call.Command().Has(mongo.Greets|mongo.BeginsLogin) || r.Command == "saslContinue" {
		return nil
	}
	t.key = append(t.key[:0], r.DB...)
	t.key = append(append(append(t.key, 0), r.Collection...), 0)
	start := len(t.key)
	if r.Partial {
		t.key = append(append(t.key, r.Command...), shape.CutShort...)
	} else {
		t.key = shape.Append(t.key, r.Command, r.Body)
	}
	if row := t.byRequest[string(t.key)]; row != nil {
		return row
	}
	spelled, namespace := string(t.key), strings.Clone(r.Namespace())
	t.maps.Sample(fieldname.Message(namespace), r.Body)
	row := t.rowFor(shapeKey{namespace, t.generalize(spelled[start:], namespace)}, r.Command)
	if len(t.byRequest) == 2*maxShapes {
		clear(t.byRequest)
	}
	if len(spelled) <= start+shape.MaxLength {
		t.byRequest[spelled] = row
	}
	return row
}

// generalize hides the field names of a shape that are so far known to be data.
func (t *shapeTally) generalize(spelled, namespace string) string {
	return shape.Generalize(spelled, namespace, &t.maps)
}

func (t *shapeTally) rowFor(key shapeKey, command string) *shapeRow {
	if t.rows == nil {
		t.rows, t.byRequest = map[shapeKey]*shapeRow{}, map[string]*shapeRow{}
	}
	if t.rows[key] == nil && len(t.rows) >= maxShapes {
		key, command = shapeKey{shape: otherShapes}, ""
	}
	if t.rows[key] == nil {
		t.rows[key] = &shapeRow{Shape: Shape{Namespace: key.namespace, Command: strings.Clone(command), Shape: key.shape}}
	}
	return t.rows[key]
}

// groups returns the rows by the shape that they have, given all the maps that are known by now.
func (t *shapeTally) groups() map[shapeKey][]*shapeRow {
	groups := make(map[shapeKey][]*shapeRow, len(t.rows))
	for key, row := range t.rows {
		key.shape = t.generalize(key.shape, key.namespace)
		groups[key] = append(groups[key], row)
	}
	for _, rows := range groups {
		slices.SortFunc(rows, func(a, b *shapeRow) int { return cmp.Compare(a.Shape.Shape, b.Shape.Shape) })
	}
	return groups
}

func (t *shapeTally) count(op *history.Op) {
	row := t.row(op.Call)
	if row == nil {
		return
	}
	if t.recent != nil {
		t.recent.Put(keyOf(op.Call), row)
	}
	row.operations++
	if row.operations <= sampleFirst || row.operations%sampleEvery == 0 {
		message := fieldname.Message(op.Namespace().String())
		t.maps.Sample(message, op.Request().Body)
		t.maps.Sample(message, op.Reply().Body)
	}
	if !op.Continuation() {
		row.Count++
		row.RequestBytes += int64(op.Request().Size)
	}
	if op.Ending() != wire.Answered {
		return
	}
	row.ReplyBytes += int64(op.Reply().Size)
	row.Documents += documentsReturned(op)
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
		return int64(bsonx.Len(op.Batch().Documents))
	case "findAndModify":
		if bsonx.Nested(bsonx.Get(op.Reply().Body, "value")) != nil {
			return 1
		}
	}
	return 0
}

func (row *shapeRow) outcome(o *outcome.Outcome) {
	if o.Plan != "" && o.Complete && row.Command != "" {
		row.Plan = o.Plan
	}
	if o.Latency > 0 && !o.Op.Request().Awaited && !o.Op.Reply().Tailing {
		row.replayed.Add(o.Latency)
	}
}

// sum describes rows as one shape.
func sum(key shapeKey, rows []*shapeRow) Shape {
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
	return s
}

func (row *shapeRow) add(other *shapeRow) {
	row.Count += other.Count
	row.Errors += other.Errors
	row.RequestBytes += other.RequestBytes
	row.ReplyBytes += other.ReplyBytes
	row.Documents += other.Documents
	row.Plan = cmp.Or(row.Plan, other.Plan)
	row.recorded.Merge(other.recorded.Summary())
	row.replayed.Merge(other.replayed.Summary())
}

// fill adds the shapes to a report, the costliest first.
func (t *shapeTally) fill(report *Report, groups map[shapeKey][]*shapeRow) {
	report.Shapes, report.Maps = make([]Shape, 0, len(groups)), captured.MapsOf(&t.maps)
	for key, rows := range groups {
		report.Shapes = append(report.Shapes, sum(key, rows))
	}
	slices.SortFunc(report.Shapes, func(a, b Shape) int {
		return cmp.Or(cmp.Compare(b.Latency.Total, a.Latency.Total), cmp.Compare(b.Count, a.Count),
			cmp.Compare(a.Namespace, b.Namespace), cmp.Compare(a.Shape, b.Shape))
	})
	if other := t.rows[shapeKey{shape: otherShapes}]; other != nil {
		report.Warnings = append(report.Warnings, wire.Warning{Code: "too-many-shapes", Message: fmt.Sprintf(
			"There are more than %d query shapes; %d operations are counted under %q. Select fewer with --ns or --client.",
			maxShapes, other.Count, otherShapes)})
	}
}
