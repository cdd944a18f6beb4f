package rules

import (
	"fmt"

	"github.com/mongosleuth/mongosleuth/analyze/captured"
	"github.com/mongosleuth/mongosleuth/analyze/internal/state"
	"github.com/mongosleuth/mongosleuth/decode/wire"
)

var (
	burstErrors = &Threshold{"errors", 10, "how many errors a five-second window must have"}
	burstFactor = &Threshold{"factor", 10, "how many times more common than usual they must be"}
)

var errorBurst = &Rule{
	Name: "error-burst", Unit: "operations",
	Title: "For a while, far more operations fail than usual",
	Doc: "In a five-second window, a far larger share of a server's operations fail than did earlier in the capture. The " +
		"finding names the shapes and clients hit, and any election, restart, restore or index build just before. It is always info.",
	Silent:     "A steady rate of errors, such as contention for locks, and a few errors together.",
	Fix:        "Look at the error codes in the evidence. Around an election, retryable reads and writes hide such errors from the application.",
	Thresholds: []*Threshold{burstErrors, burstFactor},
	start:      func(e *env) checker { return &errorChecker{newBursts(e, burstErrors, burstFactor)} },
}

type errorChecker struct{ bursts }

func (c *errorChecker) Exchange(op *state.Op) {
	if op.Ending != wire.Answered || op.Kind.Housekeeping() || op.Conn.Source == wire.FromLog {
		return
	}
	// A getMore fails by design when its own client kills the cursor.
	if window := c.operation(op); op.Failed() && (op.Cursor == nil || !op.Cursor.Ended()) {
		window.hit(c.env, op, 0, func() note {
			return note{
				text:   fmt.Sprintf("%s on %s fails with error %s", op.Request.Command, op.NS.Name, errorName(int32(op.Reply.Code), op.CodeName())),
				values: named("error", captured.Text(op.ErrorText())),
			}
		})
	}
}

func (c *errorChecker) report(s *sheet) {
	c.describe(s, func(f *burstFigures) (string, metrics) {
		share := float64(f.hits) / float64(f.operations)
		return fmt.Sprintf("From %s, %d of %s failed (%s), against the usual %s.",
			clock(f.start), f.hits, counted(f.operations, "operation"), percent(share), percent(f.usual)), metrics{"worst_share": share}
	})
}
