package search

// Meter adds up what all the searches of one command examine.
type Meter struct {
	Examined int
	// Unsure is set if MongoDB may have a cheaper way to one of the searches.
	Unsure bool
	// Unbounded is set if one goes through a whole index.
	Unbounded bool
}

// examine counts one more document.
func (s *Search) examine() {
	s.Examined++
	if s.meter != nil {
		s.meter.Examined++
	}
}
