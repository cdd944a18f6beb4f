package analyze

import (
	"time"

	"github.com/mongosleuth/mongosleuth/analyze/internal/rule"
	"github.com/mongosleuth/mongosleuth/analyze/latency"
	"github.com/mongosleuth/mongosleuth/decode/wire"
	"github.com/mongosleuth/mongosleuth/history"
)

const (
	// maxSteps bounds a series: past it, neighbouring steps are joined.
	maxSteps  = 200
	firstStep = 125 * time.Millisecond
)

// Series is the traffic in equal steps of time. Its lists have one entry per step.
type Series struct {
	Start       time.Time `json:"start"`
	StepSeconds float64   `json:"step_seconds"`
	Operations  []int64   `json:"operations"`
	Errors      []int64   `json:"errors"`
	// P50 and P99 are latencies in milliseconds, and 0 in a step without any.
	P50 []float64 `json:"p50_ms"`
	P99 []float64 `json:"p99_ms"`
	// OpenConnections is the most that were open at once.
	OpenConnections []int64 `json:"open_connections"`
	NewConnections  []int64 `json:"new_connections"`
	Logins          []int64 `json:"logins"`
	// Servers has the same steps for each of the first servers that were asked anything, with the busiest first.
	Servers []ServerSeries `json:"servers"`
}

// seriesTally builds a Series without knowing how long the input will be.
type seriesTally struct {
	start time.Time
	step  time.Duration
	steps []seriesStep
	conns *rule.PerConn[seriesConn]
	open  int64
	// servers has as many steps for each server as it has needed, of the same length.
	servers map[*history.Server]*[]serverStep
}

// seriesConn says whether a connection has been seen, and whether it is still counted as open.
type seriesConn struct{ seen, open bool }

type seriesStep struct {
	Activity
	latency latency.Recorder
}

func (t *seriesTally) opened(conn *history.Conn, at time.Time) { t.see(conn, t.stepAt(at), true) }

// see counts a connection at its first selected event, which is its opening if opens is set.
func (t *seriesTally) see(conn *history.Conn, step *seriesStep, opens bool) {
	if t.conns.Of(conn).seen {
		return
	}
	*t.conns.Of(conn) = seriesConn{seen: true, open: true}
	t.open++
	step.PeakConnections = max(step.PeakConnections, t.open)
	if isNew(conn) && (opens || !conn.Start().Time.Before(t.start)) {
		step.NewConnections++
	}
}

func (t *seriesTally) closing(conn *history.Conn, at time.Time) {
	t.see(conn, t.stepAt(at), false)
	t.release(conn)
}

func (t *seriesTally) release(conn *history.Conn) {
	if c := t.conns.Of(conn); c.open {
		c.open = false
		t.open--
	}
}

func (t *seriesTally) ended(op *history.Op, a Activity, at time.Time) {
	step := t.stepAt(at)
	t.see(op.Conn(), step, false)
	step.add(a)
	if a.Operations == 0 {
		return
	}
	own := t.serverStep(op.Conn().Server(), at)
	own.operations, own.errors = own.operations+1, own.errors+a.Errors
	if took, ok := op.Latency(); ok {
		step.latency.Add(took)
		own.timed(took, op.Split().Network)
	}
}

// turned takes what stands for an operation on a connection that cannot be read.
func (t *seriesTally) turned(conn *history.Conn, turn *wire.Turn, at time.Time) {
	step := t.stepAt(at)
	t.see(conn, step, false)
	own := t.serverStep(conn.Server(), at)
	step.Operations++
	own.operations++
	if turn.Ending == wire.Answered {
		step.latency.Add(turn.Split.Total())
		own.timed(turn.Split.Total(), turn.Split.Network)
	}
}

func (t *seriesTally) stepAt(at time.Time) *seriesStep {
	if t.step == 0 {
		t.start, t.step, t.servers = at.Truncate(time.Second), firstStep, map[*history.Server]*[]serverStep{}
	}
	since := max(0, at.Sub(t.start))
	for since/t.step >= maxSteps {
		t.halve()
	}
	i := int(since / t.step)
	for len(t.steps) <= i {
		t.steps = append(t.steps, seriesStep{Activity: Activity{PeakConnections: t.open}})
	}
	return &t.steps[i]
}

func (t *seriesTally) halve() {
	joined := make([]seriesStep, (len(t.steps)+1)/2, maxSteps)
	for i, from := range t.steps {
		joined[i/2].add(from.Activity)
		joined[i/2].latency.Join(&from.latency)
	}
	t.steps, t.step = joined, 2*t.step
	for _, steps := range t.servers {
		*steps = halved(*steps)
	}
}

func (t *seriesTally) describe() Series {
	n := len(t.steps)
	s := Series{
		Start: t.start.UTC(), StepSeconds: t.step.Seconds(),
		Operations: make([]int64, n), Errors: make([]int64, n), P50: make([]float64, n), P99: make([]float64, n),
		OpenConnections: make([]int64, n), NewConnections: make([]int64, n), Logins: make([]int64, n),
		Servers: t.describeServers(),
	}
	for i, step := range t.steps {
		took := step.latency.Summary()
		s.Operations[i], s.Errors[i], s.P50[i], s.P99[i] = step.Operations, step.Errors, took.P50, took.P99
		s.OpenConnections[i], s.NewConnections[i], s.Logins[i] = step.PeakConnections, step.NewConnections, step.Logins
	}
	return s
}
