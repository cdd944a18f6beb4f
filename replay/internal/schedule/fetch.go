package schedule

import (
	"github.com/mongosleuth/mongosleuth/internal/prefetch"
	"github.com/mongosleuth/mongosleuth/replay/internal/order"
)

// A step is fetched from the core that made it, and later its messages, since the step gives their addresses.
const stepAhead, messagesAhead = 4, 2

// fetchAhead asks for the memory of the steps that follow the first.
func fetchAhead(steps []*order.Step) {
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
