package restore

import (
	"slices"
	"time"

	"github.com/mongosleuth/mongosleuth/analyze/captured"
	"github.com/mongosleuth/mongosleuth/internal/bsonx"
)

// overdue is what a survey found past its expiry under one TTL index.
type overdue struct {
	*ttl
	documents int64
	oldest    int64
}

func overdueUnder(ttls []*ttl) []*overdue {
	all := make([]*overdue, len(ttls))
	for i, t := range ttls {
		all[i] = &overdue{ttl: t, oldest: never}
	}
	return all
}

func (o *overdue) visit(doc bsonx.Doc, now time.Time) {
	if date := o.date(doc); date != never && date+o.seconds*1000 <= now.UnixMilli() {
		o.documents++
		o.oldest = min(o.oldest, date)
	}
}

func ttlRows(p pair) []TTL {
	rows, own := []TTL{}, ttlsOf(p.got.collection)
	all := overdueUnder(ttlsOf(p.got.collection, p.want.collection))
	if p.got.read() {
		all = p.got.tally.overdue
	}
	for _, t := range all {
		row := TTL{Index: t.name(), Field: t.field, Seconds: t.seconds, Type: bsonx.TypeName(t.option("expireAfterSeconds").Type), Overdue: p.got.overdueSeen}
		sameField := func(other *ttl) bool { return other.field == t.field }
		exists := slices.ContainsFunc(own, sameField)
		for _, shard := range p.got.shards {
			exists = exists && slices.ContainsFunc(ttlsOf(shard), sameField)
		}
		if exists || p.got.allIndexes || p.got.undescribed {
			row.Present = &exists
		}
		if p.got.read() && !t.unknown() {
			row.Overdue = &t.documents
		}
		if t.oldest != never {
			row.Oldest = captured.Of(bsonx.Date(t.oldest))
			row.OldestSeconds = p.got.state.now.Unix() - time.UnixMilli(t.oldest).Unix() - t.seconds
		}
		rows = append(rows, row)
	}
	return rows
}
