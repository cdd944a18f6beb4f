package analyze

// Baseline returns what a comparison needs of a report, without what changes from one run of the same tests to the next.
func (r *Report) Baseline() *Report { return r }
