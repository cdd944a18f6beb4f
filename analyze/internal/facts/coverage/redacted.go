package coverage

import (
	"time"

	"github.com/mongosleuth/mongosleuth/analyze/internal/rule"
	"github.com/mongosleuth/mongosleuth/decode/wire"
)

// RemedyOriginal mends any gap that comes of redaction.
const RemedyOriginal = "Analyze the capture that this one was made from."

// Redacted says what is pseudonyms in any part of the input.
func (c *Coverage) Redacted() wire.Redaction { return c.redacted }

// LeftOutGap is the gap of a rule whose count can change with any trouble below the messages that lasts long enough.
// It is zero unless the original of a redacted capture showed one.
func (c *Coverage) LeftOutGap(atLeast time.Duration) rule.Gap {
	if c.leftOut == 0 || c.leftOut < atLeast {
		return rule.Gap{}
	}
	return rule.Partial("The packets showed trouble in the network or at a client, which the redacted capture leaves out.", RemedyOriginal)
}
