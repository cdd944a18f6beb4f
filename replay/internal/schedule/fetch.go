package schedule

import (
	"github.com/mongosleuth/mongosleuth/internal/prefetch"
	"github.com/mongosleuth/mongosleuth/replay/internal/order"
)

// A step is fetched from the core that made it, and later its messages, since the step gives their addresses.
const stepAhead, messagesAhead = 4, 2

// maxBatchBytes is how much of a batch of statements is fetched. More would not stay in the cache.
const maxBatchBytes = 256 << 10

// fetchAhead asks for the memory of the steps that follow the first, and for the rest of the first if that is a batch.
func fetchAhead(steps []*order.Step) {
	if first := steps[0]; first.NumStatements > 1 {
		prefetch.From(&first.Body[0], uintptr(min(len(first.Body), maxBatchBytes)))
	}
	if len(steps) > stepAhead {
		prefetch.Value(steps[stepAhead])
	}
	if len(steps) > messagesAhead {
		step := steps[messagesAhead]
		prefetch.Slice(step.Body)
		prefetch.Slice(step.Recorded)
		prefetch.Slice(step.Touched)
	}
}
