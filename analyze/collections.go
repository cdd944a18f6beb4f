package analyze

import (
	"cmp"
	"slices"
	"time"

	"github.com/mongosleuth/mongosleuth/analyze/finding"
	"github.com/mongosleuth/mongosleuth/analyze/internal/facts/catalog"
	"github.com/mongosleuth/mongosleuth/analyze/internal/facts/schemas"
	"github.com/mongosleuth/mongosleuth/history"
	"github.com/mongosleuth/mongosleuth/internal/mongo"
	"github.com/mongosleuth/mongosleuth/internal/words"
	"github.com/mongosleuth/mongosleuth/server"
)

// replayedCollections returns what the bundled server holds for a deployment.
// It is empty without replay, and once replay has stopped at its memory limit.
func (a *Analyzer) replayedCollections(d *history.Deployment) map[mongo.Namespace]server.Collection {
	byName := map[mongo.Namespace]server.Collection{}
	if replayed := a.options.Replayed; replayed != nil && replayed(d) != nil {
		for _, c := range replayed(d).Collections() {
			if !c.View {
				byName[mongo.Namespace{DB: c.DB, Collection: c.Name}] = c
			}
		}
	}
	return byName
}

func (a *Analyzer) collections(findings []finding.Finding, dumpOff bool) []Collection {
	overdue := map[string]int64{}
	for _, f := range findings {
		if f.Rule == "ttl-not-expiring" {
			overdue[f.Namespace] = f.Count
		}
	}
	replayed := map[*history.Deployment]map[mongo.Namespace]server.Collection{}
	collections, inUse := []Collection{}, schemas.Fact.Of(a.pass).All()
	for ns := range catalog.Fact.Of(a.pass).Namespaces {
		known := ns.Latest()
		d := known.Deployment()
		if !a.pass.SelectedNamespace(ns.Name()) || ns.Name().Reserved() || ns.Operations() == 0 && d != nil && !a.pass.SelectsAll() {
			continue
		}
		c := describeCollection(known, a.pass.Now())
		c.Operations, c.Schema = ns.Operations(), schemaOf(inUse[ns.Name()])
		if n, ok := overdue[c.Namespace]; ok {
			c.Observed.Overdue = &Count{Value: n, Basis: Observed}
		}
		if replayed[d] == nil {
			replayed[d] = a.replayedCollections(d)
		}
		if simulated, ok := replayed[d][ns.Name()]; ok {
			c.Expected.add(simulated, known.Unaccounted() || simulated.Partial || dumpOff)
		}
		collections = append(collections, c)
	}
	slices.SortFunc(collections, func(a, b Collection) int { return cmp.Compare(a.Namespace, b.Namespace) })
	return collections
}

// declaredCollections describes, for the report of a replay, the collections whose schema the replayed requests show.
func declaredCollections(known *schemas.Schemas) []Collection {
	collections := []Collection{}
	for ns, s := range known.All() {
		if s.AllIndexes || s.AllValidators || len(s.Indexes)+len(s.Validators)+len(s.Altered) > 0 {
			unknown := CollectionState{Indexes: []Index{}}
			collections = append(collections, Collection{Namespace: ns.String(), Observed: unknown, Expected: unknown, Schema: schemaOf(s)})
		}
	}
	slices.SortFunc(collections, func(a, b Collection) int { return cmp.Compare(a.Namespace, b.Namespace) })
	return collections
}

func describeCollection(known *catalog.Collection, now time.Time) Collection {
	c := Collection{
		Namespace: known.Namespace().String(), Dropped: known.Dropped(),
		Observed: CollectionState{Indexes: []Index{}, IndexesComplete: known.Complete() && known.Current(known.Listed())},
		Expected: CollectionState{Indexes: []Index{}, IndexesComplete: known.Complete()},
	}
	if size, countedAt, ok := known.LatestSize(now); ok {
		c.Observed.Documents = &Count{Value: size, Basis: Observed, At: countedAt.UTC()}
	}
	for ix := range known.Indexes() {
		if ix.IsID() {
			continue
		}
		basis := Observed
		if ix.Seen().Conn == nil {
			basis = FromDump
		}
		c.Expected.Indexes = append(c.Expected.Indexes, indexOf(ix.Spec(), basis))
		if !ix.Missing() && known.Current(ix.Seen().Time) {
			c.Observed.Indexes = append(c.Observed.Indexes, indexOf(ix.Spec(), Observed))
		}
	}
	return c
}

// add completes the expected state with what the bundled server holds.
func (s *CollectionState) add(simulated server.Collection, partial bool) {
	s.Documents = &Count{Value: int64(simulated.Documents), Basis: Simulated, Partial: partial}
	s.Overdue = &Count{Value: int64(simulated.Overdue), Basis: Simulated, Partial: partial}
	for _, ix := range simulated.Indexes {
		spec := mongo.ReadIndexSpec(slices.Clone(ix.Spec))
		if !spec.IsID() && !slices.ContainsFunc(s.Indexes, func(known Index) bool { return known.Name == ix.Name }) {
			s.Indexes = append(s.Indexes, indexOf(spec, Simulated))
		}
	}
}

func indexOf(spec mongo.IndexSpec, basis Basis) Index {
	index := Index{
		Name: spec.Name, Key: words.Key(spec.Key), Unique: spec.Unique, Sparse: spec.Sparse, Partial: spec.Partial != nil,
		Basis: basis, Definition: spec.Document,
	}
	if spec.Expires {
		index.ExpireAfterSeconds = new(spec.TTL)
	}
	return index
}
