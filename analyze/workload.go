package analyze

import (
	"github.com/mongosleuth/mongosleuth/internal/fieldname"
	"github.com/mongosleuth/mongosleuth/replay/outcome"
)

// workload describes the selected traffic, by shape and over time, without judging it.
type workload struct {
	shapes shapeTally
	series seriesTally
	replay replayTally
}

func (w *workload) outcome(o *outcome.Outcome) {
	row := w.shapes.rowAgain(o.Op.Call)
	if row != nil {
		row.outcome(o)
	}
	if w.replay.add(row, o) {
		// The path of a difference may lead through a map that no sample has shown.
		message := fieldname.Message(o.Op.Namespace().String())
		w.shapes.maps.Learn(message, o.Op.Reply().Body)
		w.shapes.maps.Learn(message, o.Reply)
	}
}

func (w *workload) fill(report *Report) {
	groups := w.shapes.groups()
	w.shapes.fill(report, groups)
	w.series.fill(report)
	w.replay.fill(report, groups)
}
