// Package analyze turns the events of a capture, and the outcomes of replaying
// it, into a [Report].
package analyze

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/mongosleuth/mongosleuth/analyze/finding"
	"github.com/mongosleuth/mongosleuth/analyze/internal/rules"
	"github.com/mongosleuth/mongosleuth/analyze/internal/state"
	"github.com/mongosleuth/mongosleuth/decode/wire"
	"github.com/mongosleuth/mongosleuth/replay/outcome"
	"github.com/mongosleuth/mongosleuth/selection"
	"github.com/mongosleuth/mongosleuth/server"
)

// How many cases a finding lists, by default and with [Options.AllEvidence].
const (
	fewCases = 5
	allCases = 1_000_000
)

// Options adjusts an [Analyzer]. The zero value checks every rule with its defaults.
type Options struct {
	Config Config
	// Selection limits what is reported; the rules still see everything. It
	// must be anchored before the first Feed. Nil selects everything.
	Selection *selection.Selection
	// Dump is the path of a dump that holds the state before the input.
	Dump string
	// AllEvidence lists every case of a finding, not just the first few.
	AllEvidence bool
	// DecodeArgs are the files and flags that the decode command needs to read
	// the same input. Without them findings suggest no command.
	DecodeArgs []string
	// OnChange, if set, is called from Feed as findings arise and end.
	OnChange func(Change)

	// Replayed is set if the input is replayed too, with the dump loaded. It
	// returns the bundled server, from which Report reads each collection's
	// expected state, or nil once replay has stopped.
	Replayed func() *server.Server
}

// Analyzer runs the rules over a stream of events. It is not safe for concurrent use.
type Analyzer struct {
	options  Options
	state    *state.State
	run      *rules.Run
	workload workload
	watch    watch
}

// New returns an Analyzer. It fails if the configuration is not valid or the dump cannot be read.
func New(options Options) (*Analyzer, error) {
	enabled, settings, err := options.Config.resolve()
	if err != nil {
		return nil, err
	}
	settings.DecodeArgs, settings.Evidence = options.DecodeArgs, fewCases
	if options.AllEvidence {
		settings.Evidence = allCases
	}
	a := &Analyzer{options: options, state: state.New(cmp.Or(options.Selection, new(selection.Selection)))}
	a.state.Maps = &a.workload.shapes.maps
	if options.Replayed != nil {
		a.workload.shapes.expectOutcomes()
	}
	a.run = rules.Start(enabled, a.state, settings)
	if err := a.declareDump(); err != nil {
		return nil, err
	}
	return a, nil
}

// Feed takes the next batch of events.
func (a *Analyzer) Feed(events []wire.Event) {
	for i := range events {
		if event := &events[i]; a.state.Feed(event) {
			a.workload.event(event)
		}
		if a.options.OnChange != nil && a.watch.due(a.state.Now) {
			a.tellChanges()
		}
	}
}

// FeedOutcomes takes the outcomes of replaying events that were fed earlier.
func (a *Analyzer) FeedOutcomes(outcomes []outcome.Outcome) {
	for i := range outcomes {
		o := &outcomes[i]
		a.run.Outcome(o)
		a.state.FeedOutcome(o.Op.Exchange(), o.Complete && o.Reply != nil && o.Verdict != outcome.Unsupported)
		if a.state.WasSelected(o.Op.Exchange()) {
			a.workload.outcome(o)
		}
	}
}

// Report describes everything fed so far, given what the source says of the
// input. It may be called at any time and changes nothing.
func (a *Analyzer) Report(capture Capture, warnings []wire.Warning) *Report {
	capture.Files = append([]string{}, capture.Files...)
	report := &Report{
		Version: ReportVersion, Capture: capture,
		Warnings: append(append([]wire.Warning{}, warnings...), a.overflows()...),
		Rules:    a.statuses(), Findings: []finding.Finding{},
		Commands: a.commands(), Clients: a.clients(), Errors: a.errors(),
	}
	for _, result := range a.findings(false) {
		report.Findings = append(report.Findings, result.Finding)
	}
	report.Incidents = a.incidents(report.Findings)
	report.Servers = a.servers(report.Findings)
	report.Collections = a.collections(report.Findings)
	a.workload.fill(report)
	return report
}

func (a *Analyzer) findings(settled bool) []rules.Result {
	results := a.run.Findings(settled)
	for i := range results {
		a.options.Config.accept(&results[i].Finding)
	}
	return results
}

func (a *Analyzer) statuses() []RuleStatus {
	var statuses []RuleStatus
	for _, rule := range rules.All {
		gap, running := a.run.Gap(rule)
		status := RuleStatus{Rule: rule.Name, Status: Partial, Reason: gap.Reason, Remedy: gap.Remedy}
		switch {
		case !running:
			status.Status, status.Reason, status.Remedy = Unchecked, "It is turned off.", "Change --rules, --disable or the configuration file."
		case gap.Total:
			status.Status = Unchecked
		case gap == rules.Gap{}:
			status.Status = Checked
		}
		statuses = append(statuses, status)
	}
	return statuses
}

// overflows warns of each list in the report that lacks entries for want of room.
func (a *Analyzer) overflows() []wire.Warning {
	type table struct {
		overflowed bool
		limit      int
		entries    string
	}
	s := a.state
	tables := slices.DeleteFunc([]table{
		{s.Clients.Overflowed(), state.MaxClients, "clients"},
		{s.Servers.Overflowed(), state.MaxServers, "servers"},
		{s.Namespaces.Overflowed(), state.MaxNamespaces, "namespaces"},
		{s.Commands.Overflowed(), state.MaxCommands, "commands"},
		{s.Errors.Overflowed(), state.MaxErrors, "errors"},
		{s.IncidentsDropped, state.MaxIncidents, "incidents"},
	}, func(t table) bool { return !t.overflowed })
	var warnings []wire.Warning
	for _, t := range tables {
		warnings = append(warnings, wire.Warning{Code: "too-many-" + t.entries, Message: fmt.Sprintf(
			"There are more than %d different %s, so the report lists only the latest. Analyze a shorter capture to see the others.", t.limit, t.entries)})
	}
	return warnings
}
