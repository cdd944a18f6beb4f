package topology

import (
	"cmp"
	"slices"

	"github.com/mongosleuth/mongosleuth/analyze/internal/rule"
)

// absorb carries over what was known of a set before it proved to be part of another.
func (t *Topology) absorb(s, part *set) {
	s.name, s.voters = cmp.Or(s.name, part.name), max(s.voters, part.voters)
	s.majorityByDefault = s.majorityByDefault || part.majorityByDefault
	if part.stood.Time.After(s.stood.Time) {
		s.stood, s.timeout = part.stood, part.timeout
	}
	for _, o := range t.outages {
		if o.set == part {
			o.set = s
		}
	}
	for _, r := range part.reigns {
		i := slices.IndexFunc(s.reigns, r.resembles)
		if i < 0 {
			s.add(r)
			continue
		}
		kept, twin := s.reigns[i], r
		if twin.Last > kept.Last || !kept.direct && kept.Last == 0 {
			kept, twin = twin, kept
		}
		s.reigns[i], kept.set = kept, s
		t.unite(kept, twin, s, part)
	}
	slices.SortStableFunc(s.reigns, func(a, b *Reign) int { return cmp.Compare(a.Term, b.Term) })
	older, newer := part.reign, s.reign
	if newer == nil || older != nil && (older.Term > newer.Term && newer.Term != 0 || older.running() && !newer.running()) {
		older, newer = newer, older
	}
	if s.reign = newer; older != nil && older != newer && !older.isOf(newer.server) {
		older.Successor, older.Ended = newer, cmp.Or(older.Ended, newer.Elected, newer.Writable)
	}
	s.absorbOutage(part)
}

// resembles reports whether two inputs, or two members, have each shown the same reign.
func (r *Reign) resembles(other *Reign) bool {
	if r.Term != 0 && other.Term != 0 {
		return r.Term == other.Term
	}
	return r.isOf(other.server) && r.Successor == nil && other.Successor == nil
}

// unite puts a reign in the place of its twin, with what only that knows.
func (t *Topology) unite(r, twin *Reign, sets ...*set) {
	r.Term, r.Successor, r.Asker = cmp.Or(r.Term, twin.Term), cmp.Or(r.Successor, twin.Successor), cmp.Or(r.Asker, twin.Asker)
	r.Elected, r.Ended, r.Cause = cmp.Or(r.Elected, twin.Elected), cmp.Or(r.Ended, twin.Ended), cmp.Or(r.Cause, twin.Cause)
	r.Writable, r.admitted, r.Committed = cmp.Or(r.Writable, twin.Writable), r.admitted || twin.admitted, max(r.Committed, twin.Committed)
	replace := func(place **Reign) {
		if *place == twin {
			*place = r
		}
	}
	for _, s := range sets {
		replace(&s.reign)
		for _, other := range s.reigns {
			replace(&other.Successor)
		}
	}
	for _, o := range t.outages {
		replace(&o.Former)
		replace(&o.Next)
	}
	for i := range t.incidents {
		replace(&t.incidents[i].reign)
	}
	told := map[Kind]bool{}
	t.incidents = slices.DeleteFunc(t.incidents, func(i Incident) bool {
		again := i.reign == r && told[i.Kind]
		told[i.Kind] = told[i.Kind] || i.reign == r
		return again
	})
}

// absorbOutage makes one outage of two that were seen on different members.
func (s *set) absorbOutage(part *set) {
	theirs, ours := cmp.Or(part.outage, part.previous), cmp.Or(s.outage, s.previous)
	if theirs == nil {
		return
	}
	overlap := ours != nil && (ours == s.outage || theirs.began.Time.Before(ours.until)) && (theirs == part.outage || ours.began.Time.Before(theirs.until))
	if !overlap {
		s.outage, s.previous = cmp.Or(s.outage, part.outage), cmp.Or(s.previous, part.previous)
	} else {
		theirs.void = true
		if ours.Former == nil && theirs.Former != nil {
			ours.Former, ours.began, ours.Used = theirs.Former, theirs.began, theirs.Used
		}
		ours.Next, ours.Ended, ours.until = cmp.Or(ours.Next, theirs.Next), cmp.Or(ours.Ended, theirs.Ended), rule.Later(ours.until, theirs.until)
		for _, server := range theirs.witnesses {
			ours.witnesses = with(ours.witnesses, server)
		}
		for _, server := range theirs.watchers {
			ours.watchers = with(ours.watchers, server)
		}
	}
	if o, r := s.outage, s.reign; o != nil && r != nil && r != o.Former && r.running() && r.Writable.Conn != nil {
		o.Next, o.Ended, s.outage, s.previous = r, r.Writable, nil, o
	}
}
