package analyze

import (
	"fmt"
	"slices"

	"github.com/mongosleuth/mongosleuth/analyze/finding"
	"github.com/mongosleuth/mongosleuth/analyze/internal/facts/topology"
	"github.com/mongosleuth/mongosleuth/analyze/internal/rules"
)

// incidents puts the start of each kind of fault among what happened to the servers.
func (a *Analyzer) incidents(findings []finding.Finding) []Incident {
	incidents := []Incident{}
	for i := range topology.Fact.Of(a.pass).Incidents() {
		if a.pass.SelectedTime(i.At.Time) {
			incidents = append(incidents, Incident{
				Time: i.At.Time.UTC(), Kind: string(i.Kind), Server: i.At.Conn.Server().Name(), Text: describeIncident(i), File: i.At.File, Frame: i.At.Frame,
			})
		}
	}
	incidents = append(incidents, beginnings(findings)...)
	slices.SortStableFunc(incidents, func(a, b Incident) int { return a.Time.Compare(b.Time) })
	return incidents
}

// beginnings has a line for each rule's earliest finding.
func beginnings(findings []finding.Finding) []Incident {
	var lines []Incident
	for _, r := range rules.All {
		found := slices.DeleteFunc(slices.Clone(findings), func(f finding.Finding) bool { return f.Rule != r.Name })
		if len(found) == 0 {
			continue
		}
		f := slices.MinFunc(found, func(a, b finding.Finding) int { return a.Evidence[0].Time.Compare(b.Evidence[0].Time) })
		text := fmt.Sprintf("%s begins: %s", f.Rule, f.Subject)
		if len(found) > 1 {
			text += fmt.Sprintf(", then %d more", len(found)-1)
		}
		first := f.Evidence[0]
		lines = append(lines, Incident{Time: first.Time, Kind: "finding", Server: f.Server, Text: text, File: first.File, Frame: first.Frame, Finding: f.ID})
	}
	return lines
}

func describeIncident(i topology.Incident) string {
	server := i.At.Conn.Server().Name()
	switch i.Kind {
	case topology.Restarted:
		return server + " has restarted"
	case topology.Elected:
		return server + " is elected primary"
	case topology.Restored:
		return fmt.Sprintf("%s at %s begins to write to %s", topology.RestoreTool, i.At.Conn.Client().Address(), server)
	default:
		return fmt.Sprintf("an index build on %s begins", i.Namespace)
	}
}
