package analyze

import (
	"fmt"
	"slices"
	"time"

	"github.com/mongosleuth/mongosleuth/analyze/finding"
	"github.com/mongosleuth/mongosleuth/analyze/internal/facts/catalog"
	"github.com/mongosleuth/mongosleuth/analyze/internal/facts/changes"
	"github.com/mongosleuth/mongosleuth/analyze/internal/facts/coverage"
	"github.com/mongosleuth/mongosleuth/analyze/internal/facts/schemas"
	"github.com/mongosleuth/mongosleuth/analyze/internal/facts/staged"
	"github.com/mongosleuth/mongosleuth/analyze/internal/facts/topology"
	"github.com/mongosleuth/mongosleuth/analyze/internal/rule"
	"github.com/mongosleuth/mongosleuth/analyze/internal/rules"
	"github.com/mongosleuth/mongosleuth/decode/wire"
	"github.com/mongosleuth/mongosleuth/history"
	"github.com/mongosleuth/mongosleuth/internal/dump"
	"github.com/mongosleuth/mongosleuth/internal/mongo"
	"github.com/mongosleuth/mongosleuth/internal/prefetch"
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
	// must be anchored before the first event. Nil selects everything.
	Selection *selection.Selection
	// Dump holds the state before the input, or is nil.
	Dump *dump.Dump
	// AllEvidence lists every case of a finding, not just the first few.
	AllEvidence bool
	// DecodeArgs are the files and flags that the decode command needs to read
	// the same input. Without them findings suggest no command.
	DecodeArgs []string
	// OnChange, if set, is called from Observe as findings arise and end.
	OnChange func(Change)

	// Replayed is set if the input is replayed too. It returns the bundled server that
	// stands in for a deployment, from which Report reads each collection's expected state.
	// Given nil, it returns the server that holds the dump. It returns nil once replay has stopped.
	Replayed func(*history.Deployment) *server.Server
	// Served is set if the input is all the traffic of a bundled server from now on. Its indexes and sizes are then known.
	Served *server.Server
}

// Analyzer runs the rules over a stream of events. It is not safe for concurrent use.
type Analyzer struct {
	options Options
	run     *rule.Run
	// pass is how the report itself reads facts and events.
	pass *rule.Pass
	// at is the time of the event that is being handled.
	at       time.Time
	activity *activityTally
	errors   errorTally
	workload workload
	series   seriesTally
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
	a := &Analyzer{options: options}
	settings.Selection, settings.Dump, settings.Replayed = options.Selection, options.Dump, options.Replayed
	settings.Generalize, settings.Served = a.workload.generalize, options.Served
	a.run, a.pass, err = rule.Start(settings, enabled, rule.Facts{catalog.Fact, changes.Fact, coverage.Fact, schemas.Fact, staged.Fact, topology.Fact})
	if err != nil {
		return nil, err
	}
	a.activity, a.series.conns = newActivityTally(a.pass), rule.NewPerConn[seriesConn](a.pass)
	a.errors = newErrorTally()
	a.subscribe()
	return a, nil
}

// subscribe feeds the report's own tallies with what is selected.
func (a *Analyzer) subscribe() {
	p, series := a.pass, &a.series
	inSeries := func(conn *history.Conn) bool {
		return p.SelectsAll() || a.activity.isCounted(conn) && p.SelectedTime(a.at)
	}
	rule.On(p, rule.Opened, func(conn *history.Conn) {
		if inSeries(conn) {
			series.opened(conn, a.at)
		}
	})
	rule.On(p, rule.Identified, func(conn *history.Conn) {
		a.activity.identified(conn)
		// Under a selection, a connection with readable messages joins the series with its first operation.
		if inSeries(conn) && (conn.Wire().Encrypted || conn.Logged()) {
			series.opened(conn, a.at)
		}
	})
	rule.On(p, rule.Ended, func(op *history.Op) {
		if p.Selected(op) {
			counts := activityOf(op)
			a.activity.ended(op, counts)
			series.ended(op, counts, a.at)
			a.errors.ended(op, counts)
			a.workload.count(a.workload.row(op.Call), op)
		}
	})
	rule.On(p, rule.Turned, func(e history.Event) {
		if p.SelectedAt(e.Conn.Seen(e.Turn.Asked), mongo.Namespace{}) {
			series.turned(e.Conn, e.Turn, a.at)
		}
	})
	rule.On(p, rule.Closing, func(conn *history.Conn) {
		a.activity.release(conn)
		if inSeries(conn) {
			series.closing(conn, a.at)
		}
	})
	rule.On(p, rule.Closed, func(conn *history.Conn) {
		if inSeries(conn) {
			series.stepAt(a.at) // The series reaches to the end of the last connection.
		}
		if p.SelectedTime(a.at) {
			series.release(conn)
		}
		if !conn.Closing() {
			a.activity.release(conn)
		}
	})
	rule.On(p, rule.Replayed, func(o *outcome.Outcome) {
		if p.Selected(o.Op) {
			row := a.workload.row(o.Op.Call)
			a.workload.outcome(row, o)
			a.workload.meter.replayed(row, o)
		}
	})
}

// Observe takes the next event of a history.
func (a *Analyzer) Observe(event history.Event) {
	a.at = event.At.Time
	a.run.Observe(event)
	if a.options.OnChange != nil && a.watch.due(a.pass.Now()) {
		a.tellChanges()
	}
}

// FeedOutcomes takes the outcomes of replaying operations that it has observed.
func (a *Analyzer) FeedOutcomes(outcomes []outcome.Outcome) {
	for i := range outcomes {
		fetchAhead(outcomes[i:])
		a.run.Replayed(&outcomes[i])
	}
}

// fetchAhead asks for the memory of the outcomes that follow the first. Their operations have left the cache while replay had them.
func fetchAhead(outcomes []outcome.Outcome) {
	const outcomeAhead, opAhead, callAhead = 9, 6, 3
	if len(outcomes) > outcomeAhead {
		prefetch.Value(&outcomes[outcomeAhead])
		prefetch.Value(outcomes[opAhead].Op)
		prefetch.Value(outcomes[callAhead].Op.Call)
		prefetch.Value(outcomes[callAhead].Op.Exchange())
	}
}

// Report describes everything observed so far, given what the source says of the
// input. It may be called at any time and changes nothing.
func (a *Analyzer) Report(capture Capture, warnings []wire.Warning) *Report {
	report := newReport(capture, slices.Concat(warnings, a.overflows()))
	report.Rules = a.statuses()
	report.Findings = append(report.Findings, a.findings(false)...)
	report.Rehearsal = a.rehearsal()
	report.Incidents = a.incidents(report.Findings, report.Rehearsal)
	a.activity.fill(report)
	a.errors.fill(report)
	report.Collections = a.collections(report.Findings, slices.ContainsFunc(warnings, func(w wire.Warning) bool { return w.Code == outcome.DumpOffWarning }))
	a.workload.fill(report)
	report.Series = a.series.describe()
	return report
}

func (a *Analyzer) findings(settled bool) []finding.Finding {
	findings := a.run.Findings(settled)
	for i := range findings {
		if accepted := a.options.Config.AcceptedFinding(&findings[i]); accepted != nil {
			findings[i].Accepted, findings[i].AcceptedBecause = true, accepted.Reason
		}
	}
	a.acceptStaged(findings)
	return findings
}

func (a *Analyzer) statuses() []RuleStatus {
	var statuses []RuleStatus
	for _, r := range rules.All {
		gap, running := a.run.Gap(r, coverage.Fact.Of(a.pass).Gap(r.Input))
		status := RuleStatus{Rule: r.Name, Status: Partial, Reason: gap.Reason, Remedy: gap.Remedy}
		switch {
		case !running:
			status.Status, status.Reason, status.Remedy = Unchecked, "It is turned off.", "Change --rules, --disable or the configuration file."
		case gap.Total:
			status.Status = Unchecked
		case gap == rule.Gap{}:
			status.Status = Checked
		}
		statuses = append(statuses, status)
	}
	return statuses
}

// overflows warns of each list in the report that lacks entries for want of room.
func (a *Analyzer) overflows() []wire.Warning {
	var warnings []wire.Warning
	warn := func(table interface{ Overflowed() bool }, limit int, entries string) {
		if table.Overflowed() {
			warnings = append(warnings, wire.Warning{Code: "too-many-" + entries, Message: fmt.Sprintf(
				"There are more than %d different %s, so the report lists only the latest. Analyze a shorter capture to see the others.", limit, entries)})
		}
	}
	warn(a.activity.clients, history.MaxClients, "clients")
	warn(a.activity.servers, history.MaxServers, "servers")
	warn(catalog.Fact.Of(a.pass), catalog.MaxNamespaces, "namespaces")
	warn(a.activity.commands, maxCommands, "commands")
	warn(a.activity.errors, maxErrors, "errors")
	warn(a.errors.rows, maxClientErrors, "client-errors")
	warn(topology.Fact.Of(a.pass), topology.MaxIncidents, "incidents")
	warn(changes.Fact.Of(a.pass), changes.Max, "changes")
	return warnings
}
