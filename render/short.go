package render

import (
	"bytes"
	"slices"

	"github.com/mongosleuth/mongosleuth/analyze"
)

// The lines that a short report may take in a terminal. It takes more only for
// what is never left out: the faults, their story, and the limits of the input.
const (
	healthyLines  = 25
	incidentLines = 120
)

// A short report's room says how much its sections show, from nothing that can be spared at 0 up to ampleRoom.
const (
	tightRoom = 2
	ampleRoom = 5
)

// shortReport gives the report less room until it is short enough.
func shortReport(r *analyze.Report) *page {
	groups, lines := groupByRule(r.Findings), healthyLines
	if slices.ContainsFunc(groups, (*ruleGroup).isFault) || len(r.Rehearsal) > 0 {
		lines = incidentLines
	}
	for room := ampleRoom; ; room-- {
		p := &page{room: max(1, 2*room), short: true}
		layoutShort(p, r, groups, room)
		var drawn bytes.Buffer
		err := drawTerminal(&drawn, p, false)
		if err != nil || room == 0 || bytes.Count(drawn.Bytes(), []byte("\n")) <= lines {
			return p
		}
	}
}

func layoutShort(p *page, r *analyze.Report, groups []*ruleGroup, room int) {
	layoutTitle(p, r)
	layoutVerdict(p, r, groups)
	faulty := slices.ContainsFunc(groups, (*ruleGroup).isFault)
	// Without a fault, either the rows or the explanations are enough.
	if faulty || room == 0 {
		layoutRuleRows(p, groups)
	}
	layoutExplanations(p, groups, room)
	layoutRehearsal(p, r, max(1, 2*room))
	if faulty {
		layoutStory(p, r, groups, 4*room)
	} else {
		layoutStory(p, r, groups, max(1, room))
	}
	layoutErrors(p, r, max(1, 2*room))
	layoutCostliest(p, r.Shapes, room)
	layoutCollections(p, "Indexes and TTLs at the end", troubledCollections(r))
	layoutLimits(p, r, room)
}
