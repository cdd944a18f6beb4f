package schedule

import (
	"github.com/mongosleuth/mongosleuth/internal/prefetch"
	"github.com/mongosleuth/mongosleuth/replay/internal/order"
)

const fetchedTogether = 16

// fetch brings some steps and their messages into the processor's cache. Another core made them, some batches ago.
func fetch(steps []*order.Step) {
	for _, step := range steps {
		// These fields lie a line or so apart.
		prefetch.Use(int(step.Kind) + len(step.Recorded) + step.Deployment + len(step.Touched) + len(step.Database) + len(step.Skip) + len(step.Loose) + int(step.After))
	}
	for _, step := range steps {
		prefetch.Bytes(step.Body)
		prefetch.Bytes(step.Recorded)
		for _, c := range step.Touched {
			prefetch.Use(len(c.Name.DB))
		}
	}
}
