package rule

import (
	"cmp"
	"slices"

	"github.com/mongosleuth/mongosleuth/analyze/finding"
	"github.com/mongosleuth/mongosleuth/history"
	"github.com/mongosleuth/mongosleuth/internal/dump"
	"github.com/mongosleuth/mongosleuth/selection"
	"github.com/mongosleuth/mongosleuth/server"
)

// Settings is what an analysis is given apart from its events.
type Settings struct {
	// Thresholds holds those that differ from their defaults.
	Thresholds map[*Threshold]float64
	// AnswerField and ConsumedField are the field names of the message bus.
	AnswerField, ConsumedField string
	// Selection limits what is reported. Nil selects everything.
	Selection *selection.Selection
	// Evidence is how many cases a finding lists.
	Evidence int
	// DecodeArgs are the arguments with which the decode command reads the input.
	DecodeArgs []string
	// Dump holds the state before the input, or is nil.
	Dump *dump.Dump
	// Replayed returns the bundled server that stands in for a deployment. It is nil without replay.
	Replayed func(*history.Deployment) *server.Server
	// Served is the bundled server, if the input is all its traffic.
	Served *server.Server
	// Generalize hides, in a query shape, the field names that are so far known to be data.
	Generalize func(shape, namespace string) string
}

// Run is a set of rules, and the facts that they require, at work on one input.
type Run struct {
	settings   Settings
	selectsAll bool
	elsewhere  *elsewhere
	// The clock for traffic leaves out server logs, which may go on long before and after.
	all, traffic clock
	// topics holds the *subscribers of each kind of event.
	topics [int(replayed) + 1]any
	facts  map[anyFact]any
	checks []check
	err    error
}

type check struct {
	rule    *Rule
	pass    *Pass
	checker Checker
}

// Start starts rules. It also returns a pass for the caller, which requires the given facts and sees each event last.
func Start(settings Settings, rules []*Rule, requires Facts) (*Run, *Pass, error) {
	settings.Selection = cmp.Or(settings.Selection, new(selection.Selection))
	r := &Run{settings: settings, selectsAll: settings.Selection.All(), facts: map[anyFact]any{}}
	r.followNamespaces()
	for _, rule := range rules {
		pass := r.newPass(rule.Name, rule.Requires, rule.Input.Logs)
		pass.ofRule = true
		r.checks = append(r.checks, check{rule, pass, rule.Start(pass)})
	}
	own := r.newPass("the report", requires, true)
	return r, own, r.err
}

// newPass starts the required facts that are not running yet, so that they subscribe ahead of the new pass.
func (r *Run) newPass(name string, requires Facts, logs bool) *Pass {
	for _, fact := range requires {
		if _, started := r.facts[fact]; !started {
			r.facts[fact] = fact.start(r)
		}
	}
	p := &Pass{run: r, name: name, requires: requires, logs: logs, clock: &r.traffic}
	if logs {
		p.clock = &r.all
	}
	return p
}

// Findings returns the findings so far, linked, with the most severe first and otherwise in the order of the rules.
// With settled set, it leaves out cases that the next few seconds of traffic may still excuse.
func (r *Run) Findings(settled bool) []finding.Finding {
	sheets := make([]Sheet, len(r.checks))
	var named []*finding.Finding
	for i, c := range r.checks {
		if !c.rule.CatchAll {
			sheets[i] = c.report(settled, nil)
			named = append(named, sheets[i].grave()...)
		}
	}
	var findings []finding.Finding
	for i, c := range r.checks {
		if c.rule.CatchAll {
			sheets[i] = c.report(settled, named)
		}
		findings = append(findings, sheets[i].findings...)
	}
	slices.SortStableFunc(findings, func(a, b finding.Finding) int { return b.Severity.Rank() - a.Severity.Rank() })
	r.link(findings)
	return findings
}

func (c *check) report(settled bool, named []*finding.Finding) Sheet {
	s := Sheet{Settled: settled, Named: named, rule: c.rule, pass: c.pass}
	c.checker.Report(&s)
	s.nameClients()
	slices.SortFunc(s.findings, func(a, b finding.Finding) int { return cmp.Or(cmp.Compare(b.Count, a.Count), cmp.Compare(a.ID, b.ID)) })
	return s
}

// grave returns the sheet's warnings and errors.
func (s *Sheet) grave() (findings []*finding.Finding) {
	for i, f := range s.findings {
		if f.Severity != finding.Info {
			findings = append(findings, &s.findings[i])
		}
	}
	return findings
}

// Gap says what a rule could not check, given what its input lacks. It reports false for a rule that is not running.
func (r *Run) Gap(rule *Rule, input Gap) (Gap, bool) {
	i := slices.IndexFunc(r.checks, func(c check) bool { return c.rule == rule })
	if i < 0 {
		return Gap{}, false
	}
	return r.checks[i].gap(input), true
}
