package restore

import (
	"fmt"
	"slices"
	"strings"

	"github.com/mongosleuth/mongosleuth/analyze/finding"
	"github.com/mongosleuth/mongosleuth/internal/bsonx"
	"github.com/mongosleuth/mongosleuth/internal/mongo"
)

// keyText is the key pattern, to be read and not run.
func (ix index) keyText() string { return patternText(ix.Key) }

// patternText has the form in which redaction finds field paths.
func patternText(pattern bsonx.Doc) string {
	var fields []string
	for name, value := range bsonx.Fields(pattern) {
		fields = append(fields, quoted(name)+": "+literal(value))
	}
	return "{" + strings.Join(fields, ", ") + "}"
}

// changes names what differs between two definitions in normal form.
func changes(want, got index, unorderedKeys bool) []string {
	names := differingOptions(want.Document, got.Document)
	return slices.DeleteFunc(names, func(name string) bool {
		return name == "key" && unorderedKeys && len(differingOptions(want.Key, got.Key)) == 0
	})
}

// signature is the options by which a server tells indexes apart. It refuses a second that agrees in all.
var signature = []string{"key", "unique", "sparse", "partialFilterExpression", "collation", "wildcardProjection"}

// candidate is an index with its normal form, and the one on the other side that it was matched with.
type candidate struct {
	index
	form  index
	match *candidate
}

func candidates(indexes []index) []*candidate {
	all := make([]*candidate, len(indexes))
	for i, ix := range indexes {
		all[i] = &candidate{index: ix, form: ix.normal()}
	}
	return all
}

// excludes reports whether two indexes cannot be on one collection.
func (a *candidate) excludes(b *candidate) bool {
	return a.Kind() == mongo.TextIndex && b.Kind() == mongo.TextIndex ||
		!slices.ContainsFunc(changes(a.form, b.form, false), func(name string) bool { return slices.Contains(signature, name) })
}

func (c *checker) compareIndexes(p pair, ttls []TTL) {
	unordered := p.got.state.untyped || p.want.state.untyped
	wanted, found := candidates(p.want.indexes), candidates(p.got.indexes)
	same := func(want, got *candidate) bool { return len(changes(want.form, got.form, unordered)) == 0 }
	named := func(want, got *candidate) bool { return want.namedAlike(got.index) }
	for _, fits := range []func(want, got *candidate) bool{
		func(want, got *candidate) bool { return named(want, got) && same(want, got) }, same, (*candidate).excludes, named,
	} {
		for _, want := range wanted {
			if i := slices.IndexFunc(found, func(got *candidate) bool { return want.match == nil && got.match == nil && fits(want, got) }); i >= 0 {
				want.match, found[i].match = found[i], want
			}
		}
	}
	for i, want := range wanted {
		// Old servers took two indexes where a current one takes one.
		rival := slices.IndexFunc(wanted, func(other *candidate) bool {
			return want.match == nil && other.excludes(want) && (other.match != nil || slices.Contains(wanted[:i], other))
		})
		switch {
		case want.match == nil && !p.got.allIndexes && !p.got.undescribed:
		case rival < 0:
			c.compareIndex(p, want, found, unordered, ttls)
		case !same(want, wanted[rival]):
			c.report(Finding{Kind: indexMissing, Severity: finding.Error, Namespace: p.namespace, Index: want.Name,
				Summary: "The index on " + want.keyText() + " is missing.", Caution: "A current server does not take it beside " + wanted[rival].Name + "."})
		}
	}
	for _, extra := range found {
		if extra.match != nil || !p.want.allIndexes {
			continue
		}
		f := Finding{Kind: indexExtra, Severity: finding.Info, Namespace: p.namespace, Index: extra.Name,
			Summary: "The index on " + extra.keyText() + " was not expected."}
		if _, expires := extra.Lifetime(); expires {
			f.Severity, f.Summary = finding.Warning, f.Summary+" It is a TTL index, so it deletes documents."
		}
		c.report(f)
	}
}

func (c *checker) compareIndex(p pair, want *candidate, found []*candidate, unordered bool, ttls []TTL) {
	f, got := Finding{Kind: indexChanged, Severity: finding.Error, Namespace: p.namespace, Index: want.Name}, want.match
	if got == nil {
		f.Kind, f.Summary = indexMissing, "The index on "+want.keyText()+" is missing."
		c.suggestRebuild(&f, p, want, found, ttls)
		c.report(f)
		return
	}
	_, expires := got.Lifetime()
	wantType, gotType := want.option("expireAfterSeconds").Type, got.option("expireAfterSeconds").Type
	switch changed := changes(want.form, got.form, unordered); {
	case len(changed) > 0:
		f.Summary = "The index differs in " + strings.Join(changed, ", ") + "."
		for _, name := range changed {
			f.Values = append(f.Values, beside(name, want.Document, got.Document)...)
		}
		c.suggestRebuild(&f, p, want, found, ttls)
	case expires && wantType != gotType:
		f.Kind, f.Summary = ttlOptionType, fmt.Sprintf("expireAfterSeconds has the type %s where it had %s.", bsonx.TypeName(gotType), bsonx.TypeName(wantType))
		if gotType == bsonx.TypeInt32 {
			f.Severity, f.Summary = finding.Info, f.Summary+" That is how current servers store it."
		} else {
			f.Summary += " A strict driver or peer may refuse the index."
		}
	case want.Name != got.Name:
		f.Severity, f.Summary = finding.Info, "The index is there under the name "+got.Name+". Hints that name it will fail."
	default:
		return
	}
	c.report(f)
}

// suggestRebuild gives a finding the line that drops what stands in an index's way, and then creates it.
func (c *checker) suggestRebuild(f *Finding, p pair, want *candidate, found []*candidate, ttls []TTL) {
	if p.want.read() && slices.ContainsFunc(p.want.tally.keyed, func(ix *inspectedIndex) bool { return ix.namedAlike(want.index) && ix.duplicates.documents > 0 }) {
		f.Caution = "The dump itself has duplicates under this unique index, so it cannot be created until they are mended. An audit of the dump names them."
		return
	}
	ix, drops := want.index, ""
	for _, got := range found {
		if got == want.match || got.match == nil && got.namedAlike(ix) {
			drops += dropIndexLine(p.got.collection, got.index) + "; "
		} else if got.namedAlike(ix) {
			// Its name is taken by one that is needed.
			ix = ix.with("name", bsonx.String(ix.Name+"_restored"))
		}
	}
	c.suggest(f, newTrial(), p.got.collection, ix, ttls)
	if f.Fix == "" {
		return
	}
	f.Fix = drops + f.Fix
	if drops != "" {
		f.Caution = strings.TrimSpace("Queries have no such index while it is rebuilt. " + f.Caution)
	}
	if p.got.state.shares != nil {
		f.Caution = strings.TrimSpace("Run it through mongos. " + f.Caution)
	}
}

// suggest gives a finding the line that creates an index, if a server would take it, and what creating it may do.
func (c *checker) suggest(f *Finding, t trial, coll *collection, original index, ttls []TTL) {
	ix, cautions := original.mended()
	if ix.Name == "" {
		ix = ix.with("name", bsonx.String(fmt.Sprintf("restored_%08x", uint32(contentHash(bsonx.Document(ix.Document), true)))))
	}
	if t.restoreIndex(coll, ix).refusal != "" {
		f.Caution = "A current server refuses its definition, and there is no plain way to mend that."
		return
	}
	if _, expires := ix.Lifetime(); expires {
		overdue := "every overdue document (--scan counts them)"
		if i := slices.IndexFunc(ttls, func(t TTL) bool { return t.Index == f.Index }); i >= 0 && ttls[i].Overdue != nil {
			overdue = fmt.Sprintf("the overdue documents (%d now)", *ttls[i].Overdue)
		}
		cautions = append(cautions, "This is a TTL index: within a minute it will delete "+overdue+".")
	}
	if ix.Unique {
		cautions = append(cautions, "This is a unique index: creating it will fail if duplicates were written while it was gone.")
	}
	if c.options.Redacted && (ix.filter() != nil || present(ix.option("wildcardProjection"))) {
		cautions = append(cautions, lineWithheld)
	} else {
		f.Fix = createIndexLine(coll, ix)
	}
	f.Caution = strings.Join(cautions, " ")
}
