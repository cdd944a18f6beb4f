package render

import (
	"fmt"
	"hash/fnv"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/mongosleuth/mongosleuth/analyze"
	"github.com/mongosleuth/mongosleuth/analyze/finding"
	"github.com/mongosleuth/mongosleuth/internal/words"
)

// layoutFindings gives every finding with its evidence.
func layoutFindings(p *page, r *analyze.Report) {
	if p.roomy && len(r.Findings) > 0 {
		p.section("Every finding, with its evidence")
	}
	columns := []column{{Title: "Severity"}, {Title: "Finding"}, {Title: "Where"}, {Title: "Count", Numeric: true}, {Title: "Rate", Numeric: true}}
	room := p.room
	if !p.roomy {
		// A finding is never left out of a report whose size is not bounded.
		p.room = len(r.Findings)
	}
	addTable(p, columns, r.Findings, func(f finding.Finding) []cell {
		var perSecond cell
		if f.Metrics["per_second"] > 0 {
			perSecond = rate(f.Metrics["per_second"])
		}
		return []cell{severityOf(&f), {Text: f.Rule, Link: anchor(f.ID)}, text(f.Subject), measure(&f), perSecond}
	})
	explained := map[string]string{}
	for _, f := range fitting(p, r.Findings) {
		// Many clients with one fault need its fix, and a sample of its evidence, only once.
		if first, ok := explained[f.Advice]; ok && !p.roomy {
			f.Advice = "As for " + first + "."
			if f.EvidenceOmitted > 0 && len(f.Evidence) > 1 {
				f.Evidence, f.EvidenceOmitted = f.Evidence[:1], f.EvidenceOmitted+int64(len(f.Evidence)-1)
			}
		} else {
			explained[f.Advice] = f.Subject
		}
		layoutFinding(p, f, r.Capture)
	}
	p.room = room
}

func layoutFinding(p *page, f finding.Finding, capture analyze.Capture) {
	clock := clockFor(capture)
	p.item(f.Rule+": "+f.Subject, tone(f.Severity), anchor(f.ID))
	p.say("", f.Summary)
	if f.Accepted {
		p.say("Accepted", strings.TrimSpace("By the configuration. "+f.AcceptedBecause))
	}
	p.say("Fix", f.Advice)
	p.say("When", when(f, clock))
	p.say("Caused by", links(f.Causes))
	p.say("Leads to", links(f.Effects))
	evidence := mapped(f.Evidence, func(e finding.Evidence) string { return describeEvidence(e, clock, capture.Files) })
	if f.EvidenceOmitted > 0 {
		evidence = append(evidence, fmt.Sprintf("and %s more (--evidence all)", number(f.EvidenceOmitted)))
	}
	p.list("Evidence", evidence)
	p.command(command{Label: "See", Text: f.Decode, Shell: true})
	if p.roomy {
		layoutWiresharkFilters(p, fitting(p, f.Evidence))
	}
}

func when(f finding.Finding, clock func(time.Time) string) string {
	first, last := clock(f.First), clock(f.Last)
	sentence := first + words.When(last != first, " to %s", last) + " UTC."
	if f.Period != nil {
		sentence += " " + f.Period.Text
	}
	return sentence
}

func links(all []finding.Link) string {
	return strings.Join(mapped(all, func(l finding.Link) string { return l.Rule + " (" + l.Subject + ")" }), "; ")
}

func describeEvidence(e finding.Evidence, clock func(time.Time) string, inputs []string) string {
	line := clock(e.Time)
	if e.Logged {
		line += fmt.Sprintf(" line %d", e.Frame)
	} else if e.Frame > 0 {
		line += fmt.Sprintf(" frame %d", e.Frame)
	}
	if e.File != "" && !slices.Equal(inputs, []string{e.File}) {
		line += " of " + e.File
	}
	line += ": " + e.Note
	for _, v := range e.Values {
		line += fmt.Sprintf(" [%s %s]", v.Name, v.Value)
	}
	return line
}

// layoutWiresharkFilters gives one display filter per file.
func layoutWiresharkFilters(p *page, evidence []finding.Evidence) {
	var files []string
	frames := map[string][]int64{}
	for _, e := range evidence {
		for _, place := range append([]finding.Place{{File: e.File, Frame: e.Frame}}, e.Related...) {
			if e.Logged || place.File == "" || place.Frame == 0 {
				continue
			}
			if frames[place.File] == nil {
				files = append(files, place.File)
			}
			frames[place.File] = append(frames[place.File], place.Frame)
		}
	}
	const mostFrames = 200
	for _, file := range files {
		label := "Wireshark filter" + words.When(len(files) > 1, " for %s", file)
		numbers := slices.Compact(slices.Sorted(slices.Values(frames[file])))
		texts := mapped(numbers[:min(len(numbers), mostFrames)], func(n int64) string { return strconv.FormatInt(n, 10) })
		p.command(command{Label: label, Text: "frame.number in {" + strings.Join(texts, ", ") + "}"})
	}
}

// clockFor returns a time format that is unambiguous within the capture.
func clockFor(capture analyze.Capture) func(time.Time) string {
	layout := time.TimeOnly
	if capture.End.Sub(capture.Start) > 12*time.Hour {
		layout = "Jan 2 " + layout
	}
	return func(t time.Time) string { return t.UTC().Format(layout) }
}

// anchor names a finding's heading, without any captured text.
func anchor(id string) string {
	hash := fnv.New64a()
	hash.Write([]byte(id))
	return fmt.Sprintf("f%x", hash.Sum64())
}
