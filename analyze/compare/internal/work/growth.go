package work

import (
	"cmp"
	"math"
	"slices"

	"github.com/mongosleuth/mongosleuth/analyze"
)

const (
	// fullVote is the number of calls from which a shape has a full say in how its run grew. One that seeds a collection once has little.
	fullVote = 20
	// mostByCompany bounds the growth that other shapes can excuse, since two shapes may regress together.
	mostByCompany = 5
	// mostByTime bounds the growth that a longer run can excuse, since a regression makes a run longer too. It is taken where a length is unknown.
	mostByTime = 3
)

// growth says how much larger the later run is, by the shapes that both runs have.
type growth struct {
	// usual is the growth that most shapes reach.
	usual float64
	all   calls
	// busiest is the most calls of one of those shapes in the later run, and total the calls of all its shapes.
	busiest, total float64
}

// calls sums the calls of shapes that both runs have.
type calls struct{ before, after int64 }

func (c *calls) add(s *Shape) {
	if s.inBoth() {
		c.before, c.after = c.before+s.Before.Calls, c.after+s.After.Calls
	}
}

// without is the growth of the shapes other than s, which must be one of them.
func (c calls) without(s *Shape) float64 {
	return per(c.after-s.After.Calls, c.before-s.Before.Calls)
}

func growthOf(shapes []*Shape) growth {
	g := growth{usual: 1}
	var votes []sample
	for _, s := range shapes {
		g.total += float64(s.After.Calls)
		if s.inBoth() {
			g.all.add(s)
			g.busiest = max(g.busiest, float64(s.After.Calls))
			votes = append(votes, sample{per(s.After.Calls, s.Before.Calls), float64(min(s.Before.Calls, fullVote))})
		}
	}
	// Regressions must not pass for a larger run, nor their repair for a smaller one. So most shapes must agree.
	switch low, high := quantile(votes, 1.0/3), quantile(votes, 3.0/4); {
	case len(votes) == 0:
	case low > 1:
		g.usual = low
	case high < 1:
		g.usual = high
	}
	return g
}

// sample is a value that counts weight times.
type sample struct{ value, weight float64 }

// quantile sorts the samples, and returns the value that the share q of them do not exceed.
func quantile(samples []sample, q float64) float64 {
	slices.SortFunc(samples, func(a, b sample) int { return cmp.Compare(a.value, b.value) })
	var left float64
	for _, s := range samples {
		left += q * s.weight
	}
	for _, s := range samples {
		left -= s.weight
		if left <= 1e-9 {
			return s.value
		}
	}
	return 0
}

// expected is the calls of a shape that has grown as most have.
func (j *judge) expected(s *Shape) float64 {
	before, after := float64(s.Before.Calls), float64(s.After.Calls)
	if near(before, after, 1.1) {
		return after // Setting up takes the same calls in a run of any size.
	}
	return before * j.growth.usual
}

// explained is the most calls of a shape that have an innocent cause: more tests or traffic, in the whole run or on its collection, or more time.
func (j *judge) explained(s *Shape) float64 {
	if s.isNew() {
		return 0
	}
	company := max(j.growth.all.without(s), j.collections[s.Namespace].common.without(s))
	grown := min(company, mostByCompany*j.growth.usual)
	if s.After.timed() {
		grown = max(grown, min(cmp.Or(j.Longer, mostByTime), mostByTime*max(1, j.growth.usual)))
	}
	return max(j.expected(s), grown*float64(s.Before.Calls))
}

// timed reports whether a timer makes the calls, as when a queue is polled.
func (l *Load) timed() bool { return 2*l.Paced >= l.Calls }

// beyondChance reports whether a count is three standard deviations above the one expected, which is a count as well.
func beyondChance(count, expected float64) bool { return count-expected >= 3*math.Sqrt(count+expected) }

// moreData is how many times as much the later run gives a shape to read.
func (j *judge) moreData(s *Shape, measure analyze.ChangeKind) float64 {
	most := 1.0
	if s.command == "insert" {
		return most
	}
	for _, namespace := range s.namespaces() {
		insert := j.collections[namespace].insert
		if insert == nil {
			continue
		}
		grown := per(insert.After.Statements, insert.Before.Statements)
		if !s.SeededHere {
			// A longer capture has more inserts, and hardly more data.
			grown /= max(1, j.growth.usual)
		} else if measure == analyze.MoreBytes {
			grown = max(grown, per(insert.After.Bytes.Total, insert.Before.Bytes.Total))
		}
		most = max(most, grown)
	}
	return most
}
