package rules

import (
	"fmt"

	"github.com/mongosleuth/mongosleuth/analyze/internal/state"
	"github.com/mongosleuth/mongosleuth/decode/wire"
	"github.com/mongosleuth/mongosleuth/internal/bounded"
	"github.com/mongosleuth/mongosleuth/internal/plain"
)

var (
	spikeOperations = &Threshold{"operations", 10, "how many slow operations a five-second window must have"}
	spikeFactor     = &Threshold{"factor", 10, "how many times slower than usual an operation must be, and how many times more common such operations"}
	spikeFloor      = &Threshold{"floor_seconds", 0.1, "the latency below which no operation is slow"}
)

var latencySpike = &Rule{
	Name: "latency-spike", Unit: "operations",
	Title: "For a while, operations take far longer than usual",
	Doc: "In a five-second window, many operations on a server take far longer than the same command on the same collection " +
		"did earlier in the capture. The finding names the shapes and clients hit, and any election, restart, restore or " +
		"index build just before. It is always info.",
	Silent:     "Queries that are always slow, a single slow operation, and time spent in an awaited hello or getMore.",
	Fix:        "Look in the server's log and metrics for what it was doing then: an election, an index build, a checkpoint, a backup.",
	Thresholds: []*Threshold{spikeOperations, spikeFactor, spikeFloor},
	start: func(e *env) checker {
		return &spikeChecker{bursts: newBursts(e, spikeOperations, spikeFactor), usual: bounded.NewRecent[*state.Namespace, *usualLatencies](state.MaxNamespaces / 2)}
	},
}

type spikeChecker struct {
	bursts
	usual *bounded.Recent[*state.Namespace, *usualLatencies]
}

// usualLatencies is a moving average, in seconds, for each kind of command on one collection.
type usualLatencies [state.Distinct + 1]float32

func (c *spikeChecker) Exchange(op *state.Op) {
	took, ok := op.Latency()
	if !ok || op.Conn.Source == wire.FromLog || op.Kind == state.Other || op.Kind.Housekeeping() || op.Kind > state.Distinct {
		return
	}
	window := c.operation(op)
	latencies, known := c.usual.Get(op.NS)
	if !known {
		latencies = new(usualLatencies)
		c.usual.Put(op.NS, latencies)
	}
	usual, seconds := float64(latencies[op.Kind]), max(1e-6, took.Seconds())
	if usual == 0 {
		latencies[op.Kind] = float32(seconds)
		return
	}
	// An outlier moves the average by little, so that a spike does not become its own baseline.
	const weight, outlierWeight = 0.05, 0.002
	if seconds < c.number(spikeFloor) || seconds < usual*c.number(spikeFactor) {
		latencies[op.Kind] += float32(weight * (seconds - usual))
		return
	}
	latencies[op.Kind] *= 1 + outlierWeight
	window.hit(c.env, op, seconds, func() note {
		return note{text: fmt.Sprintf("%s on %s took %s, against the usual %s", op.Request.Command, op.NS.Name, plain.Duration(took), plain.Duration(fromSeconds(usual)))}
	})
}

func (c *spikeChecker) report(s *sheet) {
	c.describe(s, func(f *burstFigures) (string, metrics) {
		return fmt.Sprintf("From %s, %d of %s took over %g times as long as usual, and the slowest %s.",
			clock(f.start), f.hits, counted(f.operations, "operation"), c.number(spikeFactor), plain.Duration(fromSeconds(f.worst))), metrics{"worst_seconds": f.worst}
	})
}
