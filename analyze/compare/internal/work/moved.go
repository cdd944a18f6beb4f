package work

import (
	"cmp"
	"math"
	"slices"
	"strings"

	"github.com/mongosleuth/mongosleuth/analyze"
	"github.com/mongosleuth/mongosleuth/internal/mongo"
)

const (
	// shrunkTo is the share of its calls that a shape keeps at most, if another has taken over its work.
	shrunkTo = 0.7
	// maxShrunk is how many such shapes of a collection are considered, from those that lost the most.
	maxShrunk = 64
	// A shape with fewer than manyCalls may be absent from a run by chance. It is
	// taken to have been rewritten only if its collection has at most fewChanges such shapes.
	manyCalls  = 10
	fewChanges = 2
)

// collection is the shapes of one namespace, in sum.
type collection struct {
	common calls
	// insert is nil if neither run has one.
	insert *Shape
	// shrunk has the shapes that use the collection, also by a join, and have lost calls.
	shrunk []*Shape
	// added counts the new shapes, and gained sums each measure over them.
	added  int
	gained map[analyze.ChangeKind]float64
}

var measures = []analyze.ChangeKind{analyze.MoreCalls, analyze.MoreDocuments, analyze.MoreBytes, analyze.NewScan}

// total is all that the shape did in its run, by one measure.
func (l *Load) total(measure analyze.ChangeKind) float64 {
	switch measure {
	case analyze.MoreDocuments:
		return float64(l.Documents.Total)
	case analyze.MoreBytes:
		return float64(l.Bytes.Total)
	case analyze.NewScan:
		return float64(l.Searches.Examined)
	default:
		return float64(l.Calls)
	}
}

func (s *Shape) namespaces() []string { return append([]string{s.Namespace}, s.Joins...) }

func (j *judge) byCollection() map[string]*collection {
	all := map[string]*collection{}
	for _, s := range j.Shapes {
		shrunk := float64(s.After.Calls) <= shrunkTo*min(1, j.growth.usual)*float64(s.Before.Calls)
		for _, namespace := range s.namespaces() {
			if all[namespace] == nil {
				all[namespace] = &collection{gained: map[analyze.ChangeKind]float64{}}
			}
			if shrunk {
				all[namespace].shrunk = append(all[namespace].shrunk, s)
			}
		}
		c := all[s.Namespace]
		c.common.add(s)
		if s.command == "insert" {
			c.insert = s
		}
		if s.isNew() {
			c.added++
			for _, measure := range measures {
				c.gained[measure] += s.After.total(measure)
			}
		}
	}
	for _, c := range all {
		slices.SortStableFunc(c.shrunk, func(a, b *Shape) int { return cmp.Compare(j.lost(b), j.lost(a)) })
		c.shrunk = c.shrunk[:min(len(c.shrunk), maxShrunk)]
	}
	return all
}

// lost is the calls that a shape no longer makes.
func (j *judge) lost(s *Shape) float64 { return j.expected(s) - float64(s.After.Calls) }

// lostWork is what those calls did, by one measure.
func (j *judge) lostWork(s *Shape, measure analyze.ChangeKind) float64 {
	return j.lost(s) * s.Before.total(measure) / float64(s.Before.Calls)
}

// donors lists the shapes whose work s may have taken over.
func (j *judge) donors(s *Shape) []*Shape {
	var donors []*Shape
	for _, namespace := range s.namespaces() {
		for _, other := range j.collections[namespace].shrunk {
			if other != s && other.Writes() == s.Writes() && !slices.Contains(donors, other) {
				donors = append(donors, other)
			}
		}
	}
	return donors
}

// taken is the work that the donors of s have given up, and that no other new shape has taken on.
func (j *judge) taken(s *Shape, measure analyze.ChangeKind) float64 {
	free := -j.collections[s.Namespace].gained[measure]
	if s.isNew() {
		free += s.After.total(measure)
	}
	for _, donor := range j.donors(s) {
		free += j.lostWork(donor, measure)
	}
	return max(0, free)
}

// former returns the shape that s was in the earlier run: itself, one that it was rewritten from, or nil.
func (j *judge) former(s *Shape) *Shape {
	if !s.isNew() {
		return s
	}
	calls, donors := float64(s.After.Calls), j.donors(s)
	if calls < manyCalls && max(len(donors), j.collections[s.Namespace].added) > fewChanges {
		return nil
	}
	return best(donors, func(old *Shape) float64 {
		lost := j.lost(old)
		rewritten := sharesField(s, old) && near(calls, lost, 3) || (s.command == old.command || s.asksForAll()) && near(calls, lost, 1.25)
		if old.Namespace != s.Namespace || !rewritten {
			return 0
		}
		return 1 + likeness(s, old) - math.Abs(math.Log(calls/lost))/4
	})
}

// best returns the first of the shapes with the highest score above zero, or nil.
func best(shapes []*Shape, score func(*Shape) float64) (found *Shape) {
	var highest float64
	for _, s := range shapes {
		if n := score(s); n > highest {
			found, highest = s, n
		}
	}
	return found
}

func commonWords(a, b *Shape) []string {
	return slices.DeleteFunc(slices.Clone(a.words), func(w string) bool {
		_, found := slices.BinarySearch(b.words, w)
		return !found
	})
}

// likeness is the share of their words that two shapes have in common.
func likeness(a, b *Shape) float64 {
	common := len(commonWords(a, b))
	return float64(common) / float64(len(a.words)+len(b.words)-common)
}

// fields leaves out the words that are commands, operators and options.
func fields(words []string) []string {
	return slices.DeleteFunc(slices.Clone(words), func(w string) bool {
		return strings.HasPrefix(w, "$") || slices.Contains([]string{"sort", "multi", "upsert", "replace", "remove"}, w) || isCommand(w)
	})
}

func isCommand(word string) bool { return mongo.Lookup(word).Has(mongo.Queries | mongo.HasStatements) }

func sharesField(a, b *Shape) bool { return len(fields(commonWords(a, b))) > 0 }

func (s *Shape) asksForAll() bool { return len(fields(s.words)) == 0 && s.command != "insert" }
