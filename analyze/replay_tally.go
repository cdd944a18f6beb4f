package analyze

import (
	"cmp"
	"slices"
	"strings"

	"github.com/mongosleuth/mongosleuth/analyze/captured"
	"github.com/mongosleuth/mongosleuth/analyze/latency"
	"github.com/mongosleuth/mongosleuth/internal/bsonx"
	"github.com/mongosleuth/mongosleuth/internal/fieldname"
	"github.com/mongosleuth/mongosleuth/internal/mongo"
	"github.com/mongosleuth/mongosleuth/replay/outcome"
)

// replayTally gathers a [ReplayShape].
type replayTally struct {
	Verdicts
	Differences []Difference
	answers     answerTally
	// against is the latency of the second of two deployments.
	against latency.Recorder
}

func (s *replayTally) describe(shape *Shape) ReplayShape {
	described := ReplayShape{
		Namespace: shape.Namespace, Command: shape.Command, Shape: shape.Shape, Verdicts: s.Verdicts,
		Differences: append([]Difference{}, s.Differences...), Answers: s.answers.describe(),
	}
	if against := s.against.Summary(); against.Samples > 0 {
		described.AgainstLatency = &against
	}
	return described
}

func (v *Verdicts) count(verdict outcome.Verdict) {
	switch verdict {
	case outcome.Matched:
		v.Matched++
	case outcome.Seeded:
		v.Seeded++
	case outcome.Differed:
		v.Differed++
	case outcome.Unsupported:
		v.Unsupported++
	case outcome.Unverifiable:
		v.Unverifiable++
	case outcome.Skipped:
		v.Skipped++
	}
}

func (w *workload) outcome(row *shapeRow, o *outcome.Outcome) {
	w.verdicts.count(o.Verdict)
	if o.Verdict != outcome.Matched && o.Verdict != outcome.Differed && o.Verdict != outcome.Seeded {
		if w.reasons == nil {
			w.reasons = map[outcome.Verdict]map[string]int64{outcome.Unsupported: {}, outcome.Unverifiable: {}, outcome.Skipped: {}}
		}
		countBounded(w.reasons[o.Verdict], maxReplayKeys, cmp.Or(o.Feature, o.Reason.String()), otherReasons)
	}
	if row == nil {
		return
	}
	if o.Plan != "" && o.Complete && row.Command != "" {
		row.Plan = o.Plan
	}
	onTarget := o.Latency
	if o.Reference != nil {
		onTarget = o.Reference.Latency
		if o.Latency > 0 && !o.Op.Awaited() {
			row.outcomes.against.Add(o.Latency)
		}
	}
	if onTarget > 0 && !o.Op.Awaited() {
		row.replayed.Add(onTarget)
	}
	row.outcomes.count(o.Verdict)
	if o.Verdict == outcome.Differed && row.outcomes.hasRoomFor(captured.Path(o.Difference.Path)) {
		row.outcomes.Differences = append(row.outcomes.Differences, differenceOf(o))
		// The path of a difference may lead through a map that no sample has shown.
		message := fieldname.Message(o.Op.Namespace().String())
		w.maps.Learn(message, o.Op.Reply().Body)
		w.maps.Learn(message, o.Reply)
		if o.Reference != nil {
			w.maps.Learn(message, o.Reference.Reply)
		}
	}
}

func (s *replayTally) hasRoomFor(path captured.Path) bool {
	return len(s.Differences) < maxDifferences &&
		!slices.ContainsFunc(s.Differences, func(d Difference) bool { return withoutPositions(d.Path) == withoutPositions(path) })
}

// add counts the outcomes of another shape too.
func (s *replayTally) add(other *replayTally) {
	s.answers.add(&other.answers)
	s.against.Merge(other.against.Summary())
	s.Matched += other.Matched
	s.Seeded += other.Seeded
	s.Differed += other.Differed
	s.Unsupported += other.Unsupported
	s.Unverifiable += other.Unverifiable
	s.Skipped += other.Skipped
	for _, d := range other.Differences {
		if s.hasRoomFor(d.Path) {
			s.Differences = append(s.Differences, d)
		}
	}
}

func withoutPositions(path captured.Path) string {
	return strings.Join(slices.DeleteFunc(strings.Split(string(path), "."), fieldname.IsNumber), ".")
}

func differenceOf(o *outcome.Outcome) Difference {
	at := o.Op.Request().At
	d := Difference{
		Path: captured.Path(strings.Clone(o.Difference.Path)), Note: o.Reason.String(),
		Time: at.Time.UTC(), File: at.File, Frame: at.Frame, Connection: o.Op.Conn().ID(),
	}
	first, second := captured.Contrast(o.Difference.Recorded, o.Difference.Replayed)
	if o.Reference == nil {
		d.Recorded, d.Replayed, d.Error = first, second, errorText(o.Reply)
	} else {
		d.Target, d.TargetError = first, errorText(o.Reference.Reply)
		d.Against, d.AgainstError = second, errorText(o.Reply)
	}
	return d
}

func errorText(reply bsonx.Doc) captured.Value {
	if failure := mongo.ErrorOf(reply); failure.Message != "" {
		return captured.Text(failure.Message)
	}
	return captured.Value{}
}
