// Package errorburst is the rule error-burst: for a while, far more operations fail than usual.
package errorburst

import (
	"fmt"

	"github.com/mongosleuth/mongosleuth/analyze/captured"
	"github.com/mongosleuth/mongosleuth/analyze/internal/burst"
	"github.com/mongosleuth/mongosleuth/analyze/internal/facts/topology"
	"github.com/mongosleuth/mongosleuth/analyze/internal/rule"
	"github.com/mongosleuth/mongosleuth/decode/wire"
	"github.com/mongosleuth/mongosleuth/history"
	"github.com/mongosleuth/mongosleuth/internal/mongo"
	"github.com/mongosleuth/mongosleuth/internal/words"
)

var (
	burstErrors = rule.NewThreshold("errors", 10, "how many errors a five-second window must have")
	burstFactor = rule.NewThreshold("factor", 10, "how many times more common than usual they must be")
)

// Rule is error-burst.
var Rule = &rule.Rule{
	Name: "error-burst", Unit: "operations",
	Title: "For a while, far more operations fail than usual",
	Doc: "In a five-second window, a far larger share of a server's operations fail than did earlier in the capture. The " +
		"finding names the shapes and clients hit, and any election, restart, restore or index build just before. It is always info.",
	Silent:     "A steady rate of errors, such as contention for locks, and a few errors together.",
	Fix:        "Look at the error codes in the evidence. Around an election, retryable reads and writes hide such errors from the application.",
	Thresholds: []*rule.Threshold{burstErrors, burstFactor},
	Requires:   rule.Facts{topology.Fact},
	Start:      start,
}

func start(p *rule.Pass) rule.Checker {
	bursts := burst.NewDetector(p, burstErrors, burstFactor, word)
	rule.On(p, rule.Ended, func(op *history.Op) { count(bursts, op) })
	return bursts
}

func count(bursts *burst.Detector, op *history.Op) {
	if op.Ending() != wire.Answered || op.Command().Has(mongo.Housekeeping) {
		return
	}
	window := bursts.Count(op)
	// A getMore fails by design when its own client kills the cursor.
	if op.Outcome() == history.Failed && (op.Cursor() == nil || !op.Cursor().Killed()) {
		bursts.Hit(window, op, 0, func() rule.Note {
			return rule.Note{
				Text:   fmt.Sprintf("%s on %s fails with error %s", op.Command().Name, op.Namespace(), words.Error(op.Failure())),
				Values: rule.Named("error", captured.Text(op.Failure().Message)),
			}
		})
	}
}

func word(f *burst.Burst) (string, rule.Metrics) {
	share := float64(f.Hits) / float64(f.Operations)
	return fmt.Sprintf("%d of %s failed (%s), against the usual %s.",
		f.Hits, words.Counted(f.Operations, "operation"), words.Percent(share), words.Percent(f.Usual)), rule.Metrics{"worst_share": share}
}
