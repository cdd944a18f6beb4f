package decode

import (
	"slices"

	"github.com/mongosleuth/mongosleuth/capture"
	"github.com/mongosleuth/mongosleuth/decode/internal/recorded"
	"github.com/mongosleuth/mongosleuth/decode/wire"
)

// runEnd is where a recording has come to, which is all that its next file needs.
type runEnd struct {
	order uint64
	// closes are those with which its latest file ends. They are real only if the recording goes on.
	closes []heldClose
}

type heldClose struct {
	conn recordedConn
	at   wire.Position
}

func (e *runEnd) hold(conn recordedConn, at wire.Position) {
	if len(e.closes) < capture.MaxConnections {
		e.closes = append(e.closes, heldClose{conn, at})
	}
}

// follow takes the next record of a recording that has opens and closes, and settles what its earlier files left open.
func (r *recordings) follow(d *decoder, record *recorded.Record, at wire.Position) *runEnd {
	end := r.ends[record.Run]
	if end == nil {
		end = r.begin(at)
		r.ends[record.Run] = end
	} else if record.Start != nil && record.Start.Lowest > end.order+1 {
		d.tally.note(missingFile, incident{at: at, bytes: int64(record.Start.Lowest - end.order - 1)})
		r.interrupt(record.Run, at)
	}
	end.order = max(end.order, record.Order)
	for len(end.closes) > 0 && (record.Kind == recorded.Open || at.Time.Sub(end.closes[0].at.Time) > recorded.StopSpan) {
		r.closed(end.closes[0].conn, end.closes[0].at)
		end.closes = end.closes[1:]
	}
	return end
}

// begin starts a recording, and ends the connections of those that were stopped before it.
func (r *recordings) begin(at wire.Position) *runEnd {
	for run, end := range r.ends {
		if len(end.closes) > 0 && at.Time.Sub(end.closes[len(end.closes)-1].at.Time) > recorded.StopSpan || len(r.ends) > maxOpenInputs {
			delete(r.ends, run)
		}
	}
	r.close(slices.DeleteFunc(r.idlest(), func(key recordedConn) bool {
		return !r.open[key].lifecycle || r.ends[r.open[key].run] != nil
	}), at.Time)
	return new(runEnd)
}

// interrupt ends the connections of a recording that lacks a file, in which any of them may have closed.
func (r *recordings) interrupt(run *recorded.Run, at wire.Position) {
	own := slices.DeleteFunc(r.idlest(), func(key recordedConn) bool { return r.open[key].run != run })
	for _, key := range own {
		if talk := r.open[key]; talk.track != nil {
			talk.lose(at)
		}
	}
	r.close(own, at.Time)
}
