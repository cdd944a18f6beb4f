package compare

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/mongosleuth/mongosleuth/analyze"
	"github.com/mongosleuth/mongosleuth/analyze/finding"
)

// Finding is one rule's findings for one application and namespace, in both runs.
type Finding struct {
	Verdict
	Rule        string `json:"rule"`
	Application string `json:"application"`
	Namespace   string `json:"namespace"`
	// Severity, Subject, Summary and Advice are those of the worst finding of
	// the later run that has any.
	Severity finding.Severity `json:"severity"`
	Subject  string           `json:"subject"`
	Summary  string           `json:"summary"`
	Advice   string           `json:"advice"`
	Before   Amount           `json:"before"`
	After    Amount           `json:"after"`
	// Note says what limits the verdict.
	Note string `json:"note,omitempty"`
}

// Amount is how often something happened in one run.
type Amount struct {
	Count     int64   `json:"count"`
	PerSecond float64 `json:"per_second"`
}

func (f Finding) String() string { return fmt.Sprintf("%s %s (%s)", f.Change, f.Rule, f.Subject) }

// findingGroup sums the findings that share a rule, an application and a namespace.
type findingGroup struct {
	worst    finding.Finding
	amount   Amount
	gateable bool
}

func (d *digest) addFindings(findings []finding.Finding) {
	for _, f := range findings {
		g := entry(d.findings, subject{namespace: d.names.common(f.Namespace), application: f.Application, name: f.Rule})
		if f.Severity.Rank() > g.worst.Severity.Rank() {
			g.worst = f
		}
		g.amount.Count += f.Count
		g.amount.PerSecond += f.Metrics["per_second"]
		g.gateable = g.gateable || !f.Accepted
	}
}

func compareFindings(before, after *digest, failOn finding.Severity) []Finding {
	rows := []Finding{}
	for _, key := range subjects(before.findings, after.findings) {
		was, is := before.findings[key], after.findings[key]
		shown := cmp.Or(is, was).worst
		row := Finding{
			Rule: key.name, Application: key.application, Namespace: key.namespace,
			Severity: shown.Severity, Subject: shown.Subject, Summary: shown.Summary, Advice: shown.Advice,
		}
		switch {
		case was == nil:
			row.After = is.amount
			row.Change, row.Note = before.absence(key, New)
		case is == nil:
			row.Before = was.amount
			row.Change, row.Note = after.absence(key, Fixed)
		default:
			row.Before, row.After = was.amount, is.amount
			row.Change = findingTrend(was, is, before.Seconds, after.Seconds)
		}
		row.Regression = (row.Change == New || row.Change == Worse) && is.gateable && shown.Severity.Rank() >= failOn.Rank()
		rows = append(rows, row)
	}
	return worstFirst(rows)
}

// absence judges a finding that this run lacks: that only means something if its rule could look.
func (d *digest) absence(key subject, change Change) (Change, string) {
	switch status := d.rules[key.name]; {
	case status == analyze.Partial:
		return change, "The rule was only partly checked in " + d.Name + "."
	case status == "" && change == New && len(d.rules) > 0:
		return New, "The release that made " + d.Name + " lacked this rule, so the fault may be older."
	case status != analyze.Checked:
		return Inconclusive, "The rule was not checked in " + d.Name + "."
	case change == Fixed && key.application != "" && d.clients[subject{application: key.application}] == nil:
		return change, "No client of this name appears in " + d.Name + "."
	default:
		return change, ""
	}
}

// standingUnits count things that are there or not, however long one watches.
var standingUnits = []string{"indexes", "members", "streams"}

func findingTrend(was, is *findingGroup, before, after float64) Change {
	if order := cmp.Compare(is.worst.Severity.Rank(), was.worst.Severity.Rank()); order != 0 {
		return byOrder(order)
	}
	byCount := byOrder(cmp.Compare(is.amount.Count, was.amount.Count))
	if slices.Contains(standingUnits, is.worst.Unit) {
		return byCount
	}
	a, b := exposure{float64(was.amount.Count), before}, exposure{float64(is.amount.Count), after}
	if was.amount.PerSecond > 0 && is.amount.PerSecond > 0 {
		// The rule's own rate leaves out the time before the fault could show.
		a.in, b.in = a.events/was.amount.PerSecond, b.events/is.amount.PerSecond
		return trend(a, b)
	}
	// Distinct documents, say, need not grow with the length of a run: rate and count must agree.
	if trend(a, b) == byCount {
		return byCount
	}
	return Same
}
