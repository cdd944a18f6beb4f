package compare

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"github.com/mongosleuth/mongosleuth/internal/generated"
)

type set map[string]bool

func (s set) add(other set) { maps.Copy(s, other) }

// resembles reports whether two sets share at least half of the smaller.
func (s set) resembles(other set) bool {
	shared := 0
	for member := range s {
		if other[member] {
			shared++
		}
	}
	return 2*shared >= min(len(s), len(other)) && (shared > 0 || len(s)+len(other) == 0)
}

// roster has the names of databases, or of one database's collections, under the label that each has so far.
type roster map[string]*namesakes

// namesakes are the names that count as one.
type namesakes struct {
	names []string
	// traits is what the earlier and the later run show of them: the fields that queries name,
	// and a database's collections. It is nil for a run that has none of the names.
	traits [2]set
}

// note adds a name of one run, and returns its traits there.
func (r roster) note(name string, run int) set {
	if r[name] == nil {
		r[name] = &namesakes{names: []string{name}}
	}
	return r[name].in(run)
}

func (n *namesakes) in(run int) set {
	if n.traits[run] == nil {
		n.traits[run] = set{}
	}
	return n.traits[run]
}

func (n *namesakes) inBoth() bool { return n.traits[0] != nil && n.traits[1] != nil }

func (n *namesakes) absorb(other *namesakes) {
	n.names = append(n.names, other.names...)
	for run, traits := range other.traits {
		if traits != nil {
			n.in(run).add(traits)
		}
	}
}

func (r roster) relabel(from, to string) {
	moved := r[from]
	delete(r, from)
	if r[to] == nil {
		r[to] = moved
	} else {
		r[to].absorb(moved)
	}
}

// matchDatabases returns the common name of each database.
func (r roster) matchDatabases() map[string]string {
	for _, name := range slices.Sorted(maps.Keys(r)) {
		if !r[name].inBoth() || generated.Worker(name) {
			r.relabel(name, generated.Database(name))
		}
	}
	r.pair(byNumbers, false)
	r.pair(byOnePart, true)
	r.pair(byEnds, true)
	r.pair(func(string) []string { return []string{generated.Wildcard} }, true)
	return r.labels()
}

// matchCollections returns the common name of each collection.
func (r roster) matchCollections() map[string]string {
	for _, name := range slices.Sorted(maps.Keys(r)) {
		if !r[name].inBoth() {
			r.relabel(name, generated.Name(name))
		}
	}
	r.pair(byNumbers, false)
	r.pair(byOnePart, true)
	return r.labels()
}

// labels leaves a name as it is where no other shares its label.
func (r roster) labels() map[string]string {
	labels := map[string]string{}
	for label, n := range r {
		if len(n.names) > 1 {
			for _, name := range n.names {
				labels[name] = label
			}
		}
	}
	return labels
}

// pair joins the labels that only one run has with those of the other run that fit the same pattern.
// If the patterns are weak evidence, their traits must be alike too.
func (r roster) pair(patterns func(label string) []string, weak bool) {
	families := map[string][]string{}
	for _, label := range slices.Sorted(maps.Keys(r)) {
		if !r[label].inBoth() {
			for _, pattern := range patterns(label) {
				families[pattern] = append(families[pattern], label)
			}
		}
	}
	// The longer a pattern, the more of the names it explains.
	longestFirst := func(a, b string) int { return cmp.Or(cmp.Compare(len(b), len(a)), cmp.Compare(a, b)) }
	for _, pattern := range slices.SortedFunc(maps.Keys(families), longestFirst) {
		r.join(pattern, slices.DeleteFunc(families[pattern], func(label string) bool {
			return label == pattern || r[label] == nil || r[label].inBoth()
		}), weak)
	}
}

func (r roster) join(pattern string, labels []string, weak bool) {
	var family namesakes
	for _, label := range append(labels, pattern) {
		if r[label] != nil {
			family.absorb(r[label])
		}
	}
	if !family.inBoth() {
		return
	}
	var joining [2][]string
	for _, label := range labels {
		for run, traits := range r[label].traits {
			if traits != nil && (!weak || traits.resembles(family.traits[1-run])) {
				joining[run] = append(joining[run], label)
			}
		}
	}
	common := pattern
	switch {
	case r[pattern] != nil:
	case len(joining[0]) == 0 || len(joining[1]) == 0:
		return
	case weak && len(joining[1]) == 1:
		common = joining[1][0]
	}
	for _, label := range slices.Concat(joining[0], joining[1]) {
		r.relabel(label, common)
	}
}

// withoutNumbers has one wildcard for each run of parts that hold a digit.
func withoutNumbers(name string) string {
	return generated.Name(generated.Part.ReplaceAllStringFunc(name, func(part string) string {
		if strings.ContainsAny(part, "0123456789") {
			return generated.Wildcard
		}
		return part
	}))
}

// byNumbers fits names that differ in a process id, a port, a date or a few hex digits.
func byNumbers(label string) []string {
	if pattern := withoutNumbers(label); pattern != generated.Wildcard {
		return []string{pattern}
	}
	return nil
}

// byOnePart fits names that differ in any one part.
func byOnePart(label string) (patterns []string) {
	for _, part := range generated.Part.FindAllStringIndex(label, -1) {
		patterns = append(patterns, label[:part[0]]+generated.Wildcard+label[part[1]:])
	}
	return patterns
}

// byEnds fits names that begin or end alike, such as shop and shop_test.
func byEnds(label string) (patterns []string) {
	for _, part := range generated.Part.FindAllStringIndex(label, -1) {
		patterns = append(patterns, label[:part[1]]+generated.Wildcard, generated.Wildcard+label[part[0]:])
	}
	return patterns
}
