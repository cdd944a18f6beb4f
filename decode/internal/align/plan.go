package align

import (
	"cmp"
	"slices"
	"sort"
	"time"

	"github.com/mongosleuth/mongosleuth/decode/internal/clock"
)

const (
	// maxBreak is the longest break between two files of one clock, where no server shows that it is one.
	maxBreak = time.Minute
	// logSkew is how far a capture's clock may be from a server's before it is set to it, for the sake of its log.
	logSkew = 5 * time.Second
)

// Plan says how to read the files, which are in the order in which they were surveyed.
type Plan struct {
	Files []Placement
	Views []View
	// Shared is set if two connections may be one, as different observers saw it.
	Shared bool
}

// Placement puts a file on the common clock and in its view.
type Placement struct {
	Offset time.Duration
	View   int32
	// Step is that of the capture's clock between the file before and this one.
	Step time.Duration
}

// View is the files whose packets make up one set of TCP streams. The views are in order, the best first.
type View struct {
	// Family is the same for views whose clocks were aligned by their traffic.
	Family int
	// Start is the time of the first record, on the common clock.
	Start time.Time
}

// node is a file's place in two partitions: that of the views, and that of the clocks.
type node struct {
	*File
	view, clock *group
	// offset and outward are relative to the other files of its clock.
	offset, outward time.Duration
	step            time.Duration
	continues       bool
}

type group struct {
	members []*node
	// barred must not be in this view.
	barred []*node
}

// Plan relates the files that have ended. With logs it keeps to the servers' clocks.
func (s *Survey) Plan(logs bool) Plan {
	nodes := make([]*node, len(s.files))
	for i, f := range s.files {
		n := &node{File: f}
		n.view, n.clock = &group{members: []*node{n}}, &group{members: []*node{n}}
		nodes[i] = n
	}
	slices.SortStableFunc(s.relations, func(x, y relation) int { return cmp.Compare(x.since, y.since) })
	each := func(kind relationKind, do func(a, b *node, r relation)) {
		for _, r := range s.relations {
			if r.kind == kind {
				do(nodes[r.a.number], nodes[r.b.number], r)
			}
		}
	}
	plan, divided := Plan{}, false
	each(rivals, func(a, b *node, _ relation) { bar(a, b); divided = true })
	each(twins, func(a, b *node, r relation) {
		if r.sameTCP {
			bar(a, b)
		}
	})
	each(copies, func(a, b *node, r relation) {
		if tie(a, b, r.offset, r.outward); !unite(a, b) {
			plan.Shared = true
		}
	})
	joinRotations(nodes)
	each(twins, func(a, b *node, r relation) {
		if a.view != b.view { // one observer's files hold the same bytes only if they were sent again
			bar(a, b)
			tie(a, b, r.offset, r.outward)
			plan.Shared = true
		}
	})
	each(akin, func(a, b *node, _ relation) { unite(a, b) })
	inherit(nodes)
	for _, n := range nodes {
		if !divided && !plan.Shared {
			unite(nodes[0], n)
		}
		if n.clock.members[0] == n {
			n.clock.anchor(logs)
		}
	}
	plan.Shared = plan.Shared || slices.ContainsFunc(s.files, func(f *File) bool { return f.echoes })
	plan.place(nodes)
	return plan
}

func bar(a, b *node) {
	a.view.barred, b.view.barred = append(a.view.barred, b), append(b.view.barred, a)
}

// unite puts two files in one view, and reports false if they must not be.
func unite(a, b *node) bool {
	large, small := a.view, b.view
	if len(large.members) < len(small.members) {
		large, small = small, large
	}
	if large == small {
		return true
	}
	if slices.ContainsFunc(small.barred, func(n *node) bool { return n.view == large }) {
		return false
	}
	for _, n := range small.members {
		n.view = large
	}
	large.members, large.barred = append(large.members, small.members...), append(large.barred, small.barred...)
	return true
}

// tie says how far the clock of b is ahead of that of a, unless that is known already.
func tie(a, b *node, ahead, outward time.Duration) {
	if a.clock == b.clock {
		return
	}
	if len(a.clock.members) < len(b.clock.members) {
		a, b, ahead, outward = b, a, -ahead, -outward
	}
	moved, offset, outward := b.clock.members, a.offset-ahead-b.offset, a.outward+outward-b.outward
	for _, n := range moved {
		n.clock, n.offset, n.outward = a.clock, n.offset+offset, n.outward+outward
	}
	a.clock.members = append(a.clock.members, moved...)
}

// joinRotations joins each file to the one whose streams it continues.
func joinRotations(nodes []*node) {
	type seam struct {
		before, after *node
		streams       int
	}
	ends := map[clock.Place][]*node{}
	for _, n := range nodes {
		for place := range n.clocks.Ends {
			if len(ends[place]) < maxHolders {
				ends[place] = append(ends[place], n)
			}
		}
	}
	var seams []seam
	for _, n := range nodes {
		from, seen := len(seams), map[clock.Place]bool{}
		for _, s := range n.opening {
			stream := clock.Place{Conn: s.Conn, Side: s.Side}
			resumes := !seen[stream] && !s.Opens
			seen[stream] = true
			if !resumes {
				continue
			}
			for _, before := range ends[s.Place()] {
				if at := slices.IndexFunc(seams[from:], func(s seam) bool { return s.before == before }); at >= 0 {
					seams[from+at].streams++
				} else if before != n {
					seams = append(seams, seam{before, n, 1})
				}
			}
		}
	}
	slices.SortStableFunc(seams, func(x, y seam) int {
		return cmp.Or(y.streams-x.streams, cmp.Compare(x.before.until(x.after).Abs(), y.before.until(y.after).Abs()))
	})
	for _, s := range seams {
		if s.after.continues || s.before.view == s.after.view || !unite(s.before, s.after) {
			continue
		}
		inquiry := s.before.clocks.Inquire()
		for i := range s.after.opening {
			if inquiry.Hear(&s.after.opening[i]) {
				break
			}
		}
		s.after.step, s.after.continues = inquiry.Step(), true
		tie(s.before, s.after, s.after.step-s.before.shift, 0)
	}
}

// ends is the time of the last record as the file has it.
func (f *File) ends() time.Duration { return f.last - f.shift }

// until is the break between a file and the next, by the times that they have.
func (f *File) until(next *node) time.Duration { return next.first - f.ends() }

// inherit gives a file that nothing else places the clock of the one that ends just before it.
func inherit(nodes []*node) {
	byEnd := slices.SortedStableFunc(slices.Values(nodes), func(a, b *node) int { return cmp.Compare(a.ends(), b.ends()) })
	for _, n := range nodes {
		at := sort.Search(len(byEnd), func(i int) bool { return byEnd[i].ends() > n.first })
		if at == 0 || n.continues {
			continue
		}
		before := byEnd[at-1]
		sameClock := before.until(n) < maxBreak
		if skew, ok := before.clocks.Skew(); ok && n.greeted {
			sameClock = (skew + before.shift - n.skew).Abs() < sway
		}
		if before.clock == n.clock {
			sameClock = (before.offset + before.shift - n.offset).Abs() < sway
		}
		if sameClock && before.source == n.source {
			tie(before, n, -before.shift, 0)
			unite(before, n)
		}
	}
}

// anchor leaves one file of a clock with the times that it has: the earliest, unless another agrees better with the servers.
func (g *group) anchor(logs bool) {
	chosen := slices.MinFunc(g.members, func(a, b *node) int {
		return cmp.Or(cmp.Compare(a.source, b.source), cmp.Compare(a.first+a.offset, b.first+b.offset), a.number-b.number)
	})
	for _, n := range g.members {
		if n.greeted && chosen.greeted && n.skew.Abs()+sway < chosen.skew.Abs() {
			chosen = n
		}
	}
	change := -chosen.offset
	if logs && chosen.greeted && chosen.skew.Abs() > logSkew {
		change += chosen.skew
	}
	for _, n := range g.members {
		n.offset += change
	}
}

// place numbers the views. The best shows closes, stands nearest the clients, where a lost
// reply is seen to be lost, and has the most messages.
func (p *Plan) place(nodes []*node) {
	type ranked struct {
		*group
		messages, records int
		start             time.Duration
	}
	var views []ranked
	for _, n := range nodes {
		if n.view.members[0] != n {
			continue
		}
		v := ranked{group: n.view, start: n.first + n.offset}
		for _, member := range v.members {
			v.records += member.records
			v.messages, v.start = v.messages+member.messages-member.partial, min(v.start, member.first+member.offset)
		}
		views = append(views, v)
	}
	slices.SortStableFunc(views, func(x, y ranked) int {
		a, b := x.members[0], y.members[0]
		return cmp.Or(cmp.Compare(a.source, b.source), cmp.Compare(b.outward.Round(sameSpot), a.outward.Round(sameSpot)),
			y.messages-x.messages, y.records-x.records)
	})
	p.Files = make([]Placement, len(nodes))
	for number, v := range views {
		p.Views = append(p.Views, View{Family: v.members[0].clock.members[0].number, Start: time.Unix(0, int64(v.start))})
		for _, n := range v.members {
			p.Files[n.number] = Placement{Offset: n.offset, View: int32(number), Step: n.step}
		}
	}
}
