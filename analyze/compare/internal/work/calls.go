package work

import "github.com/mongosleuth/mongosleuth/analyze"

const (
	// leastLoops is how often calls must come in a row to show a loop in the application, and not a few tests of one query.
	leastLoops = 3
	// minorShare of all calls may come from a few more tests of one query, so below it a shape must have grown twice as much.
	minorShare = 0.1
)

// calls finds a shape that is called far more often than the rest of its run explains.
func (j *judge) calls(s *Shape) *Excess {
	e := &Excess{Kind: analyze.MoreCalls, Shape: s, Before: float64(s.Before.Calls), After: float64(s.After.Calls), Explained: j.expected(s)}
	added := e.After - e.Explained
	if added < j.limits.Calls/4 {
		return nil
	}
	e.Replaced = j.batchBehind(s, added)
	if e.Replaced != nil || j.unbatched(s, added) {
		e.Loop = true
		return e
	}
	if added < j.limits.Calls/2 || !beyondChance(e.After, e.Explained) {
		return nil
	}
	taken := j.taken(s, analyze.MoreCalls)
	e.Loop = j.loops(s, added) && e.After >= j.limits.CallsRatio/2*(e.Explained+taken)
	switch {
	case e.Loop:
	case added < j.limits.Calls:
		return nil
	case s.isNew():
		// One more query for each request stays below all others together, and a new collection may be seeded in any way.
		if s.command == "insert" || e.After < j.limits.CallsRatio*max(j.growth.busiest, taken) || e.After <= j.growth.total-e.After {
			return nil
		}
	default:
		e.Explained = j.explained(s)
		ratio := j.limits.CallsRatio
		if e.After-e.Explained < minorShare*j.growth.total {
			ratio *= 2
		}
		if e.After < ratio*(e.Explained+taken) {
			return nil
		}
	}
	return e
}

// batchBehind returns the shape whose few calls did what the added calls of s now do one by one, or nil.
func (j *judge) batchBehind(s *Shape, added float64) *Shape {
	calls := float64(s.After.Calls)
	documents := added * s.After.total(analyze.MoreDocuments) / calls
	return best(j.donors(s), func(batch *Shape) float64 {
		// A join gave one document for each of the calls, and an $in the same documents as they do.
		gave := j.lostWork(batch, analyze.MoreDocuments)
		same := near(gave, added, 2) || near(gave, documents, 2)
		certain := batch.After.Calls == 0 || beyondChance(calls, calls-added)
		if !same || !certain || !batches(batch, s) || added < j.limits.CallsRatio/2*j.lost(batch) {
			return 0
		}
		return 1 + likeness(s, batch)
	})
}

// batches reports whether one shape can do for many documents what another does for one.
func batches(batch, single *Shape) bool {
	shared := len(fields(commonWords(single, batch)))
	return batch.has("$in", "$or", "$lookup", "$graphLookup", "multi") && shared > 0 && 2*shared >= len(fields(single.words))
}

// unbatched reports whether the statements that one call wrote now take a call each.
func (j *judge) unbatched(s *Shape, added float64) bool {
	was, is := &s.Before, &s.After
	return s.Writes() && !s.isNew() && float64(is.Statements-was.Statements) < added/2 && j.longerRows(s, is.InARow())
}

// loops reports whether the added calls come many in a row, again and again. Inserts and new writes do so to set up a test's data.
func (j *judge) loops(s *Shape, added float64) bool {
	was, is := &s.Before, &s.After
	if is.timed() || s.pages() || s.command == "insert" || s.Writes() && s.isNew() {
		return false
	}
	// The loops may hold the earlier calls, or stand beside them.
	rows := float64(is.rows())
	more := rows - float64(was.rows())*j.growth.usual
	return rows >= leastLoops && j.longerRows(s, is.InARow()) || more >= leastLoops && j.longerRows(s, added/more)
}

// pages reports whether a loop of the shape goes through a list, page by page.
func (s *Shape) pages() bool { return s.has("sort", "$sort") && s.has("$gt", "$gte", "$lt", "$lte") }

func (j *judge) longerRows(s *Shape, inARow float64) bool {
	return inARow >= max(j.limits.CallsRatio, 2*s.Before.InARow())
}

func (l *Load) rows() int64 { return l.Calls - l.Repeats }

// InARow is how many calls come one after another, on average.
func (l *Load) InARow() float64 { return per(l.Calls, max(1, l.rows())) }
