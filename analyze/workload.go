package analyze

import (
	"github.com/mongosleuth/mongosleuth/decode/wire"
	"github.com/mongosleuth/mongosleuth/internal/bsonx"
	"github.com/mongosleuth/mongosleuth/internal/fieldname"
	"github.com/mongosleuth/mongosleuth/replay/outcome"
)

// workload describes the selected traffic, by shape and over time, without judging it.
type workload struct {
	shapes shapeTally
	series seriesTally
	replay replayTally
}

func (w *workload) event(e *wire.Event) {
	if e.Kind == wire.Requested {
		return
	}
	w.series.event(e)
	if e.Kind == wire.Ended {
		w.shapes.exchange(e.Exchange)
	}
}

func (w *workload) outcome(o *outcome.Outcome) {
	row := w.shapes.rowAgain(o.Op.Exchange())
	if row != nil {
		row.outcome(o)
	}
	if w.replay.add(row, o) {
		// The path of a difference may lead through a map that no sample has shown.
		message := fieldname.Message(o.Op.Exchange().Request.Namespace())
		w.shapes.maps.Learn(message, o.Op.Exchange().Reply.Body)
		w.shapes.maps.Learn(message, o.Reply)
	}
}

func (w *workload) fill(report *Report) {
	groups := w.shapes.groups()
	w.shapes.fill(report, groups)
	w.series.fill(report)
	w.replay.fill(report, groups)
}

// isLogin reports whether a request begins a login.
func isLogin(r *wire.Request) bool {
	return r.Command == "saslStart" || r.Command == "authenticate" ||
		r.IsHello() && bsonx.Get(r.Body, "speculativeAuthenticate").Type != 0
}
