package rules

import (
	"fmt"
	"slices"
	"time"

	"github.com/mongosleuth/mongosleuth/analyze/finding"
	"github.com/mongosleuth/mongosleuth/analyze/internal/state"
	"github.com/mongosleuth/mongosleuth/decode/wire"
	"github.com/mongosleuth/mongosleuth/internal/bsonx"
)

var indexOutage = &Threshold{"recreate_seconds", 300, "how soon a missing index must be back for its absence to go unreported"}

var indexLost = &Rule{
	Name: "index-lost", Unit: "indexes",
	Title: "An index is gone, and nobody dropped it",
	Doc: "An index that --dump, createIndexes or listIndexes showed is later missing, with no drop in between. The usual cause " +
		"is a restore that brings back documents but no indexes. Queries then scan, unique keys are not enforced and TTLs stop.",
	Silent: "A deliberate drop or rename, an index that the restore or the application goes on to re-create, and a secondary that lags.",
	Fix: "Create the indexes again, and restore from dumps that hold index definitions, without --noIndexRestore. A TTL index " +
		"deletes every overdue document at once, and a unique one fails if duplicates came in meanwhile.",
	Thresholds: []*Threshold{indexOutage},
	start: func(e *env) checker {
		e.tables = append(e.tables, e.Namespaces)
		return &indexChecker{env: e}
	},
}

// indexPatience is how long an application that starts up is given to create its indexes, one after another.
const indexPatience = 10 * time.Second

// indexChecker keeps nothing: the catalogue knows what is missing.
type indexChecker struct {
	quiet
	*env
}

// isLost reports whether an index is missing for no good reason, and is not about to come back.
func (e *env) isLost(c *state.Collection, ix *state.Index) bool {
	a := ix.Missing
	return a != nil && !a.Unsure && !a.First.Conn.Peer.Deployment().Restoring(e.Now) &&
		(a.Proof != state.Recreated || e.since(c.Created) >= indexPatience)
}

func (c *indexChecker) collections(yield func(*state.Collection) bool) {
	for _, ns := range c.Namespaces.All() {
		for _, collection := range ns.Collections {
			if !yield(collection) {
				return
			}
		}
	}
}

type lostIndexes struct {
	names             []string
	ttl, unique, back int64
	after             *state.Incident
}

func (c *indexChecker) report(s *sheet) {
	found := scratchGroups[lostIndexes](c.env)
	for collection := range c.collections {
		for _, ix := range collection.Indexes {
			if c.isLost(collection, ix) && (!s.settled || c.since(ix.Missing.First.Time) >= indexPatience) {
				c.count(found, collection.NS, ix, ix.Missing)
			} else if a := ix.Outage; ix.Missing == nil && a != nil && c.lasted(a) {
				c.count(found, collection.NS, ix, a)
			}
		}
	}
	for g := range found.all {
		s.add(g.where, &g.tally, explainLostIndexes(g))
	}
}

// lasted reports whether an absence that has ended was more than a step of a restore.
func (c *indexChecker) lasted(a *state.Absence) bool {
	return !a.Unsure && a.Back.Conn.Owner.Application != state.RestoreTool && a.Back.Time.Sub(a.First.Time) > c.duration(indexOutage)
}

func (c *indexChecker) count(into groups[lostIndexes], ns *state.Namespace, ix *state.Index, a *state.Absence) {
	f := into.add(where{}.in(ns), a.First, ns, func() note {
		known := "the dump holds"
		if a.LastSeen.Conn != nil {
			known = fmt.Sprintf("frame %d showed", a.LastSeen.Frame)
		}
		return note{
			text: fmt.Sprintf("%s %s, which %s%s", a.Proof, describeIndex(&ix.IndexSpec), known,
				when(a.Back.Conn != nil, "; it is back in frame %d", a.Back.Frame)),
			related: []wire.Position{a.LastSeen.Position, a.Back.Position},
		}
	})
	f.names = append(f.names, ix.Name)
	if ix.Expires {
		f.ttl++
	}
	if ix.Unique {
		f.unique++
	}
	if a.Back.Conn != nil {
		f.back++
	}
	if a.After != nil {
		f.after = a.After
	}
}

func describeIndex(spec *state.IndexSpec) string {
	// A server lists the fields of a text index only as its weights, and redaction needs them to hide them in its name.
	weights := state.IndexSpec{Key: bsonx.Nested(bsonx.Get(spec.Document, "weights"))}
	return joinFilled(" ", spec.Name, spec.KeyText(), when(weights.Key != nil, "(weights %s)", weights.KeyText()),
		when(spec.Unique, "(unique)"), when(spec.Expires, "(TTL %d s)", spec.TTL))
}

func explainLostIndexes(g *group[lostIndexes]) verdict {
	f := g.figures
	v := verdict{severity: finding.Error, lasting: true, metrics: metrics{"ttl_indexes": float64(f.ttl), "unique_indexes": float64(f.unique)}}
	after := "No drop is in the capture."
	if f.after != nil {
		v.cause = string(f.after.Kind)
		after = fmt.Sprintf("That follows the %s at %s, and no drop.", f.after.Kind, clock(f.after.At.Time))
	}
	if f.back == g.count {
		v.severity = finding.Warning
	}
	// Redaction finds the data in a name by the keys that the evidence gives. Once that is full, its last case may be any.
	names := f.names
	if sure := max(len(g.evidence)-1, 0); len(names) > len(g.evidence) {
		names = append(names[:sure:sure], fmt.Sprintf("%d more", len(names)-sure))
	}
	v.summary = sentences(
		fmt.Sprintf("%s went missing: %s.", counted(g.count, "index"), listed(names)), after,
		when(f.ttl > 0, "Without its TTL index, documents do not expire."),
		when(f.unique > 0, "Without its unique index, duplicates are accepted."),
		when(f.back > 0, "%d came back later.", f.back))
	return v
}

func (c *indexChecker) gap() Gap {
	var listedAny, compared bool
	var unlisted, unsure []string
	for collection := range c.collections {
		if !collection.NS.Selected {
			continue
		}
		listedAny = listedAny || !collection.Listed.IsZero()
		known := slices.DeleteFunc(slices.Clone(collection.Indexes), func(ix *state.Index) bool { return ix.IsID() })
		compared = compared || collection.Compared
		switch {
		case slices.ContainsFunc(known, func(ix *state.Index) bool { return ix.Missing != nil && !c.isLost(collection, ix) }):
			unsure = append(unsure, collection.NS.Name)
		case slices.ContainsFunc(known, func(ix *state.Index) bool { return ix.Missing == nil && !collection.Confirms(ix) }),
			len(known) == 0 && collection.Restored && collection.Listed.IsZero():
			unlisted = append(unlisted, collection.NS.Name)
		}
	}
	slices.Sort(unlisted)
	slices.Sort(unsure)
	switch {
	case len(unsure) > 0:
		return Gap{false, fmt.Sprintf("Indexes of %s are missing, but may have been dropped unseen or be about to return.", listed(unsure)),
			"Compare the deployment with a dump: mongosleuth restore-check DUMP URI"}
	case len(unlisted) > 0:
		return Gap{!listedAny, fmt.Sprintf("No listIndexes shows the indexes of %s after the dump, a restore or a possible restart.", listed(unlisted)),
			"Run listIndexes while recording, or compare the deployment with a dump: mongosleuth restore-check DUMP URI"}
	case !listedAny:
		return Gap{true, "No reply shows a collection's indexes.", remedyIndexes}
	case !compared:
		return Gap{false, "No listIndexes follows an earlier account of the same collection's indexes.", remedyIndexes}
	}
	return Gap{}
}
