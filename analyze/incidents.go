package analyze

import (
	"fmt"
	"slices"

	"github.com/mongosleuth/mongosleuth/analyze/finding"
	"github.com/mongosleuth/mongosleuth/analyze/internal/facts/changes"
	"github.com/mongosleuth/mongosleuth/analyze/internal/facts/topology"
	"github.com/mongosleuth/mongosleuth/analyze/internal/rules"
	"github.com/mongosleuth/mongosleuth/decode/wire"
	"github.com/mongosleuth/mongosleuth/history"
	"github.com/mongosleuth/mongosleuth/internal/words"
)

// maxStories is how many findings of one rule tell their turning points.
const maxStories = 3

// incidents is the story: what happened to the servers, who changed what, and the turning points of the findings.
func (a *Analyzer) incidents(findings []finding.Finding, staged []Staged) []Incident {
	incidents := append([]Incident{}, stagedIncidents(staged)...)
	builds := map[wire.Position]bool{}
	for i := range topology.Fact.Of(a.pass).Incidents() {
		builds[i.At.Position] = i.Kind == topology.IndexBuild
		if a.pass.SelectedTime(i.At.Time) {
			line := lineAt(i.At, string(i.Kind), i.Text())
			line.Server = i.Server().Name()
			incidents = append(incidents, line)
		}
	}
	for c := range changes.Fact.Of(a.pass).All() {
		if a.pass.SelectedTime(c.At.Time) && !builds[c.At.Position] {
			line := lineAt(c.At, "change", c.String())
			line.Namespace, line.Index = c.Namespace.String(), c.Index
			incidents = append(incidents, line)
		}
	}
	for _, r := range rules.All {
		for _, line := range storyOf(slices.DeleteFunc(slices.Clone(findings), func(f finding.Finding) bool { return f.Rule != r.Name })) {
			i := slices.IndexFunc(incidents, line.repeats)
			if i < 0 {
				incidents = append(incidents, line)
			} else if incidents[i].Finding == "" {
				incidents[i].Finding = line.Finding
			}
		}
	}
	slices.SortStableFunc(incidents, func(a, b Incident) int { return a.Time.Compare(b.Time) })
	return incidents
}

// repeats reports whether a finding's line tells what another has told. A finding may word a change in its own way.
func (line Incident) repeats(told Incident) bool {
	sameChange := told.Kind == "change" && told.Finding == "" && told.File == line.File && told.Frame == line.Frame
	return told.Time.Equal(line.Time) && (told.Text == line.Text || sameChange)
}

func lineAt(at history.Sighting, kind, text string) Incident {
	return Incident{Time: at.Time.UTC(), Kind: kind, Server: at.Conn.Server().Name(), Text: text, File: at.File, Frame: at.Frame}
}

// storyOf has the turning points of one rule's gravest findings or, if they have none, the beginning of the earliest.
func storyOf(found []finding.Finding) (lines []Incident) {
	for _, f := range found[:min(len(found), maxStories)] {
		for _, m := range f.Story {
			lines = append(lines, Incident{
				Time: m.Time, Kind: "finding", Server: f.Server, Text: m.Text, Namespace: m.Namespace, Index: m.Index, File: m.File, Frame: m.Frame, Finding: f.ID,
			})
		}
	}
	if len(found) == 0 || len(lines) > 0 {
		return lines
	}
	f := slices.MinFunc(found, func(a, b finding.Finding) int { return a.Evidence[0].Time.Compare(b.Evidence[0].Time) })
	text := fmt.Sprintf("%s begins: %s", f.Rule, f.Subject) + words.When(len(found) > 1, ", then %d more", len(found)-1)
	first := f.Evidence[0]
	return []Incident{{Time: first.Time, Kind: "finding", Server: f.Server, Text: text, File: first.File, Frame: first.Frame, Finding: f.ID}}
}
