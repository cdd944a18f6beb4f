package restore

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/mongosleuth/mongosleuth/analyze/captured"
	"github.com/mongosleuth/mongosleuth/analyze/finding"
)

func (c *checker) compareContent(ctx context.Context, p pair, row *Collection) error {
	if p.want.read() && p.want.tally.pushedOut > 0 {
		c.result.note(fmt.Sprintf("The dump of %s holds more than its cap has room for, so its %d oldest documents may be gone.", p.namespace, p.want.tally.pushedOut))
	}
	if d := p.difference; d != nil {
		row.Content = &Content{
			Same: d.same, Reordered: d.reordered.documents, Changed: d.changed.documents, Missing: d.missing.documents, Expired: d.expired, Extra: d.extra.documents,
		}
		c.reportDifference(p, d)
		return nil
	}
	if !p.want.countable() || !p.got.countable() {
		return nil
	}
	want, got, err := c.countLive(ctx, p)
	if g, ok := errors.AsType[gap](err); ok {
		c.gaps = append(c.gaps, g)
		return nil
	}
	if err != nil {
		return err
	}
	f := Finding{Kind: documentsMissing, Severity: finding.Error, Namespace: p.namespace, Summary: fmt.Sprintf("It has %d documents where %d were expected.", got, want)}
	row.Expected, row.Actual = p.want.totals(), p.got.totals()
	if len(p.expiry.ttls) > 0 {
		row.Expected.Live, row.Actual.Live = &want, &got
		f.Summary = fmt.Sprintf("It has %d documents that have not expired where %d were expected.", got, want)
	}
	if got < want {
		c.reportLoss(p, f)
	} else if got > want && (!p.want.read() || got > want+p.want.tally.pushedOut) {
		f.Kind, f.Severity = documentsExtra, finding.Info
		c.report(f)
	}
	return nil
}

// countLive counts on both sides the documents that outlive one moment, so that
// overdue ones stand in for none that are lost. That moment lies just after the
// counts, as a server goes on deleting while it counts.
func (c *checker) countLive(ctx context.Context, p pair) (want, got int64, err error) {
	for margin := 200 * time.Millisecond; ; {
		began := c.clock.now()
		tick := c.clock.tick(began.Add(margin).UnixMilli())
		cutoff := c.clock.origin.Add(time.Duration(tick) * time.Second)
		want, err = p.want.live(ctx, p.expiry, tick, cutoff)
		if err == nil {
			got, err = p.got.live(ctx, p.expiry, tick, cutoff)
		}
		ended := c.clock.now()
		if err != nil || len(p.expiry.ttls) == 0 || !ended.After(cutoff) || p.want.read() && got >= want {
			return want, got, err
		}
		margin = 2 * ended.Sub(began)
	}
}

// countable is false for a view, a capture, and a collection whose survey was cut short.
func (h half) countable() bool {
	return h.read() || h.tally == nil && h.state.count != nil && !h.view()
}

func (h half) live(ctx context.Context, e expiry, tick int64, cutoff time.Time) (int64, error) {
	if h.read() {
		return h.tally.live(tick), nil
	}
	if h.counted {
		return *h.documents, nil
	}
	n, err := h.state.count(ctx, h.collection, e, cutoff)
	if err == nil && len(e.ttls) == 0 {
		h.documents, h.counted = &n, true
	}
	return n, err
}

// reportLoss reports missing documents, unless it is not known that they should be there.
func (c *checker) reportLoss(p pair, f Finding) {
	switch {
	case p.got.state.shares[p.namespace].unknown:
		c.gaps = append(c.gaps, gap{"this shard does not say which documents of %s it owns, and lacks some: check through mongos", p.namespace})
	case p.expiry.unknown:
		c.gaps = append(c.gaps, gap{"%s lacks documents, and the bundled server cannot follow the filter of its TTL index to tell whether they expired", p.namespace})
	default:
		c.report(f)
	}
}

func (c *checker) reportDifference(p pair, d *difference) {
	for _, part := range []struct {
		kind     Kind
		severity finding.Severity
		sample
		what string
	}{
		{documentsMissing, finding.Error, d.missing, "Documents that are missing and have not expired"},
		{documentsChanged, finding.Error, d.changed, "Documents with other content"},
		{documentsExtra, finding.Info, d.extra, "Documents that were not expected"},
		{fieldOrder, finding.Info, d.reordered, "Documents with the same data in another field order"},
	} {
		f := Finding{Kind: part.kind, Severity: part.severity, Namespace: p.namespace, Summary: fmt.Sprintf("%s: %d.", part.what, part.documents), Values: part.values()}
		switch {
		case part.documents == 0:
		case part.kind == documentsMissing:
			c.reportLoss(p, f)
		default:
			c.report(f)
		}
	}
}

func (s sample) values() (values []finding.Value) {
	for _, id := range s.ids {
		values = append(values, finding.Value{Name: "_id", Value: captured.Of(id)})
	}
	return values
}
