package writerolledback

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/mongosleuth/mongosleuth/analyze/finding"
	"github.com/mongosleuth/mongosleuth/analyze/internal/facts/topology"
	"github.com/mongosleuth/mongosleuth/analyze/internal/rule"
	"github.com/mongosleuth/mongosleuth/decode/wire"
	"github.com/mongosleuth/mongosleuth/internal/mongo"
	"github.com/mongosleuth/mongosleuth/internal/words"
)

// undone counts the entries of a rollback, which may be nil, by what a client would call them.
func undone(summary *wire.Rollback) map[string]int64 {
	if summary == nil {
		return nil
	}
	counts := map[string]int64{}
	for name, n := range summary.Counts {
		switch name {
		case "insert", "update", "delete":
			counts[name] += n
		case "applyOps", "commitTransaction", "abortTransaction": // Their writes are counted one by one.
		default:
			counts["command"] += n
		}
	}
	for name, n := range counts {
		if n == 0 {
			delete(counts, name)
		}
	}
	return counts
}

// fromLog words a rollback of writes that no traffic shows.
func (c *checker) fromLog(d *damage, l *ledger) rule.Verdict {
	r, summary := d.reign, d.reign.Rollback
	for _, ns := range summary.Namespaces {
		if !ns.Reserved() {
			d.namespaces[ns] = 1
		}
	}
	d.actions = undone(summary)
	i := slices.IndexFunc(summary.Namespaces, func(ns mongo.Namespace) bool { return !ns.Reserved() && c.SelectedNamespace(ns) })
	if i < 0 || len(d.actions) == 0 {
		return rule.Verdict{}
	}
	if d.Add(c.Pass, r.Summary, summary.Namespaces[i], func() rule.Note { return rule.Note{Text: "is the rollback's summary"} }); d.Count == 0 {
		return rule.Verdict{}
	}
	d.Count = 0
	for _, n := range d.actions {
		d.Count += n
	}
	began := r.Summary
	began.Time = cmp.Or(summary.Began, began.Time)
	d.Times.Stretch(began.Time)
	server := r.Server().Name()
	v := rule.Verdict{
		Severity: finding.Warning, Cause: "undone", Metrics: rule.Metrics{"proven": float64(d.Count)},
		Advice: words.Sentences(d.remedy(), d.folder()),
		Story:  []rule.Moment{{At: began, Text: server + " takes the first write that is later undone"}},
	}
	told := "Any that did not wait for a majority had been acknowledged; the log does not say which."
	if l.safe && !l.unsafe {
		v.Severity, v.Advice = finding.Info, d.folder()
		told = "The captured clients wait for a majority, so they were not told of success."
	}
	v.Summary = words.Sentences(fmt.Sprintf("%s undid %s%s, taken from %s on%s.", r.Summary.Conn.Server().Name(), d.what(), d.in(),
		words.Clock(began.Time), words.When(r.Cause == topology.ByIsolation, " while the primary could not reach a majority")), told)
	return v
}
