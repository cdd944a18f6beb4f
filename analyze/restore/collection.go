package restore

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/mongosleuth/mongosleuth/analyze/captured"
	"github.com/mongosleuth/mongosleuth/analyze/finding"
	"github.com/mongosleuth/mongosleuth/internal/bsonx"
	"github.com/mongosleuth/mongosleuth/internal/words"
)

// pair is one collection on both sides.
type pair struct {
	namespace string
	want, got half
	expiry    expiry
	// difference is nil unless the documents were compared.
	difference *difference
}

// half has no collection where that does not exist, and no tally where its documents were not to be read.
type half struct {
	*collection
	state *state
	tally *tally
}

// read reports whether all its documents were read.
func (h half) read() bool { return h.tally != nil && h.tally.done }

func (h half) totals() Totals {
	if h.collection == nil {
		return Totals{}
	}
	t := Totals{Documents: h.documents, Estimated: h.documents != nil && !h.counted}
	if h.read() {
		t = Totals{Documents: &h.tally.seen.documents, Hash: words.When(h.tally.hashed, "%016x", h.tally.hash)}
	}
	if h.allIndexes {
		t.Indexes = new(len(h.indexes))
	}
	return t
}

func (c *checker) checkCollection(ctx context.Context, p pair) (err error) {
	row := Collection{Namespace: p.namespace, Member: c.member, Expected: p.want.totals(), Actual: p.got.totals(), TTLs: []TTL{}}
	row.KeyPatterns = keyPatterns(p.want.collection, p.got.collection)
	switch st := p.got.state; {
	case p.got.collection == nil && (st.partial || st.hides(p.want.collection)):
	case p.got.collection == nil && st.shares[p.namespace].perhapsDue:
		c.gaps = append(c.gaps, gap{"this shard lacks %s, and does not say whether that is its own: check through mongos", p.namespace})
	case st.shares[p.namespace].elsewhere, p.got.collection == nil && st.shares != nil && !st.shares[p.namespace].due:
		c.result.note("This is one shard, so only the collections and documents that it owns are judged. A check through mongos judges the whole.")
	case p.got.collection == nil:
		c.judged = true
		c.report(Finding{Kind: collectionMissing, Severity: finding.Error, Namespace: p.namespace,
			Summary: "The collection does not exist. Restore it again."})
	case c.want != nil && p.want.collection == nil:
		if !c.want.partial && !c.want.hides(p.got.collection) {
			c.report(Finding{Kind: collectionExtra, Severity: finding.Info, Namespace: p.namespace, Summary: "The collection was not expected."})
		}
	default:
		c.judged = c.judged || p.got.allIndexes || row.Actual.Documents != nil
		row.TTLs = ttlRows(p)
		c.auditTTLs(p)
		c.auditBuilds(p)
		c.compareDefinitions(p, row.TTLs)
		if c.want != nil {
			err = c.compareContent(ctx, p, &row)
		} else if p.got.read() {
			c.auditDocuments(p.got.tally)
		}
	}
	c.result.Collections = append(c.result.Collections, row)
	return err
}

// compareDefinitions holds each shard against the expected side, or in an audit against the other shards.
func (c *checker) compareDefinitions(p pair, ttls []TTL) {
	places, member := p.got.shards, c.member
	switch {
	case c.want == nil:
		p.want = half{collection: p.got.collection, state: p.got.state}
	case len(places) == 0:
		places = map[string]*collection{member: p.got.collection}
	}
	for _, c.member = range slices.Sorted(maps.Keys(places)) {
		p.got.collection = places[c.member]
		c.compareOptions(p)
		if !p.got.view() {
			c.compareIndexes(p, ttls)
		}
	}
	c.member = member
}

func (c *checker) compareOptions(p pair) {
	if p.want.options == nil || p.got.options == nil || slices.Equal(p.want.options, p.got.options) {
		return
	}
	for _, name := range differingOptions(normalOptions(p.want.options), normalOptions(p.got.options)) {
		c.report(Finding{
			Kind: optionChanged, Severity: finding.Error, Namespace: p.namespace,
			Summary: fmt.Sprintf("The collection's option %s is not as expected.", name),
			Values:  beside(name, p.want.options, p.got.options),
		})
	}
}

// differingOptions names the fields that differ between two definitions in normal form.
func differingOptions(want, got bsonx.Doc) []string {
	var names []string
	for _, name := range slices.Concat(bsonx.Names(want), bsonx.Names(got)) {
		if !slices.Contains(names, name) && !sameOption(name, bsonx.Get(want, name), bsonx.Get(got, name)) {
			names = append(names, name)
		}
	}
	return names
}

// sameOption minds the order of fields only in a key pattern and a pipeline. Tools and servers reorder the others.
func sameOption(name string, a, b bsonx.Value) bool {
	if name == "key" || name == "pipeline" {
		return bsonx.Equal(a, b, nil)
	}
	return contentHash(a, true) == contentHash(b, true)
}

func beside(name string, want, got bsonx.Doc) []finding.Value {
	return []finding.Value{
		{Name: "expected " + name, Value: captured.Of(bsonx.Get(want, name))},
		{Name: "actual " + name, Value: captured.Of(bsonx.Get(got, name))},
	}
}

func ttlRows(p pair) []TTL {
	rows, own := []TTL{}, ttlsOf(p.got.collection)
	all := ttlsOf(p.got.collection, p.want.collection)
	if p.got.read() {
		all = p.got.tally.ttls
	}
	for _, t := range all {
		row := TTL{Index: t.Name, Field: t.field, Seconds: t.seconds, Type: bsonx.TypeName(t.option("expireAfterSeconds").Type), Overdue: p.got.overdueSeen}
		sameField := func(other *ttl) bool { return other.field == t.field }
		exists := slices.ContainsFunc(own, sameField)
		for _, shard := range p.got.shards {
			exists = exists && slices.ContainsFunc(ttlsOf(shard), sameField)
		}
		if exists || p.got.allIndexes || p.got.undescribed {
			row.Present = &exists
		}
		if p.got.read() && !t.unknown() {
			row.Overdue = &t.overdue
		}
		if t.oldest != never {
			row.Oldest = captured.Of(bsonx.Date(t.oldest))
			row.OldestSeconds = p.got.state.now.Unix() - time.UnixMilli(t.oldest).Unix() - t.seconds
		}
		rows = append(rows, row)
	}
	return rows
}
