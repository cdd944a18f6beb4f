// Package indexlost is the rule index-lost: an index is gone, and nobody dropped it.
package indexlost

import (
	"fmt"
	"slices"

	"github.com/mongosleuth/mongosleuth/analyze/finding"
	"github.com/mongosleuth/mongosleuth/analyze/internal/facts/catalog"
	"github.com/mongosleuth/mongosleuth/analyze/internal/facts/topology"
	"github.com/mongosleuth/mongosleuth/analyze/internal/rule"
	"github.com/mongosleuth/mongosleuth/decode/wire"
	"github.com/mongosleuth/mongosleuth/internal/mongo"
	"github.com/mongosleuth/mongosleuth/internal/words"
)

var indexOutage = rule.NewThreshold("recreate_seconds", 300, "how soon a missing index must be back for its absence to go unreported")

// Rule is index-lost.
var Rule = &rule.Rule{
	Name: "index-lost", Unit: "indexes",
	Title: "An index is gone, and nobody dropped it",
	Doc: "An index that --dump, createIndexes or listIndexes showed is later missing, with no drop in between. The usual cause " +
		"is a restore that brings back documents but no indexes. Queries then scan, unique keys are not enforced and TTLs stop.",
	Silent: "A deliberate drop or rename, an index that the restore or the application goes on to re-create, and a secondary that lags.",
	Fix: "Create the indexes again, and restore from dumps that hold index definitions, without --noIndexRestore. A TTL index " +
		"deletes every overdue document at once, and a unique one fails if duplicates came in meanwhile.",
	Thresholds: []*rule.Threshold{indexOutage},
	Requires:   rule.Facts{catalog.Fact},
	Start:      start,
}

func start(p *rule.Pass) rule.Checker {
	c := &checker{p, catalog.Fact.Of(p)}
	p.RelyOn(c.catalog)
	return c
}

// checker subscribes to nothing, since the catalog knows what is missing.
type checker struct {
	*rule.Pass
	catalog *catalog.Catalog
}

func (c *checker) collections(yield func(*catalog.Collection) bool) {
	for ns := range c.catalog.Namespaces {
		for collection := range ns.Collections() {
			if !yield(collection) {
				return
			}
		}
	}
}

type figures struct {
	names             []string
	ttl, unique, back int64
	after             topology.Incident
}

func (c *checker) Report(s *rule.Sheet) {
	found := rule.NewDraft[figures](c.Pass)
	for collection := range c.collections {
		for ix := range collection.Indexes() {
			a := ix.Absence()
			lost := collection.Lost(ix, c.Now()) && (!s.Settled || c.Since(a.First.Time) >= catalog.IndexPatience)
			if lost || c.lasted(&a) {
				c.count(found, collection.Namespace(), ix.Spec(), &a)
			}
		}
	}
	for g := range found.All {
		s.Add(g.Where, &g.Tally, explain(g))
	}
}

// lasted reports whether an absence has ended, and was more than a step of a restore.
func (c *checker) lasted(a *catalog.Absence) bool {
	return a.Back.Conn != nil && !a.Unsure && !topology.IsRestore(a.Back.Conn) && a.Back.Time.Sub(a.First.Time) > c.Duration(indexOutage)
}

func (c *checker) count(into rule.Groups[figures], ns mongo.Namespace, spec mongo.IndexSpec, a *catalog.Absence) {
	f := into.AddUntil(rule.Where{}.In(ns), a.First, a.Back.Time, func() rule.Note {
		known := "the dump holds"
		if a.LastSeen.Conn != nil {
			known = fmt.Sprintf("frame %d showed", a.LastSeen.Frame)
		}
		return rule.Note{
			Text: fmt.Sprintf("%s %s, which %s%s", a.Proof, words.Index(spec), known,
				words.When(a.Back.Conn != nil, "; it is back in frame %d", a.Back.Frame)),
			Related: []wire.Position{a.LastSeen.Position, a.Back.Position},
		}
	})
	f.names = append(f.names, spec.Name)
	if spec.Expires {
		f.ttl++
	}
	if spec.Unique {
		f.unique++
	}
	if a.Back.Conn != nil {
		f.back++
	}
	if a.After.Kind != "" {
		f.after = a.After
	}
}

func explain(g *rule.Group[figures]) rule.Verdict {
	f := g.Figures
	v := rule.Verdict{Severity: finding.Error, Lasting: true, Metrics: rule.Metrics{"ttl_indexes": float64(f.ttl), "unique_indexes": float64(f.unique)}}
	after := "No drop is in the capture."
	if f.after.Kind != "" {
		v.Cause = string(f.after.Kind)
		after = fmt.Sprintf("That follows the %s at %s, and no drop.", f.after.Kind, words.Clock(f.after.At.Time))
	}
	if f.back == g.Count {
		v.Severity = finding.Warning
	}
	// Redaction can hide the data in an index's name only if the evidence gives its key, so the summary names no other index.
	// The last place of a full evidence list may have gone to any case.
	names := f.names
	if sure := max(len(g.Evidence)-1, 0); len(names) > len(g.Evidence) {
		names = append(names[:sure:sure], fmt.Sprintf("%d more", len(names)-sure))
	}
	v.Summary = words.Sentences(
		fmt.Sprintf("%s went missing: %s%s.", words.Counted(g.Count, "index"), words.Listed(names), words.When(f.back > 0, "; %d came back later", f.back)),
		after, words.When(f.ttl+f.unique > 0, "Meanwhile %s.",
			words.Join(" and ", words.When(f.ttl > 0, "documents do not expire"), words.When(f.unique > 0, "duplicates are accepted"))))
	v.Advice = f.advice(f.back < g.Count)
	return v
}

func (f *figures) advice(stillMissing bool) string {
	prevent := "Find out what removed the indexes."
	switch f.after.Kind {
	case topology.Restored:
		prevent = "Restore from dumps that hold index definitions, without --noIndexRestore."
	case topology.Restarted:
		prevent = "Find out why the server starts without its indexes."
	}
	if !stillMissing {
		return prevent
	}
	risks := words.Join(", and ", words.When(f.ttl > 0, "a TTL index deletes every overdue document at once"),
		words.When(f.unique > 0, "a unique index fails if duplicates came in meanwhile"))
	return words.Sentences("Create the indexes again"+words.When(risks != "", ": %s", risks)+".", prevent)
}

func (c *checker) Gap() rule.Gap {
	if c.catalog.Served() {
		return rule.Gap{}
	}
	var listedAny, compared bool
	var unlisted, unsure []string
	for collection := range c.collections {
		if !c.SelectedNamespace(collection.Namespace()) {
			continue
		}
		listedAny = listedAny || !collection.Listed().IsZero()
		compared = compared || collection.Compared()
		switch {
		case collection.HasIndex(func(ix *catalog.Index) bool { return ix.Missing() && !collection.Lost(ix, c.Now()) }):
			unsure = append(unsure, collection.Namespace().String())
		case collection.HasIndex(func(ix *catalog.Index) bool {
			return !ix.IsID() && !ix.Missing() && !collection.Current(ix.Seen().Time)
		}),
			collection.Restored() && collection.Listed().IsZero() && !collection.HasIndex(func(ix *catalog.Index) bool { return !ix.IsID() }):
			unlisted = append(unlisted, collection.Namespace().String())
		}
	}
	slices.Sort(unlisted)
	slices.Sort(unsure)
	switch {
	case len(unsure) > 0:
		return rule.Partial(fmt.Sprintf("Indexes of %s are missing, but may have been dropped unseen or be about to return.", words.Listed(unsure)),
			"Compare the deployment with a dump: mongosleuth restore-check DUMP URI")
	case len(unlisted) > 0:
		return rule.Gap{
			Total:  !listedAny,
			Reason: fmt.Sprintf("No listIndexes shows the indexes of %s after the dump, a restore or a possible restart.", words.Listed(unlisted)),
			Remedy: "Run listIndexes while recording, or compare the deployment with a dump: mongosleuth restore-check DUMP URI",
		}
	case !listedAny:
		return rule.Unchecked("No reply shows a collection's indexes.", catalog.Remedy)
	case !compared:
		return rule.Partial("No listIndexes follows an earlier account of the same collection's indexes.", catalog.Remedy)
	}
	return rule.Gap{}
}
