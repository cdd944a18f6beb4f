package work

import (
	"cmp"

	"github.com/mongosleuth/mongosleuth/analyze"
)

// volume finds a shape that returns or writes far more documents, or bytes, with each call.
func (j *judge) volume(s, former *Shape, measure analyze.ChangeKind) *Excess {
	if former == nil || former.Before.Statements == 0 || former != s && !sharesField(s, former) && !s.asksForAll() {
		return nil
	}
	was, is, floor := former.Before.Documents, s.After.Documents, j.limits.Documents
	if measure == analyze.MoreBytes {
		was, is, floor = former.Before.Bytes, s.After.Bytes, j.limits.Bytes
	}
	e := excess(measure, s, former, per(was.Total, former.Before.Statements), per(is.Total, s.After.Statements))
	usual := e.After
	if n := s.After.Statements; n > max(2, former.Before.Statements/2) && n == s.After.Calls {
		// One large answer may be one large customer, or one new test.
		usual = per(is.Total-is.Most, n-1)
	}
	// A few calls may all have been small by chance, so their largest stands for them.
	varied := former.Before.Statements < manyCalls && former.Before.Statements == former.Before.Calls
	if !j.costlier(s, measure, e.Before, usual, floor) || varied && usual < j.limits.CostRatio*float64(was.Most) {
		return nil
	}
	return e
}

func excess(kind analyze.ChangeKind, s, former *Shape, before, after float64) *Excess {
	e := &Excess{Kind: kind, Shape: s, Before: before, After: after}
	if former != s {
		e.Replaced = former
	}
	return e
}

// costlier reports whether a call does far more than before, and not because there is more data or there are fewer calls.
func (j *judge) costlier(s *Shape, measure analyze.ChangeKind, before, after, floor float64) bool {
	data := j.moreData(s, measure)
	usual := j.taken(s, measure)
	if !s.isNew() {
		usual += j.expected(s) * s.Before.total(measure) / float64(s.Before.Calls)
	}
	return after >= j.limits.CostRatio*data*before && after-before >= floor && s.After.total(measure) >= 2*usual
}

// scan finds a search that lost its index or examines far more, and a new one that goes through a large collection.
func (j *judge) scan(s, former *Shape) *Excess {
	is := s.After.Searches
	if is.Statements == 0 {
		return nil
	}
	if former != nil && former.Before.Searches.Statements == 0 {
		// A log has no plan of a shape while that is fast.
		if !s.isNew() && !j.fellBehind(s) {
			return nil
		}
		former = nil // Nothing shows that it was as costly before.
	}
	e := excess(analyze.NewScan, s, cmp.Or(former, s), 0, per(is.Examined, is.Statements))
	e.Unindexed = 2*is.Scans > is.Statements
	// To read what it returns or writes is no waste. The documents of a call are judged by themselves.
	wasteful := e.After >= j.limits.CostRatio*per(s.After.Documents.Total, s.After.Statements)
	if former == nil {
		large := e.After >= j.limits.ScanDocuments && (wasteful || e.Unindexed && !s.Writes())
		if !large || s.After.total(analyze.NewScan) < 2*j.taken(s, analyze.NewScan) {
			return nil
		}
		return e
	}
	was := former.Before.Searches
	e.Before, e.Unindexed = per(was.Examined, was.Statements), e.Unindexed && 10*was.Scans <= was.Statements
	floor := j.limits.ScanDocuments / 10
	// A call or two may come before an application has built its indexes.
	lasting := former != s || is.Scans > 2 || e.After >= floor
	if e.Unindexed && lasting && e.After > e.Before || wasteful && j.costlier(s, analyze.NewScan, e.Before, e.After, floor) {
		return e
	}
	return nil
}
