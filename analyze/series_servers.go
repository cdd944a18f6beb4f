package analyze

import (
	"cmp"
	"slices"
	"time"

	"github.com/mongosleuth/mongosleuth/history"
	"github.com/mongosleuth/mongosleuth/internal/words"
)

// maxServerSeries is how many servers get a series of their own.
const maxServerSeries = 64

// ServerSeries is one server's part of a [Series].
type ServerSeries struct {
	Address    string  `json:"address"`
	Operations []int64 `json:"operations"`
	Errors     []int64 `json:"errors"`
	// Mean and Max are latencies in milliseconds, and Network is the network's part of Mean. They are 0 in a step without any.
	Mean    []float64 `json:"mean_ms"`
	Max     []float64 `json:"max_ms"`
	Network []float64 `json:"network_ms"`
}

type serverStep struct {
	operations, errors, samples int64
	total, longest, network     time.Duration
}

func (s *serverStep) timed(took, network time.Duration) {
	s.add(serverStep{samples: 1, total: took, longest: took, network: network})
}

func (s *serverStep) add(other serverStep) {
	s.operations += other.operations
	s.errors += other.errors
	s.samples += other.samples
	s.total += other.total
	s.longest = max(s.longest, other.longest)
	s.network += other.network
}

// serverStep must follow [seriesTally.stepAt] for the same time. For a server past the bound it returns a step that nothing reads.
func (t *seriesTally) serverStep(server *history.Server, at time.Time) *serverStep {
	steps := t.servers[server]
	if steps == nil {
		if len(t.servers) == maxServerSeries {
			return new(serverStep)
		}
		steps = new([]serverStep)
		t.servers[server] = steps
	}
	i := int(max(0, at.Sub(t.start)) / t.step)
	for len(*steps) <= i {
		*steps = append(*steps, serverStep{})
	}
	return &(*steps)[i]
}

func halved(steps []serverStep) []serverStep {
	joined := make([]serverStep, (len(steps)+1)/2)
	for i, step := range steps {
		joined[i/2].add(step)
	}
	return joined
}

func (t *seriesTally) describeServers() []ServerSeries {
	// Several inputs can show one server, which has one name by now.
	byName, operations := map[string][]serverStep{}, map[string]int64{}
	for server, steps := range t.servers {
		name := server.Name()
		if byName[name] == nil {
			byName[name] = make([]serverStep, len(t.steps))
		}
		for i, step := range *steps {
			byName[name][i].add(step)
			operations[name] += step.operations
		}
	}
	all := []ServerSeries{}
	for name, steps := range byName {
		s := ServerSeries{Address: name}
		for _, step := range steps {
			millis := func(d time.Duration, samples int64) float64 {
				return words.Round(d.Seconds() * 1000 / float64(max(1, samples)))
			}
			s.Operations, s.Errors = append(s.Operations, step.operations), append(s.Errors, step.errors)
			s.Mean, s.Max = append(s.Mean, millis(step.total, step.samples)), append(s.Max, millis(step.longest, 1))
			s.Network = append(s.Network, millis(step.network, step.samples))
		}
		all = append(all, s)
	}
	slices.SortFunc(all, func(a, b ServerSeries) int {
		return cmp.Or(cmp.Compare(operations[b.Address], operations[a.Address]), cmp.Compare(a.Address, b.Address))
	})
	return all
}
