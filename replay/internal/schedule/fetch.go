package schedule

import "github.com/mongosleuth/mongosleuth/replay/internal/order"

const (
	fetchedTogether = 16
	// Of each message, the first maxFetched bytes are fetched. The processor follows a longer read by itself.
	cacheLine, maxFetched = 64, 2048
)

// fetch brings the messages of some steps into the processor's cache, and returns a sum of no meaning.
//
// Another core read them, some batches ago. A walk over BSON learns each address from the load before it,
// and so would wait for memory line by line. These loads depend on nothing, so their waits overlap.
func fetch(steps []*order.Step) (sum byte) {
	for _, step := range steps {
		// These fields lie a line or so apart.
		sum += byte(step.Kind) + byte(len(step.Recorded)+step.Deployment+len(step.Touched)+len(step.Database)+len(step.Skip)+len(step.Loose)) + byte(step.After)
	}
	for _, step := range steps {
		sum += touch(step.Body) + touch(step.Recorded)
	}
	return sum
}

func touch(message []byte) (sum byte) {
	for at := min(len(message), maxFetched) - 1; at >= 0; at -= cacheLine {
		sum += message[at]
	}
	if len(message) > 0 {
		sum += message[0]
	}
	return sum
}
