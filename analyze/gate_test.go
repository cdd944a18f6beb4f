package analyze_test

import (
	"strings"
	"testing"

	"github.com/mongosleuth/mongosleuth"
	"github.com/mongosleuth/mongosleuth/analyze"
	"github.com/mongosleuth/mongosleuth/analyze/finding"
	"github.com/mongosleuth/mongosleuth/internal/testutil/wiretest"
	"github.com/mongosleuth/mongosleuth/selection"
)

// fails checks that an error holds some words, or that there is none if they are empty.
func fails(t *testing.T, err error, want string) {
	t.Helper()
	if (err == nil) != (want == "") || err != nil && !strings.Contains(err.Error(), want) {
		t.Errorf("got error %v, want %q", err, want)
	}
}

func TestAtLeast(t *testing.T) {
	report := played(t, mongosleuth.AnalysisOptions{}, loseAndRetry(shop, 1))
	equal(t, "errors", len(report.AtLeast(finding.Error)), 1)
	equal(t, "warnings and errors", len(report.AtLeast(finding.Warning)), 2)
}

func TestNothingToJudgeIsNoPass(t *testing.T) {
	connect := func(who wiretest.Client) func(*wiretest.Script) { return func(s *wiretest.Script) { s.Connect(who) } }
	fails(t, played(t, mongosleuth.AnalysisOptions{}, connect(shop)).Judged(), "")
	fails(t, played(t, mongosleuth.AnalysisOptions{}, func(*wiretest.Script) {}).Judged(), "no readable MongoDB traffic")
	elsewhere := &selection.Selection{Namespaces: []string{"elsewhere"}}
	fails(t, played(t, mongosleuth.AnalysisOptions{Input: mongosleuth.Input{Selection: elsewhere}}, connect(shop)).Judged(), "select no traffic")
	only := analyze.Config{Rules: []string{"index-lost"}}
	fails(t, played(t, mongosleuth.AnalysisOptions{Config: only}, connect(shop)).Judged(), "no rule could be checked")
}

func TestRequire(t *testing.T) {
	report := played(t, mongosleuth.AnalysisOptions{Config: analyze.Config{Disable: []string{"cursor-leak"}}}, func(s *wiretest.Script) {
		s.Connect(wiretest.Client{Encrypted: true})
		loseAndRetry(shop, 1)(s)
	})
	for rule, want := range map[string]string{
		"reconnect-churn": "",
		"lost-reply":      "", // partly checked, but it has found a fault
		"redundant-scram": "redundant-scram is partial: TLS hides",
		"index-lost":      "index-lost is unchecked",
		"cursor-leak":     "It is turned off",
	} {
		fails(t, report.Require([]string{rule}), want)
	}
}
