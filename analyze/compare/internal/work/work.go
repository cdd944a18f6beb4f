package work

import (
	"cmp"
	"regexp"
	"slices"
	"strings"

	"github.com/mongosleuth/mongosleuth/analyze"
	"github.com/mongosleuth/mongosleuth/internal/mongo"
)

// Load is what one shape did in one run. What the run does not show is zero.
type Load struct {
	Calls int64
	analyze.Work
	// Searches is the part of the work's two that can be trusted.
	Searches analyze.Searches
	// Millis is the median time of a call.
	Millis float64
}

// Shape is a query or a write in both runs.
type Shape struct {
	Namespace, Text string
	// Joins lists the other namespaces that it reads or writes.
	Joins []string
	// SeededHere is set if the runs themselves gave the collection its documents.
	SeededHere    bool
	Before, After Load

	command string
	words   []string
}

// Runs is two runs of one application.
type Runs struct {
	Shapes []*Shape
	// Longer is how many times as long the later run is, or 0 if that is not known.
	Longer float64
	// Sampled is set if a run shows only its slow calls, so that only plans can be compared.
	Sampled bool
}

// Reversed swaps before and after. An excess found there is an improvement.
func (r Runs) Reversed() Runs {
	r.Shapes = slices.Clone(r.Shapes)
	for i, s := range r.Shapes {
		swapped := *s
		swapped.Before, swapped.After = s.After, s.Before
		r.Shapes[i] = &swapped
	}
	r.Longer = per(1, r.Longer)
	return r
}

// Excess is one way in which a shape does far more than before.
type Excess struct {
	Kind  analyze.ChangeKind
	Shape *Shape
	// Replaced is the shape whose work it took over, or nil.
	Replaced *Shape
	// Before and After are calls, the documents or bytes of a call, those that it examines, or a share of all time.
	Before, After float64
	// Explained is the calls that the rest of the run accounts for.
	Explained float64
	// Loop is set on an N+1, and Unindexed on a search that no longer uses an index or never did.
	Loop, Unindexed bool
}

// Excesses judges every shape of the later run.
func Excesses(runs Runs, limits analyze.WorkThresholds) []Excess {
	j := newJudge(runs, limits)
	var found []Excess
	for _, s := range runs.Shapes {
		if s.After.Calls == 0 {
			continue
		}
		var calls *Excess
		if !runs.Sampled {
			calls = j.calls(s)
		}
		// The first that applies is the cause of the others.
		former := j.former(s)
		cost := j.scan(s, former)
		if !runs.Sampled {
			cost = cmp.Or(cost, j.volume(s, former, analyze.MoreDocuments), j.volume(s, former, analyze.MoreBytes))
		}
		if !runs.Sampled && calls == nil && cost == nil {
			cost = j.time(s)
		}
		for _, e := range []*Excess{calls, cost} {
			if e != nil {
				found = append(found, *e)
			}
		}
	}
	return found
}

// judge holds what is worked out once for all shapes.
type judge struct {
	Runs
	limits      analyze.WorkThresholds
	growth      growth
	collections map[string]*collection
	pace        timing
}

func newJudge(runs Runs, limits analyze.WorkThresholds) *judge {
	for _, s := range runs.Shapes {
		s.command, _, _ = strings.Cut(s.Text, " ")
		s.words = slices.Compact(slices.Sorted(slices.Values(word.FindAllString(s.Text, -1))))
	}
	j := &judge{Runs: runs, limits: limits, growth: growthOf(runs.Shapes), pace: timingOf(runs.Shapes)}
	j.collections = j.byCollection()
	return j
}

// word finds the commands, operators, fields and collections in a shape.
var word = regexp.MustCompile(`[\pL$_][^ ,:{}\[\]]*`)

func (s *Shape) has(words ...string) bool {
	return slices.ContainsFunc(words, func(w string) bool { return slices.Contains(s.words, w) })
}

func (s *Shape) isNew() bool { return s.Before.Calls == 0 }

func (s *Shape) inBoth() bool { return s.Before.Calls > 0 && s.After.Calls > 0 }

// Writes reports whether the shape is an insert, an update or a delete.
func (s *Shape) Writes() bool { return mongo.Lookup(s.command).Has(mongo.HasStatements) }

// per divides, and gives 0 where there is nothing to divide by.
func per[N int64 | float64](a, b N) float64 {
	if b <= 0 {
		return 0
	}
	return float64(a) / float64(b)
}

// near reports whether two amounts are within a factor of each other.
func near(a, b, factor float64) bool { return min(a, b) > 0 && max(a, b) <= factor*min(a, b) }
