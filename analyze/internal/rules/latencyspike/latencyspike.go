// Package latencyspike is the rule latency-spike: for a while, operations take far longer than usual.
package latencyspike

import (
	"fmt"

	"github.com/mongosleuth/mongosleuth/analyze/internal/burst"
	"github.com/mongosleuth/mongosleuth/analyze/internal/facts/topology"
	"github.com/mongosleuth/mongosleuth/analyze/internal/rule"
	"github.com/mongosleuth/mongosleuth/history"
	"github.com/mongosleuth/mongosleuth/internal/bounded"
	"github.com/mongosleuth/mongosleuth/internal/bsonx"
	"github.com/mongosleuth/mongosleuth/internal/mongo"
	"github.com/mongosleuth/mongosleuth/internal/words"
)

var (
	spikeOperations = rule.NewThreshold("operations", 10, "how many slow operations a five-second window must have")
	spikeFactor     = rule.NewThreshold("factor", 10, "how many times slower than usual an operation must be, and how many times more common such operations")
	spikeFloor      = rule.NewThreshold("floor_seconds", 0.1, "the latency below which no operation is slow")
)

// Rule is latency-spike.
var Rule = &rule.Rule{
	Name: "latency-spike", Unit: "operations",
	Title: "For a while, operations take far longer than usual",
	Doc: "In a five-second window, many operations on a server take far longer than the same command on the same collection " +
		"did earlier in the capture. The finding names the shapes and clients hit, and any election, restart, restore or " +
		"index build just before. It is always info.",
	Silent:     "Queries that are always slow, a single slow operation, and time spent in an awaited hello or getMore.",
	Fix:        "Look in the server's log and metrics for what it was doing then: an election, an index build, a checkpoint, a backup.",
	Thresholds: []*rule.Threshold{spikeOperations, spikeFactor, spikeFloor},
	Requires:   rule.Facts{topology.Fact},
	Start:      start,
}

func start(p *rule.Pass) rule.Checker {
	c := &checker{Pass: p, usual: bounded.NewRecent[uint64, *float32](maxQueries)}
	c.Detector = burst.NewDetector(p, spikeOperations, spikeFactor, c.word)
	rule.On(p, rule.Ended, c.ended)
	return c
}

const maxQueries = 40_000

type checker struct {
	*rule.Pass
	*burst.Detector
	// usual holds a moving average of latency, in seconds, under the hash of each command and collection.
	usual *bounded.Recent[uint64, *float32]
}

func (c *checker) ended(op *history.Op) {
	took, ok := op.Latency()
	command := op.Command()
	if !ok || !command.Has(mongo.HasStatements|mongo.Queries) && command.Name != "getMore" {
		return
	}
	window, seconds := c.Count(op), max(1e-6, took.Seconds())
	key := bsonx.Mix(op.Namespace().Hash(), bsonx.HashText(command.Name))
	average, known := c.usual.Get(key)
	if !known {
		c.usual.Put(key, new(float32(seconds)))
		return
	}
	usual := float64(*average)
	// An outlier moves the average by little, so that a spike does not become its own baseline.
	const weight, outlierWeight = 0.05, 0.002
	if seconds < c.Number(spikeFloor) || seconds < usual*c.Number(spikeFactor) {
		*average += float32(weight * (seconds - usual))
		return
	}
	*average *= 1 + outlierWeight
	c.Hit(window, op, seconds, func() rule.Note {
		return rule.Note{Text: fmt.Sprintf("%s on %s took %s, against the usual %s",
			op.Command().Name, op.Namespace(), words.Duration(took), words.Duration(words.Seconds(usual)))}
	})
}

func (c *checker) word(f *burst.Burst) (string, rule.Metrics) {
	return fmt.Sprintf("%d of %s took over %g times as long as usual, and the slowest %s.",
		f.Hits, words.Counted(f.Operations, "operation"), c.Number(spikeFactor), words.Duration(words.Seconds(f.Worst))), rule.Metrics{"worst_seconds": f.Worst}
}
