package compare

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/mongosleuth/mongosleuth/analyze"
	"github.com/mongosleuth/mongosleuth/analyze/finding"
	"github.com/mongosleuth/mongosleuth/internal/words"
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

	unit string
}

// Amount is how often something happened in one run.
type Amount struct {
	Count     int64   `json:"count"`
	PerSecond float64 `json:"per_second"`
}

func (f Finding) String() string {
	if f.Change == New {
		return fmt.Sprintf("%s (%s) is new, with %s.", f.Rule, f.Subject, f.After.in(f.unit))
	}
	return fmt.Sprintf("%s (%s) is worse: %s, where there were %s.", f.Rule, f.Subject, f.After.in(f.unit), f.Before.in(f.unit))
}

// topic is empty, since a finding is accepted by its rule.
func (Finding) topic() topic { return topic{} }

func (a Amount) in(unit string) string {
	return words.Join(" ", words.Whole(float64(a.Count)), unit, words.When(a.PerSecond > 0, "(%s a second)", words.Rate(a.PerSecond)))
}

// ofLatency is the rule that a busy machine alone can fire.
const ofLatency = "latency-spike"

// findingGroup sums the findings that share a rule, an application and a namespace.
type findingGroup struct {
	worst  finding.Finding
	amount Amount
	all    []finding.Finding
}

func (d *digest) addFindings(findings []finding.Finding) {
	for _, f := range findings {
		g := entry(d.findings, subject{namespace: d.names.common(f.Namespace), application: f.Application, name: f.Rule})
		if f.Severity.Rank() > g.worst.Severity.Rank() {
			g.worst = f
		}
		g.amount.Count += f.Count
		g.amount.PerSecond += f.Metrics["per_second"]
		g.all = append(g.all, f)
	}
}

// acceptance returns nil unless each finding of the group is accepted, by the configuration or in its saved report.
func (g *findingGroup) acceptance(config *analyze.Config) (entry *analyze.Acceptance) {
	for _, f := range g.all {
		entry = config.AcceptedFinding(&f)
		if entry == nil && !f.Accepted {
			return nil
		}
		entry = cmp.Or(entry, &analyze.Acceptance{Reason: f.AcceptedBecause})
	}
	return entry
}

func compareFindings(before, after *digest, options *Options) []Finding {
	rows := []Finding{}
	for _, key := range subjects(before.findings, after.findings) {
		was, is := before.findings[key], after.findings[key]
		shown := cmp.Or(is, was).worst
		row := Finding{
			Rule: key.name, Application: key.application, Namespace: key.namespace,
			Severity: shown.Severity, Subject: shown.Subject, Summary: shown.Summary, Advice: shown.Advice, unit: shown.Unit,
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
			row.Change = findingTrend(was, is, before, after)
		}
		row.Regression = (row.Change == New || row.Change == Worse) && shown.Severity.Rank() >= options.FailOn.Rank() &&
			(options.FailOnLatency || key.name != ofLatency)
		if row.Regression {
			row.accept(is.acceptance(&options.Config))
		}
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

// noteNewRules notes how many rules the earlier run's release lacked.
func noteNewRules(before, after *digest) {
	var lacking int
	for rule := range after.rules {
		if before.rules[rule] == "" && len(before.rules) > 0 {
			lacking++
		}
	}
	if lacking > 0 {
		before.tooOld = append(before.tooOld, words.Counted(lacking, "newer rule")+" (whose findings all count as new)")
	}
}

// standingUnits count things that are there or not, however long one watches.
var standingUnits = []string{"indexes", "members", "streams"}

func findingTrend(was, is *findingGroup, before, after *digest) Change {
	if order := cmp.Compare(is.worst.Severity.Rank(), was.worst.Severity.Rank()); order != 0 {
		return byOrder(order)
	}
	byCount := byOrder(cmp.Compare(is.amount.Count, was.amount.Count))
	if slices.Contains(standingUnits, is.worst.Unit) {
		return byCount
	}
	a, b := exposure{float64(was.amount.Count), before.Seconds}, exposure{float64(is.amount.Count), after.Seconds}
	if min(a.in, b.in) == 0 { // A baseline has no times.
		a.in, b.in = float64(before.Operations), float64(after.Operations)
	}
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
