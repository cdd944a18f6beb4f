package analyze

import (
	"time"

	"github.com/mongosleuth/mongosleuth/analyze/latency"
	"github.com/mongosleuth/mongosleuth/decode/wire"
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
}

// seriesTally builds a Series without knowing how long the input will be.
type seriesTally struct {
	start time.Time
	step  time.Duration
	steps []seriesStep
	// closing holds the connections seen so far, and whether each has begun to close.
	closing map[uint64]bool
	open    int64
}

type seriesStep struct {
	operations, errors, peak, opened, logins int64
	latency                                  latency.Recorder
}

func (t *seriesTally) event(e *wire.Event) {
	if e.Conn == nil {
		return
	}
	step := t.stepAt(e.At.Time)
	closing, known := t.closing[e.Conn.ID]
	if !known && e.Kind != wire.Closed {
		t.closing[e.Conn.ID] = false
		t.open++
		step.peak = max(step.peak, t.open)
		if !e.Conn.MidStream && !e.Conn.Continued && (e.Kind == wire.Opened || !e.Conn.Start.Time.Before(t.start)) {
			step.opened++
		}
		known = true
	}
	switch e.Kind {
	case wire.Closing, wire.Closed:
		if known && !closing {
			t.open--
		}
		if t.closing[e.Conn.ID] = true; e.Kind == wire.Closed {
			delete(t.closing, e.Conn.ID)
		}
	case wire.Ended:
		step.exchange(e.Exchange)
	}
}

func (s *seriesStep) exchange(x *wire.Exchange) {
	if x.Request.Command == "" || x.Continuation {
		return
	}
	s.operations++
	if isLogin(&x.Request) {
		s.logins++
	}
	if x.Ending == wire.Answered && x.Reply.Failed() {
		s.errors++
	}
	if took, ok := x.Latency(); ok {
		s.latency.Add(took)
	}
}

func (t *seriesTally) stepAt(at time.Time) *seriesStep {
	if t.step == 0 {
		t.start, t.step, t.closing = at.Truncate(time.Second), firstStep, map[uint64]bool{}
	}
	since := max(0, at.Sub(t.start))
	for since/t.step >= maxSteps {
		t.halve()
	}
	i := int(since / t.step)
	for len(t.steps) <= i {
		t.steps = append(t.steps, seriesStep{peak: t.open})
	}
	return &t.steps[i]
}

func (t *seriesTally) halve() {
	joined := make([]seriesStep, (len(t.steps)+1)/2, maxSteps)
	for i, from := range t.steps {
		to := &joined[i/2]
		to.operations += from.operations
		to.errors += from.errors
		to.opened += from.opened
		to.logins += from.logins
		to.peak = max(to.peak, from.peak)
		to.latency.Merge(from.latency.Summary())
	}
	t.steps, t.step = joined, 2*t.step
}

func (t *seriesTally) fill(report *Report) {
	n := len(t.steps)
	s := Series{
		Start: t.start.UTC(), StepSeconds: t.step.Seconds(),
		Operations: make([]int64, n), Errors: make([]int64, n), P50: make([]float64, n), P99: make([]float64, n),
		OpenConnections: make([]int64, n), NewConnections: make([]int64, n), Logins: make([]int64, n),
	}
	for i, step := range t.steps {
		took := step.latency.Summary()
		s.Operations[i], s.Errors[i], s.P50[i], s.P99[i] = step.operations, step.errors, took.P50, took.P99
		s.OpenConnections[i], s.NewConnections[i], s.Logins[i] = step.peak, step.opened, step.logins
	}
	report.Series = s
}
