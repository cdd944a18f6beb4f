// Package ruletest plays scripted conversations to the analyzer, for the tests of rules.
package ruletest

import (
	"fmt"
	"strings"
	"testing"

	"github.com/mongosleuth/mongosleuth/analyze"
	"github.com/mongosleuth/mongosleuth/analyze/finding"
	"github.com/mongosleuth/mongosleuth/history"
	"github.com/mongosleuth/mongosleuth/internal/testutil/wiretest"
)

// Scenario is a conversation, and what one rule must make of it.
type Scenario struct {
	Name string
	Play func(*wiretest.Script)
	// Want is each finding's severity, count and cause, as in "warning 12 idle-sweep". Empty means silence.
	Want string
	// Says is part of the first finding's summary or evidence.
	Says string
	// Status, if set, is the rule's.
	Status analyze.Status
	Config analyze.Config
}

// Check runs each scenario as a subtest.
func Check(t *testing.T, rule string, scenarios []Scenario) {
	t.Helper()
	for _, sc := range scenarios {
		t.Run(sc.Name, func(t *testing.T) {
			report := Analyzed(t, sc.Config, sc.Play)
			found := FindingsOf(report, rule)
			if got := Outline(found); got != sc.Want {
				t.Fatalf("found %q, want %q\n%s", got, sc.Want, Words(found))
			}
			if !strings.Contains(Words(found), sc.Says) {
				t.Errorf("nothing says %q in:\n%s", sc.Says, Words(found))
			}
			for _, status := range report.Rules {
				if status.Rule == rule && sc.Status != "" && status.Status != sc.Status {
					t.Errorf("status is %s (%s), want %s", status.Status, status.Reason, sc.Status)
				}
			}
		})
	}
}

// Analyzed returns the report on a conversation.
func Analyzed(t *testing.T, config analyze.Config, play func(*wiretest.Script)) *analyze.Report {
	t.Helper()
	a, err := analyze.New(analyze.Options{Config: config})
	if err != nil {
		t.Fatal(err)
	}
	s := wiretest.New(t)
	play(s)
	history.New(a.Observe).Feed(s.Finish())
	return a.Report(analyze.Capture{}, nil)
}

// FindingsOf picks the findings of one rule.
func FindingsOf(report *analyze.Report, rule string) (found []finding.Finding) {
	for _, f := range report.Findings {
		if f.Rule == rule {
			found = append(found, f)
		}
	}
	return found
}

// Outline describes findings as [Scenario.Want] does.
func Outline(found []finding.Finding) string {
	var lines []string
	for _, f := range found {
		lines = append(lines, strings.TrimSpace(fmt.Sprint(f.Severity, " ", f.Count, " ", f.Cause)))
	}
	return strings.Join(lines, "; ")
}

// Words is all the text of findings.
func Words(found []finding.Finding) string {
	var b strings.Builder
	for _, f := range found {
		fmt.Fprintln(&b, f.Summary, f.Advice)
		for _, e := range f.Evidence {
			fmt.Fprintln(&b, e.Note, e.Values)
		}
	}
	return b.String()
}
