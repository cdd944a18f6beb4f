package order

import "github.com/mongosleuth/mongosleuth/internal/prefetch"

// maxSpare is how many drafts wait to be used again.
const maxSpare = 2048

// Reuse takes back what [Sequencer.Steps] gave, once all of it has been played.
// Nothing may refer to those steps or their lists any longer, apart from those marked by [Step.Keep].
func (s *Sequencer) Reuse(steps []*Step) {
	for _, step := range steps {
		if d := step.reusable; d != nil && len(s.spare) < maxSpare {
			*d = draft{}
			s.spare = append(s.spare, d)
		}
	}
	if clear(steps); cap(steps) <= maxSpare {
		s.spareSteps = steps[:0]
	}
}

// Keep exempts a step from [Sequencer.Reuse].
func (s *Step) Keep() { s.reusable = nil }

func (s *Sequencer) newDraft() *draft {
	last := len(s.spare) - 1
	if last < 0 {
		return new(draft)
	}
	if last > 0 {
		prefetch.Value(s.spare[last-1])
	}
	d := s.spare[last]
	s.spare[last], s.spare = nil, s.spare[:last]
	return d
}
