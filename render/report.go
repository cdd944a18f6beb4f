package render

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/mongosleuth/mongosleuth/analyze"
	"github.com/mongosleuth/mongosleuth/decode/wire"
	"github.com/mongosleuth/mongosleuth/internal/mongo"
	"github.com/mongosleuth/mongosleuth/internal/words"
)

// layoutAnalysis is the full report. Where there is space, it begins as the short one does.
func layoutAnalysis(p *page, r *analyze.Report) {
	groups := groupByRule(r.Findings)
	layoutTitle(p, r)
	layoutVerdict(p, r, groups)
	if p.roomy {
		layoutRuleRows(p, groups)
		layoutExplanations(p, groups, min(p.room, ampleRoom))
		layoutRehearsal(p, r, p.room)
		layoutStory(p, r, groups, p.room)
		layoutErrors(p, r, p.room)
		layoutWarnings(p, r.Warnings)
		layoutCharts(p, r)
		layoutFindings(p, r)
	} else {
		layoutFindings(p, r)
		layoutWarnings(p, r.Warnings)
		layoutRehearsal(p, r, p.room)
		layoutStory(p, r, groups, len(r.Incidents))
		layoutErrors(p, r, len(r.ClientErrors)+len(r.Errors))
	}
	layoutRules(p, r.Rules)
	layoutClients(p, r)
	layoutShapes(p, r.Shapes)
	layoutReplay(p, &r.Replay)
	layoutCollections(p, "Collections at the end", r.Collections)
}

func layoutTitle(p *page, r *analyze.Report) {
	p.title = cmp.Or(inputNames(r.Capture.Files), "Live traffic")
	var operations int64
	for _, n := range r.Commands {
		operations += n
	}
	p.subtitle = words.Join(", ", words.Counted(len(r.Clients), "client"), words.Counted(countServers(r), "server"),
		words.When(operations > 0, "%s", words.Counted(operations, "operation")))
	if !r.Capture.Start.IsZero() {
		when := dateTime(r.Capture.Start) + ", " + words.Duration(r.Capture.End.Sub(r.Capture.Start))
		if len(p.title)+len(" · ")+len(when) <= terminalWidth {
			p.title += " · " + when
		} else {
			p.subtitle = when + " · " + p.subtitle
		}
	}
}

// countServers includes those that have a finding but no traffic, as one that never started.
func countServers(r *analyze.Report) int {
	names := map[string]bool{}
	for _, f := range r.Findings {
		names[f.Server] = true
	}
	delete(names, "")
	for _, s := range r.Servers {
		delete(names, s.Address)
	}
	return len(r.Servers) + len(names)
}

func inputNames(files []string) string {
	switch {
	case len(files) > 2:
		return fmt.Sprintf("%s and %d more files", files[0], len(files)-1)
	case slices.Equal(files, []string{"-"}):
		return "Standard input"
	default:
		return strings.Join(files, ", ")
	}
}

func layoutWarnings(p *page, warnings []wire.Warning) {
	p.listSection("Warnings", mapped(warnings, func(w wire.Warning) string { return w.Message }))
}

func layoutClients(p *page, r *analyze.Report) {
	activityColumns := []column{
		{Title: "Conns", Numeric: true}, {Title: "Peak", Numeric: true, Optional: true}, {Title: "Ops", Numeric: true},
		{Title: "Errors", Numeric: true}, {Title: "Logins", Numeric: true}, {Title: "Failed logins", Numeric: true, Optional: true},
	}
	activity := func(a analyze.Activity) []cell {
		return []cell{count(a.Connections), count(a.PeakConnections), count(a.Operations), count(a.Errors), count(a.Logins), count(a.FailedLogins)}
	}
	addTableSection(p, "Clients", append([]column{{Title: "Address"}, {Title: "Application"}, {Title: "Driver"}}, activityColumns...), r.Clients,
		func(c analyze.Client) []cell {
			return append([]cell{text(c.Address), text(c.Application), text(c.Driver + " " + c.DriverVersion)}, activity(c.Activity)...)
		})
	addTableSection(p, "Servers", append([]column{{Title: "Address"}, {Title: "Role"}, {Title: "Set"}}, activityColumns...), r.Servers,
		func(s analyze.Server) []cell {
			return append([]cell{text(s.Address), text(s.Role), text(s.ReplicaSet)}, activity(s.Activity)...)
		})
	var totals []string
	for _, server := range r.Servers {
		for _, total := range server.Totals {
			if total.Findings > 1 {
				line := fmt.Sprintf("%s on %s: %s in %d findings", total.Rule, server.Address, number(total.Count), total.Findings)
				totals = append(totals, line+words.When(total.PerSecond > 0, ", %s", rate(total.PerSecond).Text))
			}
		}
	}
	p.list("Totals", totals)
}

// textShapes is how many of the costliest shapes a terminal shows.
const textShapes = 10

func layoutShapes(p *page, shapes []analyze.Shape) {
	shown := shapes
	if !p.roomy {
		shown = shapes[:min(len(shapes), textShapes)]
	}
	columns := []column{
		{Title: "Namespace", Optional: true}, {Title: "Shape", Code: true},
		{Title: "Count", Numeric: true}, {Title: "Errors", Numeric: true},
		{Title: "p50", Numeric: true}, {Title: "p95", Numeric: true, Optional: true}, {Title: "p99", Numeric: true},
		{Title: "Max", Numeric: true, Optional: true}, {Title: "Total", Numeric: true},
		{Title: "Bytes", Numeric: true, Optional: true}, {Title: "Docs", Numeric: true, Optional: true},
		{Title: "Simulated plan", Optional: true},
	}
	addTableSection(p, "Query shapes, by total time", columns, shown, func(s analyze.Shape) []cell {
		shape := s.Shape
		if !p.roomy {
			shape = briefShape(s.Namespace, s.Shape) + words.When(s.Plan != "", " (simulated: %s)", s.Plan)
		}
		took := func(ms float64) cell { return sampled(ms, s.Latency.Samples) }
		return []cell{
			text(s.Namespace), text(shape), count(s.Count), count(s.Errors),
			took(s.Latency.P50), took(s.Latency.P95), took(s.Latency.P99), took(s.Latency.Max), took(s.Latency.Total),
			size(s.RequestBytes + s.ReplyBytes), count(s.Documents), text(s.Plan),
		}
	})
	p.more(len(shapes) - len(shown))
}

// layoutCostliest gives the applications' costliest shapes a line each.
func layoutCostliest(p *page, shapes []analyze.Shape, most int) {
	shapes = slices.DeleteFunc(slices.Clone(shapes), func(s analyze.Shape) bool {
		command := mongo.Lookup(s.Command)
		return s.Latency.Samples == 0 || command.Has(mongo.Housekeeping) || command.Class == mongo.ClassInternal ||
			command.Class == mongo.ClassCluster || strings.HasPrefix(s.Namespace, "local.")
	})
	columns := []column{
		{Title: "Shape", Code: true, OneLine: true}, {Title: "Count", Numeric: true},
		{Title: "p50", Numeric: true}, {Title: "p99", Numeric: true}, {Title: "Total", Numeric: true},
	}
	addExcerpt(p, "Costliest query shapes", len(shapes), table{Columns: columns}, atMost(most, shapes), func(s analyze.Shape) []cell {
		return []cell{text(briefShape(s.Namespace, s.Shape)), count(s.Count), millis(s.Latency.P50), millis(s.Latency.P99), millis(s.Latency.Total)}
	})
}

// briefShape is a namespace and as much of a shape as a narrow column can take.
func briefShape(namespace, shape string) string {
	const longest = 110
	return namespace + " " + words.Cut(shape, longest)
}

func mapped[T, U any](items []T, convert func(T) U) []U {
	converted := make([]U, len(items))
	for i, item := range items {
		converted[i] = convert(item)
	}
	return converted
}
