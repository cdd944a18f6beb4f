package render

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/mongosleuth/mongosleuth/analyze"
	"github.com/mongosleuth/mongosleuth/analyze/finding"
	"github.com/mongosleuth/mongosleuth/internal/mongo"
	"github.com/mongosleuth/mongosleuth/internal/words"
)

// How much a line of the story matters, from most to least.
const (
	// essentialLine is a turning point of a fault that speaks for its rule, or what came just before one.
	essentialLine = iota
	// serverLine is an election, a restart or a staged fault.
	serverLine
	faultLine
	otherLine
	// noteLine belongs to a finding that is no fault.
	noteLine
)

// layoutStory tells what happened, in time order. Of a long story it keeps the lines that matter most.
func layoutStory(p *page, r *analyze.Report, groups []*ruleGroup, most int) {
	ranks := rankLines(r.Incidents, groups)
	if !slices.ContainsFunc(ranks, func(rank int) bool { return rank != noteLine }) {
		return
	}
	kept := make([]int, len(ranks))
	for i := range kept {
		kept[i] = i
	}
	slices.SortStableFunc(kept, func(a, b int) int { return ranks[a] - ranks[b] })
	for !p.roomy && most < len(kept) && ranks[kept[most]] == essentialLine {
		most++
	}
	kept = atMost(most, kept)
	slices.Sort(kept)

	clock := clockFor(r.Capture)
	columns := []column{{Title: "Time (UTC)"}, {Title: "Event"}, {Title: "Frame", Numeric: true, Optional: p.short}}
	if r.Capture.LogEntries > 0 {
		columns[2].Title = words.When(r.Capture.Packets > 0, "Frame/") + "Line"
	}
	addExcerpt(p, "What happened", len(ranks), table{Columns: columns, Bare: p.short}, kept, func(i int) []cell {
		line := r.Incidents[i]
		at, frame := text(clock(line.Time)), cell{}
		if line.Finding != "" {
			at.Link = anchor(line.Finding)
		}
		if line.Frame > 0 {
			frame = cell{Text: fmt.Sprint(line.Frame), Order: float64(line.Frame)}
		}
		return []cell{at, text(line.Text), frame}
	})
}

func rankLines(lines []analyze.Incident, groups []*ruleGroup) []int {
	const justBefore, linesBefore = time.Minute, 2
	byFinding := map[string]int{}
	for _, g := range groups {
		for _, f := range g.findings {
			byFinding[f.ID] = rankOfFinding(f, g)
		}
	}
	ranks := make([]int, len(lines))
	for i, line := range lines {
		rank, ofFinding := byFinding[line.Finding]
		switch {
		case ofFinding:
			ranks[i] = rank
		case line.Kind == "election" || line.Kind == "restart" || line.Kind == "rehearsal":
			ranks[i] = serverLine
		default:
			ranks[i] = otherLine
		}
		for before := max(0, i-linesBefore); ranks[i] == essentialLine && before < i; before++ {
			if lines[before].Finding == "" && line.Time.Sub(lines[before].Time) <= justBefore {
				ranks[before] = essentialLine
			}
		}
	}
	return ranks
}

func rankOfFinding(f *finding.Finding, g *ruleGroup) int {
	switch {
	case !isFault(f):
		return noteLine
	case f == g.lead():
		return essentialLine
	default:
		return faultLine
	}
}

// layoutErrors lists errors by name and client, in the order in which they began. Of many it keeps
// the most frequent, and each name once before any name again.
func layoutErrors(p *page, r *analyze.Report, most int) {
	all := r.ClientErrors
	if all == nil { // An earlier release saved the report.
		all = mapped(r.Errors, func(e analyze.ErrorCount) analyze.ClientError { return analyze.ClientError{ErrorCount: e} })
	}
	var firsts, repeats []analyze.ClientError
	seen := map[int32]bool{}
	for _, e := range all {
		if seen[e.Code] {
			repeats = append(repeats, e)
		} else {
			firsts, seen[e.Code] = append(firsts, e), true
		}
	}
	shown := atMost(most, slices.Concat(firsts, repeats))
	slices.SortStableFunc(shown, func(a, b analyze.ClientError) int { return a.First.Compare(b.First) })

	clock := clockFor(r.Capture)
	at := func(t time.Time) cell {
		return cell{Text: words.When(!t.IsZero(), "%s", clock(t)), Order: t.Sub(r.Capture.Start).Seconds()}
	}
	columns := []column{
		{Title: "Error"}, {Title: "Command"}, {Title: "Client"}, {Title: "Address", Optional: true},
		{Title: "Count", Numeric: true}, {Title: "First", Numeric: true}, {Title: "Last", Numeric: true, Optional: true},
	}
	title := "Errors" + words.When(p.short, ", with their count and first time")
	addExcerpt(p, title, len(all), table{Columns: columns, Bare: p.short}, shown, func(e analyze.ClientError) []cell {
		name := cmp.Or(words.ErrorName(mongo.Error{Code: mongo.Code(e.Code), Name: e.Name}), "(no code)")
		return []cell{
			text(name), text(words.Join(" on ", e.Command, e.Namespace)), text(cmp.Or(e.Application, e.Client)), text(e.Client),
			count(e.Count), at(e.First), at(e.Last),
		}
	})
}
