// Package destructivewrite is the rule destructive-write: a mass delete or overwrite, a drop, or a dropped index.
package destructivewrite

import (
	"slices"
	"time"

	"github.com/mongosleuth/mongosleuth/analyze/internal/facts/catalog"
	"github.com/mongosleuth/mongosleuth/analyze/internal/facts/changes"
	"github.com/mongosleuth/mongosleuth/analyze/internal/rule"
	"github.com/mongosleuth/mongosleuth/history"
	"github.com/mongosleuth/mongosleuth/internal/bounded"
	"github.com/mongosleuth/mongosleuth/internal/mongo"
)

var (
	massDocuments = rule.NewThreshold("documents", 100, "how many documents one command must delete or overwrite")
	aftermath     = rule.NewThreshold("watch_seconds", 60, "how long afterwards other operations are watched")
)

// Rule is destructive-write.
var Rule = &rule.Rule{
	Name: "destructive-write", Unit: "documents",
	Title: "A client deletes, overwrites or drops data or an index",
	Doc: "One command deletes or overwrites many documents, drops or renames a collection, replaces one by a rename or $out, or drops or hides an index. " +
		"It is a warning if queries that used to find data then find none (cause data-missed), or turn slow or fail (cause scans), and otherwise info. " +
		"An index, or a collection of unknown size, counts as one document.",
	Silent: "Small deletes, an expiry by date of up to ten times as many, what a client does to data that only it has made and used, a drop that the same client follows by writing anew, " +
		"an index that is built again, and recurring overwrites and drops, as long as no query suffers.",
	Fix:        "If it was not meant, stop that client, and restore the data from a backup or a delayed member.",
	Thresholds: []*rule.Threshold{massDocuments, aftermath},
	Requires:   rule.Facts{catalog.Fact, changes.Fact},
	Start:      start,
}

const (
	maxCollections = 4_000
	// maxWatched bounds the deeds whose aftermath is watched, and the commands under way that may prove to be deeds.
	maxWatched = 100
	// longRunning is the age at which a command under way is watched, since queries miss what it has deleted so far.
	longRunning = 50 * time.Millisecond
)

type checker struct {
	*rule.Pass
	catalog     *catalog.Catalog
	changes     *changes.Changes
	groups      rule.Groups[figures]
	collections *bounded.Table[mongo.Namespace, *usage]
	// latest is the newest of the collections.
	latest *usage
	// databases has the same collections by their database.
	databases map[string][]*usage
	running   []running
	watched   []*deed
	crowded   bool
}

// running is a command under way. Its deeds are nil until they are needed.
type running struct {
	call  *history.Call
	deeds []*deed
}

func start(p *rule.Pass) rule.Checker {
	c := &checker{
		Pass: p, catalog: catalog.Fact.Of(p), changes: changes.Fact.Of(p),
		groups: rule.NewGroups[figures](p), collections: rule.NewTable[mongo.Namespace, *usage](p, maxCollections),
	}
	c.databases, c.collections.Evicted = map[string][]*usage{}, c.forget
	rule.On(p, rule.Began, c.began)
	rule.On(p, rule.Ended, c.ended)
	rule.On(p, rule.Tick, func(history.Event) { c.settle(c.due) })
	return c
}

func (c *checker) began(call *history.Call) {
	if call.Conn().Internal() || call.Request().Partial || !mayDestroy(call) {
		return
	}
	if len(c.running) == maxWatched {
		c.crowded = true
		return
	}
	r := running{call: call}
	// The catalog forgets a collection or an index when its drop ends.
	if call.NumStatements() == 0 {
		r.deeds = c.deedsOf(call)
	}
	c.running = append(c.running, r)
}

func (c *checker) ended(op *history.Op) {
	if !op.Requested() || op.Conn().Internal() || op.Command().Has(mongo.Housekeeping) {
		return
	}
	if i := slices.IndexFunc(c.running, func(r running) bool { return r.call == op.Call }); i >= 0 {
		deeds := c.running[i].deeds
		c.running = slices.Delete(c.running, i, i+1)
		c.conclude(op, deeds)
		return
	}
	c.use(op)
}

// conclude watches the deeds of a command that has ended, unless it was refused or did little.
func (c *checker) conclude(op *history.Op, deeds []*deed) {
	if op.NumStatements() > 0 && op.Outcome() == history.OK {
		counts := op.Counts()
		if !c.Reached(max(counts.Deleted, counts.Modified), massDocuments) {
			return
		}
	}
	if deeds == nil {
		deeds = c.deedsOf(op.Call)
	}
	for _, d := range deeds {
		if c.complete(d, op) {
			c.watch(d)
		}
	}
}

// watch takes a deed, or adds it to an earlier run of the same job.
func (c *checker) watch(d *deed) {
	for _, earlier := range c.watched {
		if earlier.sameJob(d) {
			earlier.absorb(d)
			return
		}
	}
	if d.kind == drops {
		// What is missed from now on is this drop's doing.
		c.settle(func(earlier *deed) bool {
			return earlier.kind == drops && earlier.ns == d.ns && earlier.at.Conn.Server() == d.at.Conn.Server()
		})
	}
	if len(c.watched) == maxWatched {
		oldest := c.watched[max(0, slices.IndexFunc(c.watched, func(d *deed) bool { return d.harm().operations == 0 }))]
		c.crowded = c.crowded || !oldest.own
		c.settle(func(d *deed) bool { return d == oldest })
	}
	c.watched = append(c.watched, d)
}

// bearing iterates over the deeds that an operation which has just ended can have felt.
func (c *checker) bearing(yield func(*deed) bool) {
	for i := range c.running {
		r := &c.running[i]
		if r.deeds == nil && c.Since(r.call.Request().At.Time) >= longRunning {
			r.deeds = c.deedsOf(r.call)
		}
		for _, d := range r.deeds {
			if !yield(d) {
				return
			}
		}
	}
	for _, d := range c.watched {
		if !yield(d) {
			return
		}
	}
}

func (c *checker) due(d *deed) bool {
	return c.Since(rule.Later(d.ended, d.harm().last)) >= c.Duration(aftermath)
}

func (c *checker) settle(chosen func(*deed) bool) {
	c.watched = slices.DeleteFunc(c.watched, func(d *deed) bool {
		if !chosen(d) {
			return false
		}
		c.count(c.groups, d)
		return true
	})
}

func (c *checker) Gap() rule.Gap {
	if c.crowded {
		return rule.Overflow()
	}
	return rule.Gap{}
}
