package work

import "github.com/mongosleuth/mongosleuth/analyze"

// A new shape is costly only if leastTimed calls show it, and each takes dearerThanUsual
// times as long as a usual one of the same run, and at least leastMillis. Together they take leastTotal.
const (
	leastTimed      = 3
	dearerThanUsual = 5
	leastMillis     = 2
	leastTotal      = 100
)

// timing holds the times that a shape is held against. They come from its own run, and so from the same machine.
type timing struct {
	// total is the time of all calls of the later run. It rests on medians, which one pause does not move.
	total float64
	// before and after are the usual time of a read, and of a write.
	before, after map[bool]float64
}

func (l *Load) millis() float64 { return l.Millis * float64(l.Calls) }

func timingOf(shapes []*Shape) timing {
	t := timing{before: map[bool]float64{}, after: map[bool]float64{}}
	for _, s := range shapes {
		t.total += s.After.millis()
	}
	for _, writes := range []bool{false, true} {
		var before, after []sample
		for _, s := range shapes {
			// Writes wait for the disk, so they are no measure for reads, nor reads for them unless there is no other.
			if s.inBoth() && s.Writes() == writes {
				vote := float64(min(s.After.Calls, fullVote))
				before, after = append(before, sample{s.Before.Millis, vote}), append(after, sample{s.After.Millis, vote})
			}
		}
		t.before[writes], t.after[writes] = quantile(before, 0.5), quantile(after, 0.5)
	}
	return t
}

// time finds a new shape that takes a large share of all database time.
func (j *judge) time(s *Shape) *Excess {
	is, like := &s.After, s.Writes()
	if j.pace.after[like] == 0 {
		like = !like
	}
	usual, share := j.pace.after[like], per(is.millis(), j.pace.total)
	dear := is.Calls >= leastTimed && is.Millis >= max(leastMillis, dearerThanUsual*usual) && is.millis() >= leastTotal
	if !s.isNew() || s.command == "insert" || !dear || share < j.limits.TimeShare {
		return nil
	}
	// What it took over is counted in usual calls of the earlier run. A baseline has no times, so there the plans must do, which have passed.
	var taken float64
	for _, donor := range j.donors(s) {
		if donor.Before.Millis == 0 && min(donor.Before.Searches.Statements, is.Searches.Statements) > 0 && j.lost(donor) >= float64(is.Calls)/3 {
			return nil
		}
		taken += j.lost(donor) * per(donor.Before.Millis, j.pace.before[like])
	}
	if per(is.millis(), usual) < j.limits.CostRatio*taken {
		return nil
	}
	return &Excess{Kind: analyze.CostlyShape, Shape: s, Replaced: j.former(s), After: share}
}

// fellBehind reports whether a shape has become far slower, beyond what the usual call of its run has.
func (j *judge) fellBehind(s *Shape) bool {
	machine := max(1, per(j.pace.after[s.Writes()], j.pace.before[s.Writes()]))
	return s.Before.Millis > 0 && s.After.Millis >= max(leastMillis, dearerThanUsual*machine*s.Before.Millis)
}
