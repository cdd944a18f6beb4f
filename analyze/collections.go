package analyze

import (
	"cmp"
	"slices"
	"time"

	"github.com/mongosleuth/mongosleuth/analyze/finding"
	"github.com/mongosleuth/mongosleuth/analyze/internal/state"
	"github.com/mongosleuth/mongosleuth/server"
)

// replayedCollections is empty without replay, and once that has stopped at its memory limit.
func (a *Analyzer) replayedCollections() map[string]server.Collection {
	byName := map[string]server.Collection{}
	if replayed := a.options.Replayed; replayed != nil && replayed() != nil {
		for _, c := range replayed().Collections() {
			if !c.View {
				byName[c.DB+"."+c.Name] = c
			}
		}
	}
	return byName
}

func (a *Analyzer) collections(findings []finding.Finding) []Collection {
	overdue := map[string]int64{}
	for _, f := range findings {
		if f.Rule == "ttl-not-expiring" {
			overdue[f.Namespace] = f.Count
		}
	}
	replayed := a.replayedCollections()
	collections := []Collection{}
	for _, ns := range a.state.Namespaces.All() {
		known := ns.Latest()
		if known == nil || !ns.Selected || ns.System() || ns.Operations == 0 && known.Deployment() != nil && !a.state.Selection.All() {
			continue
		}
		c := describeCollection(known, a.state.Now)
		if n, ok := overdue[ns.Name]; ok {
			c.Observed.Overdue = &Count{Value: n, Basis: Observed}
		}
		if simulated, ok := replayed[ns.Name]; ok && len(ns.Collections) == 1 {
			c.Expected.add(simulated, ns.Unaccounted)
		}
		collections = append(collections, c)
	}
	slices.SortFunc(collections, func(a, b Collection) int { return cmp.Compare(a.Namespace, b.Namespace) })
	return collections
}

func describeCollection(known *state.Collection, now time.Time) Collection {
	c := Collection{
		Namespace: known.NS.Name, Operations: known.NS.Operations, Dropped: known.Dropped,
		Observed: CollectionState{Indexes: []Index{}, IndexesComplete: known.Complete && known.ListedSinceUpheaval()},
		Expected: CollectionState{Indexes: []Index{}, IndexesComplete: known.Complete},
	}
	if known.SizeKnown(now) {
		c.Observed.Documents = &Count{Value: known.Size, Basis: Observed, At: known.CountedAt.UTC()}
	}
	for _, ix := range known.Indexes {
		if ix.IsID() {
			continue
		}
		basis := Observed
		if ix.Seen.Conn == nil {
			basis = FromDump
		}
		c.Expected.Indexes = append(c.Expected.Indexes, indexOf(&ix.IndexSpec, basis))
		if ix.Missing == nil && known.Confirms(ix) {
			c.Observed.Indexes = append(c.Observed.Indexes, indexOf(&ix.IndexSpec, Observed))
		}
	}
	return c
}

// add completes the expected state with what the bundled server holds.
func (s *CollectionState) add(simulated server.Collection, partial bool) {
	s.Documents = &Count{Value: int64(simulated.Documents), Basis: Simulated, Partial: partial}
	s.Overdue = &Count{Value: int64(simulated.Overdue), Basis: Simulated, Partial: partial}
	for _, ix := range simulated.Indexes {
		spec := state.ReadIndexSpec(ix.Spec)
		if !spec.IsID() && !slices.ContainsFunc(s.Indexes, func(known Index) bool { return known.Name == ix.Name }) {
			s.Indexes = append(s.Indexes, indexOf(&spec, Simulated))
		}
	}
}

func indexOf(spec *state.IndexSpec, basis Basis) Index {
	index := Index{
		Name: spec.Name, Key: spec.KeyText(), Unique: spec.Unique, Sparse: spec.Sparse, Partial: spec.Partial != nil,
		Basis: basis, Definition: spec.Document,
	}
	if spec.Expires {
		index.ExpireAfterSeconds = new(spec.TTL)
	}
	return index
}
